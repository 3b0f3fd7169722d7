"""What becomes of a model's objective when it is compiled again."""

import warnings
from enum import Enum
from typing import Any

import keras

from keras_attn._core.types import Config


class _Default(Enum):
    KEPT = "kept"

    def __repr__(self) -> str:
        return "KEPT"


KEPT: Any = _Default.KEPT
"""The default of each argument of `compile` that is part of the objective."""


def choose_objective(model: keras.Model, given: Config, defaults: Config) -> Config:
    """Return the arguments that make up the objective, each of which is an attribute of the model.

    A compiled model that is given none of them keeps its objective, so that new optimizers train
    it further as it was trained. If any is given, the rest take their defaults.
    """
    chosen = {name: value for name, value in given.items() if value is not KEPT}
    if model.compiled and not chosen:
        return {name: getattr(model, name) for name in defaults}
    for name in defaults.keys() - chosen.keys() - {"loss"} if model.compiled else ():
        if (before := getattr(model, name)) != defaults[name]:
            shown = before if isinstance(before, int | float) else type(before).__name__
            warnings.warn(
                f"`compile` was given a new objective, so `{name}` goes back from {shown} to "
                f"{defaults[name]}. To keep it, give `{name}=model.{name}`.",
                stacklevel=3,
            )
    return defaults | chosen

"""The `architecture` argument of the models that generate text, and those that go with it."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import keras

from keras_attn._core.types import Config
from keras_attn.errors import InputError, check_choice
from keras_attn.layers.attention.lookup import get_self_attention
from keras_attn.layers.transformer.block import TransformerBlock
from keras_attn.layers.transformer.stacks import TransformerStack

_OF_THE_MODEL = ("self", "num_layers", "units", "dropout", "seed", "kwargs")
STACK_ARGUMENTS = tuple(
    name for name in signature(TransformerStack.__init__).parameters if name not in _OF_THE_MODEL
)


def take_stack_arguments(model: type, arguments: Config, *recurrent_only: str) -> Config | None:
    """Take the arguments of a Transformer's stacks out of a model's `kwargs`.

    Args:
        model: The class, whose constructor has the defaults.
        arguments: The constructor's `locals()`.
        *recurrent_only: Its arguments that mean nothing to a Transformer.

    Returns:
        Those arguments, or `None` for a recurrent model.

    Raises:
        InputError: If an argument is for the other architecture.
    """
    check_choice("architecture", arguments["architecture"], ("recurrent", "transformer"))
    kwargs = arguments["kwargs"]
    found = {name: kwargs.pop(name) for name in STACK_ARGUMENTS if name in kwargs}
    if arguments["architecture"] == "recurrent":
        if found:
            raise InputError(
                f"`{min(found)}` is for a Transformer. Give `architecture=transformer`."
            )
        return None
    defaults = signature(model.__init__).parameters  # type: ignore[misc]
    for name in recurrent_only:
        if arguments[name] != defaults[name].default:
            advice = " Give it a `score` or an `alignment`." if name == "attention" else ""
            raise InputError(f"`{name}` is for a recurrent model, and not a Transformer.{advice}")
    found = {name: _restored(value) for name, value in found.items()}
    if getattr(found.get("alignment"), "estimator", None) == "reinforce":
        raise InputError("A Transformer gives hard attention no reward. Use 'straight_through'.")
    return {"num_heads": arguments.get("num_heads", 4), **found}


def causal_blocks(
    attention: Any,
    count: int,
    units: int,
    num_heads: int,
    dropout: float,
    seed_of: Callable[[int], int],
    options: Config,
) -> list[TransformerBlock]:
    """Make the blocks of a language model that is not a Transformer, around any attention layer."""
    blocks: list[TransformerBlock] = []
    for depth in range(count):
        if depth:
            first = blocks[0].attention
            attention = first.from_config(first.get_config() | {"seed": seed_of(2 * depth + 1)})
        layer = get_self_attention(attention or "multi_head", units, num_heads, **options)
        sizes = units, 2 * units, dropout, seed_of(2 * depth + 2)
        blocks.append(TransformerBlock(layer, *sizes, name=f"block_{depth + 1}", **options))
    return blocks


def _restored(value: Any) -> Any:
    return keras.saving.deserialize_keras_object(value) if isinstance(value, dict) else value

"""The options of decoding: their checks, and which of them a compiled search takes as inputs."""

import math

import numpy as np
from keras import ops

from keras_attn._core.types import Config
from keras_attn.errors import InputError, check_positive


def check_sampling(temperature: float, top_k: int | None, top_p: float | None) -> None:
    """Refuse wrong numbers. A tensor passes: inside a compiled function it has no value yet."""
    check_positive(top_k=top_k)
    if not ops.is_tensor(temperature) and not temperature >= 0:
        raise InputError(f"`temperature` must not be negative. Received: {temperature}")
    if top_p is not None and not ops.is_tensor(top_p) and not 0 < top_p <= 1:
        raise InputError(f"`top_p` must be above 0 and at most 1. Received: {top_p}")


def check_length_penalty(length_penalty: float) -> None:
    if not ops.is_tensor(length_penalty) and not math.isfinite(length_penalty):
        raise InputError(f"`length_penalty` must be finite. Received: {length_penalty}")


def split_options(options: Config) -> tuple[Config, Config]:
    """Check options, and give those that decide the program and those that are only its inputs.

    A new value of the second kind needs no new compilation.
    """
    check_sampling(options.get("temperature", 0), options.get("top_k"), options.get("top_p"))
    check_length_penalty(options.get("length_penalty", 0))
    traced = {
        name: np.array(options[name], "float32")
        for name in ("temperature", "top_p", "length_penalty")
        if options.get(name) is not None
    }
    if options.get("temperature") == 0:  # greedy decoding draws nothing
        del traced["temperature"]
    return {name: value for name, value in options.items() if name not in traced}, traced

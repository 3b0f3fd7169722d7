"""Telling the user how two networks and their data do not fit."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Nest, Shape, Tensor
from keras_attn.errors import InputError

_SQUASHING = (keras.activations.sigmoid, keras.activations.hard_sigmoid, keras.activations.softmax)
_RESHAPING = (keras.layers.Flatten, keras.layers.Reshape)


def last_layer(network: keras.Layer) -> keras.Layer:
    """Find the layer that gives a network's values, as far as its structure shows."""
    while inner := [x for x in getattr(network, "layers", ()) if not isinstance(x, _RESHAPING)]:
        if not hasattr(network, "outputs") and not isinstance(network, keras.Sequential):
            break  # a subclass's layers may run in any order
        network = inner[-1]
    return network


def refuse_sigmoid(discriminator: keras.Layer) -> None:
    ends = [last_layer(discriminator)]
    if len(getattr(discriminator, "output_names", ())) > 1:
        ends = [last_layer(x) for x in discriminator.layers if x.name in discriminator.output_names]
    for last in ends:
        if (activation := getattr(last, "activation", None)) in _SQUASHING:
            raise InputError(
                f"The discriminator ends in a {activation.__name__}, in its layer {last.name!r}. "
                "Remove that activation: the losses take logits."
            )


def ends_in_sigmoid(network: keras.Layer) -> bool:
    return getattr(last_layer(network), "activation", None) is keras.activations.sigmoid


def beyond_sigmoid(role: str, network: keras.Layer, samples: Any) -> str | None:
    """Say so if a network cannot reach the values of samples that are in memory."""
    if not (isinstance(samples, np.ndarray) and ends_in_sigmoid(network)):
        return None
    low, high = samples.min(), samples.max()
    if low >= 0 and high <= 1:
        return None
    return (
        f"The {role} ends in a sigmoid and so makes values from 0 to 1, but the samples' go from "
        f"{low:g} to {high:g}. Rescale them: pixels, for one, are divided by 255."
    )


def try_network(
    role: str, network: keras.Layer, inputs: Nest, what: str, single: bool = True
) -> Nest:
    """Call a network on symbolic inputs, which builds it."""
    try:
        output = network(inputs)
    except (ValueError, TypeError) as error:
        if isinstance(network, keras.Sequential) and isinstance(inputs, list):
            raise InputError(
                f"The {role} gets two inputs, of which the second is the condition, and this "
                "Sequential cannot take them. Use `keras.Model([first, condition], output)`."
            ) from error
        shapes = " and ".join(str(x.shape) for x in keras.tree.flatten(inputs))
        raise InputError(f"The {role} cannot take {what}, of {shapes}: {error}") from error
    if single and keras.tree.is_nested(output):
        raise InputError(f"The {role} must give one tensor. It gives {len(output)}.")
    return output


def fits(given: Shape, expected: Shape) -> bool:
    """Compare the shapes of rows, allowing for a last axis of 1 that was left out."""
    given = (*given, 1) if len(given) + 1 == len(expected) else given
    return len(given) == len(expected) and all(
        None in (a, b) or a == b for a, b in zip(given, expected, strict=True)
    )


def check_samples(given: Any, expected: Shape) -> Any:
    """Check samples that are all in memory, before any training. A stream passes unread."""
    given = np.asarray(given) if isinstance(given, list) or hasattr(given, "to_numpy") else given
    if np.ma.is_masked(given):
        row = np.argwhere(np.ma.getmaskarray(given))[0, 0]
        raise InputError(f"Sample {row} has a masked value. Fill it, or leave the sample out.")
    if isinstance(given, np.ndarray):
        _check_shape(given.shape[1:], expected)
        if given.dtype.kind not in "biuf" or not len(given):
            raise InputError(
                f"Expected samples of numbers. Received: {len(given)} of {given.dtype}"
            )
        if not np.isfinite([given.min(), given.max()]).all():
            row = np.argwhere(~np.isfinite(given))[0, 0]
            raise InputError(f"Sample {row} has a value that is NaN or infinite.")
    return given


def as_samples(batch: Any, expected: Shape) -> Tensor:
    """Return a batch as float32, with rows shaped like the model's own."""
    if keras.tree.is_nested(batch):
        raise InputError(f"Expected the samples as one array. Received: {type(batch).__name__}")
    _check_shape(batch.shape[1:], expected)
    batch = ops.cast(batch, "float32")
    return batch if batch.ndim > len(expected) else batch[..., None]


def _check_shape(given: Shape, expected: Shape) -> None:
    if not fits(tuple(given), expected):
        raise InputError(
            f"The model makes samples of shape {expected}, but the data's are {tuple(given)}."
        )

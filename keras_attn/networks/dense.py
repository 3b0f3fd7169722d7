"""Fully connected networks."""

from collections.abc import Sequence

import keras

from keras_attn._core.random import integer_seed


def mlp(
    widths: Sequence[int],
    activation: str = "relu",
    output_activation: str | None = None,
    *,
    input_dropout: float = 0.0,
    name: str | None = None,
) -> keras.Sequential:
    """Stack dense layers. The last width is the output's; the input's is found at the first call.

    Args:
        widths: Of each layer.
        activation: After each but the last.
        output_activation: After the last.
        input_dropout: The share of the inputs dropped in training, as in a denoising autoencoder.
        name: The network's.
    """
    noise = [keras.layers.Dropout(input_dropout, seed=integer_seed())] if input_dropout else []
    hidden = [keras.layers.Dense(width, activation) for width in widths[:-1]]
    output = keras.layers.Dense(widths[-1], output_activation)
    return keras.Sequential([*noise, *hidden, output], name=name)

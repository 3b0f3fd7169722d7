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
    """Build a multilayer perceptron (MLP).

    Args:
        widths: The width of each dense layer. The last is the output's.
        activation: The activation of each layer but the last.
        output_activation: The activation of the last layer.
        input_dropout: The fraction of the inputs dropped in training, as in a denoising
            autoencoder.
        name: The name of the model.

    Returns:
        A model from (B, D) to (B, widths[-1]). It finds D at its first call.
    """
    noise = [keras.layers.Dropout(input_dropout, seed=integer_seed())] if input_dropout else []
    hidden = [keras.layers.Dense(width, activation) for width in widths[:-1]]
    output = keras.layers.Dense(widths[-1], output_activation)
    return keras.Sequential([*noise, *hidden, output], name=name)

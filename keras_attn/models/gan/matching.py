"""The losses that tie a conditional GAN's samples to their conditions."""

import keras
from keras import layers, ops

from keras_attn._core.batch import all_rows, batch_mean
from keras_attn._core.types import Nest, Tensor
from keras_attn.errors import InputError

_ACTIVATIONS = (layers.Activation, layers.LeakyReLU, layers.ReLU)
_TEMPERATURE = 0.1


class FeatureNetwork:
    """A discriminator that also gives its activations. Keras does not see it, and saves none."""

    def __init__(self, discriminator: keras.Layer) -> None:
        inner = discriminator.layers if hasattr(discriminator, "outputs") else []
        features = [layer.output for layer in inner if isinstance(layer, _ACTIVATIONS)]
        if not features:
            raise InputError(
                "`feature_weight` needs a discriminator made by `keras.Model(inputs, output)`, "
                "with `ReLU`, `LeakyReLU` or `Activation` layers of its own to compare."
            )
        self._network = keras.Model(discriminator.input, [*discriminator.outputs, *features])
        self._count = len(discriminator.outputs)

    def __call__(self, inputs: Nest, training: bool) -> tuple[Nest, Nest]:
        """Return the logits and the activations."""
        outputs = self._network(inputs, training=training)
        return outputs[: self._count], outputs[self._count :]


def feature_matching_loss(real: list[Tensor], fake: list[Tensor]) -> Tensor:
    """Average the relative L1 error of each layer's activations (Wang et al. 2018)."""
    errors = [
        ops.mean(ops.abs(x - target)) / (batch_mean(ops.mean(ops.abs(target))) + 1e-6)
        for x, target in zip(fake, map(ops.stop_gradient, real), strict=True)
    ]
    return sum(errors) / len(errors)


def contrastive_loss(samples: Tensor, conditions: Tensor) -> Tensor:
    """Return the cross-entropy of picking each row's partner from the batch, both ways.

    Both are embeddings, (B, units), and the logits are their cosines over a temperature.
    """
    x, y = (_unit_length(ops.cast(rows, "float32")) for rows in (samples, conditions))
    log_sums = [
        ops.logsumexp(ops.matmul(rows, ops.transpose(all_rows(others))) / _TEMPERATURE, axis=1)
        for rows, others in ((x, y), (y, x))
    ]
    return ops.mean(sum(log_sums) / 2 - ops.sum(x * y, axis=1) / _TEMPERATURE)


def _unit_length(rows: Tensor) -> Tensor:
    return rows * ops.rsqrt(ops.sum(rows * rows, axis=1, keepdims=True) + 1e-8)

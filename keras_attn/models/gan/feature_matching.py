"""The feature matching loss of pix2pixHD (Wang et al. 2018)."""

import keras
from keras import layers, ops

from keras_attn._core.batch import batch_mean
from keras_attn._core.types import Nest, Tensor
from keras_attn.errors import InputError

_ACTIVATIONS = (layers.Activation, layers.LeakyReLU, layers.ReLU)


class FeatureMatching:
    """Compares a discriminator's activations on a generated sample and on its real pair."""

    def __init__(self, discriminator: keras.Layer) -> None:
        inner = discriminator.layers if hasattr(discriminator, "outputs") else []
        features = [layer.output for layer in inner if isinstance(layer, _ACTIVATIONS)]
        if not features:
            raise InputError(
                "`feature_weight` needs a discriminator made by `keras.Model(inputs, output)`, "
                "with `ReLU`, `LeakyReLU` or `Activation` layers of its own to compare."
            )
        self._network = keras.Model(discriminator.input, [*features, *discriminator.outputs])

    def __call__(self, fake: Nest, real: Nest, training: bool) -> tuple[Tensor, Tensor]:
        """Return the fakes' logits, and the mean over the layers of their relative L1 error."""
        *wanted, _ = self._activations(real, training)
        *found, logits = self._activations(fake, training)
        errors = [
            ops.mean(ops.abs(x - target)) / (batch_mean(ops.mean(ops.abs(target))) + 1e-6)
            for x, target in zip(found, map(ops.stop_gradient, wanted), strict=True)
        ]
        return logits, sum(errors) / len(errors)

    def _activations(self, inputs: Nest, training: bool) -> list[Tensor]:
        return [ops.cast(x, "float32") for x in self._network(inputs, training=training)]

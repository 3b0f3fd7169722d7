"""The losses that tie a GAN's samples to their conditions, or to their real partners."""

import keras
from keras import layers, ops

from keras_attn._core.batch import all_rows, batch_mean
from keras_attn._core.types import Nest, Tensor
from keras_attn._core.vectors import unit_length
from keras_attn.errors import InputError
from keras_attn.models.base import Model
from keras_attn.models.objective import sum_losses
from keras_attn.networks.photos import CONDITION_ENCODER, PROJECTION

_ACTIVATIONS = (layers.Activation, layers.LeakyReLU, layers.ReLU)
_TEMPERATURE = 0.1


class FeatureNetwork:
    """A discriminator that also gives its features. Keras does not see it, and saves none.

    Args:
        discriminator: A Functional model.
        activations: Whether to give its own activations, for feature matching.
        frozen: Whether to give the features of its frozen backbone, for the perceptual loss.
    """

    def __init__(self, discriminator: keras.Layer, activations: bool, frozen: bool) -> None:
        inner = discriminator.layers if hasattr(discriminator, "outputs") else []
        own = [layer.output for layer in inner if activations and isinstance(layer, _ACTIVATIONS)]
        if activations and not own:
            raise InputError(
                "`feature_weight` needs a discriminator made by `keras.Model(inputs, output)`, "
                "with `ReLU`, `LeakyReLU` or `Activation` layers of its own to compare."
            )
        stages = [layer.input for layer in inner if frozen and layer.name.startswith(PROJECTION)]
        if frozen and not stages:
            raise InputError(
                "`perceptual_weight` needs the frozen features of a discriminator that was made by "
                "`networks.projected_discriminator`."
            )
        self._network = keras.Model(discriminator.input, [*discriminator.outputs, *own, *stages])
        self._ends = len(discriminator.outputs), len(discriminator.outputs) + len(own)

    def __call__(self, inputs: Nest, training: bool) -> tuple[Nest, Nest, Nest]:
        """Return the logits, the activations and the frozen features."""
        outputs, (first, second) = self._network(inputs, training=training), self._ends
        return outputs[:first], outputs[first:second], outputs[second:]


def perceptual_loss(real: list[Tensor], fake: list[Tensor]) -> Tensor:
    """Average the squared distance of unit feature vectors over positions and then stages.

    This is LPIPS (Zhang et al. 2018) without its learned weights for the channels.
    """
    errors = [
        ops.mean(ops.sum(ops.square(unit_length(x) - unit_length(target)), axis=-1))
        for x, target in zip(fake, map(ops.stop_gradient, real), strict=True)
    ]
    return sum(errors) / len(errors)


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
    x, y = (unit_length(ops.cast(rows, "float32")) for rows in (samples, conditions))
    log_sums = [
        ops.logsumexp(ops.matmul(rows, ops.transpose(all_rows(others))) / _TEMPERATURE, axis=1)
        for rows, others in ((x, y), (y, x))
    ]
    return ops.mean(sum(log_sums) / 2 - ops.sum(x * y, axis=1) / _TEMPERATURE)


class MatcherTraining(Model):
    """Trains a matcher alone, on `(conditions, samples)`, as a GAN's step would."""

    def __init__(self, matcher: keras.Layer, augmentation: keras.Layer | None) -> None:
        super().__init__(dtype="float32")
        self.matcher, self.augmentation, self.built = matcher, augmentation, True

    def call(self, conditions: Tensor) -> Tensor:
        return conditions  # the loss needs the samples too, which Keras takes for the targets

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        samples = y if self.augmentation is None else self.augmentation(y, training=training)
        loss = contrastive_loss(*self.matcher([samples, x], training=training))
        return loss + sum_losses(self.matcher.losses)


def copy_condition_encoder(source: keras.Layer, target: keras.Layer) -> None:
    """Copy the weights of one network's condition encoder to another's, if each has one."""
    parts = [*getattr(source, "layers", ()), *getattr(target, "layers", ())]
    encoders = [layer for layer in parts if layer.name == CONDITION_ENCODER]
    if len(encoders) == 2:
        encoders[1].set_weights(encoders[0].get_weights())

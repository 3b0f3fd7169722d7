"""Zhao et al. (2020), "Differentiable Augmentation for Data-Efficient GAN Training"."""

from typing import Any

import keras
from keras import ops

from keras_attn._core.plugin import config_of
from keras_attn._core.random import draw_between, integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import InputError, check_rate


@keras.saving.register_keras_serializable("keras_attn")
class DiffAugment(keras.Layer):
    """Differentiable augmentation of images, which passes gradients back to a generator.

    Pass it to a `GAN` as `augmentation=`, so that the discriminator cannot memorize a small data
    set. It does not move a `CGAN`'s conditions: for pairs of images, set `shift=0`.

    Args:
        color: The most that brightness and contrast change. Saturation changes twice as much.
        shift: The largest translation, as a fraction of each side. Zeros fill the uncovered pixels.
        cutout: The sides of a rectangle of zeros, as a fraction of the image's.
        seed: The seed for every random draw.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `color`, `shift` or `cutout` is outside [0, 1).
    """

    def __init__(
        self,
        color: float = 0.25,
        shift: float = 0.125,
        cutout: float = 0.5,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_rate(color=color, shift=shift, cutout=cutout)
        self.color, self.shift, self.cutout = color, shift, cutout
        self.seed = integer_seed(seed)
        self.seed_generator = keras.random.SeedGenerator(self.seed)

    def build(self, images_shape: Shape) -> None:
        if len(images_shape) != 4 or None in images_shape[1:]:
            raise InputError(f"Expected (batch, height, width, channels). Received: {images_shape}")

    def call(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Apply random colour changes, translation and cutout to each image.

        Args:
            images: (B, H, W, C).
            training: Whether to augment. Otherwise the images are returned unchanged.

        Returns:
            Images of the same shape.

        Raises:
            InputError: If the images do not have four axes, with a known height, width and
                channels.
        """
        if not training:
            return images
        shape = (7, ops.shape(images)[0], 1, 1, 1)
        draws = ops.unstack(draw_between(-1, 1, shape, self.seed_generator, batch_axis=1))
        x = ops.cast(images, "float32")
        if self.color:
            x = x + self.color * draws[0]
            x = x + 2 * self.color * draws[1] * (x - ops.mean(x, -1, keepdims=True))
            x = x + self.color * draws[2] * (x - ops.mean(x, (1, 2, 3), keepdims=True))
        if self.shift:
            x = ops.einsum("bij,bjwc->biwc", self._shifts(draws[3], x.shape[1]), x)
            x = ops.einsum("bij,bhjc->bhic", self._shifts(draws[4], x.shape[2]), x)
        if self.cutout:
            rows, columns = self._cutout(draws[5], x.shape[1]), self._cutout(draws[6], x.shape[2])
            x = ops.where(ops.logical_and(rows, ops.swapaxes(columns, 1, 2)), 0, x)
        return ops.cast(x, self.compute_dtype)

    def _shifts(self, draw: Tensor, side: int) -> Tensor:
        """Return (B, side, side) matrices that shift by whole pixels."""
        places = ops.arange(side, dtype="float32")
        moves = ops.round(draw[..., 0] * (round(self.shift * side) + 0.499))
        return ops.cast(ops.equal(places[:, None] - places, moves), "float32")

    def _cutout(self, draw: Tensor, side: int) -> Tensor:
        """Mark, as (B, side, 1, 1), the pixels around a centre that may lie anywhere."""
        places = ops.arange(side, dtype="float32")[:, None, None] + 0.5
        return ops.abs(places - (draw + 1) * side / 2) < self.cutout * side / 2

    def compute_output_shape(self, images_shape: Shape) -> Shape:
        return images_shape

    def get_config(self) -> Config:
        return super().get_config() | config_of(self, "color", "shift", "cutout", "seed")

"""The sensor and glimpse network of Mnih et al. (2014), "Recurrent Models of Visual Attention"."""

from math import prod
from typing import Any

import keras
from keras import ops

from keras_attn._core.plugin import config_of
from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.dense import Dense
from keras_attn.registry import register


@register("layer", "glimpse_sensor")
class GlimpseSensor(keras.Layer):
    """Crops squares around a location, each twice as wide as the last, and scales them to one size.

    Sampling is bilinear, a wider square is averaged down, and outside the image are zeros. Only the
    pixels under the widest square are read, so the cost does not grow with the image.

    ```python
    images, centre = np.arange(49.0).reshape(1, 7, 7, 1), np.zeros((1, 2))
    patches = keras.ops.convert_to_numpy(ka.GlimpseSensor(3)(images, centre))
    assert patches[0, 0, 0, :, 0].tolist() == [16, 17, 18]
    ```

    Args:
        size: The side of the finest square, and of every patch.
        scales: How many squares.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `size` or `scales` is not a positive integer.
    """

    def __init__(self, size: int, scales: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})  # 16 bits are too few for a location
        check_positive(size=size, scales=scales)
        self.size, self.scales = size, scales

    def build(self, images_shape: Shape, locations_shape: Shape) -> None:
        if len(images_shape) != 4 or tuple(locations_shape[1:]) != (2,):
            raise InputError(
                "Expected images of (batch, height, width, channels) and locations of (batch, 2). "
                f"Received: {images_shape} and {locations_shape}"
            )

    def call(self, images: Tensor, locations: Tensor) -> Tensor:
        """Take one glimpse of each image.

        Args:
            images: (B, H, W, C).
            locations: (B, 2), as (row, column). -1 and 1 are the centres of the outermost pixels.

        Returns:
            The patches, (B, scales, size, size, C), finest first.

        Raises:
            InputError: If the images or the locations have another shape.
        """
        batch, height, width, channels = ops.shape(images)
        locations = ops.cast(locations, "float32")
        rows, row_weights = self._taps(locations[:, 0], height)
        columns, column_weights = self._taps(locations[:, 1], width)
        rows += height * ops.arange(batch, dtype="int32")[:, None]
        places = (width * rows)[:, :, None] + columns[:, None]
        window = ops.take(ops.reshape(images, (-1, channels)), places, axis=0)
        strips = ops.einsum("bsih,bhwc->bsiwc", row_weights, ops.cast(window, self.compute_dtype))
        return ops.einsum("bsjw,bsiwc->bsijc", column_weights, strips)

    def _taps(self, locations: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pixels to read along one axis, (B, P), and their weights, (B, S, size, P)."""
        widest = self.size * 2 ** (self.scales - 1)
        centres = (locations[:, None] + 1) / 2 * (ops.cast(length, "float32") - 1)
        first = ops.floor(ops.stop_gradient(centres) - (widest - 1) / 2)
        pixels = first + ops.arange(widest + 1, dtype="float32")
        strides = ops.convert_to_tensor([[[2.0**scale]] for scale in range(self.scales)], "float32")
        cells = strides * (ops.arange(self.size, dtype="float32")[:, None] - (self.size - 1) / 2)
        # The mean of `stride` bilinear samples, a pixel apart, weighs the pixels as a trapezoid.
        distances = ops.abs((pixels - centres)[:, None, None] - cells)
        weights = ops.clip((strides + 1) / 2 - distances, 0, 1) / strides
        wanted = ops.cast(pixels, "int32")
        found = ops.clip(wanted, 0, length - 1)
        weights = ops.where(ops.equal(found, wanted)[:, None, None], weights, 0)
        return found, ops.cast(weights, self.compute_dtype)

    def compute_output_spec(self, images: Tensor, locations: Tensor) -> Tensor:
        shape = (images.shape[0], self.scales, self.size, self.size, images.shape[-1])
        return keras.KerasTensor(shape, self.compute_dtype)

    def get_config(self) -> Config:
        return {**super().get_config(), "size": self.size, "scales": self.scales}


@register("layer", "glimpse_network")
@stored_as(both="combine")
class GlimpseNetwork(keras.Layer):
    """Encodes a glimpse together with its location: relu(W [relu(A what); relu(B where)]).

    ```python
    images, locations = np.ones((4, 60, 60, 1)), np.zeros((4, 2))
    assert ka.GlimpseNetwork(12, scales=3)(images, locations).shape == (4, 256)
    ```

    Args:
        size: The side of the finest square of the `GlimpseSensor`, in pixels.
        scales: The number of squares, each twice as wide as the last.
        units: Width of the output.
        what_units: Width of the layer that reads the patches; `None` means half of `units`.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If a size is not a positive integer.
    """

    def __init__(
        self,
        size: int,
        scales: int = 1,
        units: int = 256,
        *,
        what_units: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})  # the sensor casts only what it reads
        check_positive(units=units, what_units=what_units)
        self.size, self.scales, self.units, self.what_units = size, scales, units, what_units
        half, options = max(1, units // 2), {"dtype": self.dtype_policy}
        self.sensor = GlimpseSensor(size, scales, **options)
        self.what = Dense(what_units or half, "relu", name="what", **options)
        self.where = Dense(half, "relu", name="where", **options)
        self.combine = Dense(units, "relu", name="both", **options)

    def build(self, images_shape: Shape, locations_shape: Shape) -> None:
        self.sensor.build(images_shape, locations_shape)
        self.what.build((None, self.scales * self.size**2 * images_shape[-1]))
        self.where.build((None, 2))
        self.combine.build((None, self.what.units + self.where.units))

    def call(self, images: Tensor, locations: Tensor) -> Tensor:
        """Take one glimpse of each image, and encode it.

        Args:
            images: (B, H, W, C).
            locations: (B, 2), as (row, column) from -1 to 1.

        Returns:
            The glimpse features, (B, units).

        Raises:
            InputError: If the images or the locations have another shape.
        """
        patches = self.sensor(images, locations)
        what = self.what(ops.reshape(patches, (-1, prod(patches.shape[1:]))))
        return self.combine(ops.concatenate([what, self.where(locations)], axis=-1))

    def compute_output_spec(self, images: Tensor, locations: Tensor) -> Tensor:
        return keras.KerasTensor((images.shape[0], self.units), self.compute_dtype)

    def get_config(self) -> Config:
        return super().get_config() | config_of(self, "size", "scales", "units", "what_units")

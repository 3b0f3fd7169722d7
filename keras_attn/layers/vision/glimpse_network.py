"""The glimpse network of Mnih et al. (2014), "Recurrent Models of Visual Attention"."""

from math import prod
from typing import Any

import keras
from keras import ops

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import check_positive
from keras_attn.layers.dense import Dense
from keras_attn.layers.vision.glimpse_sensor import GlimpseSensor
from keras_attn.registry import register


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
        names = ("size", "scales", "units", "what_units")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}

"""Forest, Lebbah, Azzag and Lacaille (2019), "Deep Embedded SOM"."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.batch import batch_mean
from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Tensor
from keras_attn.errors import InputError
from keras_attn.lattices import Grid, Lattice
from keras_attn.layers.som import SOMLayer, add_array, split_missing
from keras_attn.models.fit_arguments import Data, refuse
from keras_attn.models.objective import sum_losses
from keras_attn.models.som import search
from keras_attn.models.som.base import PrototypeModel
from keras_attn.models.som.initialization import ColumnStatistics, adapt, principal_plane
from keras_attn.models.som.inputs import unit_rows
from keras_attn.neighborhoods import Neighborhood
from keras_attn.registry import register

_NO_WEIGHTS = "its loss is a plain mean, with no sample weights. `SOM` takes them."


@register("model", "deep_som")
class DeepSOM(PrototypeModel):
    """An autoencoder trained jointly with a map of its codes.

    The loss is that of the reconstruction, by default the mean squared error, plus the
    `SOMLayer`'s. It has the methods of `SOM`. Distances are between codes, and `codebook` is the
    decoded prototypes.

    ```python
    x = np.random.default_rng(0).random((256, 20))
    sigma = keras.optimizers.schedules.ExponentialDecay(2.0, decay_steps=16, decay_rate=0.25)
    som = ka.DeepSOM(ka.networks.mlp([32, 4]), ka.networks.mlp([32, 20]), (4, 4), sigma=sigma)
    som.compile("adam")
    som.fit(x, epochs=2, verbose=0)
    assert som.predict(x).shape == (256, 2) and som.codebook.shape == (4, 4, 20)
    ```

    Args:
        encoder: From flat rows (B, D), with 0 for a missing value, to codes.
        decoder: From codes back to (B, D).
        shape: The map's rows and columns.
        lattice: A registered name or a `Lattice`.
        neighborhood: A registered name or a `Neighborhood`.
        loss_weight: Of the map's loss.
        sigma: A number, or a Keras schedule over training steps.
        distance: `"euclidean"`, or `"cosine"`, which leaves a code's length free to hold what
            the map need not, and which the encoder cannot game by shrinking its codes.
        seed: For the first prototypes.
        **kwargs: `standardize=` and the further arguments of `SOM`, such as `columns=`.
    """

    _refused_by_compile = ("loss_weights", "metrics", "weighted_metrics")

    def __init__(
        self,
        encoder: keras.Layer,
        decoder: keras.Layer,
        shape: Grid,
        lattice: str | Lattice = "rectangular",
        neighborhood: str | Neighborhood = "gaussian",
        loss_weight: float = 0.001,
        *,
        sigma: Any = 1.0,
        distance: str = "euclidean",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        options = {"sigma": sigma, "distance": distance, "seed": seed, "name": "map"}
        super().__init__(SOMLayer(shape, lattice, neighborhood, loss_weight, **options), **kwargs)
        self.encoder, self.decoder = encoder, decoder
        # By the policy `compile` knows to scale a float16 loss. The rows must not be rounded.
        self.dtype_policy, self.autocast = encoder.dtype_policy, False

    def fit(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Train the autoencoder and the map together, by gradient descent.

        Args:
            x: The rows, in any form that `SOM.fit` takes.
            y: Ignored.
            *args: Keras' further arguments, but for `sample_weight` and `class_weight`.
            **kwargs: The same arguments, by name.

        Returns:
            The `History` of the logs.

        Raises:
            InputError: If the rows do not suit the networks, or weights are given.
        """
        if not self._is_adapted:
            adapt(self, self._rows(x, steps=kwargs.get("steps_per_epoch")))
        self._forget_analysis()
        if isinstance(kwargs.get("validation_data"), list):  # of rows, and not of x and y
            kwargs["validation_data"] = (kwargs["validation_data"],)
        return super().fit(x, y, *args, **kwargs)

    def evaluate(self, x: Any, y: Any = None, **kwargs: Any) -> Any:
        """Compute the training loss, as Keras' `evaluate` does.

        Args:
            x: The rows.
            y: Ignored.
            **kwargs: Keras' further arguments, but for `sample_weight`.

        Returns:
            The loss or, with `return_dict=True`, the logs by name.
        """
        return super().evaluate(x, y, **kwargs)

    def compute_loss(
        self,
        x: Tensor = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        refuse(self, _NO_WEIGHTS, sample_weight=sample_weight)
        return sum_losses(self.losses)

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        """Encode the rows and find their BMUs, and add the reconstruction and the map's loss.

        Args:
            x: A batch of rows, with NaN for missing values.
            training: Passed to the networks.

        Returns:
            (B, 2), as from `predict`.
        """
        training = bool(training)  # Keras' augmentation layers take `None` to mean training
        rows, seen = split_missing(self._scale_tensor(x))
        codes = self.encoder(rows, training=training)
        decoded = ops.cast(self.decoder(codes, training=training), "float32")
        # A missing value takes the decoder's own, so it passes no gradient.
        targets = ops.where(seen > 0, rows, ops.stop_gradient(decoded))
        self.add_loss(ops.mean(keras.losses.get(self.loss or "mse")(targets, decoded)))
        if training and self.trainable:
            length = ops.mean(ops.norm(ops.stop_gradient(ops.cast(codes, "float32")), axis=-1))
            self.code_length.assign(0.9 * self.code_length + 0.1 * batch_mean(length))
        distances = self.map(codes, training=training)
        return search.coordinates(distances, ops.max(seen, axis=-1) < 1, self.shape)

    def _prepare_data(self, x: Any, y: Any, sample_weight: Any) -> Data:
        refuse(self, _NO_WEIGHTS, sample_weight=sample_weight)
        rows = self._rows(x)
        return Data(x if rows.streams else rows.as_array().astype("float32", copy=False))

    @property
    def _centres(self) -> bool:
        return bool(self.standardize)  # otherwise the networks get the data as they are

    @property
    def _learns_directions(self) -> bool:
        return False  # the decoder gives whole rows

    def _build_map(self) -> None:
        codes = self.encoder(keras.KerasTensor((None, self.width)))
        decoded = self.decoder(codes)
        if len(codes.shape) != 2 or decoded.shape != (None, self.width):
            raise InputError(
                f"Expected flat codes, and a decoder that gives the data's {self.width} columns. "
                f"Received: codes of {codes.shape}, decoded as {decoded.shape}"
            )
        self.map.build(codes.shape)
        self.code_length = add_array(self, "code_length", np.ones((), "float32"))

    def _initial_prototypes(self, found: ColumnStatistics, generator: np.random.Generator) -> Any:
        codes = ops.convert_to_numpy(self._encode(ops.convert_to_tensor(self._scale(found.sample))))
        return principal_plane(codes, found.weights, self.map.points, generator)

    def _encode(self, scaled: Tensor) -> Tensor:
        return ops.cast(self.encoder(split_missing(scaled)[0], training=False), "float32")

    def _decode(self, codes: np.ndarray) -> np.ndarray:
        if self.map.distance == "cosine":  # a prototype is only a direction
            codes = unit_rows(codes) * ops.convert_to_numpy(self.code_length)
        return super()._decode(ops.convert_to_numpy(self.decoder(codes, training=False)))

    def get_config(self) -> Config:
        of_the_map = {name: self.map.get_config()[name] for name in ("loss_weight", "sigma")}
        return {**super().get_config(), **config_of(self, "encoder", "decoder"), **of_the_map}

"""Mnih, Heess, Graves and Kavukcuoglu (2014), "Recurrent Models of Visual Attention"."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops, tree

from keras_attn import reinforce
from keras_attn._core.arrays import as_array
from keras_attn._core.random import draw_normal, integer_seed
from keras_attn._core.types import Config, Logs, Shape, Tensor
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.dense import Dense
from keras_attn.layers.vision.glimpse import GlimpseNetwork
from keras_attn.models.base import Model, input_spec
from keras_attn.models.fit_arguments import check_class_ids
from keras_attn.models.objective import CrossEntropyObjective, gradient_only, nan_if_any, sum_losses
from keras_attn.models.stock_losses import get_loss, is_cross_entropy
from keras_attn.registry import register


class Episode(NamedTuple):
    """One look at each image, of T glimpses.

    Attributes:
        locations: (B, T, 2). The first is the centre.
        log_probabilities: Of the classes after each glimpse, (B, T, classes).
        log_densities: Of the move after each glimpse, (B, T). The last move is never made.
        baselines: The return that was expected of that move, (B, T).
    """

    locations: Tensor
    log_probabilities: Tensor
    log_densities: Tensor
    baselines: Tensor


@register("model", "recurrent_attention")
class RecurrentAttentionModel(Model):
    """Classifies an image from a few glimpses, and learns by REINFORCE where to take them.

    It takes images, (B, H, W, C), or a frame for each glimpse, (B, glimpses, H, W, C), and gives
    class probabilities. Labels are class numbers, (B,), or for frames also (B, glimpses).
    `compile` needs no loss. Moves are drawn in training, and are the policy's mean otherwise.

    Unlike the paper's, the policy gives a step from the last location, and its gradient reaches
    the core. Trained by the labels alone, the core forgets where the object lies.

    ```python
    images, labels = np.random.default_rng(0).random((32, 28, 28, 1)), np.arange(32) % 10
    model = ka.RecurrentAttentionModel(10, glimpses=3, units=32)
    model.compile("adam")
    model.fit(images, labels, verbose=0)
    assert model.glimpse_path(images).shape == (32, 3, 2)
    ```

    Args:
        num_classes: How many classes there are.
        glimpses: How many it takes of each image.
        size: The side of a glimpse's finest patch, in pixels.
        scales: The number of patches in a glimpse, each twice as wide as the last.
        reward: A right class earns 1 after the `"final"` glimpse, or at `"every_step"`. The same
            steps are trained by cross-entropy.
        discount: Of a reward, for each step that it comes later.
        units: Width of the glimpse network and of the core, which has layer normalization.
        sigma: The standard deviation of a move in training, where the image spans -1 to 1.
        policy_weight: Multiplies the REINFORCE term.
        expected_reward: Earn the right class's probability, which is the mean reward of a class
            that is drawn at random, and varies less.
        classes: The name of each class, to save with the model.
        seed: For the moves of training.
    """

    _objective: CrossEntropyObjective

    def __init__(
        self,
        num_classes: int,
        glimpses: int = 6,
        size: int = 8,
        scales: int = 1,
        reward: str = "final",
        discount: float = 1.0,
        *,
        units: int = 256,
        sigma: float = 0.1,
        policy_weight: float = 0.1,
        expected_reward: bool = False,
        classes: Sequence[str] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})  # the sensor casts only what it reads
        check_positive(num_classes=num_classes, glimpses=glimpses)
        check_choice("reward", reward, ("final", "every_step"))
        if not 0 <= discount <= 1:
            raise InputError(f"`discount` must be from 0 to 1. Received: {discount}")
        if not sigma > 0:
            raise InputError(f"`sigma` must be above 0. Received: {sigma}")
        if classes is not None and len(classes) != num_classes:
            raise InputError(f"Expected {num_classes} `classes`. Received: {len(classes)}")
        self.num_classes, self.glimpses = num_classes, glimpses
        self.size, self.scales = size, scales
        self.reward, self.discount, self.expected_reward = reward, discount, expected_reward
        self.units, self.sigma, self.policy_weight = units, sigma, policy_weight
        self.classes = None if classes is None else list(classes)
        self.seed = integer_seed(seed)
        keys = self.classes or range(num_classes)
        self._objective = CrossEntropyObjective(keys, has_padding=False, gives_logs=False)

        policy = self.dtype_policy
        self.glimpse_network = GlimpseNetwork(size, scales, units, what_units=units, dtype=policy)
        self.core = Dense(units, use_bias=False, name="core", dtype=policy)
        self.normalization = layers.LayerNormalization(dtype=policy)
        self.classifier = Dense(num_classes, name="classifier", dtype="float32")
        # From zeros, so that the first moves explore around the centre, and not in a corner.
        head = {"kernel_initializer": "zeros", "dtype": "float32"}
        self.location_network = Dense(2, "tanh", name="location", **head)
        self.baseline_network = Dense(1, name="baseline", **head)
        self.accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        self._noise = keras.random.SeedGenerator(self.seed)
        self._episode_handover = reinforce.Handover()

    def build(self, input_shape: Shape) -> None:
        self._check_shape(input_shape)
        self.image_shape = tuple(input_shape[-3:])
        self.glimpse_network.build((None, *self.image_shape), (None, 2))
        self.core.build((None, 2 * self.units))
        heads = (self.classifier, self.location_network, self.baseline_network)
        for layer in (self.normalization, *heads):
            layer.build((None, self.units))

    def call(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Classify images.

        Args:
            images: (B, H, W, C), or a frame for each glimpse, (B, glimpses, H, W, C).
            training: Sample the moves, instead of taking the policy's mean.

        Returns:
            The class probabilities after the last glimpse, (B, classes).

        Raises:
            InputError: If the images have another rank, or other channels than before.
        """
        self._check_shape(images.shape)
        shape = (ops.shape(images)[0], self.glimpses, 2)
        if training:
            noise = draw_normal(shape, self._noise)
        episode = self.episode(images, noise if training else ops.zeros(shape, "float32"))
        self._episode_handover.held = episode if training else None
        return ops.exp(episode.log_probabilities[:, -1])

    def _input_specs(self) -> list[keras.InputSpec]:
        return [input_spec("images", self.image_shape)]

    def episode(self, images: Tensor, noise: Tensor) -> Episode:
        """Take the glimpses.

        Args:
            images: As for `call`.
            noise: Standard normal noise for each move, (B, glimpses, 2).

        Returns:
            The `Episode`, as tensors.
        """
        location = ops.zeros_like(noise[:, 0])
        state = ops.zeros((ops.shape(images)[0], self.units), self.compute_dtype)
        steps = []
        for step in range(self.glimpses):
            seen = self.glimpse_network(images[:, step] if images.ndim == 5 else images, location)
            state = ops.relu(self.normalization(self.core(ops.concatenate([state, seen], -1))))
            classes = ops.log_softmax(self.classifier(state))
            # Centred and small, or each noisy step of Adam would throw the mean across the image.
            summary = (state - ops.mean(state, axis=-1, keepdims=True)) * self.units**-0.5
            mean = self.aim(summary, location)
            move = ops.stop_gradient(mean + self.sigma * noise[:, step])
            density = reinforce.gaussian_log_density(move, mean, self.sigma)
            steps.append((location, classes, density, self._baseline(summary, classes, step)))
            location = ops.clip(move, -1, 1)
        return Episode(*(ops.stack(column, axis=1) for column in zip(*steps, strict=True)))

    def aim(self, summary: Tensor, location: Tensor) -> Tensor:
        """Apply the location policy.

        Args:
            summary: The core's state, centred and scaled, (B, units).
            location: The last location, (B, 2).

        Returns:
            The mean of the next location, (B, 2).
        """
        return location + self.location_network(summary)

    def _baseline(self, summary: Tensor, classes: Tensor, step: int) -> Tensor:
        """Expect each reward to be the model's confidence, plus a learned correction."""
        confidence = ops.stop_gradient(ops.sum(ops.exp(2 * classes), axis=-1))
        each = confidence + self.baseline_network(ops.stop_gradient(summary))[:, 0]
        shares = [self.discount**delay for delay in range(self.glimpses - 1 - step)]
        return each * sum(shares if self.reward == "every_step" else shares[-1:])

    def episode_losses(self, episode: Episode, labels: Tensor) -> Logs:
        """Compute the terms of the REINFORCE objective.

        Args:
            episode: What `episode` returned.
            labels: Class numbers, (B,) or (B, glimpses).

        Returns:
            Each image's `classification`, `policy` and `baseline` loss, each (B,).
        """
        labels = ops.reshape(ops.cast(labels, "int32"), (ops.shape(labels)[0], -1))
        is_label = ops.equal(ops.arange(self.num_classes), labels[..., None])
        right = ops.sum(ops.where(is_label, episode.log_probabilities, 0), axis=-1)
        is_best = ops.equal(ops.argmax(episode.log_probabilities, axis=-1), labels)
        first = 0 if self.reward == "every_step" else self.glimpses - 1
        rewards = ops.exp(right) if self.expected_reward else ops.cast(is_best, "float32")
        rewards = ops.where(ops.arange(self.glimpses) >= first, rewards, 0)
        # A move earns what comes after the glimpse that it leads to.
        returns = reinforce.returns(rewards, self.discount)[:, 1:]
        densities, baselines = episode.log_densities[:, :-1], episode.baselines[:, :-1]
        return {
            "classification": -ops.mean(right[:, first:], axis=1),
            "policy": ops.sum(reinforce.policy_loss(densities, returns - baselines), axis=1),
            "baseline": ops.sum(reinforce.baseline_loss(baselines, returns), axis=1),
        }

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        if y is None or tuple(y.shape[1:]) not in ((), (1,), tuple(x.shape[1:-3])):
            raise InputError(
                "Expected the number of each image's class as its label, or of each frame's. "
                f"Received: {None if y is None else tuple(y.shape)}"
            )
        if (episode := self._episode_handover.take()) is None:
            losses = keras.losses.sparse_categorical_crossentropy(_last(y), y_pred)
        else:
            parts = self.episode_losses(episode, y)
            others = self.policy_weight * parts["policy"] + parts["baseline"]
            losses = parts["classification"] + gradient_only(others)
        if sample_weight is not None:
            losses *= ops.reshape(ops.cast(sample_weight, "float32"), (-1,))
        losses *= self._objective.class_factors(_last(y), training)
        loss = self._objective.loss_weight * ops.mean(losses) + sum_losses(self.losses)
        return nan_if_any(loss, (y < 0) | (y >= self.num_classes))

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        self.accuracy.update_state(_last(y), y_pred, sample_weight)
        return super().compute_metrics(x, _last(y), y_pred, sample_weight)

    def _check_batch(self, x: Any, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        check_class_ids(as_array(y), self.num_classes)

    def _prepare_compile(self, options: Config) -> Config:
        if options["loss"] is not None and not is_cross_entropy(get_loss(options["loss"])):
            raise InputError(
                f"{type(self).__name__} takes no `loss` but the sparse categorical cross-entropy, "
                "because its rewards and its baseline are built on that. Leave `loss` out."
            )
        return super()._prepare_compile(options)

    def compile_from_config(self, config: Config) -> None:
        super().compile_from_config({**config, "loss": None})  # a saved file may name any loss

    def look(self, images: Any, *, seed: int | None = None, batch_size: int = 256) -> Episode:
        """Run an episode on each image.

        Args:
            images: As for `call`.
            seed: If given, the moves are sampled as in training.
            batch_size: How many images to process at once.

        Returns:
            The `Episode`, as arrays.

        Raises:
            InputError: If the images do not have the shape that the model takes.
        """
        check_positive(batch_size=batch_size)
        images = np.asarray(images, "float32")
        self._check_shape(images.shape)
        if not self.built:
            self.build(images.shape)
        noise = np.random.default_rng(seed).standard_normal((len(images), self.glimpses, 2), "f4")
        noise = np.zeros_like(noise) if seed is None else noise
        episode = self._compiled("episode", self.episode)
        batches = [
            episode(*(x[start : start + batch_size] for x in (images, noise)))
            for start in range(0, len(images), batch_size)
        ]
        return tree.map_structure(lambda *xs: ops.convert_to_numpy(ops.concatenate(xs)), *batches)

    def glimpse_path(self, images: Any) -> np.ndarray:
        """Find where the model looks.

        Args:
            images: As for `call`.

        Returns:
            The locations, (B, glimpses, 2), as rows and columns from -1 to 1.
        """
        return self.look(images).locations

    def average_paths(
        self, images: Any, paths: int = 8, *, seed: int | None = None, batch_size: int = 256
    ) -> np.ndarray:
        """Classify by the mean over several sampled paths.

        Args:
            images: As for `call`.
            paths: How many paths to sample for each image.
            seed: Fixes the paths.
            batch_size: How many images to process at once.

        Returns:
            The class probabilities, (B, classes).

        Raises:
            InputError: If `paths` is not positive.
        """
        check_positive(paths=paths)
        seeds = np.random.default_rng(integer_seed(seed)).integers(2**30, size=paths)
        episodes = (self.look(images, seed=each, batch_size=batch_size) for each in seeds)
        found = [episode.log_probabilities[:, -1] for episode in episodes]
        return np.exp(found).mean(axis=0)

    def _check_shape(self, shape: Shape) -> None:
        channels = self.image_shape[-1] if self.built else shape[-1]
        if len(shape) < 4 or tuple(shape[1:-3]) not in ((), (self.glimpses,)) or shape[0] == 0:
            raise InputError(
                "Expected images of (batch, height, width, channels), or frames of "
                f"(batch, {self.glimpses}, height, width, channels). Received: {tuple(shape)}"
            )
        if shape[-1] != channels:
            raise InputError(f"Expected images of {channels} channels. Received: {tuple(shape)}")

    def get_config(self) -> Config:
        names = ["num_classes", "glimpses", "size", "scales", "reward", "discount", "units"]
        names += ["sigma", "policy_weight", "expected_reward", "classes", "seed"]
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _last(labels: Tensor) -> Tensor:
    return labels if labels.ndim == 1 else labels[:, -1]

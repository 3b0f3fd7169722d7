"""What `VAE` and `CVAE` share: an encoder and a decoder, trained on the ELBO."""

from functools import partial
from math import prod
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.plugin import config_of
from keras_attn._core.random import draw_normal, integer_seed
from keras_attn._core.types import Config, Logs, Nest, Tensor
from keras_attn.backend import keras_internals
from keras_attn.data.preprocessing.scaling import Columns
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.errors import InputError, check_positive
from keras_attn.models.base import Model
from keras_attn.models.fit_arguments import Data, refuse
from keras_attn.models.generative import checks
from keras_attn.models.generative.sampler import NO_WEIGHTS, Sampler, join
from keras_attn.models.generative.training import (
    KEPT,
    RunningMeans,
    choose_objective,
    compute_gradients,
    step_variables,
)
from keras_attn.models.objective import sum_losses
from keras_attn.saving import portable


class BaseVAE(Model):
    """Holds the networks and the objective. Calling it runs the decoder."""

    train_step, test_step = backend.train_step, backend.test_step
    _no_class_weight = NO_WEIGHTS

    def __init__(
        self,
        encoder: keras.Layer,
        decoder: keras.Layer,
        latent_dim: int,
        seed: int | None = None,
        *,
        columns: Columns | None = None,
        table_encoder: TableEncoder | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.latent_dim, self.seed = latent_dim, integer_seed(seed)
        self.columns = registry.restore("columns", columns) if type(columns) is dict else columns
        self._training_noise = keras.random.SeedGenerator(self.seed)
        self._test_noise = keras.random.SeedGenerator(self.seed + 1)  # validating changes no run
        self.trackers = RunningMeans()
        if latent_dim is None:
            raise InputError(f"A {type(self).__name__} needs a `latent_dim`.")
        self.encoder = registry.get("layer", encoder)
        self.decoder = registry.get("layer", decoder)
        self._sampler = Sampler("decoder", self.decoder, latent_dim, table_encoder)

    def _build_networks(self, conditions: keras.KerasTensor | None) -> None:
        inputs = join(self._sampler.build(conditions), conditions)
        self.sample_shape = self._sampler.sample_shape
        what = "the decoder's samples"
        outputs = checks.try_network("encoder", self.encoder, inputs, what, single=False)
        shapes = [tuple(part.shape[1:]) for part in keras.tree.flatten(outputs)]
        if shapes != [(self.latent_dim,)] * 2:
            raise InputError(
                f"The encoder must give a mean and a log-variance, each of ({self.latent_dim},). "
                f"It gives {' and '.join(map(str, shapes))}."
            )

    def compile(
        self,
        optimizer: Any = "adam",
        loss: Any = KEPT,
        *,
        kl_weight: float = KEPT,
        metrics: Any = None,
        **kwargs: Any,
    ) -> None:
        """Choose the objective and the optimizer.

        A compiled model that is given neither `loss` nor `kl_weight` keeps its own.

        Args:
            optimizer: A name or an instance.
            loss: A Keras loss, which is summed over a sample's values. By default the binary
                cross-entropy if the decoder ends in a sigmoid, and else the squared error.
            kl_weight: Multiplies the KL divergence, as the beta of a beta-VAE. By default 1.
            metrics: Keras metrics, between the samples and their reconstructions.
            **kwargs: `run_eagerly`, `steps_per_execution` and `jit_compile`, as in Keras.

        Raises:
            InputError: For a metric of classes, `loss_weights` or `weighted_metrics`.
        """
        reason = "it has one output and no sample weights. Use `kl_weight` and `metrics`."
        refuse(self, reason, **{n: kwargs.get(n) for n in ("loss_weights", "weighted_metrics")})
        defaults = {"loss": None, "kl_weight": 1.0}
        loss, kl_weight = choose_objective(self, defaults, (loss, kl_weight))
        others = [*map(_get_metric, keras.tree.flatten(metrics or []))]
        if loss is None:
            loss = "binary_crossentropy" if checks.ends_in_sigmoid(self.decoder) else "mse"
        keras.losses.get(loss)
        super().compile(optimizer, **kwargs)
        self.loss, self.kl_weight = loss, kl_weight
        self.trackers = RunningMeans(["loss", "reconstruction_loss", "kl_loss"], others)
        if self.built and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def _negative_elbo(
        self, samples: Tensor, conditions: Tensor, training: bool, noise: Any
    ) -> tuple[Tensor, Logs]:
        """Return the loss, minus the evidence lower bound (ELBO), and the logs.

        -ELBO = reconstruction_loss(x, decoder(z)) + KL(q(z | x) || N(0, I)), where q is the
        encoder's normal distribution and z is drawn from it by the reparameterization trick.
        """
        outputs = self.encoder(join(samples, conditions), training=training)
        mean, log_variance = (ops.cast(x, "float32") for x in outputs)
        latents = mean + ops.exp(log_variance / 2) * draw_normal(ops.shape(mean), noise)
        decoded = ops.cast(self.decoder(join(latents, conditions), training=training), "float32")
        # PyTorch's cross-entropy raises at NaN, so that is taken out, and put back afterwards.
        errors = keras.losses.get(self.loss)(samples, ops.where(ops.isnan(decoded), 0, decoded))
        error = ops.mean(errors) * prod(samples.shape[1:]) + 0 * ops.sum(decoded)
        divergences = (ops.square(mean) + ops.exp(log_variance) - log_variance - 1) / 2
        kl = ops.mean(ops.sum(divergences, axis=-1))
        loss = error + self.kl_weight * kl + sum_losses(self.encoder.losses + self.decoder.losses)
        return loss, {"loss": loss, "reconstruction_loss": error, "kl_loss": kl, "decoded": decoded}

    def stateful_step(self, data: Nest, is_training: bool) -> Logs:
        """Take a step of `fit` or `evaluate`, by assigning to the variables.

        Args:
            data: A batch of samples, or of `(conditions, samples)`.
            is_training: Whether to update the weights.

        Returns:
            The running means of the logs.
        """
        conditions, samples = self._sampler.unpack_batch(self, data)
        noise = self._training_noise if is_training else self._test_noise
        loss = partial(self._negative_elbo, samples, conditions, is_training, noise)
        if is_training:
            variables = self.trainable_variables
            logs, gradients = compute_gradients(self, loss, variables, self.optimizer)
            backend.apply_gradients(self.optimizer, gradients, variables)
        else:
            logs = loss()[1]
        self.trackers.add(logs, samples)
        for metric in self.trackers.others:
            metric.update_state(samples, logs["decoded"])
        return self.get_metrics_result()

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        """Run the decoder.

        Args:
            inputs: Latents, (B, latent_dim), or for a conditional model `[latents, conditions]`.
            training: Passed to the network.

        Returns:
            A batch of samples.
        """
        return self.decoder(inputs, training=training)

    def _encode_means(self, conditions: Any, samples: Any, batch_size: int) -> np.ndarray:
        check_positive(batch_size=batch_size)
        samples = ops.convert_to_numpy(self._sampler.check_samples(samples))
        parts, means = [x for x in (conditions, samples) if x is not None], []
        for start in range(0, len(samples), batch_size):
            rows = slice(start, start + batch_size)
            given, batch = self._sampler.unpack(*(x[rows] for x in parts))
            inputs = join(batch, given)
            means.append(ops.convert_to_numpy(self.encoder(inputs, training=False)[0]))
        return np.concatenate(means).astype("float32")

    def sample_latents(self, count: int, seed: int | None = None) -> np.ndarray:
        """Draw standard normal latents, the same on every backend.

        Args:
            count: How many to draw.
            seed: Fixes them.

        Returns:
            (count, latent_dim).

        Raises:
            InputError: If `count` is not positive.
        """
        return self._sampler.sample_latents(count, seed)

    @property
    def table_encoder(self) -> TableEncoder | None:
        """What encodes a DataFrame for `fit`. Its `decode` turns generated samples into one."""
        return self._sampler.table_encoder

    @property
    def state(self) -> list[keras.Variable]:
        """Every variable that a training step may read or assign."""
        return step_variables(self)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self.trackers.metrics)

    def _prepare_data(self, x: Any, y: Any, sample_weight: Any) -> Data:
        refuse(self, NO_WEIGHTS, sample_weight=sample_weight)
        return self._sampler.prepare_data(x, y)

    def _input_specs(self) -> list[keras.InputSpec]:
        return self._sampler.input_specs()

    def _prepare_fit(self, options: Config) -> None:
        if self.compiled:
            self._check_loss(keras.losses.get(self.loss))
        self._sampler.prepare_fit(options, getattr(self, "loss", None))

    def _check_loss(self, loss: Any) -> None:
        name = getattr(loss, "__name__", type(loss).__name__)
        takes_one_hot = "categorical" in name.lower()
        if name.lower().startswith("sparse") or (takes_one_hot and self.sample_shape[-1] == 1):
            raise InputError(
                f"The loss {name} compares classes, and these samples hold none. "
                "Use 'binary_crossentropy', 'mse' or 'mae'."
            )
        if keras_internals.takes_logits(loss) and checks.ends_in_sigmoid(self.decoder):
            raise InputError("The loss has `from_logits=True`, but the decoder ends in a sigmoid.")

    def get_config(self) -> Config:
        names = ("encoder", "decoder", "latent_dim", "seed", "columns", "table_encoder")
        return {**super().get_config(), **config_of(self, *names)}

    def get_compile_config(self) -> Config:
        if not self.compiled:
            return {}
        config = config_of(self, "optimizer", "loss", "kl_weight", "steps_per_execution")
        metrics = keras.saving.serialize_keras_object(self.trackers.others)
        return {**portable(config), "metrics": metrics}


def _get_metric(identifier: Any) -> keras.Metric:
    if str(identifier).lower() in ("accuracy", "acc"):
        raise InputError(
            "A VAE predicts no classes, so it has no accuracy. For black and white images, "
            "give 'binary_accuracy'."
        )
    metric = keras.metrics.get(identifier)
    name = identifier if isinstance(identifier, str) else getattr(metric, "__name__", None)
    if not isinstance(metric, keras.Metric):
        metric = keras.metrics.MeanMetricWrapper(metric)
    metric.name = name or metric.name
    return metric

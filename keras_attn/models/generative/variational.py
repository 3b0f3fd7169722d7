"""An encoder and a decoder, trained on the evidence lower bound."""

from functools import partial
from math import prod
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.random import draw_normal
from keras_attn._core.types import Config, Logs, Nest, Tensor
from keras_attn.errors import InputError
from keras_attn.models.fit_arguments import refuse
from keras_attn.models.generative import checks
from keras_attn.models.generative.means import RunningMeans
from keras_attn.models.generative.model import Generative, join
from keras_attn.models.generative.objective import KEPT, choose_objective
from keras_attn.models.model import with_own_losses


class Variational(Generative):
    """Holds the networks and the objective. Calling it runs the decoder."""

    _maker_name = "decoder"
    _settings = (*Generative._settings, "encoder", "decoder")
    _compile_settings = ("optimizer", "loss", "kl_weight", "steps_per_execution")

    def __init__(
        self,
        encoder: keras.Layer,
        decoder: keras.Layer,
        latent_dim: int,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(latent_dim, seed, **kwargs)
        if latent_dim is None:
            raise InputError(f"A {type(self).__name__} needs a `latent_dim`.")
        self.encoder = registry.get("layer", encoder)
        self.decoder = registry.get("layer", decoder)

    def _build_networks(self, conditions: keras.KerasTensor | None) -> keras.KerasTensor:
        made = super()._build_networks(conditions)
        shown = join(made, conditions)
        coded = checks.try_network("encoder", self.encoder, shown, "the decoder's samples", False)
        shapes = [tuple(part.shape[1:]) for part in keras.tree.flatten(coded)]
        if shapes != [(self.latent_dim,)] * 2:
            raise InputError(
                f"The encoder must give a mean and a log-variance, each of ({self.latent_dim},). "
                f"It gives {' and '.join(map(str, shapes))}."
            )
        return made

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
            kl_weight: Multiplies the divergence of a code from the standard normal. By default 1.
            metrics: Keras metrics, between the samples and their reconstructions.
            **kwargs: `run_eagerly`, `steps_per_execution` and `jit_compile`, as in Keras.
        """
        reason = "it has one output and no sample weights. Use `kl_weight` and `metrics`."
        refuse(self, reason, **{n: kwargs.get(n) for n in ("loss_weights", "weighted_metrics")})
        given, defaults = {"loss": loss, "kl_weight": kl_weight}, {"loss": None, "kl_weight": 1.0}
        objective = choose_objective(self, given, defaults)
        loss, kl_weight = objective["loss"], objective["kl_weight"]
        others = [*map(_get_metric, keras.tree.flatten(metrics or []))]
        if loss is None:
            loss = "binary_crossentropy" if checks.ends_in_sigmoid(self.decoder) else "mse"
        keras.losses.get(loss)
        super().compile(optimizer, **kwargs)
        self.loss, self.kl_weight = loss, kl_weight
        self.means = RunningMeans(["loss", "reconstruction_loss", "kl_loss"], others)
        if self.built and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def get_compile_config(self) -> Config:
        config = super().get_compile_config()
        if self.means.others:
            config["metrics"] = keras.saving.serialize_keras_object(self.means.others)
        return config

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        return self.decoder(inputs, training=training)

    def _encode_means(self, conditions: Any, samples: Any, batch_size: int) -> np.ndarray:
        samples = ops.convert_to_numpy(checks.check_samples(samples, self.sample_shape))
        means = []
        for start in range(0, len(samples), batch_size):
            rows = slice(start, start + batch_size)
            told, shown = self._unpack(*self._as_batch(conditions, samples, rows))
            means.append(ops.convert_to_numpy(self.encoder(join(shown, told), training=False)[0]))
        return np.concatenate(means).astype("float32")

    @staticmethod
    def _as_batch(conditions: Any, samples: Any, rows: slice) -> tuple[Any, Any]:
        return (samples[rows], None) if conditions is None else (conditions[rows], samples[rows])

    def _step(self, conditions: Tensor, samples: Tensor, training: bool, noise: Any) -> None:
        losses = partial(self._bound, conditions, samples, training, noise)
        if not training:
            return self._log(losses(), samples)

        def scaled() -> tuple[Tensor, Logs]:
            logs = losses()
            return self.optimizer.scale_loss(logs["loss"]), logs

        logs, gradients = backend.differentiate(scaled, self.trainable_variables, self.state)
        backend.apply_gradients(self.optimizer, gradients, self.trainable_variables)
        return self._log(logs, samples)

    def _log(self, logs: Logs, samples: Tensor) -> None:
        self.means.add(logs, samples)
        for metric in self.means.others:
            metric.update_state(samples, logs["reconstructions"])

    def _bound(self, conditions: Tensor, samples: Tensor, training: bool, noise: Any) -> Logs:
        coded = self.encoder(join(samples, conditions), training=training)
        mean, log_variance = (ops.cast(part, "float32") for part in coded)
        draws = draw_normal(ops.shape(mean), noise)
        latents = mean + ops.exp(log_variance / 2) * draws
        made = ops.cast(self.decoder(join(latents, conditions), training=training), "float32")
        # PyTorch's cross-entropy raises at NaN, so that is taken out, and put back afterwards.
        errors = keras.losses.get(self.loss)(samples, ops.where(ops.isnan(made), 0, made))
        error = ops.mean(errors) * prod(samples.shape[1:]) + 0 * ops.sum(made)
        divergences = (ops.square(mean) + ops.exp(log_variance) - log_variance - 1) / 2
        kl = ops.mean(ops.sum(divergences, axis=-1))
        loss = with_own_losses(
            with_own_losses(error + self.kl_weight * kl, self.encoder), self.decoder
        )
        return {"loss": loss, "reconstruction_loss": error, "kl_loss": kl, "reconstructions": made}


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

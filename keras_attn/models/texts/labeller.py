"""What the classifier and the tagger share: a text in, one of some names out."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn.data.tokenizer import Tokenizer
from keras_attn.errors import InputError, check_rate
from keras_attn.layers.recurrent_encoder import RecurrentEncoder
from keras_attn.metrics.perplexity import token_losses
from keras_attn.models.texts.model import TextModel
from keras_attn.seeds import draw_uniform
from keras_attn.types import Config, Logs, Nest, Tensor

_ENCODER = ("units", "cell", "num_layers", "bidirectional", "residual", "dropout")


class Labeller(TextModel):
    """Has the encoder, the output layer and the accuracy. A subclass joins and builds them."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        names: Iterable[Any],
        settings: Config,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(tokenizer, settings, *args, **kwargs)
        check_rate(word_dropout=settings["word_dropout"])
        # A set has no order of its own, and JSON holds no NumPy number.
        listed = sorted(names) if isinstance(names, set | frozenset) else names
        self._names = list(dict.fromkeys(x.item() if hasattr(x, "item") else x for x in listed))
        if isinstance(names, str) or len(self._names) < 2:
            raise InputError(f"Expected a list of two classes or more. Received: {names!r:.80}")
        options = {"dtype": self.dtype_policy}
        self.encoder = RecurrentEncoder(
            **{name: settings[name] for name in _ENCODER},
            seed=self._seed(1),
            name="encoder",
            **options,
        )
        self.head = keras.layers.Dense(len(self._names), name="output", dtype="float32")
        self.seed_generator = keras.random.SeedGenerator(self._seed(2))
        self.accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")

    def _embed(self, ids: Tensor, training: bool | None) -> Tensor:
        if training and (rate := self._settings["word_dropout"]):
            ids = ops.where(
                draw_uniform(ids, self.seed_generator) < rate, Tokenizer.unknown_id, ids
            )
        return self.embedding(ids, training=training)

    def _numbers(self, names: Sequence[Any]) -> np.ndarray:
        try:
            return np.array([self._names.index(name) for name in names], "int32")
        except ValueError:
            new = next(name for name in names if name not in self._names)
            known = ", ".join(map(repr, self._names[:30]))
            raise InputError(f"The model has no class {new!r}, only {known}.") from None

    def _cross_entropies(
        self, x: Nest, y: Tensor, y_pred: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        real = ops.not_equal(tree.flatten(x)[0], Tokenizer.pad_id)
        real = real if y_pred.ndim == 3 else ops.any(real, axis=1)
        return token_losses(ops.reshape(y, ops.shape(real)), y_pred, weights, real=real)

    def compute_metrics(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        weights = self._cross_entropies(x, y, y_pred, sample_weight)[1]
        self.accuracy.update_state(
            ops.reshape(y, (-1,)),
            ops.reshape(y_pred, (-1, len(self._names))),
            ops.reshape(weights, (-1,)),
        )
        return super().compute_metrics(x, y, y_pred, weights)

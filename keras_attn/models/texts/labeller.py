"""What the classifier and the tagger share: a text in, one of some names out."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.random import draw_uniform
from keras_attn._core.types import Config, Logs, Nest, Shape, Tensor
from keras_attn.backend.distributed import part
from keras_attn.data.batching.tokens import length_of, stack
from keras_attn.data.preprocessing.tokenizer import Tokenizer, without_marks
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.text.character_cnn import CharacterCNN, spell
from keras_attn.metrics.perplexity import token_losses
from keras_attn.models.fit_arguments import as_array, weights_by_class
from keras_attn.models.model import batch_of
from keras_attn.models.texts.model import TextModel
from keras_attn.models.token_model import mean_over
from keras_attn.reinforce import Handover

_ENCODER = ("units", "cell", "num_layers", "bidirectional", "residual", "dropout")


class Labeller(TextModel):
    """Has the embeddings, the encoder, the output layer and the loss. A subclass joins them."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        names: Iterable[Any],
        settings: Config,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(tokenizer, settings, *args, **kwargs)
        check_positive(character_units=settings["character_units"])
        if not settings["adversarial"] >= 0:
            raise InputError(f"`adversarial` must not be negative: {settings['adversarial']}")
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
        self.spelling = settings["character_units"] and CharacterCNN(
            settings["character_units"],
            settings["dropout"],
            self._seed(3),
            name="spelling",
            **options,
        )
        self._embedded = Handover()
        self.head = Dense(len(self._names), name="output", dtype="float32")
        self.seed_generator = keras.random.SeedGenerator(self._seed(2))
        self.accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            spelled = self._settings["character_units"] or 0
            self.encoder.build((None, None, self.embedding_dim + spelled))
            self.head.build((None, self._build_reading(self.encoder.output_width)))

    def _build_reading(self, width: int) -> int:
        """Build whatever stands between the encoder and the output layer, and give its width."""
        return width

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        vectors, mask = self._embed(inputs, training)
        if training and self._settings["adversarial"]:
            self._embedded.held = vectors, mask
        return self._label(vectors, mask, training)[0]

    def to_inputs(self, texts: Iterable[Any]) -> dict[str, np.ndarray]:
        """Give what the exported model takes: padded `ids`, and `spellings` if it reads them."""
        rows = self._encode(texts)
        arrays = tree.flatten(stack(rows, max([1, *map(length_of, rows)]), len(rows)))
        return {spec.name: x for spec, x in zip(self._served_inputs(), arrays, strict=False)}

    def _served_inputs(self) -> list[keras.InputSpec]:
        spellings = [batch_of("spellings", [None, *spell([]).shape[1:]], "int32")]
        return super()._served_inputs() + spellings * bool(self.spelling)

    def _encode(self, texts: Any) -> list[Any]:
        raise NotImplementedError

    def _embed(self, inputs: Nest, training: bool | None = None) -> tuple[Tensor, Tensor]:
        ids, spellings = inputs if isinstance(inputs, list | tuple) else (inputs, None)
        mask, known = ops.not_equal(ids, Tokenizer.pad_id), ids
        if training and (rate := self._settings["word_dropout"]):
            is_dropped = draw_uniform(ids, self.seed_generator) < rate
            known = ops.where(is_dropped, Tokenizer.unknown_id, ids)
        vectors = self.embedding(known, training=training)
        if not self.spelling:
            return vectors, mask
        if spellings is None:
            table = ops.convert_to_tensor(spell([*map(without_marks, self.tokenizer.vocabulary)]))
            spellings = ops.take(table, ops.cast(ids, "int32"), axis=0)
        else:  # Keras exports the two lengths as unrelated, and this says that they are one
            spellings = ops.take(spellings, ops.arange(ops.shape(ids)[1]), axis=1)
        return ops.concatenate([vectors, self.spelling(spellings, training=training)], -1), mask

    def _label(self, vectors: Tensor, mask: Tensor, training: bool | None) -> tuple[Tensor, ...]:
        """Give the log-probabilities, and anything that explains them."""
        raise NotImplementedError

    def compute_loss(
        self,
        x: Nest = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        if (embedded := self._embedded.take()) is None:
            return loss
        vectors, mask = embedded

        def loss_at(moved: Tensor) -> Tensor:
            logs = self._label(moved, mask, False)[0]
            losses, real, factors = self._terms(x, y, logs, sample_weight, training)
            return mean_over(losses * factors, real)

        # Each text is moved in the direction that harms most (Miyato et al. 2017).
        slope = ops.stop_gradient(backend.input_gradient(loss_at, ops.stop_gradient(vectors)))
        slope = ops.cast(slope, "float32")
        length = ops.sqrt(ops.sum(slope * slope, axis=(1, 2), keepdims=True))
        # Pushed fully from the start, a model can settle for guessing, which no push harms.
        losses, weights = self._cross_entropies(x, y, y_pred, sample_weight)
        clean = mean_over(losses * weights, weights)
        skill = ops.relu(1 - part().mean(ops.stop_gradient(clean)) / math.log(len(self._names)))
        push = self._settings["adversarial"] * skill * slope / ops.maximum(length, 1e-20)
        harder = loss_at(vectors + ops.cast(push, vectors.dtype))
        return loss + harder - ops.stop_gradient(harder)  # so that it compares with `val_loss`

    def _weights_by_class(self, class_weight: Any) -> tuple[float, ...] | None:
        return None if class_weight is None else weights_by_class(class_weight, self._names)

    def _check_batch(self, x: Nest, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        ids = as_array(x[0] if isinstance(x, list | tuple) and np.ndim(x[0]) == 2 else x)
        real = ids != Tokenizer.pad_id
        real, y = real if self._predicts_each_token else real.any(axis=1), as_array(y)
        if y.size != real.size:
            raise InputError(
                f"Expected class numbers of shape {real.shape}, not one-hot. Received: {y.shape}"
            )
        y = np.where(real, y.reshape(real.shape), 0)
        self._check_ids(y, sample_weight, len(self._names), "class")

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

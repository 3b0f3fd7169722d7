"""What the classifier and the tagger share: from a text's tokens to labels."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.batch import batch_mean, mean_over
from keras_attn._core.compile_cache import Compiled
from keras_attn._core.plugin import config_of
from keras_attn._core.random import draw_uniform
from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Config, Logs, Nest, Shape, Tensor
from keras_attn.data.batching.tokens import TextBatches, length_of, stack
from keras_attn.data.preprocessing.tokenizer import Tokenizer, get_tokenizer, without_marks
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.text.character_cnn import CharacterCNN, spell
from keras_attn.layers.text.tagging_head import SoftmaxHead
from keras_attn.metrics.perplexity import weigh
from keras_attn.models.base import Model, input_spec
from keras_attn.models.fit_arguments import as_array
from keras_attn.models.objective import (
    CrossEntropyObjective,
    LossTerms,
    gradient_only,
    require_targets,
)
from keras_attn.models.text.inputs import make_embedding, run_by_length, shape_budget, sublayer_seed
from keras_attn.reinforce import Handover

_ENCODER = ("units", "cell", "num_layers", "bidirectional", "residual", "dropout")


@stored_as(spelling="character_cnn")
class LabelingModel(Model):
    """Has the embeddings, the encoder, the head and the loss. A subclass connects them."""

    _objective: CrossEntropyObjective

    def __init__(
        self,
        tokenizer: Tokenizer,
        names: Iterable[Any],
        settings: Config,
        embeddings: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tokenizer = get_tokenizer(tokenizer)
        self.embedding = make_embedding(self.tokenizer, settings, embeddings, self.dtype_policy)
        self._settings, self.seed = settings, settings["seed"]
        self.units, self.embedding_dim = settings["units"], settings["embedding_dim"]
        seed_of = partial(sublayer_seed, self.seed)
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
        sizes = {name: settings[name] for name in _ENCODER}
        self.encoder = RecurrentEncoder(**sizes, seed=seed_of(1), name="encoder", **options)
        self.character_cnn = settings["character_units"] and CharacterCNN(
            settings["character_units"], settings["dropout"], seed_of(3), name="spelling", **options
        )
        self._objective = CrossEntropyObjective(self._names)
        self._embedding_handover = Handover()
        self.head = SoftmaxHead(len(self._names), name="output", dtype="float32")
        self.seed_generator = keras.random.SeedGenerator(seed_of(2))
        self.accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            character_units = self._settings["character_units"] or 0
            self.encoder.build((None, None, self.embedding_dim + character_units))
            self.head.build((None, self._build_pooling(self.encoder.output_width)))

    def _build_pooling(self, width: int) -> int:
        """Build whatever stands between the encoder and the output layer, and return its width."""
        return width

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        """Predict the labels.

        Args:
            inputs: Token ids, (B, T), or a pair of those and their character ids, (B, T, 16).
            training: Whether to apply dropout.

        Returns:
            Log-probabilities: (B, labels) from a classifier, and (B, T, tags) from a tagger.
        """
        vectors, mask = self._embed(inputs, training)
        if training and self._settings["adversarial"]:
            self._embedding_handover.held = vectors, mask
        return self._predict_labels(vectors, mask, training)[0]

    def to_inputs(self, texts: Iterable[Any]) -> dict[str, np.ndarray]:
        """Encode texts for the exported model.

        Args:
            texts: As the model's other methods take them.

        Returns:
            The padded `ids`, (B, T), and for a model with a character CNN its `spellings`.
        """
        rows = self._encode(texts)
        length = max([1, *map(length_of, rows)])
        arrays = tree.flatten(stack(rows, length, len(rows), self.tokenizer.pad_id))
        return {spec.name: x for spec, x in zip(self._input_specs(), arrays, strict=False)}

    def _input_specs(self) -> list[keras.InputSpec]:
        ids = input_spec("ids", [None], "int32")
        spellings = input_spec("spellings", [None, *spell([]).shape[1:]], "int32")
        return [ids, spellings] if self.character_cnn else [ids]

    def _encode(self, texts: Any) -> list[Any]:
        raise NotImplementedError

    def _embed(self, inputs: Nest, training: bool | None = None) -> tuple[Tensor, Tensor]:
        ids, spellings = inputs if isinstance(inputs, list | tuple) else (inputs, None)
        mask, known = ops.not_equal(ids, self.tokenizer.pad_id), ids
        if training and (rate := self._settings["word_dropout"]):
            is_dropped = draw_uniform(ids, self.seed_generator) < rate
            known = ops.where(is_dropped, self.tokenizer.unknown_id, ids)
        vectors = self.embedding(known, training=training)
        if not self.character_cnn:
            return vectors, mask
        if spellings is None:
            table = ops.convert_to_tensor(spell([*map(without_marks, self.tokenizer.vocabulary)]))
            spellings = ops.take(table, ops.cast(ids, "int32"), axis=0)
        else:  # Keras exports the two lengths as unrelated, and this says that they are one
            spellings = ops.take(spellings, ops.arange(ops.shape(ids)[1]), axis=1)
        characters = self.character_cnn(spellings, training=training)
        return ops.concatenate([vectors, characters], -1), mask

    def _predict_labels(
        self, vectors: Tensor, mask: Tensor, training: bool | None
    ) -> tuple[Tensor, ...]:
        """Return the log-probabilities, and any attention weights."""
        raise NotImplementedError

    def compute_loss(
        self,
        x: Nest = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        require_targets(y)
        terms = self._loss_terms(x, y, y_pred, sample_weight, training)
        loss = self._objective.reduce(y, y_pred, terms, self.losses, super().compute_loss)
        if (embedded := self._embedding_handover.take()) is None:
            return loss
        vectors, mask = embedded

        def loss_at(perturbed: Tensor) -> Tensor:
            log_probabilities = self._predict_labels(perturbed, mask, False)[0]
            return self._loss_terms(x, y, log_probabilities, sample_weight, training).mean()

        # Perturbed fully from the start, a model can settle for guessing, which nothing harms.
        weights = weigh(terms.mask, sample_weight)
        clean = batch_mean(ops.stop_gradient(mean_over(terms.losses * weights, weights)))
        skill = ops.relu(1 - clean / math.log(len(self._names)))
        epsilon = self._settings["adversarial"] * skill
        return loss + gradient_only(adversarial_loss(loss_at, vectors, epsilon))

    def compute_metrics(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        weights = weigh(self._target_mask(x), sample_weight)
        flat_pred = ops.reshape(y_pred, (-1, len(self._names)))
        self.accuracy.update_state(ops.reshape(y, (-1,)), flat_pred, ops.reshape(weights, (-1,)))
        return super().compute_metrics(x, y, y_pred, weights)

    def _target_mask(self, x: Nest) -> Tensor:
        """Mark with 1 the real tokens or, for a classifier, the rows that have any."""
        real = ops.not_equal(tree.flatten(x)[0], self.tokenizer.pad_id)
        return ops.cast(real if self._predicts_each_token else ops.any(real, axis=1), "float32")

    def _loss_terms(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor, training: bool
    ) -> LossTerms:
        mask = self._target_mask(x)
        y = ops.reshape(y, ops.shape(mask))
        weights = weigh(mask, sample_weight) * self._objective.class_factors(y, training)
        return LossTerms(self.head.loss(y_pred, y, mask), mask, weights)

    def _check_batch(self, x: Nest, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        ids = as_array(x[0] if isinstance(x, list | tuple) and np.ndim(x[0]) == 2 else x)
        real = ids != self.tokenizer.pad_id
        real, y = real if self._predicts_each_token else real.any(axis=1), as_array(y)
        if y.size != real.size:
            raise InputError(
                f"Expected class numbers of shape {real.shape}, not one-hot. Received: {y.shape}"
            )
        y = np.where(real, y.reshape(real.shape), 0)
        self._objective.check_targets(y, sample_weight, len(self._names), "class")

    def _numbers(self, names: Sequence[Any]) -> np.ndarray:
        try:
            return np.array([self._names.index(name) for name in names], "int32")
        except ValueError:
            new = next(name for name in names if name not in self._names)
            known = ", ".join(map(repr, self._names[:30]))
            raise InputError(f"The model has no class {new!r}, only {known}.") from None

    def _batches(
        self, inputs: Sequence[Nest], targets: Any, batch_size: int, shuffle: bool, buckets: int
    ) -> TextBatches:
        shapes = shape_budget(buckets)
        batches = TextBatches(inputs, targets, batch_size, None, shapes, shuffle, self.seed)
        batches.pad_ids = self.tokenizer.pad_id, 0
        return batches

    def _infer(self, method: Compiled, texts: Sequence[Nest], batch_size: int) -> list[Nest]:
        compiled = self._compiled(method.__name__, method)
        return run_by_length(compiled, texts, self.tokenizer.pad_id, batch_size)

    def get_config(self) -> Config:
        return {**super().get_config(), **self._settings, **config_of(self, "tokenizer")}


def adversarial_loss(
    loss_at: Callable[[Tensor], Tensor], vectors: Tensor, epsilon: Tensor
) -> Tensor:
    """Return the loss at x + epsilon g / |g|, where g is its gradient (Miyato et al. 2017)."""
    gradient = ops.stop_gradient(backend.input_gradient(loss_at, ops.stop_gradient(vectors)))
    gradient = ops.cast(gradient, "float32")
    norm = ops.sqrt(ops.sum(gradient * gradient, axis=(1, 2), keepdims=True))
    return loss_at(vectors + ops.cast(epsilon * gradient / ops.maximum(norm, 1e-20), vectors.dtype))

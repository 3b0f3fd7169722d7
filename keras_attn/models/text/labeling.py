"""What the classifier and the tagger share: from a text's tokens to labels."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import signature
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.arrays import as_array
from keras_attn._core.batch import batch_mean, mean_over
from keras_attn._core.compile_cache import Compiled
from keras_attn._core.plugin import config_of
from keras_attn._core.random import draw_uniform, integer_seed
from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Config, Logs, Nest, Shape, Tensor
from keras_attn.data.batching.tokens import TextBatches, length_of, stack
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.tokenizer import get_tokenizer, without_marks
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.protocols import Encoded
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.text.character_cnn import CharacterCNN, spell
from keras_attn.layers.text.pretrained_encoder import PretrainedEncoder
from keras_attn.metrics.perplexity import weigh
from keras_attn.models.base import Model, input_spec
from keras_attn.models.fit_arguments import refuse
from keras_attn.models.objective import (
    CrossEntropyObjective,
    LossTerms,
    gradient_only,
    require_targets,
)
from keras_attn.models.text.inputs import make_embedding, run_by_length, shape_budget, sublayer_seed
from keras_attn.models.text.tasks import SingleLabel
from keras_attn.reinforce import Handover

_ENCODER = ("units", "cell", "num_layers", "bidirectional", "residual", "dropout")
_OF_RECURRENT = (
    "character_units",
    "cell",
    "num_layers",
    "bidirectional",
    "residual",
    "embedding_dim",
    "word_dropout",
    "adversarial",
)
_TOKENS_A_ROW = 128  # of a batch for a pretrained encoder, whose activations would fill the memory


@stored_as(spelling="character_cnn")
class LabelingModel(Model):
    """Has the encoder, the head and the loss. A subclass connects them.

    The encoder is either `pretrained`, or an `embedding` under a recurrent `encoder`.
    """

    _objective: CrossEntropyObjective
    tokenizer: Any

    def __init__(
        self,
        tokenizer: Any,
        task: SingleLabel,
        settings: Config,
        embeddings: Any,
        backbone: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(tokenizer, dict) and "definition" in tokenizer["config"]:
            tokenizer = PretrainedTokenizer(**tokenizer["config"])
        if isinstance(tokenizer, PretrainedTokenizer) != (backbone is not None):
            raise InputError(
                "A `backbone` goes with a `PretrainedTokenizer`. See `from_pretrained`."
            )
        self._settings, self._task = settings, task
        self.pretrained: Any = None
        if backbone is None:
            self._make_recurrent(tokenizer, embeddings)
        else:
            self._make_pretrained(tokenizer, backbone, embeddings)
        self.units, self.seed = self._settings["units"], self._settings["seed"]
        self._objective = task.objective()
        self._embedding_handover = Handover()
        self.head = task.head(len(task.names), name="output", dtype="float32")
        self.seed_generator = keras.random.SeedGenerator(sublayer_seed(self.seed, 2))
        self.accuracy = task.metric()

    def _make_recurrent(self, tokenizer: Any, embeddings: Any) -> None:
        settings, options = self._settings, {"dtype": self.dtype_policy}
        self.tokenizer = get_tokenizer(tokenizer)
        self.embedding = make_embedding(self.tokenizer, settings, embeddings, self.dtype_policy)
        seed_of = partial(sublayer_seed, settings["seed"])
        check_positive(character_units=settings["character_units"])
        if not settings["adversarial"] >= 0:
            raise InputError(
                f"`adversarial` must not be negative. Received: {settings['adversarial']}"
            )
        check_rate(word_dropout=settings["word_dropout"])
        sizes = {name: settings[name] for name in _ENCODER}
        self.encoder = RecurrentEncoder(**sizes, seed=seed_of(1), name="encoder", **options)
        self.character_cnn = settings["character_units"] and CharacterCNN(
            settings["character_units"], settings["dropout"], seed_of(3), name="spelling", **options
        )
        self.embedding_dim, self.width = settings["embedding_dim"], self.encoder.output_width

    def _make_pretrained(self, tokenizer: Any, backbone: Any, embeddings: Any) -> None:
        settings, defaults = self._settings, signature(type(self).__init__).parameters
        given = {
            x: settings[x]
            for x in _OF_RECURRENT
            if x in defaults and settings[x] != defaults[x].default
        }
        refuse(
            self, "it is for a model with no pretrained encoder.", embeddings=embeddings, **given
        )
        check_rate(dropout=settings["dropout"])
        seed = settings["seed"] = integer_seed(settings["seed"])
        self.tokenizer, self.character_cnn = tokenizer, None
        self.pretrained = PretrainedEncoder(
            backbone,
            tokenizer,
            settings["dropout"],
            seed,
            name="pretrained",
            dtype=self.dtype_policy,
        )
        self.width = self.pretrained.output_width

    @property
    def backbone(self) -> keras.Model | None:
        """The keras-hub network of a pretrained encoder. Its `trainable` freezes it."""
        return self.pretrained and self.pretrained.backbone

    def build(self, input_shape: Shape | None = None) -> None:
        if self.built:
            return
        if not self.pretrained:
            character_units = self._settings["character_units"] or 0
            self.encoder.build((None, None, self.embedding_dim + character_units))
        self.head.build((None, self._build_pooling(self.width)))

    def _build_pooling(self, width: int) -> int:
        """Build whatever stands between the encoder and the output layer, and return its width."""
        return width

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        """Predict the labels.

        Args:
            inputs: Token ids, (B, T), or a pair of those and their character ids, (B, T, 16).
                A tagger with a pretrained encoder takes the pair that its `encode` gives.
            training: Whether to apply dropout.

        Returns:
            Log-probabilities: (B, labels) from a classifier, and (B, T, tags) from a tagger.
                With `task="multi"` they are probabilities, and in regression the numbers.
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
                A tagger with a pretrained encoder has `word_starts`.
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
        if self.pretrained:
            return self.pretrained(ids, training=training), ops.not_equal(
                ids, self.tokenizer.pad_id
            )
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

    def _contextualize(self, vectors: Tensor, mask: Tensor, training: bool | None) -> Encoded:
        if self.pretrained:  # whose vectors have seen their context already
            return Encoded(vectors, vectors[:, 0])
        return self.encoder(vectors, mask=mask, training=training)[0]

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
        skill = ops.relu(1 - clean / self._task.guessing_loss)
        epsilon = self._settings["adversarial"] * skill
        return loss + gradient_only(adversarial_loss(loss_at, vectors, epsilon))

    def compute_metrics(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        weights = weigh(self._target_mask(x), sample_weight)
        self._task.update(self.accuracy, y, y_pred, weights)
        return super().compute_metrics(x, y, y_pred, weights)

    def _target_mask(self, x: Nest) -> Tensor:
        """Mark with 1 the real tokens or, for a classifier, the rows that have any."""
        real = ops.not_equal(tree.flatten(x)[0], self.tokenizer.pad_id)
        return ops.cast(real if self._predicts_each_token else ops.any(real, axis=1), "float32")

    def _loss_terms(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor, training: bool
    ) -> LossTerms:
        mask = self._target_mask(x)
        y = self._task.as_targets(y, mask)
        weights = weigh(mask, sample_weight) * self._objective.class_factors(y, training)
        return LossTerms(self._target_losses(x, y, y_pred, training), mask, weights)

    def _target_losses(self, x: Nest, y: Tensor, y_pred: Tensor, training: bool) -> Tensor:
        return self.head.loss(y_pred, y, self._objective.class_weights if training else None)

    def _check_batch(self, x: Nest, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        is_pair = isinstance(x, list | tuple) and np.ndim(x[0]) == 2
        real = as_array(self._target_mask([*map(as_array, x)] if is_pair else as_array(x))) > 0
        self._task.check(self._objective, as_array(y), real, sample_weight)

    def _batches(
        self, inputs: Sequence[Nest], targets: Any, batch_size: int, shuffle: bool, buckets: int
    ) -> TextBatches:
        shapes = shape_budget(buckets)
        most = _TOKENS_A_ROW * batch_size if self.pretrained else None
        batches = TextBatches(inputs, targets, batch_size, None, shapes, shuffle, self.seed, most)
        batches.pad_ids = self.tokenizer.pad_id, 0
        return batches

    def _infer(self, method: Compiled, texts: Sequence[Nest], batch_size: int) -> list[Nest]:
        compiled = self._compiled(method.__name__, method)
        return run_by_length(compiled, texts, self.tokenizer.pad_id, batch_size)

    def get_config(self) -> Config:
        parts = config_of(self, "tokenizer", "backbone")
        return {**super().get_config(), **self._settings, **parts}


def adversarial_loss(
    loss_at: Callable[[Tensor], Tensor], vectors: Tensor, epsilon: Tensor
) -> Tensor:
    """Return the loss at x + epsilon g / |g|, where g is its gradient (Miyato et al. 2017)."""
    gradient = ops.stop_gradient(backend.input_gradient(loss_at, ops.stop_gradient(vectors)))
    gradient = ops.cast(gradient, "float32")
    norm = ops.sqrt(ops.sum(gradient * gradient, axis=(1, 2), keepdims=True))
    return loss_at(vectors + ops.cast(epsilon * gradient / ops.maximum(norm, 1e-20), vectors.dtype))

"""The copy mechanisms of CopyNet and of the pointer-generator network.

See Gu et al. (2016), "Incorporating Copying Mechanism in Sequence-to-Sequence Learning", and See et
al. (2017), "Get To The Point".
"""

from typing import Any, NamedTuple

import keras
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.batch import mean_over
from keras_attn._core.plugin import config_of, full_precision
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.alignments import masked_softmax
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.attention import arguments
from keras_attn.layers.attention.masks import as_mask, scatter_add
from keras_attn.layers.dense import Dense

UNUSED = -1e9


class Source(NamedTuple):
    """The source tokens that may be copied.

    Attributes:
        keys: The projected keys, (B, Tv, any width).
        values: The encoder's outputs, with zeros on padding, (B, Tv, Dv).
        ids: The tokens' ids in the extended vocabulary, (B, Tv).
        mask: True at real positions, (B, Tv).
    """

    keys: Tensor
    values: Tensor
    ids: Tensor
    mask: Tensor


@registry.register("layer", "copy_attention")
class CopyAttention(keras.Layer):
    """An output layer that either generates a word or copies one from the source.

    It returns float32 log-probabilities over the extended vocabulary, (B, Tq, vocabulary_size +
    Tv). A word's probability is that of generating it plus that of copying it from each source
    position. Unused slots hold -1e9.

    ```python
    query, value = keras.random.normal((1, 2, 8)), keras.random.normal((1, 3, 8))
    source_ids = np.array([[4, 10, 4]])  # 10 is the first id past the vocabulary: an unknown word
    assert ka.CopyAttention(10)(query, value, source_ids).shape == (1, 2, 13)
    ```

    Args:
        vocabulary_size: How many words can be generated.
        score: A registered name or a `Score`.
        mode: `"shared"` takes one softmax over the vocabulary and the positions, as CopyNet does.
            `"gate"` takes one over each and mixes them by sigmoid(w' [query; context] + b), as a
            pointer-generator network does.
        coverage: In gate mode, the weight of the coverage loss, which penalizes attending to a
            position again. If it is positive, the sum of a position's earlier weights, times a
            learned number, is added to its score too.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `vocabulary_size`, `score` or `mode` is not valid, or `coverage` is negative
            or is set outside gate mode.
    """

    def __init__(
        self,
        vocabulary_size: int,
        score: Any = "general",
        mode: str = "shared",
        coverage: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(vocabulary_size=vocabulary_size)
        check_choice("mode", mode, ("shared", "gate"))
        if not coverage >= 0 or (coverage and mode != "gate"):
            raise InputError(
                f"`coverage` must be 0, or above it in gate mode. Received: {coverage}"
            )
        self.vocabulary_size, self.mode, self.coverage = vocabulary_size, mode, coverage
        self.score = registry.get("score", score)
        if not self.score.built:
            self.score.dtype_policy = full_precision(self.compute_dtype)
        self.supports_masking = True

    def build(self, query_shape: Shape, value_shape: Shape, logits_shape: Any = None) -> None:
        if len(query_shape) != 3 or len(value_shape) != 3:
            raise InputError(
                "Expected a query of (B, Tq, Dq) and a value of (B, Tv, Dv). "
                f"Received: {query_shape} and {value_shape}"
            )
        if not self.score.built:
            self.score.build(query_shape, value_shape)
        self.score.check_widths(query_shape[-1], value_shape[-1])
        shape = (None, None, query_shape[-1] + (value_shape[-1] if self.mode == "gate" else 0))
        if logits_shape is None:
            self.generator = Dense(self.vocabulary_size, dtype=self.dtype_policy)
            self.generator.build(shape)
        if self.mode == "gate":
            self.gate = Dense(1, dtype="float32")
            self.gate.build(shape)
        if self.coverage:
            self.coverage_weight = self.add_weight(
                (), "zeros", autocast=False, name="coverage_weight"
            )

    def call(
        self,
        query: Tensor,
        value: Tensor,
        source_ids: Tensor,
        value_mask: Tensor = None,
        *,
        query_mask: Tensor = None,
        logits: Tensor = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Tensor:
        """Compute the log-probability of each word, and add any coverage loss.

        Args:
            query: The decoder's outputs, (B, Tq, Dq).
            value: The encoder's outputs, (B, Tv, Dv).
            source_ids: (B, Tv), in the target's vocabulary. Ids from `vocabulary_size` up stand for
                the row's own out-of-vocabulary words.
            value_mask: (B, Tv). A masked position is not copied.
            query_mask: (B, Tq). A masked query adds nothing to the coverage.
            logits: (B, Tq, vocabulary_size), to use in place of the layer's own, in every call.
            return_attention_scores: Also return the probability of copying each position,
                (B, Tq, Tv).
            training: If true the ids' range is not checked, for that would wait for the device.

        Returns:
            The log-probabilities, (B, Tq, vocabulary_size + Tv). With `return_attention_scores`,
                the pair of them and the copy probabilities.

        Raises:
            InputError: If the shapes do not fit together, or an id is out of range.
        """
        source = (self._prepare if training else self.prepare)(value, source_ids, value_mask)
        real = ops.ones(ops.shape(query)[:2], "bool") if query_mask is None else query_mask
        real = ops.cast(real, "bool")
        query = ops.where(real[..., None], query, 0)
        output, copied, weights = self.point(query, source, logits, query_mask=real)
        if self.coverage:
            overlap = ops.minimum(weights, ops.cumsum(weights, axis=1) - weights)
            self.add_loss(self.coverage * mean_over(overlap, ops.cast(real, "float32")))
        return (output, copied) if return_attention_scores else output

    def prepare(self, value: Tensor, source_ids: Tensor, value_mask: Tensor = None) -> Source:
        """Project the source once, for any number of calls to `point`.

        Args:
            value: The encoder's outputs, (B, Tv, Dv).
            source_ids: The source's ids, (B, Tv), as in `call`.
            value_mask: (B, Tv). A masked position is not copied.

        Returns:
            A named tuple of batch-first `keys`, `values`, `ids` and `mask`.

        Raises:
            InputError: If the shapes do not fit together, or, outside a compiled function, an id is
                out of range.
        """
        source = self._prepare(value, source_ids, value_mask)
        if not backend.is_traced(ids := source.ids):
            size = self.vocabulary_size + ids.shape[1]
            if ops.any(ops.logical_and(source.mask, ops.logical_or(ids < 0, ids >= size))):
                raise InputError(f"`source_ids` must lie from 0 to {size - 1}.")
        return source

    def _prepare(self, value: Tensor, source_ids: Tensor, value_mask: Tensor) -> Source:
        if len(source_ids.shape) != 2 or not all(
            None in sizes or sizes[0] == sizes[1]
            for sizes in zip(source_ids.shape, value.shape, strict=False)
        ):
            raise InputError(
                f"Expected `source_ids` of {tuple(value.shape[:2])}. Received: {source_ids.shape}"
            )
        arguments.check_mask("value", value_mask, value.shape[:2])
        ids = ops.cast(source_ids, "int32")
        mask = ops.ones_like(ids, "bool") if value_mask is None else as_mask(value_mask)
        value = ops.where(mask[..., None], ops.cast(value, self.compute_dtype), 0)
        keys = self.score.project_keys(ops.cast(value, self.score.compute_dtype))
        return Source(keys, value, ids, mask)

    def point(
        self,
        query: Tensor,
        source: Source,
        logits: Tensor = None,
        covered: Tensor = None,
        query_mask: Tensor = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Mix generating and copying over a prepared source. It adds no coverage loss.

        Args:
            query: The decoder's outputs, (B, Tq, Dq).
            source: The result of `prepare`.
            logits: (B, Tq, vocabulary_size), to use in place of the layer's own.
            covered: The coverage vector when decoding step by step, (B, Tv), which is the sum of
                the attention weights so far.
            query_mask: (B, Tq). A masked query adds nothing to the coverage.

        Returns:
            The log-probabilities (B, Tq, vocabulary_size + Tv), the probability of copying each
                position (B, Tq, Tv), and the attention weights (B, Tq, Tv).
        """
        scores, mask = ops.cast(self.score(query, source.keys), "float32"), source.mask[:, None]
        weights = self._align(scores, source.mask, covered, query_mask)
        if self.mode == "gate":
            context = ops.matmul(ops.cast(weights, source.values.dtype), source.values)
            query = ops.concatenate([ops.cast(query, context.dtype), context], axis=-1)
        logits = ops.cast(self.generator(query) if logits is None else logits, "float32")
        total = ops.logsumexp(logits, axis=-1, keepdims=True)
        if self.mode == "gate":
            log_odds = self.gate(query)
        else:  # one softmax over both equals a gate on the log-odds of the two sums
            log_odds = total - ops.logsumexp(ops.where(mask, scores, -1e4), axis=-1, keepdims=True)
        log_odds = ops.where(ops.any(mask, axis=-1, keepdims=True), log_odds, 1e4)
        copied = ops.sigmoid(-log_odds) * weights
        generated = logits + (ops.log_sigmoid(log_odds) - total)
        return self._add_copied(generated, copied, source), copied, weights

    def _align(self, scores: Tensor, mask: Tensor, covered: Tensor, query_mask: Tensor) -> Tensor:
        if not self.coverage:
            return masked_softmax(scores, mask[:, None])

        def step(covered: Tensor, given: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            visible = ops.logical_and(mask, given[1][:, None])
            weights = masked_softmax(given[0] + self.coverage_weight * covered, visible)
            return covered + weights, weights

        real = ops.ones_like(scores[..., 0], "bool") if query_mask is None else query_mask
        covered = ops.zeros_like(scores[:, 0]) if covered is None else covered
        by_time = ops.swapaxes(scores, 0, 1), ops.swapaxes(real, 0, 1)
        return ops.swapaxes(backend.scan(step, covered, by_time)[1], 0, 1)

    def _add_copied(self, generated: Tensor, copied: Tensor, source: Source) -> Tensor:
        generated = ops.concatenate([generated, ops.full_like(copied, UNUSED)], axis=-1)
        ids, size = ops.where(source.mask, source.ids, 0)[:, None], ops.shape(generated)[-1]
        is_in_source = scatter_add(ops.cast(source.mask[:, None], "float32"), ids, size) > 0
        total = ops.exp(generated) + scatter_add(copied, ids, size)
        return ops.where(is_in_source, ops.log(total + 1e-30), generated)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        return previous_mask

    def compute_output_spec(self, query: Tensor, value: Tensor, *_: Any, **options: Any) -> Tensor:
        length = value.shape[1]
        size = length and self.vocabulary_size + length
        output = keras.KerasTensor((*query.shape[:2], size), "float32")
        copied = keras.KerasTensor((*query.shape[:2], length), "float32")
        return (output, copied) if options.get("return_attention_scores") else output

    def get_config(self) -> Config:
        names = ("vocabulary_size", "mode", "coverage", "score")
        return {**super().get_config(), **config_of(self, *names)}

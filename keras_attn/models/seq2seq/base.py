"""What `Seq2Seq` and `Captioner` share: teacher forcing, the loss and the step of decoding."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.arrays import as_array
from keras_attn._core.batch import flatten_rows
from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Logs, Nest, Tensor
from keras_attn.data.preprocessing.tokenizer import Tokenizer, get_tokenizer
from keras_attn.decoding.hypotheses import take_rows
from keras_attn.layers.protocols import Decoder, Encoded
from keras_attn.layers.text.token_embedding import TokenEmbedding
from keras_attn.metrics.perplexity import Perplexity, token_losses, token_mask, weigh
from keras_attn.models.base import Model
from keras_attn.models.objective import (
    CrossEntropyObjective,
    LossTerms,
    gradient_only,
    require_targets,
)
from keras_attn.models.seq2seq.copying import CopyMechanism, in_vocabulary
from keras_attn.models.stock_losses import is_stock
from keras_attn.models.text.generation import RowStep
from keras_attn.reinforce import Handover, HardAttentionLoss


class EncoderDecoder(Model):
    """Generates a text while it attends to an encoded source. A subclass makes the layers."""

    target_tokenizer: Tokenizer
    target_embedding: TokenEmbedding
    decoder: Decoder
    projection: keras.Layer | None  # between the decoder and the logits
    label_smoothing: float
    tie_embeddings: bool
    _objective: CrossEntropyObjective
    _stack: Config | None  # a Transformer's own arguments

    def __init__(self, target_tokenizer: Tokenizer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_tokenizer = get_tokenizer(target_tokenizer)
        self.perplexity = Perplexity(pad_id=self.target_tokenizer.pad_id)
        self.copier: CopyMechanism | None = None
        self._objective = CrossEntropyObjective()
        self._attention_handover = Handover()

    @property
    def attention(self) -> keras.Layer | None:
        """The attention layer, if there is one. A Transformer's is its last cross-attention."""
        return self.decoder.attention

    def _encode_source(self, source: Tensor, training: bool | None) -> tuple[Encoded, Tensor]:
        raise NotImplementedError

    def read(self, source: Tensor, training: bool | None = None) -> tuple[Tensor, ...]:
        """Run the encoder.

        Args:
            source: The first of the model's two inputs.
            training: Whether to apply dropout.

        Returns:
            The memory (B, T, D), its mask (B, T) or `None`, and its summary (B, D).
        """
        memory, mask = self._encode_source(source, training)
        return memory.sequence, mask, memory.summary

    def embed(
        self, target: Tensor, source_ids: Tensor, memory: Tensor, training: bool | None = None
    ) -> Tensor:
        """Compute the decoder's inputs.

        Args:
            target: Token ids, (B, T).
            source_ids: For a model that copies, each source token's id in the target, (B, Tv).
            memory: For a model that copies, the encoded source, (B, Tv, D).
            training: Whether to apply dropout.

        Returns:
            (B, T, embedding_dim).
        """
        if self.copier is None:
            return self.target_embedding(target, training=training)
        known = in_vocabulary(target, self.target_tokenizer)
        vectors = self.target_embedding(known, training=training)
        return vectors + self.copier.selective_read(target, source_ids, memory)

    def logits(self, states: Tensor) -> Tensor:
        """Score each token of the vocabulary.

        Args:
            states: The decoder's outputs, (N, units).

        Returns:
            (N, vocabulary).
        """
        logits = states if self.projection is None else self.projection(states)
        return self.target_embedding.logits(logits) if self.tie_embeddings else logits

    def log_probabilities(self, states: Tensor) -> Tensor:
        """Compute the log-softmax of `logits`.

        Args:
            states: The decoder's outputs, (N, units).

        Returns:
            (N, vocabulary), in float32.
        """
        logits = ops.cast(self.logits(states), "float32")
        return logits - ops.logsumexp(logits, -1, keepdims=True)  # a pass less than `log_softmax`

    def _teacher_force(
        self, source: Tensor, target: Tensor, training: bool | None, return_weights: bool = False
    ) -> tuple[Tensor, ...]:
        """Return the log-probabilities of each next token, and any attention weights."""
        memory, mask = self._encode_source(source, training)
        is_rewarded = bool(training) and self.hard_attention_loss is not None
        source_ids = None if self.copier is None else self.copier.target_ids(source)
        is_real = ops.not_equal(target, self.target_tokenizer.pad_id)
        wants_weights = return_weights or is_rewarded
        decoded = self.decoder(
            self.embed(target, source_ids, memory.sequence, training),
            memory,
            mask,
            # Padding follows the text and has no loss, so training can do without its mask.
            inputs_mask=None if training else is_real,
            return_attention_scores=wants_weights,
            training=training,
        )
        states, *weights = decoded if wants_weights else (decoded,)
        self._attention_handover.held = [*map(_with_heads, weights)] if is_rewarded else None
        flat, shape = flatten_rows(states), (*ops.shape(target), len(self.target_tokenizer))
        if self.copier is None:
            return ops.reshape(self.log_probabilities(flat), shape), *weights
        options = {"query_mask": is_real, "logits": ops.reshape(self.logits(flat), shape)}
        return self.copier.attention(states, memory.sequence, source_ids, mask, **options), *weights

    def _score_pairs(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the log-probability of each target token after the first, and 0 for padding."""
        log_probabilities = self._teacher_force(source, target[:, :-1], False)[0]
        following = target[:, 1:]
        found = ops.take_along_axis(log_probabilities, following[..., None], axis=-1)[..., 0]
        return ops.where(ops.equal(following, self.target_tokenizer.pad_id), 0.0, found)

    def start(self, source: Tensor, max_length: int = 512) -> Nest:
        """Encode a batch, and make the state for step-by-step decoding.

        Args:
            source: The first of the model's two inputs.
            max_length: How many steps a Transformer's key-value caches have room for.

        Returns:
            The state before the start token, a nest of batch-first tensors.
        """
        source = ops.convert_to_tensor(source)
        memory, mask = self._encode_source(source, False)
        constant, changing = self.decoder.split_state(self.decoder.start(memory, mask, max_length))
        if self.copier is None:
            return (constant, ()), (changing, ())
        ids = self.copier.target_ids(source)
        copy_source = self.copier.attention.prepare(memory.sequence, ids, mask)
        return (constant, copy_source), (changing, ops.zeros_like(mask, "float32"))

    def step(self, ids: Tensor, state: Nest) -> tuple[Tensor, Nest, Nest]:
        """Take one target token of each row. This is a step function for `decoding`.

        Args:
            ids: The tokens, (B,). The first is the start token.
            state: From `start`, or from the last step.

        Returns:
            The next token's log-probabilities (B, vocabulary), the new state, and the extras. Those
                are the attention weights and, from a model that copies, each source token's share.

        Raises:
            InputError: If a Transformer's caches are full.
        """
        ids = ops.convert_to_tensor(ids)
        (constant, source), (changing, coverage) = state
        decoder_state = self.decoder.join_state(constant, changing)
        if self.copier is None:
            inputs = self.target_embedding(ids)
            output, decoder_state, weights = self.decoder.step(inputs, decoder_state)
            log_probabilities, copied = self.log_probabilities(output), ()
        else:
            inputs = self.embed(ids[:, None], source.ids, source.values)[:, 0]
            output, decoder_state, weights = self.decoder.step(inputs, decoder_state)
            log_probabilities, copied, coverage = self.copier.step(
                output, self.logits(output), source, coverage
            )
        changing = self.decoder.split_state(decoder_state)[1]
        extras = () if weights is None else weights, copied
        return log_probabilities, (state[0], (changing, coverage)), extras

    def _start_decoding(self, source: Tensor, steps: int) -> tuple[RowStep, Nest, Tensor]:
        # A row's hypotheses share its memory, so that stays out of the state that is reordered.
        constant, changing = self.start(source, steps)

        def step(ids: Tensor, changing: Nest, rows: Tensor) -> tuple[Tensor, Nest, Nest]:
            log_probabilities, state, extras = self.step(ids, (take_rows(constant, rows), changing))
            return log_probabilities, state[1], extras

        return step, changing, self.target_tokenizer.start_id

    def _architecture_config(self, attention: str) -> Config:
        """Return a Transformer's own arguments, with the default of `attention`."""
        if self._stack is None:
            return config_of(self, "attention")
        return {"attention": attention, **keras.saving.serialize_keras_object({**self._stack})}

    def _reward_hard_attention(self, policy_weight: float, entropy_weight: float) -> None:
        estimator = getattr(getattr(self.attention, "alignment", None), "estimator", None)
        self.hard_attention_loss = (
            HardAttentionLoss(policy_weight, entropy_weight) if estimator == "reinforce" else None
        )

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        require_targets(y)
        mask, copies = token_mask(y, self.target_tokenizer.pad_id), self.copier is not None
        losses = token_losses(y, y_pred, None, self.label_smoothing, copies, mask)[0]
        terms = LossTerms(losses, mask, weigh(mask, sample_weight))
        if self._objective.loss is None or is_stock(self._objective.loss):
            loss = self._objective.reduce(y, y_pred, terms, self.losses, super().compute_loss)
        else:  # a user's own need not give a value for each token, so it masks the padding itself
            loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        sampled = self._attention_handover.take()
        if sampled is not None and self.hard_attention_loss is not None:
            loss += gradient_only(self.hard_attention_loss(*sampled, -losses, terms.weights))
        return loss

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        self.perplexity.update_state(y, y_pred, sample_weight)
        weights = weigh(token_mask(y, self.target_tokenizer.pad_id), sample_weight)
        return super().compute_metrics(x, y, y_pred, weights)

    def _check_batch(self, x: Any, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        count = len(self.target_tokenizer) + (0 if self.copier is None else np.shape(x[0])[-1])
        ids = np.maximum(as_array(y), 0)  # a negative target is padding
        self._objective.check_targets(ids, sample_weight, count, "token")


def _with_heads(weights: Tensor) -> Tensor:
    """Return attention weights as (B, heads, T, positions), whether they have heads or not."""
    return weights if weights.ndim == 4 else weights[:, None]

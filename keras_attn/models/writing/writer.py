"""A model that reads something, and writes a text while it attends to it."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Logs, Tensor
from keras_attn.backend.distributed import part
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.layers.recurrent.decoder import RecurrentDecoder
from keras_attn.layers.text.token_embedding import TokenEmbedding
from keras_attn.metrics.perplexity import Perplexity, token_losses, weigh
from keras_attn.models.fit_arguments import as_array
from keras_attn.models.stock_losses import is_stock
from keras_attn.models.token_model import TokenModel
from keras_attn.models.writing.copying import Copier, known
from keras_attn.models.writing.search import Search
from keras_attn.reinforce import Handover, HardAttentionLoss


class Writer(TokenModel):
    """Has the teacher-forced pass, the loss and the search. A subclass makes the layers."""

    target_tokenizer: Tokenizer
    target_embedding: TokenEmbedding
    decoder: RecurrentDecoder
    label_smoothing: float
    projection: keras.Layer | None
    """Between the decoder and the logits."""
    tie_embeddings: bool

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.perplexity = Perplexity()
        self.search = Search(self)
        self._drawn = Handover()
        self.copier: Copier | None = None

    @property
    def attention(self) -> keras.Layer | None:
        """The attention layer, if there is one."""
        return self.decoder.decoders[self.decoder.attending].attention

    def read(self, source: Tensor, training: bool | None = None) -> tuple[Tensor, ...]:
        """Give the memory, its mask and a summary."""
        raise NotImplementedError

    def _reward_hard_attention(self, policy_weight: float, entropy_weight: float) -> None:
        estimator = getattr(getattr(self.attention, "alignment", None), "estimator", None)
        self.hard_attention_loss = (
            HardAttentionLoss(policy_weight, entropy_weight) if estimator == "reinforce" else None
        )

    def _write(
        self, source: Tensor, target: Tensor, training: bool | None, return_maps: bool = False
    ) -> tuple[Tensor, ...]:
        """Give the log-probabilities of each next token, and any maps of `RecurrentDecoder`."""
        memory, memory_mask, summary = self.read(source, training)
        is_rewarded = bool(training) and self.hard_attention_loss is not None
        ids = None if self.copier is None else self.copier.target_ids(source)
        is_real = ops.not_equal(target, Tokenizer.pad_id)
        states, *maps = self.decoder(
            self.embed(target, ids, memory, training),
            memory,
            summary,
            # Padding follows the text and has no loss, so training can do without its mask.
            inputs_mask=None if training else is_real,
            memory_mask=memory_mask,
            return_maps=return_maps or is_rewarded,
            training=training,
        )
        self._drawn.held = [_by_head(x, memory) for x in maps] if is_rewarded else None
        flat = part().flat(states)
        shape = (*ops.shape(target), len(self.target_tokenizer))
        if self.copier is None:
            return ops.reshape(self.log_probabilities(flat), shape), *maps
        options = {"query_mask": is_real, "logits": ops.reshape(self.logits(flat), shape)}
        return self.copier.attention(states, memory, ids, memory_mask, **options), *maps

    def embed(
        self, target: Tensor, source_ids: Tensor, memory: Tensor, training: bool | None = None
    ) -> Tensor:
        """Give the decoder's inputs. Only a model that copies reads the source for them."""
        if self.copier is None:
            return self.target_embedding(target, training=training)
        vectors = self.target_embedding(known(target, self.target_tokenizer), training=training)
        return vectors + self.copier.recall(target, source_ids, memory)

    def logits(self, states: Tensor) -> Tensor:
        """Score each token of the vocabulary against the decoder's (N, units) outputs."""
        logits = states if self.projection is None else self.projection(states)
        return self.target_embedding.logits(logits) if self.tie_embeddings else logits

    def log_probabilities(self, states: Tensor) -> Tensor:
        """Give the float32 log-softmax of `logits`."""
        logits = ops.cast(self.logits(states), "float32")
        return logits - ops.logsumexp(logits, -1, keepdims=True)  # a pass less than `log_softmax`

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        if y is None:
            raise InputError("Expected targets beside the ids. `batches` makes both from texts.")
        losses, real = token_losses(y, y_pred, None, self.label_smoothing, self.copier is not None)
        shares = weigh(real, sample_weight)
        if self._objective.loss is None or is_stock(self._objective.loss):
            loss = self._reduce(y, y_pred, losses, real, shares)
        else:  # a user's own need not give a value for each token, so it masks the padding itself
            loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        if (maps := self._drawn.take()) is not None and self.hard_attention_loss is not None:
            # Only its gradient matters. Without its value, `loss` compares with `val_loss`.
            policy = self.hard_attention_loss(*maps, -losses, shares)
            loss += policy - ops.stop_gradient(policy)
        return loss

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        self.perplexity.update_state(y, y_pred, sample_weight)
        real = ops.cast(ops.greater(y, Tokenizer.pad_id), "float32")
        return super().compute_metrics(x, y, y_pred, weigh(real, sample_weight))

    def _check_batch(self, x: Any, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        copied = 0 if self.copier is None else np.shape(x[0])[-1]
        ids = np.maximum(as_array(y), Tokenizer.pad_id)  # a negative target is padding too
        self._check_ids(ids, sample_weight, len(self.target_tokenizer) + copied, "token")


def _by_head(weights: Tensor, memory: Tensor) -> Tensor:
    """Give weights as (B, heads, T, positions), whether they have heads or lie on a grid."""
    weights = weights if weights.ndim > memory.ndim else weights[:, None]
    return ops.reshape(weights, (*ops.shape(weights)[:3], -1))

"""A keras-hub text backbone that reads token ids of any length."""

from typing import Any

import keras
from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.errors import InputError, import_extra


class PretrainedEncoder(keras.Layer):
    """Gives a state for each token: (B, T) ids -> (B, T, width).

    Rows longer than the backbone's `window` are chunks end to end, as the tokenizer's `in_chunks`
    lays them out, and each chunk is encoded alone. The model that owns it saves its settings.
    """

    def __init__(
        self,
        backbone: Any,
        tokenizer: PretrainedTokenizer,
        dropout: float,
        seed: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(backbone, dict):
            import_extra("keras_hub", "pretrained", "A model with a pretrained encoder")
            backbone = keras.saving.deserialize_keras_object(backbone)
            backbone.trainable = backbone.trainable  # its config does not pass this to its weights
        if len(tokenizer) > backbone.vocabulary_size:
            raise InputError(
                f"The tokenizer has {len(tokenizer):,} tokens, and the backbone only "
                f"{backbone.vocabulary_size:,}."
            )
        self.backbone, self.tokenizer = backbone, tokenizer
        self.window, self.output_width = backbone.max_sequence_length, backbone.hidden_dim
        if hasattr(backbone, "pooled_dense"):  # BERT's own pooling is unread, so it has no gradient
            backbone.pooled_dense.trainable = False
        self.dropout = keras.layers.Dropout(dropout, seed=seed, dtype=self.dtype_policy)
        self.build(None)

    def build(self, ids_shape: Shape | None) -> None:
        pass

    def call(self, ids: Tensor, training: bool | None = None) -> Tensor:
        ids = ops.cast(ids, "int32")
        rows, length = ops.shape(ids)
        least = min if isinstance(length, int) else ops.minimum
        window = least(length, self.window)
        extra = (window - length % window) % window  # ONNX has another sign for `-length % window`
        padded = ops.pad(ids, [[0, 0], [0, extra]], constant_values=self.tokenizer.pad_id)
        states = self._encode(ops.reshape(padded, (-1, window)), training)
        states = ops.reshape(states, (rows, length + extra, self.output_width))[:, :length]
        return self.dropout(states, training=training)

    def _encode(self, chunks: Tensor, training: bool | None) -> Tensor:
        # A chunk of padding alone keeps one position, so that its softmax is defined.
        is_first = ops.equal(ops.arange(ops.shape(chunks)[1]), 0)
        mask = ops.logical_or(ops.not_equal(chunks, self.tokenizer.pad_id), is_first)
        inputs = {"token_ids": chunks, "padding_mask": ops.cast(mask, "int32")}
        if "segment_ids" in self.backbone.input:
            inputs["segment_ids"] = self._segments(chunks)
        # A frozen backbone is a fixed feature extractor, so it has no dropout.
        outputs = self.backbone(inputs, training=bool(training) and self.backbone.trainable)
        return outputs["sequence_output"] if isinstance(outputs, dict) else outputs

    def _segments(self, chunks: Tensor) -> Tensor:
        """Mark with 1 what follows the first separator, which is the second text of a pair."""
        if not self.tokenizer.has_segments:
            return ops.zeros_like(chunks)
        separators = ops.cast(ops.equal(chunks, self.tokenizer.separator[-1]), "int32")
        return ops.minimum(ops.cumsum(separators, axis=1) - separators, 1)

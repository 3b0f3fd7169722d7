"""Xu et al. (2015), "Show, Attend and Tell"."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import layers, ops

from keras_attn import backend, registry
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.alignments import Hard
from keras_attn.backend.distributed import part
from keras_attn.data.batching.tokens import CaptionBatches
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.distributing import adopt
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.attention.bahdanau import BahdanauAttention
from keras_attn.layers.attention.gated import GatedAttention
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.decoder import RecurrentDecoder
from keras_attn.layers.text.token_embedding import TokenEmbedding, vector_width
from keras_attn.models.model import batch_of
from keras_attn.models.writing.captioning import Captioning
from keras_attn.models.writing.writer import Writer


@registry.register("model", "captioner")
class Captioner(Captioning, Writer):
    """Describes an image, and for each word attends to a grid of its features.

    Called on `(features, ids so far)`, it gives the log-probabilities of each next token,
    (B, T, vocabulary). Features are (B, H, W, C) or (B, places, C). `compile` needs no loss.

    ```python
    features, captions = np.random.default_rng(0).random((2, 3, 3, 8)), ["a dog", "two cats"]
    model = ka.Captioner(ka.Tokenizer.from_texts(captions, min_count=1), units=16)
    model.compile("adam")
    model.fit(model.batches(features, captions), verbose=0)
    print(model.caption(features, beam_size=3))
    ```

    Args:
        tokenizer: Saved with the model.
        units: Width of the decoder, and of the features once they are projected.
        attention: `"soft"` has the paper's gate. `"hard"` takes one place a word, and learns by
            REINFORCE. Or give a layer, or `None` to see only the mean feature, at the start.
        backbone: A Keras model from images, with values from 0 to 1, to features. It is frozen
            and saved with the model, and lets `caption` take images.
        doubly_stochastic: Multiplies each caption's sum over places of (1 - the attention that
            the place got)^2, which spreads soft attention over the image.
        policy_weight: Multiplies hard attention's REINFORCE term.
        entropy_weight: Multiplies the reward for its entropy.
        soft_share: As for `alignments.Hard`.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: Recurrent layers, of which the last attends.
        residual: Add each layer's input to its output, and normalize the sum.
        embeddings: Pretrained vectors, as a dict by token or an array by id.
        dropout: Of the features, the embeddings and each layer's output.
        label_smoothing: The share of each target that is spread over the whole vocabulary.
        seed: For dropout, hard attention and the order of `batches`.
    """

    tie_embeddings = True

    _EXPECTS = (
        "Expected `(features, ids so far)`. "
        "Use `batches` to train on texts, and `caption` to write."
    )

    def __init__(
        self,
        tokenizer: Tokenizer,
        units: int = 256,
        attention: keras.Layer | str | None = "soft",
        backbone: keras.Model | None = None,
        *,
        doubly_stochastic: float = 0.1,
        policy_weight: float = 0.1,
        entropy_weight: float = 0.002,
        soft_share: float = 0.0,
        cell: str = "lstm",
        num_layers: int = 1,
        residual: bool = False,
        embeddings: Any = None,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        embedding_dim = kwargs.pop("embedding_dim", units)
        super().__init__(**kwargs)
        check_positive(units=units, num_layers=num_layers)
        check_rate(dropout=dropout, label_smoothing=label_smoothing)
        self.target_tokenizer = self.tokenizer = get_tokenizer(tokenizer)
        self.doubly_stochastic, self.label_smoothing = doubly_stochastic, label_smoothing
        self.seed = integer_seed(seed)
        width = embedding_dim if embeddings is None else vector_width(embeddings)
        self._settings = {
            **{"units": units, "cell": cell, "num_layers": num_layers, "residual": residual},
            **{"policy_weight": policy_weight, "entropy_weight": entropy_weight},
            **{"doubly_stochastic": doubly_stochastic, "label_smoothing": label_smoothing},
            **{"embedding_dim": width, "dropout": dropout, "seed": self.seed},
        }

        seeds = np.random.default_rng(self.seed).integers(2**30, size=4).tolist()
        options = {"dtype": self.dtype_policy}
        self.backbone = None if backbone is None else registry.get("layer", backbone)
        if self.backbone is not None:
            self.backbone.trainable = False
            adopt(self.backbone)  # or each replica would give every image's features
        self.feature_projection = Dense(units, name="feature_projection", **options)
        self.feature_normalization = layers.LayerNormalization(**options)
        self.feature_dropout = layers.Dropout(dropout, seed=seeds[0], **options)
        self.target_embedding = TokenEmbedding(
            len(self.tokenizer), width, dropout, seeds[1], name="embedding", **options
        )
        layer = _get_attention(attention, soft_share, seeds[2], **options)
        self.decoder = RecurrentDecoder(
            *(units, cell, layer, "bahdanau", True, num_layers, 0, residual, dropout, seeds[3]),
            name="decoder",
            **options,
        )
        self.projection = None if width == units else Dense(width, use_bias=False, **options)
        self._reward_hard_attention(policy_weight, entropy_weight)
        if embeddings is not None:
            self.target_embedding.load(embeddings, self.tokenizer.vocabulary)
        if self.backbone is not None:
            self.build((self.backbone.output.shape, (None, None)))

    def build(self, input_shape: Shape) -> None:
        if self.built:
            return
        if len(input_shape) != 2 or np.ndim(input_shape[0]) != 1:
            raise InputError(self._EXPECTS)
        units, features_shape = self.decoder.units, input_shape[0]
        self._check_features(features_shape)
        self.feature_projection.build(features_shape)
        self.feature_normalization.build((None, None, units))
        embedded = (None, None, self._settings["embedding_dim"])
        self.decoder.build(embedded, (None, None, units), (None, units))
        if self.projection is not None:
            self.projection.build((None, units))

    def call(self, inputs: Sequence[Tensor], training: bool | None = None) -> Tensor:
        if not isinstance(inputs, list | tuple):
            raise InputError(self._EXPECTS)
        features, ids = inputs
        self._check_features(features.shape)
        is_soft = self.attention is not None and self.hard_attention_loss is None
        is_penalized = is_soft and self.doubly_stochastic > 0
        log_probabilities, *maps = self._write(features, ids, training, is_penalized)
        if is_penalized:
            self.add_loss(self.doubly_stochastic * unspread(maps[0], ids))
        return log_probabilities

    def _served_inputs(self) -> list[keras.InputSpec]:
        grid = (None, None, self.feature_projection.kernel.shape[0])
        return [batch_of("features", grid), batch_of("ids", [None], "int32")]

    def read(self, features: Tensor, training: bool | None = None) -> tuple[Tensor, ...]:
        """Give the projected features as (B, places, units), no mask, and their mean."""
        places = ops.reshape(features, (ops.shape(features)[0], -1, features.shape[-1]))
        memory = self.feature_normalization(self.feature_projection(places))
        memory = self.feature_dropout(memory, training=training)
        return memory, None, ops.mean(memory, axis=1)

    def batches(
        self,
        features: np.ndarray,
        captions: Iterable[str | Sequence[str]],
        batch_size: int = 64,
        *,
        shuffle: bool = True,
        buckets: int = 5,
    ) -> CaptionBatches:
        """Turn features and captions into data for `fit` and `evaluate`, grouped by length.

        Args:
            features: Of each image. They may be float16, or mapped from a file.
            captions: For each image, one caption or a list of them.
            batch_size: The captions in a batch.
            shuffle: Deal the captions anew for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.
        """
        self._build_for(features)
        start, end = Tokenizer.start_id, Tokenizer.end_id
        texts = (as_texts([own] if isinstance(own, str) else own) for own in captions)
        ids = [[[start, *self.tokenizer.encode(text), end] for text in own] for own in texts]
        shapes = buckets if backend.compiles_each_shape() else None
        return CaptionBatches(features, ids, batch_size, shapes, shuffle, self.seed)

    def get_config(self) -> Config:
        names = ("tokenizer", "attention", "backbone")
        saved = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in names}
        return {**super().get_config(), **self._settings, **saved}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)


def unspread(weights: Tensor, ids: Tensor) -> Tensor:
    """Give the doubly stochastic penalty of (B, [heads,] T, places) weights, for a mean token."""
    is_real = ops.cast(ops.not_equal(ids, Tokenizer.pad_id), weights.dtype)
    weights = ops.mean(weights, axis=1) if weights.ndim == 4 else weights
    shortfalls = ops.square(1 - ops.einsum("btp,bt->bp", weights, is_real))
    # A row that only fills the batch has no first token.
    return ops.sum(shortfalls * is_real[:, :1]) / part().divisor(ops.sum(is_real), 1)


def _get_attention(attention: Any, soft_share: float, seed: int, **options: Any) -> Any:
    if attention == "soft":
        return GatedAttention(name="attention", **options)
    if attention == "hard":
        alignment = Hard("reinforce", soft_share)
        return BahdanauAttention(alignment=alignment, seed=seed, name="attention", **options)
    if isinstance(attention, str):
        raise InputError(
            f"`attention` must be 'soft', 'hard', a layer or None. Received: {attention!r}"
        )
    return attention if attention is None else registry.get("layer", attention)

"""A recurrent encoder and decoder, joined by attention."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.data.batching.tokens import PairBatches, check_pairs
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.attention.bahdanau import BahdanauAttention
from keras_attn.layers.attention.copy_attention import CopyAttention
from keras_attn.layers.attention.lookup import get_attention
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.decoder import RecurrentDecoder
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.text.token_embedding import TokenEmbedding, vector_width
from keras_attn.models.model import batch_of
from keras_attn.models.translation import Translating, Translator
from keras_attn.models.writing.copying import Copier, HidingBatches, known
from keras_attn.models.writing.writer import Writer
from keras_attn.scores import General


@registry.register("model", "seq2seq")
class Seq2Seq(Translating, Writer):
    """Translates one sequence of tokens into another.

    Called on `(source ids, target ids so far)`, it gives the log-probabilities of each next
    token, (B, T, vocabulary). Its named methods take strings. `compile` needs no loss.

    ```python
    source, target = ka.data.generate_dates(256)
    tokenizers = [ka.Tokenizer.from_texts(texts, "char") for texts in (source, target)]
    model = ka.Seq2Seq(*tokenizers, units=32)
    model.compile(optimizer="adam")
    model.fit(model.batches(source, target), epochs=1)
    print(model.translate(["May 3, 1979"], beam_size=5))
    ```

    Args:
        source_tokenizer: Saved with the model.
        target_tokenizer: Saved with the model.
        units: Width of the decoder.
        attention: A layer, `"luong"`, `"bahdanau"`, the name of a score or an alignment for
            Luong's layer, or `None` for no attention.
        copy: Let it copy from the source, also words that no vocabulary has. Give true, or a
            `CopyAttention` for its options. The output then has a slot more for each source token.
        wiring: `"luong"` or `"bahdanau"`; `None` means Bahdanau's for his layer, else Luong's.
        input_feeding: In Luong's wiring, feed the attention's output to the next step.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: Recurrent layers in the decoder, up to the attention.
        encoder_layers: Recurrent layers in the encoder; `None` means `num_layers`.
        output_layers: Further recurrent layers above the attention.
        bidirectional: Read the source in both directions.
        encoder_units: Width of each direction; `None` shares `units` among them.
        residual: Add each layer's input to its output, and normalize the sum. A named `attention`
            then scales its general score; see `scores.General` for a layer of your own.
        embedding_dim: Width of the embeddings; `None` means that of `embeddings`, else `units`.
        embeddings: Pretrained vectors for the source, as a dict by token or an array by id,
            or a tuple of those for the source and the target.
        tie_embeddings: Use the target's embeddings as the output layer too.
        dropout: After the embeddings and after each layer.
        label_smoothing: The share of each target that is spread over the whole vocabulary.
        policy_weight: Multiplies the REINFORCE term of a `Hard(estimator="reinforce")` alignment.
        entropy_weight: Multiplies the reward for that alignment's entropy.
        seed: For dropout and for the order of `batches`.
    """

    _EXPECTS = (
        "Expected `(source ids, target ids so far)`. For texts, use `batches` or `translate`."
    )

    def __init__(
        self,
        source_tokenizer: Tokenizer,
        target_tokenizer: Tokenizer,
        units: int = 256,
        attention: keras.Layer | str | None = "luong",
        copy: bool | CopyAttention = False,
        *,
        wiring: str | None = None,
        input_feeding: bool = True,
        cell: str = "lstm",
        num_layers: int = 1,
        encoder_layers: int | None = None,
        output_layers: int = 0,
        bidirectional: bool = True,
        encoder_units: int | None = None,
        residual: bool = False,
        embedding_dim: int | None = None,
        embeddings: Any = None,
        tie_embeddings: bool = True,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        policy_weight: float = 0.1,
        entropy_weight: float = 0.002,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(units=units, num_layers=num_layers, encoder_layers=encoder_layers)
        check_positive(encoder_units=encoder_units, embedding_dim=embedding_dim)
        check_rate(dropout=dropout, label_smoothing=label_smoothing)
        if output_layers < 0:
            raise InputError(f"`output_layers` must not be negative. Received: {output_layers}")
        self.source_tokenizer = get_tokenizer(source_tokenizer)
        self.target_tokenizer = get_tokenizer(target_tokenizer)
        self.label_smoothing = label_smoothing
        self.seed = integer_seed(seed)
        pretrained = embeddings if isinstance(embeddings, tuple) else (embeddings, None)
        widths = [vector_width(vectors) for vectors in pretrained if vectors is not None]
        width = embedding_dim or (widths[0] if widths else units)
        self._settings = {
            "units": units,
            "wiring": wiring,
            "input_feeding": input_feeding,
            "cell": cell,
            "num_layers": num_layers,
            "encoder_layers": encoder_layers,
            "output_layers": output_layers,
            "bidirectional": bidirectional,
            "encoder_units": encoder_units,
            "residual": residual,
            "embedding_dim": width,
            "tie_embeddings": tie_embeddings,
            "dropout": dropout,
            "label_smoothing": label_smoothing,
            "policy_weight": policy_weight,
            "entropy_weight": entropy_weight,
            "seed": self.seed,
        }

        seeds = np.random.default_rng(self.seed).integers(2**30, size=4).tolist()
        options = {"dtype": self.dtype_policy}
        sizes = len(self.source_tokenizer), len(self.target_tokenizer)
        self.source_embedding = TokenEmbedding(
            sizes[0], width, dropout, seeds[0], name="source_embedding", **options
        )
        self.target_embedding = TokenEmbedding(
            sizes[1], width, dropout, seeds[1], name="target_embedding", **options
        )
        self.encoder = RecurrentEncoder(
            encoder_units or max(1, units // (1 + bidirectional)),
            *(cell, encoder_layers or num_layers, bidirectional, residual, dropout, seeds[2]),
            name="encoder",
            **options,
        )
        scale = self.encoder.output_width**-0.5 if residual else 1.0
        layer = get_attention(attention, scale, **options)
        if copy:
            given = CopyAttention(sizes[1], General(scale), **options) if copy is True else copy
            tokenizers = self.source_tokenizer, self.target_tokenizer
            self.copier = Copier(registry.get("layer", given), *tokenizers, name="copy", **options)
        wiring = wiring or ("bahdanau" if isinstance(layer, BahdanauAttention) else "luong")
        self.decoder = RecurrentDecoder(
            *(units, cell, layer, wiring, input_feeding, num_layers, output_layers),
            *(residual, dropout, seeds[3]),
            name="decoder",
            **options,
        )
        self.encoder.add_and_norms[-1].trainable = layer is not None or bool(
            copy
        )  # else it is unread
        self.tie_embeddings = tie_embeddings
        self.projection = None
        if not tie_embeddings or width != units:
            outputs = width if tie_embeddings else sizes[1]
            self.projection = Dense(outputs, use_bias=False, name="output", **options)
        self._reward_hard_attention(policy_weight, entropy_weight)
        self._translator = Translator(self)

        self.build()  # every width is known, so a misfit can be reported now
        if pretrained[0] is not None:
            self.source_embedding.load(pretrained[0], self.source_tokenizer.vocabulary)
        if pretrained[1] is not None:
            self.target_embedding.load(pretrained[1], self.target_tokenizer.vocabulary)

    def build(self, input_shape: Shape | None = None) -> None:
        if self.built:
            return
        embedded = (None, None, self._settings["embedding_dim"])
        width = self.encoder.output_width
        self.encoder.build(embedded)
        self.decoder.build(embedded, (None, None, width), (None, width))
        if self.projection is not None:
            self.projection.build((None, self.decoder.units))
        if self.copier is not None:
            self.copier.build(embedded, (None, None, self.decoder.units), (None, None, width))

    def call(self, inputs: Sequence[Tensor], training: bool | None = None) -> Tensor:
        if not isinstance(inputs, list | tuple) or len(inputs) != 2:
            raise InputError(self._EXPECTS)
        return self._write(inputs[0], inputs[1], training)[0]

    def _served_inputs(self) -> list[keras.InputSpec]:
        return [batch_of(name, [None], "int32") for name in ("source", "target")]

    def read(self, source: Tensor, training: bool | None = None) -> tuple[Tensor, ...]:
        """Read (B, T) source ids. Gives the memory, its mask and a summary."""
        mask = ops.not_equal(source, Tokenizer.pad_id)
        source = source if self.copier is None else known(source, self.source_tokenizer)
        embedded = self.source_embedding(source, training=training)
        memory, summary = self.encoder(embedded, mask=mask, training=training)
        return memory, mask, summary

    def encode(self, source: str, target: str = "") -> tuple[list[int], list[int]]:
        """Give the ids of a pair: the source's with an end token, the target's with a start too."""
        if self.copier is None:
            ids = self.source_tokenizer.encode(source), self.target_tokenizer.encode(target)
        else:
            ids = self.copier.encode(source, target)
        return [*ids[0], Tokenizer.end_id], [Tokenizer.start_id, *ids[1], Tokenizer.end_id]

    def batches(
        self,
        source: Iterable[str],
        target: Iterable[str],
        batch_size: int = 64,
        *,
        batch_tokens: int | None = None,
        shuffle: bool = True,
        buckets: int = 7,
        word_dropout: float = 0.0,
    ) -> PairBatches:
        """Turn pairs of texts into data for `fit` and `evaluate`, grouped by length.

        Args:
            source: The sentences.
            target: Their translations.
            batch_size: The pairs in a batch.
            batch_tokens: If given, a batch has about this many target tokens instead.
            shuffle: Deal the pairs anew for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.
            word_dropout: For a model that copies: the share of a source's words to make unknown on
                both sides, anew in each epoch. It learns from them to copy words it never saw.
        """
        check_rate(word_dropout=word_dropout)
        source, target = as_texts(source), as_texts(target)
        check_pairs(source, target)
        sources, targets = zip(*map(self.encode, source, target), strict=True)
        shapes = buckets if backend.compiles_each_shape() else None
        arguments = sources, targets, batch_size, batch_tokens, shapes, shuffle, self.seed
        if not word_dropout:
            return PairBatches(*arguments)
        if self.copier is None:
            raise InputError("`word_dropout` is for a model with `copy=True`.")
        return HidingBatches(self.copier, word_dropout, *arguments)

    def get_config(self) -> Config:
        parts = {
            "source_tokenizer": self.source_tokenizer,
            "target_tokenizer": self.target_tokenizer,
            "attention": self.attention,
            "copy": self.copier is not None and self.copier.attention,
        }
        saved = {name: keras.saving.serialize_keras_object(part) for name, part in parts.items()}
        return {**super().get_config(), **self._settings, **saved}

    @classmethod
    def from_config(cls, config: Config) -> "Seq2Seq":
        return cls(**config)

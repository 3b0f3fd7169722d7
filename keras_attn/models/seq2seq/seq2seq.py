"""A sequence-to-sequence model: an encoder and a decoder, joined by attention."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import keras
import numpy as np
from keras import ops

from keras_attn import registry
from keras_attn._core.plugin import config_of, settings_from
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import PairBatches, check_pairs, pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.attention.bahdanau import BahdanauAttention
from keras_attn.layers.attention.copy_attention import CopyAttention
from keras_attn.layers.attention.lookup import get_attention
from keras_attn.layers.dense import Dense
from keras_attn.layers.protocols import Encoded, Encoder
from keras_attn.layers.recurrent.decoder import RecurrentDecoder
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.text.token_embedding import TokenEmbedding, vector_width
from keras_attn.layers.transformer.stacks import TransformerDecoder, TransformerEncoder
from keras_attn.models.base import input_spec
from keras_attn.models.seq2seq import hypothesis
from keras_attn.models.seq2seq.base import EncoderDecoder
from keras_attn.models.seq2seq.copying import CopyMechanism, WordDropoutBatches, in_vocabulary
from keras_attn.models.seq2seq.hypothesis import Hypothesis, best_texts, to_hypotheses
from keras_attn.models.text.architecture import take_stack_arguments
from keras_attn.models.text.controls import Controls, prepare_steering
from keras_attn.models.text.generation import Job, generate
from keras_attn.models.text.inputs import require_attention, shape_budget
from keras_attn.scores import General

_TOKENIZERS = ("source_tokenizer", "target_tokenizer")
_RECURRENT_ONLY = (
    "attention",
    "wiring",
    "input_feeding",
    "cell",
    "output_layers",
    "bidirectional",
    "encoder_units",
    "residual",
    "policy_weight",
    "entropy_weight",
)


@registry.register("model", "seq2seq")
class Seq2Seq(EncoderDecoder):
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
        copy: Let it copy from the source, out-of-vocabulary words too, as in CopyNet or a
            pointer-generator network. Give true, or a `CopyAttention` for its options. The output
            then has one more slot for each source token.
        architecture: `"recurrent"` or `"transformer"`. A Transformer refuses `attention` and the
            arguments about recurrent layers.
        wiring: `"luong"` or `"bahdanau"`; `None` means Bahdanau's for his layer, else Luong's.
        input_feeding: In Luong's wiring, feed the attention's output to the next step.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: The decoder's blocks, or its recurrent layers up to the attention.
        encoder_layers: Those of the encoder; `None` means `num_layers`.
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
        **kwargs: For a Transformer, arguments of `TransformerStack`, such as `num_heads` (by
            default 4), `position`, `score` and `feed_forward_dim`.
    """

    encoder: Encoder
    decoder: RecurrentDecoder | TransformerDecoder
    _text_hint = (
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
        architecture: str = "recurrent",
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
        settings = settings_from(locals(), *_TOKENIZERS, "attention", "copy")
        stack = take_stack_arguments(Seq2Seq, locals(), *_RECURRENT_ONLY)
        super().__init__(target_tokenizer, **kwargs)
        self._stack = stack
        check_positive(units=units, num_layers=num_layers, encoder_layers=encoder_layers)
        check_positive(encoder_units=encoder_units, embedding_dim=embedding_dim)
        check_rate(dropout=dropout, label_smoothing=label_smoothing)
        if output_layers < 0:
            raise InputError(f"`output_layers` must not be negative. Received: {output_layers}")
        self.source_tokenizer = get_tokenizer(source_tokenizer)
        self.label_smoothing = label_smoothing
        self.seed = integer_seed(seed)
        pretrained = embeddings if isinstance(embeddings, tuple) else (embeddings, None)
        widths = [vector_width(vectors) for vectors in pretrained if vectors is not None]
        width = embedding_dim or (widths[0] if widths else units)
        self._settings = settings | {"embedding_dim": width, "seed": self.seed}

        seeds = np.random.default_rng(self.seed).integers(2**30, size=4).tolist()
        options = {"dtype": self.dtype_policy}
        sizes = len(self.source_tokenizer), len(self.target_tokenizer)
        self.source_embedding = TokenEmbedding(
            sizes[0], width, dropout, seeds[0], name="source_embedding", **options
        )
        self.target_embedding = TokenEmbedding(
            sizes[1], width, dropout, seeds[1], name="target_embedding", **options
        )
        depth = encoder_layers or num_layers
        shared = {"dropout": dropout, **options, **(stack or {"cell": cell, "residual": residual})}
        of_encoder = {"num_layers": depth, "seed": seeds[2], "name": "encoder", **shared}
        of_decoder = {"num_layers": num_layers, "seed": seeds[3], "name": "decoder", **shared}
        if stack is None:
            direction = encoder_units or max(1, units // 2 if bidirectional else units)
            self.encoder = RecurrentEncoder(direction, bidirectional=bidirectional, **of_encoder)
        else:
            self.encoder = TransformerEncoder(units=units, **of_encoder)
        scale = self.encoder.output_width**-0.5 if residual or stack else 1.0
        layer = None if stack else get_attention(attention, scale, **options)
        if copy:
            given = CopyAttention(sizes[1], General(scale), **options) if copy is True else copy
            tokenizers = self.source_tokenizer, self.target_tokenizer
            self.copier = CopyMechanism(
                registry.get("layer", given), *tokenizers, name="copy", **options
            )
        if isinstance(self.encoder, RecurrentEncoder):
            wiring = wiring or ("bahdanau" if isinstance(layer, BahdanauAttention) else "luong")
            of_decoder |= {"output_layers": output_layers, "input_feeding": input_feeding}
            self.decoder = RecurrentDecoder(units, attention=layer, wiring=wiring, **of_decoder)
            is_memory_read = layer is not None or bool(copy)
            self.encoder.add_and_norms[-1].trainable = is_memory_read
        else:
            self.decoder = TransformerDecoder(units=units, **of_decoder)
        self.tie_embeddings = tie_embeddings
        self.projection = None
        if not tie_embeddings or width != units:
            outputs = width if tie_embeddings else sizes[1]
            self.projection = Dense(outputs, use_bias=False, name="output", **options)
        self._reward_hard_attention(policy_weight, entropy_weight)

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
        summary = [(None, width)] if self._stack is None else []
        self.decoder.build(embedded, (None, None, width), *summary)
        if self.projection is not None:
            self.projection.build((None, self.decoder.units))
        if self.copier is not None:
            self.copier.build(embedded, (None, None, self.decoder.units), (None, None, width))

    def call(self, inputs: Sequence[Tensor], training: bool | None = None) -> Tensor:
        """Predict each next token, with teacher forcing.

        Args:
            inputs: The source ids, (B, Tv), and the target ids so far, (B, T).
            training: Whether to apply dropout.

        Returns:
            Log-probabilities, (B, T, vocabulary).

        Raises:
            InputError: If `inputs` is not such a pair.
        """
        if not isinstance(inputs, list | tuple) or len(inputs) != 2:
            raise InputError(self._text_hint)
        return self._teacher_force(inputs[0], inputs[1], training)[0]

    def _input_specs(self) -> list[keras.InputSpec]:
        return [input_spec(name, [None], "int32") for name in ("source", "target")]

    def _encode_source(self, source: Tensor, training: bool | None) -> tuple[Encoded, Tensor]:
        mask = ops.not_equal(source, self.source_tokenizer.pad_id)
        source = source if self.copier is None else in_vocabulary(source, self.source_tokenizer)
        vectors = self.source_embedding(source, training=training)
        memory = self.encoder(vectors, mask=mask, training=training)[0]
        if not isinstance(memory, Encoded):
            count = ops.sum(ops.cast(mask, memory.dtype), axis=1, keepdims=True)
            memory = Encoded(memory, ops.sum(memory, axis=1) / ops.maximum(count, 1))
        return memory, mask

    def encode(self, source: str, target: str = "") -> tuple[list[int], list[int]]:
        """Turn a pair of texts into token ids.

        Args:
            source: A sentence.
            target: Its translation.

        Returns:
            The source's ids with an end token, and the target's with a start and an end token.
        """
        if self.copier is None:
            ids = self.source_tokenizer.encode(source), self.target_tokenizer.encode(target)
        else:
            ids = self.copier.encode(source, target)
        start, end = self.target_tokenizer.start_id, self.target_tokenizer.end_id
        return [*ids[0], self.source_tokenizer.end_id], [start, *ids[1], end]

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
            shuffle: Shuffle the pairs for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.
            word_dropout: For a model that copies: the share of a source's words to make unknown on
                both sides, anew in each epoch. It learns from them to copy words it never saw.

        Returns:
            A data set of `((source ids, target ids so far), next target ids)`.

        Raises:
            InputError: If the texts do not pair off, or `word_dropout` is given without copying.
        """
        check_rate(word_dropout=word_dropout)
        source, target = as_texts(source), as_texts(target)
        check_pairs(source, target)
        sources, targets = zip(*map(self.encode, source, target), strict=True)
        shapes = shape_budget(buckets)
        arguments = sources, targets, batch_size, batch_tokens, shapes, shuffle, self.seed
        if not word_dropout:
            batches = PairBatches(*arguments)
        elif self.copier is None:
            raise InputError("`word_dropout` is for a model with `copy=True`.")
        else:
            batches = WordDropoutBatches(self.copier, word_dropout, *arguments)
        batches.pad_ids = self.source_tokenizer.pad_id, self.target_tokenizer.pad_id
        return batches

    def translate(
        self,
        texts: Iterable[str],
        beam_size: int = 5,
        *,
        length_penalty: float = 1.0,
        max_length: int | None = None,
        batch_size: int = 32,
        return_attention: bool = False,
        **controls: Unpack[Controls],
    ) -> Any:
        """Translate each text by beam search. The unknown token is never generated.

        Args:
            texts: The sentences. A blank one gives an empty translation.
            beam_size: 1 is greedy decoding.
            length_penalty: Hypotheses rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to generate; by default 10 more than thrice the source's.
            batch_size: How many texts to decode at once. A GPU is faster with more.
            return_attention: Also return the `attention` of each best `Hypothesis`.
            **controls: The decoding `Controls`, such as `min_length`, `prefix` and `banned`.

        Returns:
            The translations or, with `return_attention`, a list of those and a list of weights,
            each (tokens, source tokens), after any axes of layers and heads.

        Raises:
            InputError: If an option is out of range, a text is over the limit of its length, or
                attention is asked of a model that has none.
        """
        options = {"beam_size": beam_size, "length_penalty": length_penalty}
        found = self._decode(texts, options, controls, max_length, batch_size, return_attention)
        return best_texts(found, return_attention)

    def n_best(
        self,
        texts: Iterable[str],
        beam_size: int = 5,
        *,
        length_penalty: float = 1.0,
        max_length: int | None = None,
        batch_size: int = 32,
        return_attention: bool = False,
        **controls: Unpack[Controls],
    ) -> list[list[Hypothesis]]:
        """Find the best translations of each text by beam search.

        Args:
            texts: The sentences. A blank one gives an empty translation.
            beam_size: 1 is greedy decoding.
            length_penalty: Hypotheses rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to generate; by default 10 more than thrice the source's.
            batch_size: How many texts to decode at once. A GPU is faster with more.
            return_attention: Fill in the `attention` and `copied` of each `Hypothesis`.
            **controls: The decoding `Controls`, such as `min_length`, `prefix` and `banned`.

        Returns:
            For each text, up to `beam_size` hypotheses, best first.

        Raises:
            InputError: If an option is out of range, a text is over the limit of its length, or
                attention is asked of a model that has none.
        """
        options = {"beam_size": beam_size, "length_penalty": length_penalty}
        return self._decode(texts, options, controls, max_length, batch_size, return_attention)

    def sample(
        self,
        texts: Iterable[str],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        max_length: int | None = None,
        batch_size: int = 64,
        return_attention: bool = False,
        **controls: Unpack[Controls],
    ) -> Any:
        """Sample a translation of each text.

        Args:
            texts: The sentences.
            temperature: Divides the log-probabilities. At 0, decoding is greedy.
            top_k: Sample only among this many of the likeliest tokens.
            top_p: Nucleus sampling: then only among the fewest whose probabilities reach this sum.
            seed: Fixes the samples, for the same inputs.
            max_length: The most tokens to generate; by default 10 more than thrice the source's.
            batch_size: How many texts to decode at once. A GPU is faster with more.
            return_attention: Also return the attention weights of each translation.
            **controls: The decoding `Controls`, such as `min_length`, `prefix` and `banned`.

        Returns:
            The translations or, with `return_attention`, a list of those and a list of weights,
            each (tokens, source tokens), after any axes of layers and heads.

        Raises:
            InputError: If an option is out of range, a text is over the limit of its length, or
                attention is asked of a model that has none.
        """
        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
        seed = integer_seed(seed)
        found = self._decode(
            texts, options, controls, max_length, batch_size, return_attention, seed
        )
        return best_texts(found, return_attention)

    def log_likelihood(
        self, sources: Iterable[str], targets: Iterable[str], *, batch_size: int = 64
    ) -> np.ndarray:
        """Score given translations, as for reranking or for filtering a corpus.

        Args:
            sources: The sentences.
            targets: A translation of each.
            batch_size: How many pairs to process at once.

        Returns:
            The natural log-probability of each target with its end token, (pairs,).

        Raises:
            InputError: If the texts do not pair off.
        """
        sources, targets = as_texts(sources), as_texts(targets)
        if sources or targets:
            check_pairs(sources, targets)
        pairs = [*map(self.encode, sources, targets)]
        score, scores = self._compiled("log_likelihood", self._score_pairs), np.zeros(len(pairs))
        pad_ids = self.source_tokenizer.pad_id, self.target_tokenizer.pad_id
        for rows, length, count in by_length([max(map(len, x)) for x in pairs], batch_size):
            sides = zip(zip(*(pairs[row] for row in rows), strict=True), pad_ids, strict=True)
            found = score(*(pad(ids, length, count, pad_id) for ids, pad_id in sides))
            scores[rows] = ops.convert_to_numpy(found)[: len(rows)].sum(axis=1, dtype="float64")
        return scores

    def _decode(
        self,
        texts: Iterable[str],
        options: Config,
        controls: Controls,
        max_length: int | None,
        batch_size: int,
        return_attention: bool,
        seed: int = 0,
    ) -> list[list[Hypothesis]]:
        check_positive(max_length=max_length)
        require_attention(self.attention, return_attention)
        texts, tokenizer = as_texts(texts), self.source_tokenizer
        sources = [self.encode(text)[0] for text in texts]
        lengths = [len(ids) for ids in sources]  # with the end token
        hypothesis.check_lengths([length - 1 for length in lengths], "The texts")

        def longest(source_length: int) -> int:
            return max_length or 3 * source_length + 10

        def batch(rows: list[int], length: int, count: int) -> np.ndarray:
            return pad([sources[row] for row in rows], length, count, tokenizer.pad_id)

        limits = [longest(length - 1) if length > 1 else 0 for length in lengths]
        end_token = tokenizer.vocabulary[tokenizer.end_id]
        steering = prepare_steering(
            controls,
            len(texts),
            self.target_tokenizer,
            max_length,
            encode_prefix=lambda row, prefix: self.encode(texts[row], prefix)[1][1:-1],
            sources=self.copier and [*map(tokenizer.tokenize, texts)],
        )
        job = Job(
            lengths,
            limits,
            longest,
            batch,
            start=self._start_decoding,
            tokenizer=self.target_tokenizer,
            steering=steering,
            has_cache=self._stack is not None,
        )
        found: list[list[Hypothesis]] = [[] for _ in texts]
        for row, decoded in generate(self, job, options, batch_size, return_attention, seed):
            source_tokens = [*tokenizer.tokenize(texts[row]), end_token]
            found[row] = to_hypotheses(decoded, source_tokens, self.target_tokenizer)
        return found

    def get_config(self) -> Config:
        save = keras.saving.serialize_keras_object
        copy = False if self.copier is None else save(self.copier.attention)
        parts = config_of(self, *_TOKENIZERS) | self._architecture_config("luong")
        return {**super().get_config(), **self._settings, **parts, "copy": copy}

"""A model of the next token: recurrent layers, a causal Transformer, or both."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.batch import flatten_rows
from keras_attn._core.plugin import config_of
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Logs, Nest, Shape, Tensor
from keras_attn.data.batching.tokens import TextBatches, check_pairs, pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.attention.lookup import get_self_attention
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.transformer.causal_block import CausalBlock, sinusoids
from keras_attn.metrics.perplexity import Perplexity, token_losses, token_mask, weigh
from keras_attn.models.base import Model, input_spec, settings_from
from keras_attn.models.fit_arguments import as_array
from keras_attn.models.objective import CrossEntropyObjective, LossTerms, require_targets
from keras_attn.models.text.generation import Job, RowStep, generate, until_end
from keras_attn.models.text.inputs import make_embedding, run_by_length, shape_budget, sublayer_seed

Piece = tuple[np.ndarray, np.ndarray]
"""Ids, and the next id of each, which is padding within a prompt."""


@registry.register("model", "language_model")
class LanguageModel(Model):
    """Predicts each token of a text from those before it.

    Called on (B, T) ids that begin with the start token, it gives the log-probabilities of each
    next token, (B, T, vocabulary). Its named methods take strings. `compile` needs no loss.

    ```python
    texts = ["the dog barks", "the cat naps"] * 16
    model = ka.LanguageModel(ka.Tokenizer.from_texts(texts), units=16)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.batches(texts, 4), epochs=5, verbose=0)
    assert model.generate(["the cat"], temperature=0) == ["naps"]
    ```

    Args:
        tokenizer: Saved with the model.
        units: Width of every layer.
        attention: Causal self-attention above the recurrent layers: a layer, `"multi_head"`,
            `"luong"`, `"bahdanau"`, or the name of a score or an alignment for several heads.
        num_heads: For a named attention but Luong's and Bahdanau's.
        cell: `"lstm"`, `"gru"` or `"rnn"`. With `None`, the model is self-attention alone, by
            default `"multi_head"`, over embeddings and sinusoids of their positions.
        num_layers: Recurrent layers or, with no `cell`, blocks of attention.
        residual: Add each recurrent layer's input to its output, and normalize the sum.
        embedding_dim: Width of the embeddings; `None` means that of `embeddings`, else `units`.
        embeddings: Pretrained vectors, as a dict by token or an array by id.
        tie_embeddings: Use the embeddings as the output layer too.
        dropout: After the embeddings and after each layer.
        context: The most tokens that are read together. A longer text is read in pieces, each
            from a fresh state, and a longer prompt loses its beginning.
        seed: For dropout and for the order of `batches`.
    """

    _objective: CrossEntropyObjective
    _text_hint = "Expected token ids. For texts, use `batches`, `log_likelihood` or `generate`."

    def __init__(
        self,
        tokenizer: Tokenizer,
        units: int = 256,
        attention: keras.Layer | str | None = None,
        *,
        num_heads: int = 4,
        cell: str | None = "lstm",
        num_layers: int = 1,
        residual: bool = False,
        embedding_dim: int | None = None,
        embeddings: Any = None,
        tie_embeddings: bool = True,
        dropout: float = 0.0,
        context: int = 512,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        settings = settings_from(locals(), "tokenizer", "attention", "num_heads")
        super().__init__(**kwargs)
        check_positive(context=context)
        self.tokenizer = get_tokenizer(tokenizer)
        self.embedding = make_embedding(self.tokenizer, settings, embeddings, self.dtype_policy)
        self.seed, self.embedding_dim = settings["seed"], settings["embedding_dim"]
        self.units = units
        self._settings, self._objective = settings, CrossEntropyObjective()
        seed_of = partial(sublayer_seed, self.seed)
        self.context, self.tie_embeddings = context, tie_embeddings
        options = {"dtype": self.dtype_policy}
        stack = {"residual": residual, "dropout": dropout, "seed": seed_of(1), **options}
        self.recurrent = cell and RecurrentEncoder(
            units, cell, num_layers, bidirectional=False, name="recurrent", **stack
        )
        if not cell and self.embedding_dim != units:
            raise InputError(f"With no cell, the embeddings must be as wide as the {units} units.")
        self.blocks: list[CausalBlock] = []
        for depth in range(int(attention is not None) if cell else num_layers):
            if depth:
                first = self.blocks[0].attention
                config = first.get_config() | {"seed": seed_of(2 * depth + 1)}
                attention = first.from_config(config)
            layer = get_self_attention(attention or "multi_head", units, num_heads, **options)
            name, block_seed = f"block_{depth + 1}", seed_of(2 * depth + 2)
            self.blocks.append(CausalBlock(layer, units, dropout, block_seed, name=name, **options))
        self.norm = None
        if self.blocks:
            self.norm = keras.layers.LayerNormalization(epsilon=1e-5, **options)
        self.projection = None
        if not tie_embeddings or self.embedding_dim != units:
            outputs = self.embedding_dim if tie_embeddings else len(self.tokenizer)
            self.projection = Dense(outputs, name="output", **options)
        self.perplexity_metric = Perplexity(pad_id=self.tokenizer.pad_id)
        self.build()

    @property
    def attention(self) -> keras.Layer | None:
        """The lowest attention layer, if there is one."""
        return self.blocks[0].attention if self.blocks else None

    def build(self, input_shape: Shape | None = None) -> None:
        if self.built:
            return
        if self.recurrent:
            self.recurrent.build((None, None, self.embedding_dim))
        for layer in filter(None, (*self.blocks, self.norm)):
            layer.build((None, None, self.units))
        if self.projection:
            self.projection.build((None, self.units))

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        """Predict each next token.

        Args:
            inputs: Token ids that begin with the start token, (B, T).
            training: Whether to apply dropout.

        Returns:
            Log-probabilities, (B, T, vocabulary).
        """
        flat = self._next_token_log_probabilities(flatten_rows(self._states(inputs, training)))
        return ops.reshape(flat, (*ops.shape(inputs), len(self.tokenizer)))

    def _states(self, ids: Tensor, training: bool | None = None) -> Tensor:
        mask = ops.not_equal(ids, self.tokenizer.pad_id)
        x = self.embedding(ids, training=training)
        if self.recurrent:
            x = self.recurrent(x, mask=mask, training=training)[0].sequence
        else:
            positions = ops.cumsum(ops.cast(mask, "int32"), axis=1) - 1
            x += ops.cast(sinusoids(positions, self.units), x.dtype)
        for block in self.blocks:
            x = block(x, mask=mask, training=training)
        return self.norm(x) if self.norm else x

    def _next_token_log_probabilities(self, states: Tensor) -> Tensor:
        logits = self.projection(states) if self.projection else states
        logits = self.embedding.logits(logits) if self.tie_embeddings else logits
        return ops.log_softmax(ops.cast(logits, "float32"))

    def start(self, batch_size: int, length: int) -> Nest:
        """Make the state for step-by-step decoding.

        Args:
            batch_size: The number of rows.
            length: How many steps the KV cache has room for.

        Returns:
            The state before the start token.
        """
        return (
            ops.zeros((batch_size,), "int32"),
            self.recurrent.start(batch_size) if self.recurrent else (),
            [block.start(batch_size, length) for block in self.blocks],
        )

    def step(self, ids: Tensor, state: Nest) -> tuple[Tensor, Nest, Nest]:
        """Take one token of each row. This is a step function for `decoding`.

        Args:
            ids: The tokens, (B,).
            state: From `start`, or from the last step.

        Returns:
            The next token's log-probabilities (B, vocabulary), the new state, and no extras.

        Raises:
            InputError: If the KV cache is full. A compiled function cannot raise, so there the
                row's log-probabilities are +inf, for which `decoding` raises when it has ended.
        """
        time, recurrent, caches = state
        is_full = time >= ops.shape(caches[0].mask)[1] if caches else ops.zeros_like(time, "bool")
        if caches and not backend.is_traced(is_full) and ops.any(is_full):
            raise InputError(
                f"The cache is full after {caches[0].mask.shape[1]} steps. "
                "Give `start` a greater `length`."
            )
        x = self.embedding(ids[:, None])
        if self.recurrent:
            x, recurrent = self.recurrent.step(x, recurrent)
        else:
            x += ops.cast(sinusoids(time[:, None], self.units), x.dtype)
        caches = list(caches)
        for depth, block in enumerate(self.blocks):
            x, caches[depth] = block.step(x, caches[depth], time)
        x = self.norm(x) if self.norm else x
        log_probabilities = self._next_token_log_probabilities(x[:, 0])
        if caches:
            log_probabilities = ops.where(is_full[:, None], float("inf"), log_probabilities)
        return log_probabilities, (time + 1, recurrent, caches), ()

    def generate(
        self,
        prompts: Iterable[str],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        max_length: int = 100,
        include_prompt: bool = False,
        batch_size: int = 64,
    ) -> list[str]:
        """Continue each prompt, up to the end token. The unknown token is never generated.

        Each token is processed once, since the recurrent states and a KV cache are kept.

        Args:
            prompts: For a blank one, a whole text is sampled.
            temperature: Divides the log-probabilities. At 0, decoding is greedy.
            top_k: Sample only among this many of the likeliest tokens.
            top_p: Nucleus sampling: then only among the fewest whose probabilities reach this sum.
            seed: Fixes the samples, for the same inputs.
            max_length: The most tokens to add.
            include_prompt: Return each prompt with its continuation.
            batch_size: How many prompts to continue at once.

        Returns:
            The continuation of each prompt.

        Raises:
            InputError: If an option is out of range.
        """
        check_positive(max_length=max_length)
        tokenizer, seed = self.tokenizer, integer_seed(seed)
        tokens = [tokenizer.tokenize(prompt) for prompt in as_texts(prompts)]
        ids = [[tokenizer.id_of(token) for token in own[-self.context :]] for own in tokens]

        def batch(rows: list[int], length: int, count: int) -> np.ndarray:
            return pad([ids[row] for row in rows], length, count, tokenizer.pad_id)

        lengths = [len(own) for own in ids]
        limits = [length + max_length for length in lengths]
        longest, start = (lambda length: length + max_length), self._start_decoding
        job = Job(lengths, limits, longest, batch, start, tokenizer, is_prompt=True)
        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
        texts = [""] * len(ids)
        for row, decoded in generate(self, job, options, batch_size, seed=seed):
            new = until_end(decoded.ids[0], tokenizer)[lengths[row] :]
            words = [tokenizer.vocabulary[i] for i in new if i not in tokenizer.special_ids]
            shown = tokens[row] + words if include_prompt else words
            texts[row] = tokenizer.detokenize(shown).strip()
        return texts

    def _start_decoding(self, prompts: Tensor, steps: int) -> tuple[RowStep, Nest]:
        return (lambda ids, state, _: self.step(ids, state)), self.start(prompts.shape[0], steps)

    def batches(
        self,
        texts: Iterable[str],
        batch_size: int = 64,
        *,
        prompts: Iterable[str] | None = None,
        shuffle: bool = True,
        buckets: int = 5,
    ) -> TextBatches:
        """Turn texts into data for `fit` and `evaluate`, grouped by length.

        Args:
            texts: Each gets a start and an end token.
            batch_size: The texts in a batch.
            prompts: One to go before each text. It is read, but not learned.
            shuffle: Shuffle the texts for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.

        Returns:
            A data set of `(ids, next ids)`.

        Raises:
            InputError: If there is no text, or the prompts do not pair off with the texts.
        """
        pieces = [piece for own in self._pieces(texts, prompts) for piece in own]
        inputs, targets = [piece[0] for piece in pieces], [piece[1] for piece in pieces]
        shapes = shape_budget(buckets)
        batches = TextBatches(inputs, targets, batch_size, None, shapes, shuffle, self.seed)
        batches.pad_ids = self.tokenizer.pad_id, self.tokenizer.pad_id
        return batches

    def log_likelihood(
        self, texts: Iterable[str], *, prompts: Iterable[str] | None = None, batch_size: int = 64
    ) -> np.ndarray:
        """Score each text, with its end token.

        Args:
            texts: The texts to score.
            prompts: One to go before each text. Its own tokens are not scored.
            batch_size: How many texts to process at once.

        Returns:
            The natural log-probability of each text, (texts,).

        Raises:
            InputError: If the prompts do not pair off with the texts.
        """
        found = self._by_token(self._log_probabilities, self._pieces(texts, prompts), batch_size)
        return np.array([logs.sum(dtype="float64") for logs in found])

    def perplexity(
        self, texts: Iterable[str], *, prompts: Iterable[str] | None = None, batch_size: int = 64
    ) -> float:
        """Compute the perplexity over all tokens, unknown and end tokens included.

        Args:
            texts: The texts to score.
            prompts: One to go before each text. Its own tokens are not scored.
            batch_size: How many texts to process at once.

        Returns:
            exp(-mean log-probability of a token).

        Raises:
            InputError: If there is no text, or the prompts do not pair off with the texts.
        """
        texts = as_texts(texts)
        if not (count := sum(len(self.tokenizer.encode(text)) + 1 for text in texts)):
            raise InputError("Expected at least one text.")
        total = self.log_likelihood(texts, prompts=prompts, batch_size=batch_size).sum()
        return float(np.exp(-total / count))

    def encode(self, texts: Iterable[str], pooling: str | None = "mean") -> Any:
        """Embed texts as the top layer's states, from which the model predicts.

        Args:
            texts: A blank one is represented by the state at the start token.
            pooling: The `"mean"` over a text's tokens, the `"last"` one's state, or `None`.

        Returns:
            (texts, units) or, with no pooling, a (tokens, units) array for each text.

        Raises:
            InputError: If `pooling` is unknown.
        """
        check_choice("pooling", pooling, ("mean", "last", None))
        found = self._by_token(self._top_states, self._pieces(texts, None))
        if pooling is None:
            return [states[1:] for states in found]
        first = 1 if pooling == "mean" else -1
        pooled = [states[min(first, len(states) - 1) :].mean(axis=0) for states in found]
        return np.array(pooled, "float32").reshape(-1, self.units)

    def _log_probabilities(self, piece: Piece) -> Tensor:
        mask = token_mask(piece[1], self.tokenizer.pad_id)
        losses, weights = token_losses(piece[1], self.call(piece[0]), real=mask)
        return -losses * weights

    def _top_states(self, piece: Piece) -> Tensor:
        return ops.cast(self._states(piece[0]), "float32")

    def _by_token(
        self, method: Any, texts: list[list[Piece]], batch_size: int = 64
    ) -> list[np.ndarray]:
        pieces = [piece for own in texts for piece in own]
        compiled = self._compiled(method.__name__, method)
        found = iter(run_by_length(compiled, pieces, self.tokenizer.pad_id, batch_size))
        return [np.concatenate([next(found)[: len(ids)] for ids, _ in own]) for own in texts]

    def _pieces(self, texts: Iterable[str], prompts: Iterable[str] | None) -> list[list[Piece]]:
        texts = as_texts(texts)
        if prompts is not None:
            check_pairs(prompts := as_texts(prompts), texts)
        pad_id, _, start_id, end_id = self.tokenizer.special_ids
        found = []
        for prompt, text in zip(prompts or [""] * len(texts), texts, strict=True):
            given, own = self.tokenizer.encode(prompt), self.tokenizer.encode(text)
            inputs = np.array([start_id, *given, *own], "int32")
            targets = np.array([*[pad_id] * len(given), *own, end_id], "int32")
            cuts = range(self.context, len(inputs), self.context)
            found.append([*zip(np.split(inputs, cuts), np.split(targets, cuts), strict=True)])
        return found

    def compute_loss(
        self,
        x: Nest = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        require_targets(y)
        losses, mask = token_losses(y, y_pred, real=token_mask(y, self.tokenizer.pad_id))
        terms = LossTerms(losses, mask, weigh(mask, sample_weight))
        return self._objective.reduce(y, y_pred, terms, self.losses, super().compute_loss)

    def compute_metrics(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        self.perplexity_metric.update_state(y, y_pred, sample_weight)
        weights = weigh(token_mask(y, self.tokenizer.pad_id), sample_weight)
        return super().compute_metrics(x, y, y_pred, weights)

    def _check_batch(self, x: Nest, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        ids = np.maximum(as_array(y), 0)  # a negative target is padding
        self._objective.check_targets(ids, sample_weight, len(self.tokenizer), "token")

    def _input_specs(self) -> list[keras.InputSpec]:
        return [input_spec("ids", [None], "int32")]

    def get_config(self) -> Config:
        parts = config_of(self, "tokenizer", "attention")
        return {**super().get_config(), **self._settings, **parts}

"""A model of the next token: recurrent layers, a causal Transformer, or both."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Unpack

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.arrays import as_array
from keras_attn._core.batch import flatten_rows
from keras_attn._core.plugin import config_of, settings_from
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Logs, Nest, Shape, Tensor
from keras_attn.data.batching.tokens import TextBatches
from keras_attn.data.preprocessing.tokenizer import Tokenizer, get_tokenizer
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.attention.cache import find_new_tokens
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.transformer.block import layer_norm
from keras_attn.layers.transformer.stacks import TransformerDecoder
from keras_attn.metrics.perplexity import Perplexity, token_losses, token_mask, weigh
from keras_attn.models.base import Model, input_spec
from keras_attn.models.objective import CrossEntropyObjective, LossTerms, require_targets
from keras_attn.models.text.architecture import causal_blocks, take_stack_arguments
from keras_attn.models.text.continuation import continue_prompts, search_options
from keras_attn.models.text.controls import Controls
from keras_attn.models.text.generation import ScoredText
from keras_attn.models.text.inputs import (
    Piece,
    cut_texts,
    make_embedding,
    run_by_length,
    shape_budget,
    sublayer_seed,
)
from keras_attn.positions import sinusoids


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
        architecture: `"recurrent"`, or `"transformer"` for a decoder-only Transformer, which
            refuses `attention`, `cell` and `residual`.
        num_heads: For a Transformer, and for a named attention but Luong's and Bahdanau's.
        cell: `"lstm"`, `"gru"` or `"rnn"`. With `None`, the model is self-attention alone, by
            default `"multi_head"`, over embeddings and sinusoids of their positions.
        num_layers: Recurrent layers or, with no `cell` or in a Transformer, blocks of attention.
        residual: Add each recurrent layer's input to its output, and normalize the sum.
        embedding_dim: Width of the embeddings; `None` means that of `embeddings`, else `units`.
        embeddings: Pretrained vectors, as a dict by token or an array by id.
        tie_embeddings: Use the embeddings as the output layer too.
        dropout: After the embeddings and after each layer.
        context: The most tokens that are read together. A longer text is read in pieces, each
            from a fresh state, and a longer prompt loses its beginning.
        seed: For dropout and for the order of `batches`.
        **kwargs: For a Transformer, arguments of `TransformerStack`, such as `position`, `score`
            and `feed_forward_dim`.
    """

    _objective: CrossEntropyObjective
    _text_hint = "Expected token ids. For texts, use `batches`, `log_likelihood` or `generate`."

    def __init__(
        self,
        tokenizer: Tokenizer,
        units: int = 256,
        attention: keras.Layer | str | None = None,
        *,
        architecture: str = "recurrent",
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
        of_stack = take_stack_arguments(LanguageModel, locals(), "attention", "cell", "residual")
        super().__init__(**kwargs)
        check_positive(context=context)
        self.tokenizer = get_tokenizer(tokenizer)
        self.embedding = make_embedding(self.tokenizer, settings, embeddings, self.dtype_policy)
        self.seed, self.embedding_dim = settings["seed"], settings["embedding_dim"]
        self.units, self._settings, self._objective = units, settings, CrossEntropyObjective()
        self.context, self.tie_embeddings = context, tie_embeddings
        seed_of, options = partial(sublayer_seed, self.seed), {"dtype": self.dtype_policy}
        stack = {"dropout": dropout, "seed": seed_of(1), **options}
        self.transformer, self._stack = None, of_stack
        if of_stack is not None:
            stack |= {"name": "transformer", **of_stack}
            self.transformer = TransformerDecoder(num_layers, units, **stack)
            cell, num_layers = None, 0
        elif not cell and self.embedding_dim != units:
            raise InputError(f"With no cell, the embeddings must be as wide as the {units} units.")
        self.recurrent = cell and RecurrentEncoder(
            units,
            cell,
            num_layers,
            bidirectional=False,
            residual=residual,
            name="recurrent",
            **stack,
        )
        depth = int(attention is not None) if cell else num_layers
        self.blocks = causal_blocks(attention, depth, units, num_heads, dropout, seed_of, options)
        self.norm = layer_norm(**options) if self.blocks else None
        outputs = self.embedding_dim if tie_embeddings else len(self.tokenizer)
        is_projected = not tie_embeddings or self.embedding_dim != units
        self.projection = Dense(outputs, name="output", **options) if is_projected else None
        self.perplexity_metric = Perplexity(pad_id=self.tokenizer.pad_id)
        self.build()

    @property
    def attention(self) -> keras.Layer | None:
        """The lowest attention layer, if there is one."""
        return next((block.attention for block in (self.transformer or self).blocks), None)

    def build(self, input_shape: Shape | None = None) -> None:
        if self.built:
            return
        if stack := self.recurrent or self.transformer:
            stack.build((None, None, self.embedding_dim))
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
        if self.transformer:
            return self.transformer(x, mask=mask, training=training)
        if self.recurrent:
            x = self.recurrent(x, mask=mask, training=training)[0].sequence
        else:
            positions = ops.cumsum(ops.cast(mask, "int32"), axis=1) - 1
            x += ops.cast(sinusoids(positions, self.units), x.dtype)
        for block in self.blocks:
            (x,) = block(x, mask=mask, training=training)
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
        blocks = (self.transformer or self).blocks
        return (
            ops.zeros((batch_size,), "int32"),
            self.recurrent.start(batch_size) if self.recurrent else (),
            [block.attention.init_cache(batch_size, length) for block in blocks],
        )

    def prefill(self, ids: Tensor, state: Nest) -> Nest:
        """Read a prompt of each row, which fills the KV cache in one pass.

        Args:
            ids: The tokens, with padding on either side, (B, n). Keep each row's last one for
                `step`, which gives the probabilities of what follows.
            state: From `start`, or from the last step.

        Returns:
            The new state.

        Raises:
            InputError: If the KV cache has too little room.
        """
        ids = ops.convert_to_tensor(ids)
        return self._advance(ids, state, ops.not_equal(ids, self.tokenizer.pad_id))[1]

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
        time, _, caches = state
        window, is_full = getattr(self.attention, "sliding_window", None), None
        if caches and (window is None or window != caches[0].mask.shape[1]):
            is_full = time >= ops.shape(caches[0].mask)[1]
            if not backend.is_traced(is_full) and ops.any(is_full):
                raise InputError(
                    f"The cache is full after {caches[0].mask.shape[1]} steps. "
                    "Give `start` a greater `length`."
                )
        x, state = self._advance(ops.convert_to_tensor(ids)[:, None], state, None)
        log_probabilities = self._next_token_log_probabilities(x[:, 0])
        if is_full is not None:
            log_probabilities = ops.where(is_full[:, None], float("inf"), log_probabilities)
        return log_probabilities, state, ()

    def _advance(self, ids: Tensor, state: Nest, mask: Tensor) -> tuple[Tensor, Nest]:
        """Do `_states` for (B, n) new tokens. With no mask there is one in each row."""
        time, recurrent, caches = state
        x, caches = self.embedding(ids), list(caches)
        new = find_new_tokens(x, mask)
        if self.transformer:
            x, (caches, _), _ = self.transformer.step(
                x, self.transformer.join_state([], caches), mask
            )
        elif not self.recurrent:
            x += ops.cast(sinusoids(time[:, None] + new.offsets, self.units), x.dtype)
        elif mask is None:
            x, recurrent = self.recurrent.step(x, recurrent)
        else:
            x, recurrent = self.recurrent.read(x, recurrent, mask)
        for depth, block in enumerate(self.blocks):
            x, caches[depth], _ = block.step(x, caches[depth], mask)
        return self.norm(x) if self.norm else x, (time + new.count, recurrent, caches)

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
        beam_size: int | None = None,
        length_penalty: float = 1.0,
        stop: str | Sequence[str] = (),
        **controls: Unpack[Controls],
    ) -> list[str]:
        """Continue each prompt, up to the end token. The unknown token is never generated.

        A prompt is read in one pass, and each new token once, since a KV cache is kept.

        Args:
            prompts: For a blank one, a whole text is sampled.
            temperature: Divides the log-probabilities. At 0, decoding is greedy.
            top_k: Sample only among this many of the likeliest tokens.
            top_p: Nucleus sampling: then only among the fewest whose probabilities reach this sum.
            seed: Fixes the samples, for the same inputs.
            max_length: The most tokens to add.
            include_prompt: Return each prompt with its continuation.
            batch_size: How many prompts to continue at once.
            beam_size: Use beam search in place of sampling.
            length_penalty: Beams rank by log-probability over `length ** length_penalty`.
            stop: Strings at the first of which a continuation ends. It is left out.
            **controls: The decoding `Controls`, such as `min_length`, `prefix` and `banned`.

        Returns:
            The continuation of each prompt.

        Raises:
            InputError: If an option is out of range, or is for the other way of decoding.
        """
        options = search_options(temperature, top_k, top_p, beam_size, length_penalty)
        how = options, controls, stop, max_length, include_prompt, batch_size, integer_seed(seed)
        return [found[0].text for found in continue_prompts(self, prompts, *how)]

    def n_best(
        self,
        prompts: Iterable[str],
        beam_size: int = 5,
        *,
        length_penalty: float = 1.0,
        max_length: int = 100,
        include_prompt: bool = False,
        batch_size: int = 32,
        stop: str | Sequence[str] = (),
        **controls: Unpack[Controls],
    ) -> list[list[ScoredText]]:
        """Find the likeliest continuations of each prompt by beam search.

        Args:
            prompts: As for `generate`.
            beam_size: How many continuations to keep.
            length_penalty: They rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to add.
            include_prompt: Return each prompt with its continuation.
            batch_size: How many prompts to continue at once.
            stop: As for `generate`.
            **controls: The decoding `Controls`.

        Returns:
            For each prompt, up to `beam_size` named tuples of `text` and `score`, best first.

        Raises:
            InputError: If an option is out of range.
        """
        options = {"beam_size": beam_size, "length_penalty": length_penalty}
        how = options, controls, stop, max_length, include_prompt, batch_size, 0
        return continue_prompts(self, prompts, *how)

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
        pieces = [
            piece
            for own in cut_texts(self.tokenizer, self.context, texts, prompts)
            for piece in own
        ]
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
        found = self._by_token(
            self._log_probabilities,
            cut_texts(self.tokenizer, self.context, texts, prompts),
            batch_size,
        )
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
        pieces = cut_texts(self.tokenizer, self.context, texts, prompts)
        count = sum(np.sum(ids != self.tokenizer.pad_id) for own in pieces for _, ids in own)
        if not count:
            raise InputError("Expected at least one text.")
        found = self._by_token(self._log_probabilities, pieces, batch_size)
        return float(np.exp(-sum(logs.sum(dtype="float64") for logs in found) / count))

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
        found = self._by_token(
            self._top_states, cut_texts(self.tokenizer, self.context, texts, None)
        )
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
        parts = config_of(self, "tokenizer", *([] if self._stack else ["attention"]))
        parts |= keras.saving.serialize_keras_object({**(self._stack or {})})
        return {**super().get_config(), **self._settings, **parts}

"""A model of the next token: recurrent layers, causal self-attention, or both."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.types import Logs, Nest, Shape, Tensor
from keras_attn.backend.distributed import part
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.attention.lookup import get_self_attention
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from keras_attn.layers.transformer.causal_block import CausalBlock, sinusoids
from keras_attn.metrics.perplexity import Perplexity, token_losses
from keras_attn.models.fit_arguments import as_array
from keras_attn.models.texts.generating import Generating
from keras_attn.models.texts.scoring import Scoring


@registry.register("model", "language_model")
class LanguageModel(Scoring, Generating):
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

    _EXPECTS = "Expected token ids. For texts, use `batches`, `log_likelihood` or `generate`."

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
        settings = {
            "units": units,
            "cell": cell,
            "num_layers": num_layers,
            "residual": residual,
            "embedding_dim": embedding_dim,
            "tie_embeddings": tie_embeddings,
            "dropout": dropout,
            "context": context,
            "seed": seed,
        }
        super().__init__(tokenizer, settings, embeddings, **kwargs)
        check_positive(context=context)
        self.context, self.tie_embeddings = context, tie_embeddings
        options = {"dtype": self.dtype_policy}
        self.recurrent = cell and RecurrentEncoder(
            *(units, cell, num_layers, False, residual, dropout, self._seed(1)),
            name="recurrent",
            **options,
        )
        if not cell and self.embedding_dim != units:
            raise InputError(f"With no cell, the embeddings must be as wide as the {units} units.")
        self.blocks: list[CausalBlock] = []
        for depth in range(int(attention is not None) if cell else num_layers):
            if depth:
                first = self.blocks[0].attention
                attention = first.from_config(
                    {**first.get_config(), "seed": self._seed(2 * depth + 1)}
                )
            layer = get_self_attention(attention or "multi_head", units, num_heads, **options)
            name, block_seed = f"block_{depth + 1}", self._seed(2 * depth + 2)
            self.blocks.append(CausalBlock(layer, units, dropout, block_seed, name=name, **options))
        self.norm = None
        if self.blocks:
            self.norm = keras.layers.LayerNormalization(epsilon=1e-5, **options)
        self.projection = None
        if not tie_embeddings or self.embedding_dim != units:
            outputs = self.embedding_dim if tie_embeddings else len(self.tokenizer)
            self.projection = Dense(outputs, name="output", **options)
        self.perplexity_metric = Perplexity()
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
        states = part().flat(self._states(inputs, training))
        return ops.reshape(self._next(states), (*ops.shape(inputs), len(self.tokenizer)))

    def _states(self, ids: Tensor, training: bool | None = None) -> Tensor:
        mask = ops.not_equal(ids, Tokenizer.pad_id)
        x = self.embedding(ids, training=training)
        if self.recurrent:
            x = self.recurrent(x, mask=mask, training=training)[0]
        else:
            positions = ops.cumsum(ops.cast(mask, "int32"), axis=1) - 1
            x += ops.cast(sinusoids(positions, self.units), x.dtype)
        for block in self.blocks:
            x = block(x, mask=mask, training=training)
        return self.norm(x) if self.norm else x

    def _next(self, states: Tensor) -> Tensor:
        logits = self.projection(states) if self.projection else states
        logits = self.embedding.logits(logits) if self.tie_embeddings else logits
        return ops.log_softmax(ops.cast(logits, "float32"))

    def start(self, batch_size: int, length: int) -> Nest:
        """Give the state before the start token, with room for `length` steps."""
        return (
            ops.zeros((batch_size,), "int32"),
            self.recurrent.start(batch_size) if self.recurrent else (),
            [block.start(batch_size, length) for block in self.blocks],
        )

    def step(self, ids: Tensor, state: Nest) -> tuple[Tensor, Nest, Nest]:
        """Read one token of each row, (B,). This is a step function for `decoding`.

        It raises if attention's cache is full. A compiled function cannot raise, so there the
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
        log_probabilities = self._next(x[:, 0])
        if caches:
            log_probabilities = ops.where(is_full[:, None], float("inf"), log_probabilities)
        return log_probabilities, (time + 1, recurrent, caches), ()

    def _cross_entropies(
        self, x: Nest, y: Tensor, y_pred: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        return token_losses(y, y_pred, weights)

    def _check_batch(self, x: Nest, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        ids = np.maximum(as_array(y), Tokenizer.pad_id)  # a negative target is padding too
        self._check_ids(ids, sample_weight, len(self.tokenizer), "token")

    def compute_metrics(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Logs:
        self.perplexity_metric.update_state(y, y_pred, sample_weight)
        weights = self._cross_entropies(x, y, y_pred, sample_weight)[1]
        return super().compute_metrics(x, y, y_pred, weights)

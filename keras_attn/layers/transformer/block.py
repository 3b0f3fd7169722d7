"""One block of a Transformer (Vaswani et al. 2017)."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Shape, Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.cache import KeyValueCache
from keras_attn.layers.attention.head import Memory
from keras_attn.layers.dense import Dense


@stored_as("CausalBlock", widen="feed_forward_in", narrow="feed_forward_out")
class TransformerBlock(keras.Layer):
    """Self-attention, any cross-attention, and a feed-forward network, each as a residual branch.

    Pre-norm is x + branch(norm(x)), and post-norm is norm(x + branch(x)). Its owner saves its
    settings.
    """

    def __init__(
        self,
        attention: Attention,
        units: int,
        feed_forward_dim: int,
        dropout: float,
        seed: int,
        *,
        causal: bool = True,
        activation: Any = "gelu",
        norm_first: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not attention.return_sequences:
            raise InputError("A language model's attention must have `return_sequences=True`.")
        options = {"dtype": self.dtype_policy}
        self.attention, self.units = attention, units
        self.causal, self.norm_first = causal, norm_first
        self.activation = _gelu if activation == "gelu" else keras.activations.get(activation)
        self.norms = [layer_norm(**options) for _ in range(2)]
        self.feed_forward_in = Dense(feed_forward_dim, name="feed_forward_in", **options)
        self.feed_forward_out = Dense(units, name="feed_forward_out", **options)
        self.dropout = keras.layers.Dropout(dropout, seed=seed, **options)
        self.cross_attention: Any = None

    def add_cross_attention(self, attention: Attention, memory_width: int) -> None:
        """Make the block attend to a memory too. This comes before `build`."""
        attention.build((None, None, self.units), (None, None, memory_width))
        self.cross_attention, self.cross_norm = attention, layer_norm(dtype=self.dtype_policy)
        self.cross_norm.build((None, None, self.units))

    def build(self, inputs_shape: Shape) -> None:
        for layer in (self.attention, *self.norms, self.feed_forward_in):
            if not layer.built:
                layer.build(inputs_shape)
        self.feed_forward_out.build((None, None, self.feed_forward_in.units))
        if self.attention.output_width != self.units:
            raise InputError(
                f"The attention layer gives a width of {self.attention.output_width}, "
                f"but the model has {self.units} units."
            )

    def call(
        self,
        inputs: Tensor,
        mask: Tensor = None,
        memory: Tensor = None,
        memory_mask: Tensor = None,
        return_weights: bool = False,
        training: bool | None = None,
    ) -> tuple[Tensor, ...]:
        """Return the outputs and, if asked for, the weights of the last attention in the block."""
        is_last = self.cross_attention is None

        def attend(layer: Attention, wanted: bool, *tensors: Tensor, **options: Any) -> Any:
            found = layer(*tensors, return_attention_scores=wanted, training=training, **options)
            return found if wanted else (found, None)

        def to_self(x: Tensor) -> Any:
            wanted = return_weights and is_last
            return attend(self.attention, wanted, x, mask=mask, use_causal_mask=self.causal)

        def to_memory(x: Tensor) -> Any:
            masks = {"mask": mask, "value_mask": memory_mask}
            return attend(self.cross_attention, return_weights, x, memory, **masks)

        x, weights = self._residual(inputs, self.norms[0], to_self, training)
        if not is_last:
            x, weights = self._residual(x, self.cross_norm, to_memory, training)
        x = self._residual(x, self.norms[1], self._feed_forward, training)[0]
        return (x, weights) if return_weights else (x,)

    def step(
        self,
        inputs: Tensor,
        cache: KeyValueCache,
        mask: Tensor = None,
        memory: Memory | None = None,
        positions: Tensor = None,
    ) -> tuple[Tensor, KeyValueCache, Tensor]:
        """Decode (B, n, units) inputs. Return the outputs, the cache and any memory's weights."""

        def to_memory(x: Tensor) -> tuple[Tensor, Tensor]:
            return self.cross_attention.attend(x, memory, query_positions=positions)[:2]

        x, cache = self._residual(
            inputs, self.norms[0], lambda x: self.attention.step(x, cache, mask)
        )
        weights = None
        if self.cross_attention is not None:
            x, weights = self._residual(x, self.cross_norm, to_memory)
        return self._residual(x, self.norms[1], self._feed_forward)[0], cache, weights

    def _residual(
        self,
        x: Tensor,
        norm: keras.Layer,
        branch: Callable[[Tensor], tuple[Tensor, Any]],
        training: bool | None = False,
    ) -> tuple[Tensor, Any]:
        change, extra = branch(norm(x) if self.norm_first else x)
        x = x + self.dropout(change, training=training)
        return x if self.norm_first else norm(x), extra

    def _feed_forward(self, x: Tensor) -> tuple[Tensor, None]:
        return self.feed_forward_out(self.activation(self.feed_forward_in(x))), None

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def layer_norm(**options: Any) -> keras.Layer:
    return keras.layers.LayerNormalization(epsilon=1e-5, **options)


def _gelu(x: Tensor) -> Tensor:
    return x * (0.5 + 0.5 * ops.erf(x * 0.5**0.5))  # Keras' own has no ONNX form

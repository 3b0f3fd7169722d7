"""The interfaces of an encoder and a decoder, whatever their architecture."""

from typing import Any, NamedTuple, Protocol

from keras_attn._core.types import Nest, Shape, Tensor


class Encoded(NamedTuple):
    """An encoder's memory of a source.

    Attributes:
        sequence: A vector for each position, (B, T, D), for the decoder to attend to.
        summary: One vector for each row, (B, D), from which a recurrent decoder starts.
    """

    sequence: Tensor
    summary: Tensor


class Encoder(Protocol):
    """Turns a source into the memory that a decoder attends to."""

    output_width: int

    def build(self, inputs_shape: Shape) -> None:
        """Make the weights for inputs of (B, T, D)."""

    def __call__(
        self, inputs: Tensor, mask: Tensor, training: bool | None = None
    ) -> tuple[Encoded | Tensor, Tensor]:
        """Encode (B, T, D) inputs under their (B, T) mask. Returns the memory and its mask.

        A Transformer's memory is the sequence alone, since its decoder needs no summary.
        """


class Decoder(Protocol):
    """A decoder's state is a nest of batch-first tensors with all that belongs to a row.

    That includes the row's position, so that a search may reorder, repeat and replace rows.
    """

    units: int
    attention: Any

    def __call__(self, inputs: Tensor, memory: Encoded, mask: Tensor, /, **options: Any) -> Any:
        """Decode (B, T, D) inputs with teacher forcing.

        Returns the outputs or, with `return_attention_scores`, a tuple of them and the weights.
        """

    def start(self, memory: Encoded, mask: Tensor, max_length: int) -> Nest:
        """Return the state before the first step, with room for `max_length` of them."""

    def step(self, inputs: Tensor, state: Nest) -> tuple[Tensor, Nest, Tensor]:
        """Decode (B, D) inputs. Returns the output, the new state and the attention weights."""

    def split_state(self, state: Nest) -> tuple[Nest, Nest]:
        """Return the part of a state that no step changes, and the rest."""

    def join_state(self, constant: Nest, changing: Nest) -> Nest:
        """Undo `split_state`."""

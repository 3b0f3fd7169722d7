"""Keras' `attention_axes`: attention along some axes, for each index of the others (axial)."""

from collections.abc import Callable, Sequence
from math import prod

from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.arguments import Arguments, Request

Run = Callable[[Arguments, Request], tuple[Tensor, Tensor]]


def split_axes(rank: int, chosen: Sequence[int] | None) -> tuple[list[int], list[int]]:
    """Return the axes that act as the batch, and those to attend along."""
    inner = range(1, rank - 1)
    along = sorted(axis + rank if axis < 0 else axis for axis in chosen or inner)
    if not {*along} <= {*inner} or len({*along}) < len(along):
        raise InputError(
            "`attention_axes` must name axes between the batch and the features, each once. "
            f"Received: {chosen}, for inputs with {rank} axes"
        )
    return [0, *(axis for axis in inner if axis not in along)], along


def weights_shape(query: Shape, value: Shape, heads: int, chosen: Sequence[int] | None) -> Shape:
    rows, along = split_axes(len(query), chosen)
    return (*(query[i] for i in rows), heads, *(x[i] for x in (query, value) for i in along))


def attend_along(
    run: Run, given: Arguments, request: Request, heads: int, chosen: Sequence[int] | None
) -> tuple[Tensor, Tensor]:
    """Flatten a call to (rows, steps, width), run it, and give its results their axes back."""
    rank = given.query.ndim
    rows, along = split_axes(rank, chosen)
    sizes = [(x.ndim, *(x.shape[i] for i in rows[1:] if i < x.ndim)) for x in given[:2]]
    if sizes[0] != sizes[1]:
        raise InputError(
            "Expected a query and a value that differ only along `attention_axes` and in width. "
            f"Received: query {tuple(given.query.shape)}, value {tuple(given.value.shape)}"
        )
    full = weights_shape(ops.shape(given.query), ops.shape(given.value), heads, chosen)

    def flatten(x: Tensor) -> Tensor:
        if x is None:
            return None
        steps, shape = prod(ops.shape(x)[i] for i in along), x.shape[rank - 1 :]
        return ops.reshape(
            ops.transpose(x, (rows + along + [rank - 1])[: x.ndim]), (-1, steps, *shape)
        )

    flat = Arguments(*map(flatten, given))

    def flatten_pairs(x: Tensor) -> Tensor:
        if x is None:
            return None
        if len(rows) + 2 * len(along) >= x.ndim > 2 * len(along):  # it has no axis of heads
            x = ops.expand_dims(x, x.ndim - 2 * len(along))
        steps = ops.shape(flat.query)[1], ops.shape(flat.value)[1]
        return ops.reshape(ops.broadcast_to(x, full), (-1, heads, *steps))

    request = request._replace(
        attention_mask=flatten_pairs(request.attention_mask),
        attention_bias=flatten_pairs(request.attention_bias),
        query_positions=flatten(request.query_positions),
    )
    output, weights = run(flat, request)
    order, shape = rows + along, ops.shape(given.query)
    output = ops.reshape(output, (*(shape[i] for i in order), output.shape[-1]))
    output = ops.transpose(output, [*map(order.index, range(rank - 1)), rank - 1])
    return output, None if weights is None else ops.reshape(weights, full)

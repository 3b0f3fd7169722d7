"""The concat score and its gradient, a few hidden units at a time."""

from keras import ops

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor


def concat_in_slices(query: Tensor, key: Tensor, vector: Tensor, count: int) -> Tensor:
    """Return v' tanh(q + k) for projected queries and keys, in about `count` slices of units."""
    units = vector.shape[0]
    width = -(-units // count)
    count = -(-units // width)

    def sliced(x: Tensor) -> Tensor:
        """(B, T, units) -> (count, width, B, T), filled up with zeros."""
        x = ops.pad(ops.transpose(x, (2, 0, 1)), ((0, count * width - units), (0, 0), (0, 0)))
        return ops.reshape(x, (count, width, *ops.shape(x)[1:]))

    return _summed(sliced(query), sliced(key), sliced(ops.reshape(vector, (1, 1, units))))


@ops.custom_gradient
def _summed(queries: Tensor, keys: Tensor, vectors: Tensor) -> Nest:
    def hidden(query: Tensor, key: Tensor) -> Tensor:
        return ops.tanh(query[..., None] + key[:, :, None])

    def add(scores: Tensor, part: Nest) -> Nest:
        query, key, vector = part
        # As an `einsum`, this product takes 30 times as long in TensorFlow's oneDNN kernels.
        return scores + ops.tensordot(vector[:, 0, 0], hidden(query, key), axes=1), ()

    def gradient(*arguments: Tensor, upstream: Tensor = None) -> Nest:
        upstream = arguments[0] if upstream is None else upstream  # backends pass it differently

        def recompute(nothing: Nest, part: Nest) -> Nest:
            query, key, vector = part
            of_vector = upstream * (units := hidden(query, key))
            of_sum = upstream - of_vector * units  # tanh' is 1 - tanh^2
            of_query, of_key = (vector * ops.sum(of_sum, axis=axis) for axis in (3, 2))
            return nothing, (of_query, of_key, ops.sum(of_vector, axis=(1, 2, 3))[:, None, None])

        return backend.scan_in_turn(recompute, (), (queries, keys, vectors))[1]

    zeros = ops.zeros_like(queries[0, 0, :, :, None] + keys[0, 0, :, None])
    return backend.scan_in_turn(add, zeros, (queries, keys, vectors))[0], gradient

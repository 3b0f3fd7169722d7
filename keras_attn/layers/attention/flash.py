"""Dot-product attention by blocks, with the backward pass of FlashAttention (Dao et al. 2022).

With the scores S = Q K', the weights P = exp(S - L) for L = logsumexp(S), and the output O = P V:

    dV = P' dO,    dS = P * (dO V' - rowsum(dO * O)),    dQ = dS K,    dK = dS' Q

Only O and L are kept. A term for each query or each key, such as L or the padding mask, rides in
the matrix product as one more column, which saves a pass over the scores. The scores are held as
(keys, queries), since a CPU multiplies a long matrix by a short one faster than the reverse.
"""

from functools import reduce
from itertools import pairwise

from keras import ops

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.layers.attention import blocks

_HIDDEN = -1e30
_PARTS = 4


def attend(query: Tensor, keys: Tensor, values: Tensor, real: Tensor, causal: bool) -> Tensor:
    """Return softmax(Q K') V for (N, T, D) tensors of one dtype. `real` marks keys, (N, Tv)."""
    padding = ops.cast(ops.where(real, 0.0, _HIDDEN), keys.dtype)[..., None]
    key_count = keys.shape[1]
    stages = [_Stage(x, key_count, causal) for x in blocks.stages(query.shape[1], causal)]

    @ops.custom_gradient
    def run(*inputs: Tensor) -> Nest:
        found, waiting = [], inputs
        for stage in stages:
            done, waiting = backend.barrier((stage.forward(*waiting), waiting))
            found.append(done)

        def gradient(*arguments: Tensor, upstream: Tensor = None) -> Nest:
            upstream = (
                arguments[0] if upstream is None else upstream
            )  # backends pass it differently
            of_queries, sums = [], [ops.zeros_like(x) for x in inputs[1:3]]
            for stage, done in zip(stages, found, strict=True):
                sums, given = backend.barrier((sums, (*inputs, *done, upstream)))
                of_query, *shares = stage.backward(*given)
                of_queries.append(of_query)
                rest = ((0, 0), (0, key_count - shares[0].shape[1]), (0, 0))
                sums = [total + ops.pad(x, rest) for total, x in zip(sums, shares, strict=True)]
            return ops.concatenate(of_queries, axis=1), *sums, ops.zeros_like(inputs[3])

        pairs = zip(stages, found, strict=True)
        return ops.concatenate([blocks.join(x[0], stage.length) for stage, x in pairs], 1), gradient

    return run(query, keys, values, padding)


class _Stage:
    """Some of the queries, which one loop takes by blocks, and the keys that they see."""

    def __init__(self, queries: slice, key_count: int, causal: bool) -> None:
        self.queries, self.length, self.causal = queries, queries.stop - queries.start, causal
        if causal:  # every query sees the keys before the first one's, so those need no mask
            edges = {0, *(min(x, key_count) for x in (queries.start, queries.stop))}
        else:  # products of parts of the keys stay in a CPU's cache, and can run side by side
            edges = {key_count * n // _PARTS for n in range(_PARTS + 1)}
        self.parts = [slice(*pair) for pair in pairwise(sorted(edges))]

    def forward(self, query: Tensor, keys: Tensor, values: Tensor, padding: Tensor) -> Nest:
        """Return O and L, by blocks."""
        wide_keys = [_beside(keys[:, part], padding[:, part]) for part in self.parts]
        own_values = [_transposed(values[:, part]) for part in self.parts]

        def attend_block(nothing: Nest, given: Nest) -> Nest:
            scores = self._scores(_beside(given[0], 1), wide_keys, given[1])
            # The floor gives weights of 0, and not equal ones, to a query that sees nothing.
            top = reduce(
                ops.maximum, [ops.max(x, 1, keepdims=True) for x in scores], _HIDDEN / 1e10
            )
            weights = [ops.exp(x - top) for x in scores]
            total = ops.maximum(sum(ops.sum(x, 1, keepdims=True) for x in weights), 1e-30)
            found = sum(map(ops.matmul, own_values, weights)) / total, top + ops.log(total)
            return nothing, tuple(map(_transposed, found))

        return backend.scan_in_turn(attend_block, (), (self._cut(query), self._indices()))[1]

    def backward(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        padding: Tensor,
        contexts: Tensor,
        log_totals: Tensor,
        upstream: Tensor,
    ) -> Nest:
        """Return dQ, and this stage's shares of dK and dV."""
        own_keys = [_transposed(keys[:, part]) for part in self.parts]
        wide_keys = [_beside(keys[:, part], padding[:, part], 1) for part in self.parts]
        wide_values = [_beside(values[:, part], 1) for part in self.parts]

        def add_block(sums: Nest, given: Nest) -> Nest:
            query, indices, log_total, context, pull = given
            wide_pull = _transposed(_beside(pull, -ops.sum(pull * context, -1, keepdims=True)))
            of_query, of_keys, of_values = 0, [], []
            for n, scores in enumerate(
                self._scores(_beside(query, 1, -log_total), wide_keys, indices)
            ):
                weights = ops.exp(scores)
                slopes = weights * ops.matmul(wide_values[n], wide_pull)
                of_query = of_query + ops.matmul(own_keys[n], slopes)
                of_keys.append(sums[0][n] + ops.matmul(slopes, query))
                of_values.append(sums[1][n] + ops.matmul(weights, pull))
            return (of_keys, of_values), _transposed(of_query)

        zeros = tuple([ops.zeros_like(x[:, part]) for part in self.parts] for x in (keys, values))
        given = self._cut(query), self._indices(), log_totals, contexts, self._cut(upstream)
        sums, of_queries = backend.scan_in_turn(add_block, zeros, given)
        return blocks.join(of_queries, self.length), *(ops.concatenate(x, axis=1) for x in sums)

    def _scores(self, query: Tensor, keys: list[Tensor], indices: Tensor) -> list[Tensor]:
        columns = _transposed(query)
        scores = [ops.matmul(x, columns) for x in keys]
        if self.causal and (last := self.parts[-1]).start >= self.queries.start:
            is_later = ops.arange(last.start, last.stop, dtype="int32")[:, None] > indices
            scores[-1] = scores[-1] + ops.cast(ops.where(is_later, _HIDDEN, 0.0), query.dtype)
        return scores

    def _cut(self, x: Tensor) -> Tensor:
        return blocks.cut(x[:, self.queries], -2, 2 * blocks.BLOCK)

    def _indices(self) -> Tensor:
        indices = ops.arange(self.queries.start, self.queries.stop, dtype="int32")
        return blocks.cut(indices, -1, 2 * blocks.BLOCK)


def _transposed(x: Tensor) -> Tensor:
    return ops.swapaxes(x, 1, 2)


def _beside(x: Tensor, *columns: Tensor) -> Tensor:
    """Append columns, each a number or (N, T, 1)."""
    zeros = ops.zeros_like(x[..., :1])
    return ops.concatenate([x, *(zeros + column for column in columns)], axis=-1)

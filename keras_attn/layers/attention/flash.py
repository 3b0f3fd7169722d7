"""Dot-product attention by blocks, with the backward pass of FlashAttention (Dao et al. 2022).

With the scores S = Q K', the weights P = exp(S - L) for L = logsumexp(S), and the output O = P V:

    dV = P' dO,    dS = P * (dO V' - rowsum(dO * O)),    dQ = dS K,    dK = dS' Q

Only O and L are kept. A term for each query or each key, such as L or the padding mask, rides in
the matrix product as one more column, which saves a pass over the scores. The scores are held as
(keys, queries), since a CPU multiplies a long matrix by a short one faster than the reverse.
"""

from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from keras import ops

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.layers.attention import blocks

_HIDDEN = -1e30
_PARTS = 8


def attend(query: Tensor, keys: Tensor, values: Tensor, real: Tensor, causal: bool) -> Tensor:
    """Return softmax(Q K') V for (N, T, D) tensors of one dtype. `real` marks keys, (N, Tv)."""
    padding = ops.cast(ops.where(real, 0.0, _HIDDEN), keys.dtype)[..., None]
    key_count, ranges = keys.shape[1], blocks.stages(query.shape[1], causal)
    # The keys are divided once, into parts whose products stay in a CPU's cache.
    if causal:  # a stage then sees whole parts, and only its last one needs a mask
        edges = {0, key_count, *(min(x.stop, key_count) for x in ranges)}
    else:
        edges = {key_count * n // _PARTS for n in range(_PARTS + 1)}
    parts = [slice(*pair) for pair in pairwise(sorted(edges))]
    stages = [
        _Stage(x, [p for p in parts if not causal or p.start < x.stop], causal) for x in ranges
    ]

    @ops.custom_gradient
    def run(query: Tensor, keys: Tensor, values: Tensor, padding: Tensor) -> Nest:
        wide_keys = [_beside(keys[:, part], padding[:, part], 1) for part in parts]
        wide_values = [_beside(values[:, part], 1) for part in parts]
        value_rows = [*map(_transposed, wide_values)]
        found: list[Nest] = []
        for stage in stages:
            found.append(stage.forward(_in_turn(query, found), wide_keys, value_rows))

        def gradient(*arguments: Tensor, upstream: Tensor = None) -> Nest:
            upstream = arguments[0] if upstream is None else upstream  # it differs by backend
            key_rows = [_transposed(keys[:, part]) for part in parts]
            sums = [[ops.zeros_like(x[:, part]) for part in parts] for x in (keys, values)]
            of_queries: list[Tensor] = []
            for stage, (contexts, log_totals) in zip(stages, found, strict=True):
                own_query, own_upstream = _in_turn((query, upstream), of_queries)
                of_query, sums = stage.backward(
                    sums,
                    own_query,
                    key_rows,
                    wide_keys,
                    wide_values,
                    contexts,
                    log_totals,
                    own_upstream,
                )
                of_queries.append(of_query)
            gradients = (ops.concatenate(x, axis=1) for x in (of_queries, *sums))
            return *gradients, ops.zeros_like(padding)

        pairs = zip(stages, found, strict=True)
        return ops.concatenate([stage.join(done[0]) for stage, done in pairs], axis=1), gradient

    return run(query, keys, values, padding)


def _in_turn(inputs: Nest, results: list[Nest]) -> Nest:
    """Hold a stage back until only one other is running. More take memory, and one idles cores."""
    return backend.barrier((inputs, results[-2:-1]))[0]


class _Stage(NamedTuple):
    """Some of the queries, which one loop takes by blocks, and the parts of the keys they see."""

    queries: slice
    parts: list[slice]
    causal: bool

    def forward(self, query: Tensor, wide_keys: list[Tensor], value_rows: list[Tensor]) -> Nest:
        """Return O and L, by blocks."""

        def attend_block(nothing: Nest, given: Nest) -> Nest:
            scores = self._scores(_beside(given[0], 1, 0), wide_keys, given[1])
            # The floor gives weights of 0, and not equal ones, to a query that sees nothing.
            top = reduce(
                ops.maximum, [ops.max(x, 1, keepdims=True) for x in scores], _HIDDEN / 1e10
            )
            weights = [ops.exp(x - top) for x in scores]
            sums = _transposed(reduce(ops.add, map(ops.matmul, value_rows, weights)))
            total = ops.maximum(sums[..., -1:], 1e-30)  # which the values' row of ones gave
            return nothing, (sums[..., :-1] / total, _transposed(top) + ops.log(total))

        return backend.scan_in_turn(attend_block, (), (self._cut(query), self._indices()))[1]

    def backward(
        self,
        sums: list[list[Tensor]],
        query: Tensor,
        key_rows: list[Tensor],
        wide_keys: list[Tensor],
        wide_values: list[Tensor],
        contexts: Tensor,
        log_totals: Tensor,
        upstream: Tensor,
    ) -> Nest:
        """Return dQ, and the `sums` of dK and dV by part with this stage's shares added."""

        def add_block(sums: Nest, given: Nest) -> Nest:
            query, indices, log_total, context, pull = given
            wide_pull = _transposed(_beside(pull, -ops.sum(pull * context, -1, keepdims=True)))
            of_query, of_keys, of_values = [], [], []
            for n, scores in enumerate(
                self._scores(_beside(query, 1, -log_total), wide_keys, indices)
            ):
                weights = ops.exp(scores)
                slopes = weights * ops.matmul(wide_values[n], wide_pull)
                of_query.append(ops.matmul(key_rows[n], slopes))
                of_keys.append(sums[0][n] + ops.matmul(slopes, query))
                of_values.append(sums[1][n] + ops.matmul(weights, pull))
            return [of_keys, of_values], _transposed(reduce(ops.add, of_query))

        count = len(self.parts)
        given = self._cut(query), self._indices(), log_totals, contexts, self._cut(upstream)
        seen, of_queries = backend.scan_in_turn(add_block, [x[:count] for x in sums], given)
        return self.join(of_queries), [a + b[count:] for a, b in zip(seen, sums, strict=True)]

    def join(self, x: Tensor) -> Tensor:
        return blocks.join(x, self.queries.stop - self.queries.start)

    def _scores(self, query: Tensor, keys: list[Tensor], indices: Tensor) -> list[Tensor]:
        columns = _transposed(query)
        scores = [ops.matmul(x, columns) for x in keys[: len(self.parts)]]
        if self.causal and (last := self.parts[-1]).start >= self.queries.start:
            ahead = ops.arange(last.start, last.stop, dtype="float32")[:, None] - indices
            scores[-1] = scores[-1] + ops.cast(ops.relu(ahead) * _HIDDEN, query.dtype)
        return scores

    def _cut(self, x: Tensor) -> Tensor:
        return blocks.cut(x[:, self.queries], -2, 2 * blocks.BLOCK)

    def _indices(self) -> Tensor:
        indices = ops.arange(self.queries.start, self.queries.stop, dtype="float32")
        return blocks.cut(indices, -1, 2 * blocks.BLOCK)


def _transposed(x: Tensor) -> Tensor:
    return ops.swapaxes(x, 1, 2)


def _beside(x: Tensor, *columns: Tensor) -> Tensor:
    """Append columns, each a number or (N, T, 1)."""
    zeros = ops.zeros_like(x[..., :1])
    return ops.concatenate([x, *(zeros + column for column in columns)], axis=-1)

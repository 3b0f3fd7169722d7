from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attn.data.batching.buckets import bucket_limits
from keras_attn.data.batching.tokens import PairBatches

pytestmark = pytest.mark.once


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30), st.integers(1, 4))
def test_buckets_pad_least(lengths, count):
    def cost(limits):
        return sum(min(limit for limit in limits if limit >= n) for n in lengths)

    others = sorted(set(lengths))[:-1]
    choices = [c for size in range(count) for c in combinations(others, size)]
    limits = bucket_limits(np.array(lengths), count)
    assert len(limits) <= count
    assert cost(limits) == min(cost([*choice, max(lengths)]) for choice in choices)


def numbered(lengths, **options):
    sources = [[n + 1] * s for n, (s, _) in enumerate(lengths)]
    return PairBatches(sources, [[2] + [n + 1] * t for n, (_, t) in enumerate(lengths)], **options)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=40),
    st.sampled_from([None, 1, 3]),
    st.sampled_from([{"batch_size": 4}, {"batch_tokens": 12}]),
)
def test_every_pair_comes_whole_once_an_epoch(lengths, buckets, size):
    batches = numbered(lengths, buckets=buckets, **size)
    seen, shapes = [], set()
    for (source, inputs), target in (batches[i] for i in range(len(batches))):
        shapes.add((source.shape, target.shape))
        for s, i, t in zip(source, inputs, target, strict=True):
            if s.any():
                assert s[0] == t[0] and i[0] == 2 and (i > 0).sum() == (t > 0).sum()
                seen.append((s[0] - 1, ((s > 0).sum(), (t > 0).sum())))
    assert sorted(seen) == list(enumerate(lengths))
    assert buckets is None or len(shapes) <= buckets + 1


def test_the_deal_depends_on_the_epoch_alone():
    def deal(batches):
        batches.on_epoch_begin()
        order = [batches[i][1][:, 0].tolist() for i in range(len(batches))]
        batches.on_epoch_end()
        return order

    unbroken, resumed = (numbered([(3, 3)] * 40, batch_size=4) for _ in range(2))
    first, second = deal(unbroken), deal(unbroken)
    resumed.epoch = 1
    assert first != second == deal(resumed)


def test_pairs_may_be_arrays():
    ids = np.arange(4, 16).reshape(4, 3)
    (sources, _), _ = PairBatches(ids, ids, 4, shuffle=False)[0]
    assert sorted(sources[:, 0]) == [4, 7, 10, 13]

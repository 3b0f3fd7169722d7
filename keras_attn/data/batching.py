"""Batches of sequences with little padding and few distinct shapes."""

from collections.abc import Sequence, Sized

import keras
import numpy as np

from keras_attn.errors import InputError, check_positive

Ids = Sequence[Sequence[int]]


def pad(rows: Ids, length: int | None = None, count: int | None = None) -> np.ndarray:
    """Stack lists of ids as (count, length), with zeros after and below them."""
    padded = np.zeros((count or len(rows), length or max(map(len, rows))), "int32")
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def check_pairs(sources: Sized, targets: Sized) -> None:
    if len(sources) != len(targets) or not sources:
        raise InputError(
            "Expected one target for each source, and at least one pair. "
            f"Received: {len(sources)} sources and {len(targets)} targets"
        )


def bucket_limits(lengths: np.ndarray, count: int) -> np.ndarray:
    """Choose at most `count` lengths to pad to, so that the total padding is least."""
    values, counts = np.unique(lengths, return_counts=True)
    below = np.concatenate([[0], np.cumsum(counts)])
    # cost[i, j]: the tokens of a bucket that holds values[i] to values[j].
    cost = (below[None, 1:] - below[:-1, None]) * values.astype(float)
    cost[np.tril_indices(len(values), -1)] = np.inf
    best, starts = cost[0], []
    for _ in range(min(count, len(values)) - 1):
        options = np.concatenate([[0], best[:-1]])[:, None] + cost
        best = options.min(axis=0)
        starts.append(options.argmin(axis=0))
    ends = [len(values) - 1]
    for start in reversed(starts):
        if start[ends[-1]] > 0:
            ends.append(start[ends[-1]] - 1)
    return values[ends[::-1]]


class PairBatches(keras.utils.PyDataset):
    """`((source, target so far), next target token)` for `fit`, grouped by length.

    Args:
        sources: The ids of each source.
        targets: The ids of each target, with its start and end tokens.
        batch_size: The pairs in a batch.
        batch_tokens: If given, a batch has about this many target tokens instead.
        buckets: The most shapes that batches may have, for a backend that compiles each. Short
            batches are filled with empty rows. With `None`, each batch is as small as it can be.
        shuffle: Deal the pairs anew for each epoch.
        seed: With `epoch`, it fixes the deal.

    Attributes:
        epoch: The number of the next epoch, from 0. Set it to resume a run.
    """

    def __init__(
        self,
        sources: Ids,
        targets: Ids,
        batch_size: int = 64,
        batch_tokens: int | None = None,
        buckets: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_positive(batch_size=batch_size, batch_tokens=batch_tokens, buckets=buckets)
        check_pairs(sources, targets)
        self.sources, self.targets = sources, targets
        self.shuffle, self.seed, self.buckets = shuffle, seed, buckets
        self._lengths = np.array([[len(s) for s in sources], [len(t) - 1 for t in targets]]).T
        # A target token costs several times what a source token does, so the target's length
        # places a pair, unless its source is unusually long.
        sources_per_target = 1.3 * self._lengths[:, 0].sum() / self._lengths[:, 1].sum()
        self._sizes = np.ceil((self._lengths / [sources_per_target, 1]).max(axis=1)).astype(int)
        # Pairs of one group may change places. Buckets replace these groups with wider ones.
        self._groups = self._sizes * self._lengths.max() + self._lengths[:, 0] // 3
        self._plan = self._cut(batch_size, batch_tokens)
        self.epoch = 0
        self._deal()

    def _cut(self, batch_size: int, batch_tokens: int | None) -> list[tuple[slice, list[int]]]:
        """Cut the pairs, as sorted by size, into batches: each a span and a least shape."""
        order = np.argsort(self._sizes, kind="stable")
        sizes = self._sizes[order]

        def rows(size: int) -> int:
            return max(1, batch_tokens // size) if batch_tokens else batch_size

        plan: list[tuple[slice, list[int]]] = []
        first = 0
        if self.buckets is None:
            while first < len(sizes):
                last = first + rows(sizes[min(first + rows(sizes[first]), len(sizes)) - 1])
                plan.append((slice(first, last), [1, 1, 1]))
                first = last
            return plan
        for last in np.searchsorted(sizes, bucket_limits(sizes, self.buckets), side="right"):
            count = min(rows(sizes[last - 1]), last - first)
            if last < len(sizes):
                last -= (last - first) % count  # what does not fill a batch joins the next bucket
            self._groups[order[first:last]] = first
            shape = [count, *self._lengths[order[first:last]].max(axis=0)]
            plan += [(slice(i, min(i + count, last)), shape) for i in range(first, last, count)]
            first = last
        return plan

    def _deal(self) -> None:
        generator = np.random.default_rng([self.seed, self.epoch])
        order = np.lexsort((generator.random(len(self._groups)) * self.shuffle, self._groups))
        batches = [(order[span], shape) for span, shape in self._plan]
        if self.shuffle:
            batches = [batches[i] for i in generator.permutation(len(batches))]
        self._batches = [
            (rows, np.maximum(shape, [len(rows), *self._lengths[rows].max(axis=0)]))
            for rows, shape in batches
        ]
        self._vary_first_two()

    def _vary_first_two(self) -> None:
        """On TensorFlow, Keras takes a length that the first two batches share to be fixed."""
        shapes = np.array([shape for _, shape in self._batches])
        if len(shapes) > 1:
            may_vary = np.ptp(shapes if self.buckets else self._lengths, axis=0)[-2:] > 0
            differs = (shapes[:, 1:] != shapes[0, 1:]) >= may_vary
            other = 1 + differs[1:].all(axis=1).argmax()
            self._batches[1], self._batches[other] = self._batches[other], self._batches[1]
            self._batches[1][1][1:] += ~differs[other]

    def on_epoch_begin(self) -> None:
        self._deal()

    def on_epoch_end(self) -> None:
        self.epoch += 1

    def __len__(self) -> int:
        return len(self._plan)

    def __getitem__(self, index: int) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        rows, (count, source_length, target_length) = self._batches[index]
        source = pad([self.sources[row] for row in rows], source_length, count)
        inputs = pad([self.targets[row][:-1] for row in rows], target_length, count)
        return (source, inputs), pad([self.targets[row][1:] for row in rows], target_length, count)


class CaptionBatches(PairBatches):
    """`((features, caption so far), next token)` for `fit`, grouped by length.

    Args:
        features: Of each image.
        captions: For each image, the ids of each of its captions, with the start and end tokens.
        batch_size: The captions in a batch.
        buckets: As for `PairBatches`.
        shuffle: Likewise.
        seed: Likewise.
    """

    def __init__(
        self,
        features: np.ndarray,
        captions: Sequence[Ids],
        batch_size: int = 64,
        buckets: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
    ) -> None:
        if len(features) != len(captions) or not any(captions):
            raise InputError(
                "Expected captions for each image. "
                f"Received: {len(features)} images, and captions for {len(captions)}"
            )
        self.features = features
        owners = [[image] for image, own in enumerate(captions) for _ in own]
        ids = [caption for own in captions for caption in own]
        super().__init__(owners, ids, batch_size, None, buckets, shuffle, seed)

    def __getitem__(self, index: int) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        (owners, inputs), targets = super().__getitem__(index)
        return (self.features[owners[:, 0]].astype("float32"), inputs), targets

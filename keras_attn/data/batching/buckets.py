"""Grouping sequences by length, for little padding and few distinct shapes."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import keras
import numpy as np

from keras_attn.errors import InputError, check_positive


def power_of_two(number: int) -> int:
    """Round up, so that few shapes are compiled."""
    return 1 << (number - 1).bit_length()


def by_length(lengths: Sequence[int], batch_size: int) -> Iterator[tuple[list[int], int, int]]:
    """Cut a job of inference into batches of few shapes. Each is (indices, length, rows)."""
    check_positive(batch_size=batch_size)
    groups: dict[int, list[int]] = {}
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        groups.setdefault(max(16, power_of_two(lengths[index])), []).append(index)
    for length, indices in groups.items():
        # Long rows come in smaller batches, or they would fill the memory.
        count = min(batch_size, power_of_two(len(indices)), max(1, 64 * batch_size // length))
        for start in range(0, len(indices), count):
            yield indices[start : start + count], length, count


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


class LengthBatches(keras.utils.PyDataset):
    """Groups examples into batches of similar lengths. A subclass fills them.

    Args:
        lengths: (n, 2): of each example's source and target, which may be one sequence.
        batch_size: The examples in a batch.
        batch_tokens: If given, a batch has about this many target tokens instead.
        buckets: The most shapes that batches may have, for a backend that compiles each. Short
            batches are filled with empty rows. With `None`, each batch is as small as it can be.
        shuffle: Shuffle the examples for each epoch.
        seed: With `epoch`, it fixes the order.
        max_tokens: If given, long examples come in smaller batches, of at most so many tokens.

    Attributes:
        epoch: The number of the next epoch, from 0. Set it to resume a run.
        pad_ids: The ids that pad the sources and the targets.
    """

    pad_ids = (0, 0)

    def __init__(
        self,
        lengths: np.ndarray,
        batch_size: int = 64,
        batch_tokens: int | None = None,
        buckets: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        max_tokens: int | None = None,
    ) -> None:
        super().__init__()
        check_positive(batch_size=batch_size, batch_tokens=batch_tokens, buckets=buckets)
        self.max_tokens = max_tokens
        self.shuffle, self.seed, self.buckets = shuffle, seed, buckets
        self._lengths = lengths
        # A target token costs several times what a source token does, so the target's length
        # places a pair, unless its source is unusually long.
        sources_per_target = 1.3 * self._lengths[:, 0].sum() / self._lengths[:, 1].sum()
        self._sizes = np.ceil((self._lengths / [sources_per_target, 1]).max(axis=1)).astype(int)
        # Pairs of one group may change places. Buckets replace these groups with wider ones.
        self._groups = self._sizes * self._lengths.max() + self._lengths[:, 0] // 3
        self._plan = self._cut(batch_size, batch_tokens)
        self.epoch = 0
        self._shuffle()

    def _cut(self, batch_size: int, batch_tokens: int | None) -> list[tuple[slice, list[int]]]:
        """Cut the pairs, as sorted by size, into batches: each a span and a least shape."""
        order = np.argsort(self._sizes, kind="stable")
        sizes = self._sizes[order]

        def rows(size: int) -> int:
            wanted = batch_tokens // size if batch_tokens else batch_size
            return max(1, min(wanted, self.max_tokens // size) if self.max_tokens else wanted)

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

    def _shuffle(self) -> None:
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
        self._shuffle()

    def on_epoch_end(self) -> None:
        self.epoch += 1

    def __len__(self) -> int:
        return len(self._plan)


class WeightedBatches(keras.utils.PyDataset):
    """Adds each example's weight to its batch."""

    def __init__(self, batches: LengthBatches, weights: np.ndarray) -> None:
        super().__init__()
        count = len(batches._lengths)
        if weights.shape != (count,):
            raise InputError(
                f"Expected a `sample_weight` for each of the {count:,} examples in the batches. "
                f"Received the shape {weights.shape}."
            )
        self.batches, self.weights = batches, weights.astype("float32")

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        rows, (count, *_) = self.batches._batches[index]
        return *self.batches[index], np.pad(self.weights[rows], (0, count - len(rows)))

    def __len__(self) -> int:
        return len(self.batches)

    def on_epoch_begin(self) -> None:
        self.batches.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.batches.on_epoch_end()


class InputBatches(keras.utils.PyDataset):
    """The inputs of one epoch of the batches, and the way back to the examples' own order.

    Args:
        batches: They are left as they are.
        same_lengths: Pad all to the longest example, so that outputs for each token can be joined.
    """

    def __init__(self, batches: LengthBatches, same_lengths: bool) -> None:
        super().__init__()
        self.batches = copy(batches)
        if same_lengths:
            longest = batches._lengths.max(axis=0)
            self.batches._batches = [
                (rows, np.array([shape[0], *longest])) for rows, shape in batches._batches
            ]

    def __getitem__(self, index: int) -> tuple[Any]:
        return (self.batches[index][0],)

    def __len__(self) -> int:
        return len(self.batches)

    def in_order(self, outputs: np.ndarray) -> np.ndarray:
        """Sort the rows that `predict` gave, and leave out those that only filled a batch."""
        padded = [
            np.pad(rows, (0, shape[0] - len(rows)), constant_values=-1)
            for rows, shape in self.batches._batches
        ]
        examples = np.concatenate(padded)[: len(outputs)]
        return outputs[np.argsort(examples)[np.count_nonzero(examples < 0) :]]

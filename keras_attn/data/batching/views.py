"""`LengthBatches` as `predict` needs them, and with the sample weights of `fit`."""

from copy import copy
from typing import Any

import keras
import numpy as np

from keras_attn.data.batching.buckets import LengthBatches
from keras_attn.errors import InputError


class WeightedBatches(keras.utils.PyDataset):
    """Adds each example's weight to its batch."""

    def __init__(self, batches: LengthBatches, weights: np.ndarray) -> None:
        super().__init__()
        count = len(batches._lengths)
        if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(
                f"Expected a `sample_weight` for each of the {count:,} examples in the batches, "
                f"all finite and none negative. Received the shape {weights.shape}."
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
        examples = np.concatenate(
            [
                np.pad(rows, (0, shape[0] - len(rows)), constant_values=-1)
                for rows, shape in self.batches._batches
            ]
        )[: len(outputs)]
        return outputs[np.argsort(examples)[np.count_nonzero(examples < 0) :]]

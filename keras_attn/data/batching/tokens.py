"""Token ids, padded into the forms that the text models' `fit` takes."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from keras_attn._core.types import Nest
from keras_attn.data.batching.buckets import LengthBatches
from keras_attn.errors import InputError

Ids = Sequence[Sequence[int]]


def pad(
    rows: Sequence[Any], length: int | None = None, count: int | None = None, value: int = 0
) -> np.ndarray:
    """Stack lists of ids into one array, with padding after and below them.

    Args:
        rows: The ids of each sequence, each of (T, ...).
        length: The length to pad to. By default that of the longest row.
        count: The number of rows to pad to. By default there are no extra rows.
        value: The id of padding.

    Returns:
        An int32 array of (count, length, ...).
    """
    shape = count or len(rows), length or max(map(len, rows)), *np.shape(rows[0])[1:]
    padded = np.full(shape, value, "int32")
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def check_pairs(sources: Sized, targets: Sized) -> None:
    if len(sources) != len(targets) or not len(sources):
        raise InputError(
            "Expected one target for each source, and at least one pair. "
            f"Received: {len(sources)} sources and {len(targets)} targets"
        )


class PairBatches(LengthBatches):
    """`((source, target so far), next target token)` for `fit`, grouped by length.

    Args:
        sources: The ids of each source.
        targets: The ids of each target, with its start and end tokens.
        *args: `batch_size`, `batch_tokens`, `buckets`, `shuffle` and `seed`, as `LengthBatches`
            takes them.
        **kwargs: The same arguments, by name.
    """

    def __init__(self, sources: Ids, targets: Ids, *args: Any, **kwargs: Any) -> None:
        check_pairs(sources, targets)
        self.sources, self.targets = sources, targets
        lengths = [[len(s) for s in sources], [len(t) - 1 for t in targets]]
        super().__init__(np.transpose(lengths), *args, **kwargs)

    def __getitem__(self, index: int) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        rows, (count, source_length, target_length) = self._batches[index]
        source = pad([self.sources[row] for row in rows], source_length, count, self.pad_ids[0])
        inputs, targets = (
            pad([self.targets[row][part] for row in rows], target_length, count, self.pad_ids[1])
            for part in (slice(None, -1), slice(1, None))
        )
        return (source, inputs), targets


class CaptionBatches(PairBatches):
    """`((features, caption so far), next token)` for `fit`, grouped by length.

    Args:
        features: Of each image.
        captions: For each image, the ids of each of its captions, with the start and end tokens.
        batch_size: The captions in a batch.
        buckets: The most batch shapes. With `None`, each batch is as small as it can be.
        shuffle: Shuffle the captions for each epoch.
        seed: With the epoch's number, it fixes the order.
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


class TextBatches(LengthBatches):
    """`(inputs, targets)` for the `fit` of a model that reads one text, grouped by length.

    Args:
        inputs: For each text, an array with a row for each token, or a tuple of such arrays.
        targets: For each text, a class number, or one for each token. Or one array of floats,
            with a row for each text.
        *args: `batch_size`, `batch_tokens`, `buckets`, `shuffle` and `seed`, as `LengthBatches`
            takes them.
        **kwargs: The same arguments, by name.
    """

    def __init__(
        self, inputs: Sequence[Nest], targets: Sequence[Any], *args: Any, **kwargs: Any
    ) -> None:
        check_pairs(inputs, targets)
        self.inputs, self.targets = inputs, targets
        super().__init__(np.transpose([[*map(length_of, inputs)]] * 2), *args, **kwargs)

    def __getitem__(self, index: int) -> tuple[Nest, np.ndarray]:
        rows, (count, *lengths) = self._batches[index]
        inputs = stack([self.inputs[row] for row in rows], max(lengths), count, self.pad_ids[0])
        targets = [self.targets[row] for row in rows]
        if (
            isinstance(self.targets, np.ndarray)
            and self.targets.dtype.kind == "f"
            and np.ndim(targets[0])
        ):
            return inputs, np.pad(targets, [(0, count - len(rows)), (0, 0)])
        if np.ndim(targets[0]):
            return inputs, pad(targets, max(lengths), count, self.pad_ids[1])
        return inputs, pad([targets], count)[0]


def length_of(text: Nest) -> int:
    return len(text[0] if isinstance(text, tuple) else text)


def stack(texts: Sequence[Nest], length: int, count: int, pad_id: int) -> Nest:
    """Pad token ids, or tuples of those and of arrays that are padded with 0, into one batch."""
    if not isinstance(texts[0], tuple):
        return pad(texts, length, count, pad_id)
    ids, *others = zip(*texts, strict=True)
    return pad(ids, length, count, pad_id), *(pad(rows, length, count) for rows in others)

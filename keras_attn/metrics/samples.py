"""Metrics that compare generated samples with real ones: FID, KID, precision and recall.

`features` is a Keras model, or a function of an array, that maps each sample to a vector. Without
it, samples are compared as they are. Figures from different features cannot be compared.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_attn.errors import InputError, check_positive

_BLOCK = 512  # rows at a time, so that no table of all pairs is held
_IMAGES_AT_ONCE = 64


class PrecisionRecall(NamedTuple):
    """The result of `precision_recall`.

    Attributes:
        precision: The fraction of generated samples that lie among real ones, which measures
            quality.
        recall: The fraction of real samples that lie among generated ones, which measures
            diversity.
    """

    precision: float
    recall: float


class ModeCoverage(NamedTuple):
    """The result of `mode_coverage`.

    Attributes:
        modes: How many modes have a sample near them.
        quality: The fraction of samples that are near a mode.
    """

    modes: int
    quality: float


def frechet_distance(real: Any, fake: Any, features: Any = None) -> float:
    """Compute the Fréchet distance between Gaussians fitted to two sets (Heusel et al. 2017).

    With Inception features this is the FID. It falls as the sets grow, so compare it only at equal
    sizes.

    Args:
        real: The real samples, (n, ...).
        fake: The generated samples, (m, ...).
        features: The feature extractor: a Keras model or a function of a batch. By default the
            samples are only flattened.

    Returns:
        The squared distance, from 0 up. Lower is better.

    Raises:
        InputError: If a set has fewer than 2 samples, the widths differ, or a value is not finite.
    """
    x, y = _vectors(real, fake, features, least=2)
    first, second = (np.atleast_2d(np.cov(rows, rowvar=False)) for rows in (x, y))
    # The trace of (first @ second)^(1/2), in a way that stays real when either is singular.
    overlap = np.linalg.norm(_root(first) @ _root(second), "nuc")
    shift = np.square(x.mean(axis=0) - y.mean(axis=0)).sum()
    return max(float(shift + np.trace(first + second) - 2 * overlap), 0.0)


def kernel_distance(real: Any, fake: Any, features: Any = None) -> float:
    """Compute the maximum mean discrepancy (MMD) under a cubic kernel (Bińkowski et al. 2018).

    With Inception features this is the KID. It is unbiased, so it suits small sets.

    Args:
        real: The real samples, (n, ...).
        fake: The generated samples, (m, ...).
        features: The feature extractor: a Keras model or a function of a batch. By default the
            samples are only flattened.

    Returns:
        The squared MMD, which may be a little below 0. Lower is better.

    Raises:
        InputError: If a set has fewer than 2 samples, the widths differ, or a value is not finite.
    """
    x, y = _vectors(real, fake, features, least=2)

    def total(a: np.ndarray, b: np.ndarray) -> float:
        return sum(((rows @ b.T / b.shape[1] + 1) ** 3).sum() for rows in _blocks(a))

    def within(a: np.ndarray) -> float:
        own = ((np.square(a).mean(axis=1) + 1) ** 3).sum()
        return (total(a, a) - own) / (len(a) * (len(a) - 1))

    return float(within(x) + within(y) - 2 * total(x, y) / (len(x) * len(y)))


def precision_recall(
    real: Any, fake: Any, features: Any = None, k: int = 3, *, symmetric: bool = False
) -> PrecisionRecall:
    """Measure quality and diversity separately (Kynkäänniemi et al. 2019).

    A sample lies among a set if it is as close to some member as that member's `k`-th neighbour.

    Args:
        real: The real samples, (n, ...).
        fake: The generated samples, (m, ...).
        features: The feature extractor: a Keras model or a function of a batch. By default the
            samples are only flattened.
        k: Which nearest neighbour sets the radius around each member.
        symmetric: Also ask that a member lie as close as the sample's own `k`-th neighbour, and
            take the lesser share (Khayatkhoei and AbdAlmageed 2023). In wide features, poor samples
            crowd near the centre of the real ones, and otherwise get a high precision.

    Returns:
        A named tuple of `precision` and `recall`, each from 0 to 1.

    Raises:
        InputError: If `k` is not a positive integer, a set has no more than `k` samples, the widths
            differ, or a value is not finite.
    """
    check_positive(k=k)
    x, y = _vectors(real, fake, features, least=k + 1)

    def balls(members: np.ndarray, points: np.ndarray) -> tuple[float, float]:
        """Return the share of points in any member's ball, and of balls that hold any point."""
        radii = np.concatenate([np.partition(d, k)[:, k] for d in _distances(members, members)])
        inside, is_held = [], np.zeros(len(members), bool)
        for distances in _distances(points, members):
            is_within = distances <= radii
            inside.append(is_within.any(axis=1))
            is_held |= is_within.any(axis=0)
        return float(np.concatenate(inside).mean()), float(is_held.mean())

    (precision, real_balls), (recall, fake_balls) = balls(x, y), balls(y, x)
    if symmetric:
        return PrecisionRecall(min(precision, fake_balls), min(recall, real_balls))
    return PrecisionRecall(precision, recall)


def mode_coverage(samples: Any, modes: Any, sigma: float) -> ModeCoverage:
    """Measure mode collapse on a mixture whose modes are known (Lin et al. 2018).

    Args:
        samples: The generated samples, (n, ...).
        modes: The centres of the modes, (m, ...).
        sigma: The standard deviation of a mode. A sample counts for its nearest mode if it lies
            within 3 `sigma` of it.

    Returns:
        A named tuple of `modes`, the number of modes that have a sample, and `quality`, the
            fraction of the samples that count for a mode.

    Raises:
        InputError: If a set is empty, the widths differ, or a value is not finite.
    """
    centres, points = _vectors(modes, samples, None, least=1)
    near = np.concatenate(
        [d.argmin(axis=1)[d.min(axis=1) <= 3 * sigma] for d in _distances(points, centres)]
    )
    return ModeCoverage(len(np.unique(near)), len(near) / len(points))


def nearest_rows(real: Any, fake: Any, features: Any, count: int) -> np.ndarray:
    """Return the indices of each generated sample's nearest real ones, (m, count)."""
    check_positive(count=count)
    x, y = _vectors(real, fake, features, least=1)
    if len(x) < count:
        raise InputError(f"There are {len(x)} real samples, and so no {count} nearest.")
    return np.concatenate([np.argsort(d, axis=1)[:, :count] for d in _distances(y, x)])


def extract(samples: Any, features: Any) -> np.ndarray:
    """Return the samples' features as rows. Grey images are repeated for a network of colours."""
    samples = keras.ops.convert_to_numpy(samples)
    if features is not None:
        if samples.shape[3:] == (1,) and getattr(features, "input_shape", (0,))[-1] == 3:
            samples = samples.repeat(3, axis=-1)
        run = getattr(features, "predict_on_batch", features)
        batches = _blocks(samples, _IMAGES_AT_ONCE if samples.ndim > 2 else _BLOCK)
        samples = np.concatenate([keras.ops.convert_to_numpy(run(batch)) for batch in batches])
    return samples.reshape(len(samples), -1)


def _vectors(real: Any, fake: Any, features: Any, least: int) -> list[np.ndarray]:
    found = []
    for samples in map(keras.ops.convert_to_numpy, (real, fake)):
        if not samples.ndim or len(samples) < least:
            raise InputError(f"Each set needs {least} samples or more. Received: {samples.shape}")
        found.append(extract(samples, features).astype("float64"))
    if len(set(widths := [rows.shape[1] for rows in found])) > 1:
        raise InputError(f"The two sets have {widths[0]} and {widths[1]} values to a sample.")
    if not all(np.isfinite(rows).all() for rows in found):
        raise InputError("A sample, or its features, has a value that is NaN or infinite.")
    return found


def _blocks(rows: np.ndarray, size: int = _BLOCK) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    from sklearn.metrics import euclidean_distances

    return (euclidean_distances(block, others) for block in _blocks(points))


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T

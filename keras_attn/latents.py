"""Interpolation and arithmetic in a generator's latent space, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attn.errors import InputError, check_positive

__all__ = ["arithmetic", "group_means", "interpolate"]


def interpolate(start: Any, end: Any, steps: int = 8, *, spherical: bool = False) -> np.ndarray:
    """Interpolate between latent vectors, with both ends included.

    Args:
        start: The first latent of each path, (..., D).
        end: The last latent of each path, in the same shape.
        steps: The number of points on each path.
        spherical: Use spherical interpolation (slerp; White 2016). Gaussian latents lie near a
            sphere, and a straight line cuts through its inside, where the generator has seen none.

    Returns:
        The points, as float32 of (..., steps, D).

    Raises:
        InputError: If the two shapes differ or are scalar, or `steps` is not a positive integer.
    """
    check_positive(steps=steps)
    start, end = np.asarray(start, "float64"), np.asarray(end, "float64")
    if start.shape != end.shape or not start.ndim:
        raise InputError(f"Expected latents of one shape. Received: {start.shape} and {end.shape}")
    start, end, share = start[..., None, :], end[..., None, :], np.linspace(0, 1, steps)[:, None]
    weights = np.array([1 - share, share]).reshape(2, *[1] * (start.ndim - 2), steps, 1)
    if spherical:
        lengths = np.linalg.norm(start, axis=-1) * np.linalg.norm(end, axis=-1)
        cosine = (start * end).sum(axis=-1) / np.maximum(lengths, 1e-30)
        angle = np.arccos(np.clip(cosine, -1, 1))[..., None]
        has_plane = np.sin(angle) > 1e-6  # latents on one line give no plane to rotate in
        slerp = np.sin(weights * angle) / np.maximum(np.sin(angle), 1e-6)
        weights = np.where(has_plane, slerp, weights)
    return (weights[0] * start + weights[1] * end).astype("float32")


def group_means(latents: Any, groups: Sequence[Any]) -> dict[Any, np.ndarray]:
    """Compute the mean latent vector of each group.

    Args:
        latents: The latents, (n, D).
        groups: The name of each latent's group, (n,).

    Returns:
        A dict from each group's name to its mean, (D,).

    Raises:
        InputError: If the shapes are not (n, D) and (n,).
    """
    latents, names = np.asarray(latents, "float32"), np.asarray(groups)
    if latents.ndim != 2 or names.shape != latents.shape[:1]:
        raise InputError(
            f"Expected (n, D) latents and n groups. Received: {latents.shape} and {names.shape}"
        )
    return {name: latents[names == name].mean(axis=0) for name in np.unique(names).tolist()}


def arithmetic(start: Any, minus: Any, plus: Any) -> np.ndarray:
    """Compute `start - minus + plus` on the means of three groups of latent vectors.

    Single latents seldom work, and the means of three or more do (Radford et al. 2016). The mean of
    dozens is shorter than any latent that a GAN has seen, and gives a blurred sample.

    Args:
        start: The latent (D,) or the group of latents (n, D) to start from.
        minus: The latent or group to subtract.
        plus: The latent or group to add.

    Returns:
        One float32 latent, (D,).

    Raises:
        InputError: If a group is empty or has more than two axes, or the widths differ.
    """
    groups = [np.atleast_2d(np.asarray(group, "float32")) for group in (start, minus, plus)]
    if any(g.ndim != 2 or not len(g) or g.shape[1] != groups[0].shape[-1] for g in groups):
        shapes = ", ".join(str(group.shape) for group in groups)
        raise InputError(f"Expected three groups of (n, D) latents. Received: {shapes}")
    first, second, third = (group.mean(axis=0) for group in groups)
    return first - second + third

"""Moving about in a generator's latent space. Latents are arrays whose last axis is their width."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attn.errors import InputError, check_positive

__all__ = ["arithmetic", "group_means", "interpolate"]


def interpolate(start: Any, end: Any, steps: int = 8, *, spherical: bool = False) -> np.ndarray:
    """Walk from latents to others, both ends included: (..., D) gives (..., steps, D).

    Args:
        start: One latent, or several.
        end: As many.
        steps: How many points each walk has.
        spherical: Turn at an even pace about the origin (White 2016). Normal latents lie near a
            sphere, and a straight line cuts through its inside, where a generator has seen none.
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
    """Give the mean latent of each group. `groups` names one for each of the (n, D) latents."""
    latents, names = np.asarray(latents, "float32"), np.asarray(groups)
    if latents.ndim != 2 or names.shape != latents.shape[:1]:
        raise InputError(
            f"Expected (n, D) latents and n groups. Received: {latents.shape} and {names.shape}"
        )
    return {name: latents[names == name].mean(axis=0) for name in np.unique(names).tolist()}


def arithmetic(start: Any, minus: Any, plus: Any) -> np.ndarray:
    """Give `start - minus + plus`, where each is a latent or a group that stands for its mean.

    Single latents seldom work, and the means of three or more do (Radford et al. 2016). The mean
    of dozens is shorter than any latent that a GAN has seen, and gives a smudged sample.
    """
    groups = [np.atleast_2d(np.asarray(group, "float32")) for group in (start, minus, plus)]
    if any(g.ndim != 2 or not len(g) or g.shape[1] != groups[0].shape[-1] for g in groups):
        shapes = ", ".join(str(group.shape) for group in groups)
        raise InputError(f"Expected three groups of (n, D) latents. Received: {shapes}")
    first, second, third = (group.mean(axis=0) for group in groups)
    return first - second + third

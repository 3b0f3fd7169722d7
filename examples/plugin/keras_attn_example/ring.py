"""Teach a GAN to draw points on a circle."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tyro

import keras_attn as ka


def train(
    loss: str = "soft_hinge", epochs: int = 50, seed: int = 0, out: Path = Path("runs/ring")
) -> None:
    """Print how far the generated points lie from the circle.

    Args:
        loss: Any registered GAN loss.
        epochs: Passes over 2,048 points.
        seed: Fixes every random choice.
        out: Gets model.keras.
    """
    if (out / "model.keras").exists():
        sys.exit(f"error: {out} already holds model.keras. Give another --out.")
    keras.utils.set_random_seed(seed)
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, 2048)
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype("float32")

    gan = ka.GAN(ka.networks.mlp([64, 64, 2]), ka.networks.mlp([64, 64, 1]), latent_dim=2)
    gan.compile(keras.optimizers.Adam(1e-3, 0.5), keras.optimizers.Adam(1e-3, 0.5), loss=loss)
    gan.fit(points, batch_size=64, epochs=epochs, verbose=0)

    out.mkdir(parents=True, exist_ok=True)
    gan.save(out / "model.keras")
    radii = np.linalg.norm(gan.generate(1000, seed=seed), axis=1)
    print(json.dumps({"distance": float(np.abs(radii - 1).mean())}))


def main() -> None:
    tyro.cli(train)

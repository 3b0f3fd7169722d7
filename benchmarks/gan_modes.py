"""How many of 25 Gaussians on a 5x5 grid a GAN finds, with and without packing.

    python benchmarks/gan_modes.py

The grid is Lin et al.'s (2018): spacing 2 and sigma 0.05. A sample counts if it is within
3 sigma of a mode, and 2,500 samples are measured.
"""

from dataclasses import dataclass
from statistics import median

import keras
import numpy as np
import tyro
from keras.layers import Dense, Rescaling

import keras_attn as ka

MODES = 2.0 * np.indices((5, 5)).reshape(2, -1).T - 4
SIGMA, BATCH, LATENT = 0.05, 256, 2


@dataclass
class Options:
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5)
    """The settings were chosen on seeds 0, 6 and 7."""
    packings: tuple[int, ...] = (3, 1)
    steps: int = 30_000


def train(packing: int, steps: int, seed: int) -> ka.GAN:
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    points = random.normal(random.choice(MODES, steps * BATCH), SIGMA).astype("float32")
    # Large first weights spread the first samples over the whole grid.
    hidden = [Dense(64, "relu", kernel_initializer="he_normal") for _ in range(4)]
    generator = keras.Sequential([*hidden, Dense(2)])
    judge = keras.Sequential([Rescaling(2.0), ka.networks.mlp([128, 128, 128, 1], "leaky_relu")])
    gan = ka.GAN(generator, judge, LATENT, packing=packing, simultaneous=True, average_decay=0.99)
    falling = keras.optimizers.schedules.CosineDecay(2e-3, steps)
    gan.compile(*(keras.optimizers.Adam(falling, 0.5, 0.99) for _ in range(2)))
    gan.fit(points, batch_size=BATCH, shuffle=False, verbose=0)
    return gan


def main(options: Options) -> None:
    print("| packing | modes, by seed | median | within 3 sigma, by seed | median |")
    print("| --- | --- | --- | --- | --- |")
    for packing in options.packings:
        made = [train(packing, options.steps, seed).generate(2500, 0) for seed in options.seeds]
        modes, shares = zip(*(ka.metrics.mode_coverage(x, MODES, SIGMA) for x in made), strict=True)
        print(
            f"| {packing} | {', '.join(map(str, modes))} | {median(modes)} "
            f"| {', '.join(f'{share:.1%}' for share in shares)} | {median(shares):.1%} |"
        )


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))

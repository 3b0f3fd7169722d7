"""What the `glimpse` recipe must beat on cluttered digits, trained for as long.

    python benchmarks/glimpse_baselines.py --data mnist --seconds 600

One is the paper's convolutional network. The other is the recipe's model, with every glimpse after
the first at a random place. Both get the recipe's batches, optimizer and test images.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_attn_recipes import glimpse

import keras
import numpy as np
import tyro
from clock import Clock
from keras import layers

import keras_attn as ka
from keras_attn._core.types import Tensor


@dataclass
class Options:
    data: Path
    """A folder in MNIST's layout."""
    seconds: float
    """How long the recipe took."""


class RandomGlimpses(ka.RecurrentAttentionModel):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.moves = keras.random.SeedGenerator(0)

    def aim(self, summary: Tensor, location: Tensor) -> Tensor:
        return keras.random.uniform(keras.ops.shape(location), -1, 1, seed=self.moves)


def convolutional(side: int) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((side, side, 1)),
            layers.Conv2D(8, 10, 5, activation="relu"),
            layers.Flatten(),
            layers.Dense(256, "relu"),
            layers.Dense(10, "softmax"),
        ]
    )


def main(options: Options) -> None:
    recipe = glimpse.Glimpse(glimpse.Options(data=str(options.data), task="cluttered"))
    sets, rate = recipe.load(), recipe.options.learning_rate
    ours, (images, labels) = recipe.model, sets["test"]
    blind = RandomGlimpses.from_config(ours.get_config() | {"policy_weight": 0.0})
    print("| model | batches | test error |")
    print("| --- | --- | --- |")
    for name, model in {"convolutional": convolutional(60), "random glimpses": blind}.items():
        loss = None if model is blind else "sparse_categorical_crossentropy"
        compiled = ka.backend.HAS_XLA if model is blind else "auto"  # the faster, for each
        model.compile(glimpse.make_optimizer(rate / 100), loss, jit_compile=compiled)
        clock = Clock(rate, options.seconds, falling=1)
        batches = recipe.make_batches(sets["train"])
        model.fit(batches, epochs=100_000, shuffle=False, callbacks=[clock], verbose=0)
        found = model.predict(images, 256, verbose=0).argmax(axis=1)
        print(f"| {name} | {clock.batches:,} | {np.mean(found != labels):.2%} |")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))

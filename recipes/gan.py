"""Train a GAN on images or a table, or generate with a saved one."""

from dataclasses import dataclass

from keras_attn_recipes import program, training
from keras_attn_recipes.generating import samples, steps
from keras_attn_recipes.generating.options import SampleGame

import keras_attn as ka
from keras_attn.errors import check_positive


@dataclass(frozen=True)
class Options(SampleGame):
    """Train a GAN on images or on a table of numbers, or generate with a saved one.

    With no --data it learns scikit-learn's small digits.
    """

    packing: int | None = None
    """How many samples the discriminator sees at once. By default 4 rows, or 1 image."""


def main() -> None:
    program.run(gan, Options)


def gan(options: Options) -> None:
    folder = training.begin("gan", options, steps.RESULTS)
    model, data = samples.load_or_build(options, ka.GAN, build, conditional=False)
    samples.train_and_report(model, data, folder, options)


def build(data: ka.data.Examples, options: Options) -> ka.GAN:
    check_positive(packing=options.packing)
    packing = options.packing or (4 if data.kind == "numbers" else 1)
    return ka.GAN(**samples.make_game(data, options, packing=packing), packing=packing)


if __name__ == "__main__":
    main()

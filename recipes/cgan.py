"""Train a GAN that makes the class it is asked for, or generate with a saved one."""

from dataclasses import dataclass

from keras_attn_recipes import program, training
from keras_attn_recipes.generating import samples, steps
from keras_attn_recipes.generating.options import SampleGame

import keras_attn as ka


@dataclass(frozen=True)
class Options(SampleGame):
    """Train a conditional GAN on labelled images or rows, or generate with a saved one.

    In a folder, the folders inside are the classes. With no --data it learns scikit-learn's
    small digits.
    """

    input: str | None = None
    """A file with a class to generate on each line. - is standard input."""
    epochs: int = 7


def main() -> None:
    program.run(cgan, Options)


def cgan(options: Options) -> None:
    folder = training.begin("cgan", options, steps.RESULTS)
    model, data = samples.load_or_build(options, ka.CGAN, build, conditional=True)
    asked = steps.read_requests(model, options.input, options)
    samples.train_and_report(model, data, folder, options, asked)


def build(data: ka.data.Examples, options: Options) -> ka.CGAN:
    classes = data.class_names
    told = ka.networks.Classes(len(classes))
    return ka.CGAN(**samples.make_game(data, options, told), classes=classes)


if __name__ == "__main__":
    main()

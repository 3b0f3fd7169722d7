"""Train a GAN that makes the class it is asked for, or generate with a saved one."""

from dataclasses import dataclass

from keras_attn_recipes import _onednn  # noqa: F401
from keras_attn_recipes._runner.samples import SampleGANOptions, SampleRecipe

import keras_attn as ka


@dataclass(frozen=True)
class Options(SampleGANOptions):
    """Train a conditional GAN on labelled images or rows, or generate with a saved one.

    In a folder, the folders inside are the classes. With no --data it learns scikit-learn's
    small digits.
    """

    input: str | None = None
    """A file with a class to generate on each line. - is standard input."""
    epochs: int = 7


class CGAN(SampleRecipe):
    name, model_class, is_conditional = "cgan", ka.CGAN, True
    options: Options

    def read_inputs(self) -> list[str]:
        return super().read_inputs() or self.read_requests()

    def build(self, data: ka.data.Examples) -> ka.CGAN:
        condition = ka.networks.Classes(len(data.class_names))
        return ka.CGAN(**self.gan_arguments(data, condition), classes=data.class_names)


main = CGAN.main

if __name__ == "__main__":
    main()

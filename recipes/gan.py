"""Train a GAN on images or a table, or generate with a saved one."""

from dataclasses import dataclass

from keras_attn_recipes._runner.samples import SampleGANOptions, SampleRecipe

import keras_attn as ka
from keras_attn.errors import check_positive


@dataclass(frozen=True)
class Options(SampleGANOptions):
    """Train a GAN on images or on a table, or generate with a saved one.

    With no --data it learns scikit-learn's small digits.
    """

    packing: int | None = None
    """How many samples the discriminator sees at once. By default 4 rows, or 1 image."""

    def check(self) -> None:
        super().check()
        check_positive(packing=self.packing)


class GAN(SampleRecipe):
    name, model_class = "gan", ka.GAN
    options: Options

    def build(self, data: ka.data.Examples) -> ka.GAN:
        packing = self.options.packing or (1 if data.kind == "images" else 4)
        return ka.GAN(**self.gan_arguments(data, packing=packing), packing=packing)


main = GAN.main

if __name__ == "__main__":
    main()

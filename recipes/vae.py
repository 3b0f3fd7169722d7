"""Train a VAE on images or a table, or generate and reconstruct with a saved one."""

from dataclasses import dataclass
from typing import Any

from keras_attn_recipes import _onednn  # noqa: F401
from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.samples import SampleOptions, SampleRecipe, sample_shape
from keras_attn_recipes._runner.tables import results_first

import keras_attn as ka
from keras_attn.errors import InputError
from keras_attn.models.vae.base import BaseVAE


@dataclass(frozen=True)
class Options(SampleOptions):
    """Train a VAE on images or on a table, or generate with a saved one.

    With no --data it learns scikit-learn's small digits.
    """

    conditional: bool = False
    """Condition both networks on the class, as cgan does."""
    input: str | None = None
    """Examples like --data to reconstruct."""
    latent_dim: int = 16
    learning_rate: float = 0.002

    with_model = (*SampleOptions.with_model, "conditional")

    def check(self) -> None:
        super().check()
        if self.input and self.count:
            raise InputError("Give --input to reconstruct or --count to generate, not both.")


class VAE(SampleRecipe):
    name, model_class = "vae", BaseVAE
    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.is_conditional = options.conditional

    def check_model(self) -> None:
        super().check_model()
        idle = flags.unless(self.classes, "the model has no classes", "conditional")
        flags.refuse_idle(self.options, idle)

    def read_inputs(self) -> Any:
        return self.read(self.options.input, "test") if self.options.input else []

    def build(self, data: ka.data.Examples) -> BaseVAE:
        options, of_table = self.options, self.table_arguments(data)
        shape = sample_shape(data, of_table)
        condition = ka.networks.Classes(len(data.class_names)) if options.conditional else None
        encoder = ka.networks.gaussian_encoder(
            shape, options.latent_dim, condition, filters=options.filters
        )
        arguments = encoder, self.generator(shape, condition), options.latent_dim, options.seed
        if options.conditional:
            return ka.CVAE(*arguments, classes=data.class_names, **of_table)
        return ka.VAE(*arguments, **of_table)

    def compile(self, batches: ka.data.SampleBatches) -> None:
        # A table's columns share little, and at full weight the KL term makes the posterior
        # collapse: every generated row is then the same.
        kl_weight = 0.25 if self.model.table_encoder else 1.0
        optimizer = self.adam(self.options.epochs * len(batches), beta_1=0.9)
        # The model of --init is compiled, and keeps its objective.
        self.model.compile(optimizer, **({} if self.model.compiled else {"kl_weight": kl_weight}))

    def predict(self, data: Any) -> None:
        """Generate samples, and reconstruct any of --input."""
        super().predict([])
        if not data:
            return
        labels, size = data.labels if self.classes else None, self.inference_size
        inputs = (x for x in (labels, self.values(data)[:]) if x is not None)
        rebuilt = self.model.reconstruct(*inputs, batch_size=size)
        if data.kind != "images":
            # A row with no class may be left out, so each says where it came from.
            results = {"line": data.table.lines, **self.as_columns(rebuilt, labels)}
            used = [*results][1:] if data.table.has_header else data.table.columns
            print(text := results_first(results, data.table, used), end="")
            self.folder.write_text("reconstructions.csv", text)
            return
        tiles = data.values[:10], rebuilt[:10]
        self.draw_grid("reconstructions.png", tiles, ("given", "rebuilt"))
        self.write_images(rebuilt)


main = VAE.main

if __name__ == "__main__":
    main()

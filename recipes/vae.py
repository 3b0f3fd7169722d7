"""Train a VAE on images or a table, or generate and reconstruct with a saved one."""

from dataclasses import dataclass
from typing import Any

from keras_attn_recipes import flags, program, training
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.generating import samples, steps
from keras_attn_recipes.generating.options import Samples
from keras_attn_recipes.generating.sample_report import as_table, classes_of, values_of

import numpy as np

import keras_attn as ka
from keras_attn.data.io.table_files import as_csv
from keras_attn.models.generative.variational import Variational


@dataclass(frozen=True)
class Options(Samples):
    """Train a VAE on images or on a table of numbers, or generate with a saved one.

    With no --data it learns scikit-learn's small digits.
    """

    conditional: bool = False
    """Tell both networks the class, as cgan does."""
    input: str | None = None
    """Examples like --data to reconstruct."""
    latent_dim: int = 16
    learning_rate: float = 0.002

    with_model = (*Samples.with_model, "conditional")


def main() -> None:
    program.run(vae, Options)


def vae(options: Options) -> None:
    folder = training.begin("vae", options, steps.RESULTS)
    model, data = samples.load_or_build(options, Variational, build, options.conditional)
    flags.refuse_idle(
        options, flags.unless(classes_of(model), "the model has no classes", "conditional")
    )
    if options.input and options.count:
        raise ka.InputError("Give --input to reconstruct or --count to generate, not both.")
    inputs = samples.read_like(model, options.input, "test", options)
    model = samples.train_and_report(model, data, folder, options)
    if inputs:
        reconstruct(model, inputs, folder, flags.inference_batch_size(options, 256))


def build(data: ka.data.Examples, options: Options) -> Variational:
    classes = data.class_names if options.conditional else None
    told = ka.networks.Classes(len(classes)) if classes else None
    shape, latent_dim = data.values.shape[1:], options.latent_dim
    networks = (
        ka.networks.gaussian_encoder(shape, latent_dim, told, filters=options.filters),
        samples.make_generator(data, options, told),
    )
    common: dict[str, Any] = {"seed": options.seed, "columns": samples.columns_of(data, options)}
    if classes:
        return ka.CVAE(*networks, latent_dim, classes=classes, **common)
    return ka.VAE(*networks, latent_dim, **common)


def reconstruct(model: Any, data: ka.data.Examples, folder: RunFolder, batch_size: int) -> None:
    told = (data.labels,) if classes_of(model) else ()
    rebuilt = model.reconstruct(*told, values_of(model, data)[:], batch_size=batch_size)
    if data.kind == "numbers":
        table = as_table(model, rebuilt, *told)
        # Rows with a missing value are left out, so each needs to say where it came from.
        text = as_csv([n, *row] for n, row in zip(["line", *data.table.lines], table, strict=True))
        folder.write_text("reconstructions.csv", text)
        return print(text, end="")
    with folder.writing("reconstructions.png") as path:
        tiles, labels = np.concatenate([data.values[:10], rebuilt[:10]]), ("given", "rebuilt")
        ka.plotting.image_grid(tiles, len(tiles) // 2, row_labels=labels, path=path)
    return steps.write_images(rebuilt, None, folder)


if __name__ == "__main__":
    main()

"""Trains each recipe for a short epoch on real data: as on a CPU, and under a GPU's conditions.

    python benchmarks/gpu_parity.py --data DATA

It runs on TensorFlow, and needs no GPU. The second run has XLA on, its int32 variables on a second
logical CPU, and TF32 products. Its saved model is then loaded and used under the same conditions.
Both runs get the same batches and random numbers. It exits with 1 if their losses differ by 2%.
"""

import csv
import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from gpu_check import Trained
from harness import apart

# A GAN's game amplifies any rounding, by some per cent within a dozen steps, so its epoch is short.
_FEW = "--limit 256 --least-batches 4"
_PAIRS = "DATA/multi30k/raw/val.de.gz DATA/multi30k/raw/val.en.gz"
_WINE = "DATA/tables/wine.csv --label 14"
# The flags of training, and then those of using the saved model.
RUNS = {
    "translate": (f"--data {_PAIRS} --limit 512 --batch-size 32", "--input texts.txt"),
    "language-model": ("--data DATA/multi30k/raw/val.en.gz --limit 512", "--input texts.txt"),
    "classify": ("--data DATA/trec/train_5500.label --limit 800", "--input texts.txt"),
    "tag": ("--data DATA/ud_english/en_ewt-ud-dev.conllu.gz --limit 800", "--input texts.txt"),
    "memory": ("--steps 20", ""),
    "forecast": (
        "--data DATA/series/pollution.csv --horizon 24 --target pm2.5 --steps 20",
        "--input DATA/series/pollution.csv",
    ),
    "som": (f"--data {_WINE}", "--input DATA/tables/wine.csv"),
    # Of a table, since the random shifts of the encoder for images keep XLA off on a GPU too.
    "som --autoencoder": (f"--data {_WINE}", f"--test {_WINE}"),
    "gan": (f"--data DATA/mnist {_FEW}", "--count 4"),
    "cgan": (f"--data DATA/mnist {_FEW}", "--count 1"),
    "vae": (f"--data DATA/mnist {_FEW}", "--count 4"),
    "pix2pix": (
        "--data DATA/facades --limit 8 --least-batches 4",
        "--input DATA/facades/val/1.jpg",
    ),
    "text-to-image": ("--data DATA/cub_birds --limit 4 --least-batches 4", "--input texts.txt"),
    "glimpse": (
        "--data DATA/mnist --task cluttered --limit 2000",
        "--input DATA/facades/val/1.jpg",
    ),
    "caption": (
        "--data DATA/flickr8k/captions.txt --images DATA/flickr8k/Flicker8k_Dataset --limit 64"
        " --cache cache",
        "--input DATA/facades/val/1.jpg --cache cache",
    ),
}


def run(folder: str, data: str, name: str, kind: str) -> float:
    """Train, and give the epoch's loss, which of a GAN is the generator's."""
    from keras_attn_recipes import command
    from keras_attn_recipes._runner.recipe import Recipe

    import tensorflow as tf

    import keras_attn as ka

    halves = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
    os.chdir(folder)
    Path("texts.txt").write_text("a small bird with a red head\nWho wrote it?\n")
    recipe, out = name.split()[0], Path(kind, name.replace(" ", ""))
    training_flags, using_flags = (
        [word.replace("DATA", data) for word in flags.split()] for flags in RUNS[name]
    )

    def finish(recipe: Recipe, *_: object) -> None:
        if kind == "plain":
            raise Trained
        # Keras leaves XLA off for a model that holds a layer which it cannot compile.
        allows_xla = all(
            layer.supports_jit for layer in ka.backend.keras_internals.sublayers(recipe.model)
        )
        assert isinstance(recipe.model, ka.SOM) or recipe.model.jit_compile == allows_xla
        print(f"{name}: XLA is {'on' if allows_xla else 'off'}", file=sys.stderr)

    ka.backend.compiles_each_shape = lambda: True  # so that both runs have the same batches
    Recipe._finish_training = finish  # type: ignore[method-assign, assignment]
    conditions = nullcontext() if kind == "plain" else ka.testing.gpu_conditions()
    with conditions, ka.backend.comparable_noise(), suppress(Trained):
        command.main([*name.split(), *training_flags, "--epochs", "1", "--out", str(out)])
        command.main([recipe, "--model", str(out / "model.keras"), *using_flags])
    with (out / "history.csv").open() as file:
        row = next(csv.DictReader(file))
    return float(row.get("loss") or row["generator_loss"])


def main(data: Path, only: tuple[str, ...] = ()) -> None:
    """Print a table of the two runs' losses.

    Args:
        data: The folder of the data sets, as for `KERAS_ATTN_DATA`.
        only: Some recipes, if not all.
    """
    print("| Recipe | Plain | A GPU's conditions | Difference |\n| --- | --- | --- | --- |")
    has_failed = False
    with TemporaryDirectory() as folder:
        for name in (name for name in RUNS if not only or name.split()[0] in only):
            plain, imitated = (
                apart("tensorflow", run, folder, str(data.resolve()), name, kind)
                for kind in ("plain", "gpu")
            )
            difference = abs(imitated / plain - 1)
            has_failed |= not difference < 0.02
            print(f"| `{name}` | {plain:.4f} | {imitated:.4f} | {difference:.2%} |", flush=True)
    sys.exit(has_failed)


if __name__ == "__main__":
    tyro.cli(main)

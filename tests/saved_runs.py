"""Saves what users hold of every recipe and of scikit-learn, with the outputs that it must give.

    KERAS_BACKEND=tensorflow python tests/saved_runs.py tests/promises/stored

Each run leaves `stopped/`, its folder after the first of two epochs; `model.keras`, from the same
run unbroken; and `expected.npz`. As for `saved_cases.py`, save with the oldest Keras that is
allowed. What has been committed is never written again, so this adds only what is missing.
"""

import json
import pickle
import shutil
import sys
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from keras_attn_recipes import command
from keras_attn_recipes._runner import training

import keras
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import keras_attn as ka
from keras_attn.metrics.perplexity import Perplexity
from saved_cases import state_of
from tiny_runs import RUNS, write_files

_SMALL = "--filters 2 --least-batches 3 --batch-size 4 --latent-dim 4"
LINES = {
    **{name.replace(" ", "-"): line for name, line in RUNS.items()},
    "gan-of-a-table": f"gan --data table.csv {_SMALL}",
    "som-of-documents": "som --data documents.csv --text text --label kind --shape 2x2",
    # These leave the batch size to a default, which a later version may choose differently.
    "glimpse-by-default": "glimpse --data pets --glimpses 2 --units 8",
    "caption-by-default": "caption --data captions.csv --backbone backbone.keras --cache cache"
    " --units 8",
}
ROWS = np.random.default_rng(0).normal(5, 2, (30, 3))
MIXED_TABLE = """user_id;size;region;joined;active;note;kind
7;1,5;EU;25/03/2024;yes;called about the bill;a
3;;NA;03/04/2024;no;wrote about the delivery;b
9;2,25;APAC;;yes;asked about the login;a
4;0,5;NA;01/02/2024;;called about the delivery;b
"""


def random_inputs(model):
    random = np.random.default_rng(0)
    specs = getattr(model, "inputs", None) or model._input_specs()
    shapes = [[2, *(size or 3 for size in spec.shape[1:])] for spec in specs]
    return [
        random.integers(1, 2 if len(shape) == 1 else 5, shape, "int32")
        if "int" in spec.dtype
        else random.random(shape, "float32")
        for spec, shape in zip(specs, shapes, strict=True)
    ]


def outputs_of(model, inputs):
    """Give what shows that a model is whole: its output, its state and all that it has of text."""
    if hasattr(model, "distances"):
        found = {"output": model.distances(inputs[0]), "codebook": model.codebook}
    else:
        found = {"output": model.predict_on_batch(inputs if inputs[1:] else inputs[0])}
    if getattr(model, "vectorizer", None):
        found["documents"] = model.distances(["the film was dull", "a fine cast"])
    if hasattr(getattr(model, "columns", None), "restore"):
        found["rows"] = model.columns.restore(found["output"])
    names = {name: getattr(model, name, None) for name in ("labels", "tags", "classes")}
    for name in ("tokenizer", "source_tokenizer", "target_tokenizer"):
        names[name] = getattr(getattr(model, name, None), "vocabulary", None)
    names = {name: [*value] for name, value in names.items() if value is not None}
    return {**found, "state": state_of(model), "names": json.dumps(names)}


def check_outputs(model, file, tolerance=1e-4):
    expected = dict(np.load(file))
    inputs = [expected.pop(name) for name in sorted(expected) if name.startswith("input")]
    found = outputs_of(model, inputs)
    assert found.pop("names") == expected.pop("names")
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, tolerance, tolerance, err_msg=name)


def save_outputs(model, file):
    inputs = random_inputs(model)
    numbered = {f"input_{index}": x for index, x in enumerate(inputs)}
    np.savez_compressed(file, **numbered, **outputs_of(model, inputs))


def save_run(folder, files, line):
    def interrupt(_, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt

    line += " --epochs 2"
    with TemporaryDirectory() as scratch, chdir(shutil.copytree(files, Path(scratch, "files"))):
        command.main(f"{line} --out whole".split())
        with (
            patch.object(training.RunCheckpoint, "on_epoch_begin", interrupt),
            suppress(SystemExit),
        ):
            command.main(f"{line} --out stopped".split())
        shutil.copytree("stopped", folder / "stopped")
        for name in ("model.keras", "history.csv"):
            shutil.copy(Path("whole", name), folder)
    (folder / "command.txt").write_text(f"{line}\n")
    save_outputs(keras.saving.load_model(folder / "model.keras"), folder / "expected.npz")


def save_files(folder):
    folder.mkdir(parents=True)
    with chdir(folder):
        write_files()
        sentences, _, labels = ka.data.generate_reviews(20)
        rows = (f'{kind},"{" ".join(own)}"\n' for kind, own in zip(labels, sentences, strict=True))
        Path("documents.csv").write_text("kind,text\n" + "".join(rows))


def save_pipeline(file):
    pipeline = make_pipeline(StandardScaler(), ka.sklearn.SOM((2, 3), 3, 0, lattice="hexagonal"))
    file.write_bytes(pickle.dumps(pipeline.fit(ROWS)))
    found = {"transform": pipeline.transform(ROWS), "predict": pipeline.predict(ROWS)}
    np.savez_compressed(file.with_suffix(".npz"), **found)


def save_switching_gan(file):
    keras.utils.set_random_seed(0)
    gan = ka.GAN(ka.networks.mlp([4, 3]), ka.networks.mlp([4, 1]), 2)
    gan.compile(loss=ka.gan_losses.Switch("hinge", "least_squares", at_step=2))
    gan.fit(ROWS, verbose=0)
    gan.save(file)
    save_outputs(gan, file.with_suffix(".npz"))


def save_penalized_gan(file):
    keras.utils.set_random_seed(0)
    losses = ka.gan_losses.Switch("minimax", "wasserstein", at_step=2)
    gan = ka.GAN(ka.networks.mlp([4, 3]), ka.networks.mlp([4, 1]), 2)
    gan.compile(loss=losses, penalty=ka.gan_penalties.GradientPenalty(3.0))
    gan.fit(ROWS, verbose=0)
    gan.save(file)
    save_outputs(gan, file.with_suffix(".npz"))


def save_reconstructing_gan(file):
    keras.utils.set_random_seed(0)
    images = np.random.default_rng(0).random((6, 8, 8, 3), "float32")
    backbone = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3, 2)])
    generator = ka.networks.fastgan_generator((8, 8, 3), 3, filters=2, self_modulation=True)
    plain = ka.networks.dcgan_discriminator((8, 8, 3), filters=1)
    discriminator = ka.networks.projected_discriminator(plain, backbone, filters=1)
    gan = ka.GAN(generator, discriminator, 3, encoder=ka.networks.pca_encoder(images, 2, backbone))
    gan.compile(ka.optimizers.ConvMuon(momentum=0.5), "sgd", perceptual_weight=2)
    gan.fit(images, verbose=0)
    gan.save(file)
    save_outputs(gan, file.with_suffix(".npz"))


def save_perplexity(file):
    model = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.Embedding(4, 4)])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=[Perplexity()])
    model.save(file)


def save_mixed_table(file):
    """Save a map with a `TableEncoder` of every type of column, and a `Schema`."""
    file.with_suffix(".csv").write_text(MIXED_TABLE)
    schema = ka.data.Schema()
    data = ka.data.Reader("kind", types={}, schema=schema)(file.with_suffix(".csv"))
    som = ka.SOM((2, 2), seed=0, schema=schema)
    som.fit(data.values, verbose=0)
    som.save(file)
    np.savez_compressed(file.with_suffix(".npz"), distances=som.distances(data.values))


def save_stepping(file):
    """Save a functional model that uses one decoder whole, and also a step at a time."""
    keras.utils.set_random_seed(0)
    decoder = ka.AttentionDecoder(keras.layers.GRUCell(4), ka.LuongAttention())
    inputs = keras.Input((3, 2))
    whole = decoder(inputs, inputs)
    model = keras.Model(inputs, whole[:, 0] + decoder.step(inputs[:, 1], decoder.start(inputs))[0])
    model.save(file)
    save_outputs(model, file.with_suffix(".npz"))


def save_roll_out(file):
    keras.utils.set_random_seed(0)
    decoder, past = ka.AttentionDecoder(keras.layers.GRUCell(4), "luong"), keras.Input((3, 2))
    _, state = decoder(past[:, :-1], past, return_state=True)
    model = keras.Model(past, decoder.roll_out(past[:, -1], past, 2, keras.layers.Dense(2), state))
    model.save(file)
    save_outputs(model, file.with_suffix(".npz"))


def save_image_task(task, file):
    keras.utils.set_random_seed(0)
    images = np.random.default_rng(0).random((4, 8, 8, 3), "float32")
    shape = task.degrade(images).shape[1:]
    unet = ka.networks.unet(shape, filters=1, full_resolution=True, residual=True)
    judge = ka.networks.patch_gan((8, 8, 3), shape[-1], filters=1, depth=1)
    gan = ka.CGAN(unet, judge, None, image_task=task)
    gan.compile("sgd", "sgd")
    gan.fit(ka.data.SampleBatches(images, batch_size=2, task=task), verbose=0)
    gan.save(file)
    image = np.random.default_rng(0).integers(0, 255, (5, 7, 4), "uint8")
    image[1:, :, 3] = 255
    np.savez_compressed(file.with_suffix(".npz"), image=image, result=gan.translate_image(image))


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    savers = {
        "files": save_files,
        "pipeline.pickle": save_pipeline,
        "switching-gan.keras": save_switching_gan,
        "penalized-gan.keras": save_penalized_gan,
        "reconstructing-gan.keras": save_reconstructing_gan,
        "perplexity.keras": save_perplexity,
        "stepping.keras": save_stepping,
        "roll-out.keras": save_roll_out,
        "mixed-table.keras": save_mixed_table,
    }
    for task in (ka.image_tasks.Colorize(), ka.image_tasks.Inpaint(), ka.image_tasks.Upscale(3)):
        savers[f"{type(task).__name__.lower()}.keras"] = partial(save_image_task, task)
    for name, save in savers.items():
        if not (root / name).exists():
            save(root / name)
    for name, line in LINES.items():
        if not (root / name).exists():
            save_run(root / name, root / "files", line)

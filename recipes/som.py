"""Map a table, documents or images, or place new ones on a saved map."""

import json
from dataclasses import replace
from hashlib import sha256
from math import ceil
from typing import Any

from keras_attn_recipes import flags, program, som_report
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.program import say
from keras_attn_recipes.som_options import Options
from keras_attn_recipes.training import TRAINING_OUTPUTS, Progress, Record, open_folder, settings_of

import keras
import numpy as np

import keras_attn as ka
from keras_attn.data.io.splits import find_split
from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.models.maps.topology import Topology


def main() -> None:
    program.run(som, Options)


def som(options: Options) -> None:
    options.check()
    flags.refuse_idle(options, options.idle())
    keras.utils.set_random_seed(options.seed)
    keras.config.set_dtype_policy(options.precision)
    header = program.ANSWERS[options.header]
    reader = Reader(options.label, options.drop, options.text, header, options.encoding)
    reader = replace(reader, decimal=program.DECIMALS[options.decimal], stream=True)
    data = folder = None
    if options.model:
        model = program.load_model(options.model, Topology)
        if options.out:
            outputs = ("metrics.json",) * bool(options.test or options.validation)
            outputs += ("assignments.csv",) * bool(options.input)
            folder = open_folder("som", options, outputs)
    else:
        folder = open_folder("som", options, TRAINING_OUTPUTS + som_report.OUTPUTS)
        data = (
            reader(options.data) if options.data else ka.data.generate_clusters(600, options.seed)
        )
        training, held = split(data, options)
        model = build(training, options)

    reader = suited(reader, model, data)
    options.check_for(str(reader.kind))
    test_source = options.test or find_split(options.data, "test")
    test = reader(test_source, "test") if test_source else None
    validation = reader(options.validation, "validation") if options.validation else None
    unlabelled = replace(reader, label=None, drop=() if data else options.drop)
    inputs = unlabelled(options.input) if options.input else None

    scored = test or validation
    if data and folder:
        for note in data.notes:
            say(note)
        model = train(model, training, validation or held, folder, options)
        som_report.draw(model, data, folder, options.regions)
        folder.write_text("assignments.csv", som_report.assignments(model, data))
        scored = scored or held or training
    if scored:
        metrics = som_report.measure(model, scored)
        if folder:
            folder.write_json("metrics.json", metrics)
        (say if inputs else print)(json.dumps(metrics))
    if inputs:
        som_report.note_far_rows(model, inputs)
        placed = som_report.assignments(model, inputs, classify=model.labels is not None)
        print(placed, end="")
        if folder and not data:
            folder.write_text("assignments.csv", placed)
    if folder:
        say(f"wrote {folder.path}")


def suited(reader: Reader, model: Topology, data: Examples | None) -> Reader:
    """Make a reader give what the model takes."""
    shape = data.values.shape[1:] if data else model.row_shape
    if model.vectorizer:
        return replace(reader, kind="documents")
    if len(shape) > 1:
        return replace(reader, kind="images", image_shape=(*shape, 1)[:3])
    columns = model.columns or [str(number + 1) for number in range(shape[0])]
    return replace(reader, kind="numbers", columns=columns, table_width=model.table_width)


def split(data: Examples, options: Options) -> tuple[Examples, Examples | None]:
    """Give the examples to train on, and any that are held out."""
    generator = np.random.default_rng(options.seed)
    rows, held = np.arange(len(data.values)), None
    if options.hold_out:
        distinct: dict[Any, int] = {}
        keys = (x if isinstance(x, str) else sha256(x).digest() for x in data.values)
        groups = np.array([distinct.setdefault(key, len(distinct)) for key in keys])
        is_held = generator.permutation(len(distinct))[groups] < options.hold_out * len(distinct)
        if is_held.all():
            raise ka.InputError(f"--hold-out {options.hold_out} leaves nothing to train on.")
        rows, held = rows[~is_held], data.take(rows[is_held])
    if options.limit and options.limit < len(rows):
        rows = np.sort(generator.choice(rows, options.limit, replace=False))
    return data if len(rows) == len(data.values) else data.take(rows), held


def lengths(data: Examples, options: Options) -> tuple[int, int | None]:
    """Give the epochs and the batch size."""
    if not options.autoencoder:
        return options.epochs or 20, options.batch_size
    size = options.batch_size or min(256, ceil(len(data.values) / 10))
    return options.epochs or max(30, 1000 // ceil(len(data.values) / size)), size


def build(data: Examples, options: Options) -> Topology:
    shape, has_words = options.grid(len(data.values)), data.kind == "documents"
    common: dict[str, Any] = {
        "shape": shape,
        "lattice": options.lattice,
        "neighborhood": options.neighborhood,
        "standardize": options.standardize and data.kind == "numbers",
        "columns": data.columns if data.kind == "numbers" else None,
        "table_width": len(data.table.columns),
        "vectorizer": ka.data.TfIdf.from_texts(data.values) if has_words else None,
        "seed": options.seed,
    }
    if not options.autoencoder:
        model = ka.SOM(
            algorithm=options.algorithm,
            sigma=options.sigma,
            distance=options.distance or ("cosine" if has_words else "euclidean"),
            subsample=options.subsample,
            **common,
        )
        model.compile()
        return model
    return build_autoencoder(data, options, common)


def build_autoencoder(data: Examples, options: Options, common: dict[str, Any]) -> ka.DeepSOM:
    epochs, size = lengths(data, options)
    steps = epochs * max(1, len(data.values) // (size or 1))
    width = len(common["vectorizer"].words) if common["vectorizer"] else data.values[0].size
    if data.kind == "images":
        encoder = ka.networks.image_encoder(data.values.shape[1:], options.units, jitter=0.1)
        decoder = ka.networks.mlp([128, 256, width], output_activation="sigmoid")
    else:
        hidden = [512, 512] if width > 100 else [64, 64]
        encoder = ka.networks.mlp([*hidden, options.units], input_dropout=0.2 * (width > 100))
        decoder = ka.networks.mlp([*hidden, width])
    distance = options.distance or ("cosine" if data.kind == "images" else "euclidean")
    first, last = options.sigma or (max(common["shape"]) / 4, 0.2)
    deep = ka.DeepSOM(
        encoder,
        decoder,
        # Cosine distances are far smaller than squared Euclidean ones.
        loss_weight=0.02 if distance == "cosine" else 0.001,
        sigma=keras.optimizers.schedules.ExponentialDecay(first, steps, last / first),
        distance=distance,
        **common,
    )
    rate = ka.schedules.Trapezoid(options.learning_rate, steps, 1 + steps // 50, 1 + steps // 2)
    deep.compile(keras.optimizers.Adam(rate))
    return deep


def describe_columns(data: Examples) -> None:
    say(f"mapping the columns {', '.join(data.columns[:20])}" + ", ..." * (len(data.columns) > 20))
    for name, column in zip(data.columns, data.values.T, strict=True):
        if len(np.unique(column[~np.isnan(column)])) < 2:
            say(f"column {name!r} is constant: another value in it only adds to `distance`")
        elif len(column) > 5 and (np.diff(column) == 1).all():
            say(f"column {name!r} counts the rows: if it is only an id, --drop it")


def in_batches(x: Any, size: int | None, done: int, options: Options) -> dict[str, Any]:
    """Give the data for `fit`. An autoencoder would get Keras' shuffling, which cannot resume."""
    if not options.autoencoder:
        return {"x": x, "batch_size": size}
    x = x.toarray() if hasattr(x, "toarray") else x
    batches = ka.data.SampleBatches(x, None, min(size or 1, len(x)), seed=options.seed)
    batches.epoch = done
    return {"x": batches, "shuffle": False, "validation_batch_size": size}


def train(
    model: Topology, data: Examples, held: Examples | None, folder: RunFolder, options: Options
) -> Topology:
    x = model.vectorizer(data.values) if model.vectorizer else data.values
    model.adapt(x)
    if data.kind == "numbers":
        describe_columns(data)
    rows, columns = model.shape
    if len(data.values) < rows * columns:
        say(f"there are more cells than rows ({len(data.values)}), so some will stay empty")

    folder.keep_settings(
        settings_of(
            options, data=(data.values, data.labels), validation=[held.values] if held else None
        )
    )
    record = Record(folder)
    done = record.restore(model)
    say(f"{len(data.values):,} examples on a {options.lattice} map of {rows}x{columns}")
    program.announce(model)
    epochs, size = lengths(data, options)
    if done < epochs:
        model.fit(
            **in_batches(x, size, done, options),
            epochs=epochs,
            initial_epoch=done,
            validation_data=held and (held.values,),
            callbacks=[Progress(), record],
            verbose=0,
        )
    record.finish()
    model = record.last_model(model)
    if data.labels is not None:
        model.calibrate(x, data.labels)
    with folder.writing("model.keras") as path:
        model.save(path)
    record.draw("loss" if options.autoencoder else "quantization_error")
    return model


if __name__ == "__main__":
    main()

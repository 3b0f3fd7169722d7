"""Train a neural Turing machine to copy or to recall, and draw its heads."""

from dataclasses import dataclass
from typing import Literal

from keras_attn_recipes import flags, program
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.options import Run
from keras_attn_recipes.program import say
from keras_attn_recipes.training import Record, begin, report, settings_of

import keras
import numpy as np

import keras_attn as ka
from keras_attn.errors import check_positive


@dataclass(frozen=True)
class Options(Run):
    """Train a neural Turing machine on generated problems, and test it on longer ones."""

    task: Literal["copy", "recall"] = "copy"
    """Repeat a sequence of vectors, or give the item that followed another in a list."""
    length: int | None = None
    """The longest problem in training. By default 20 vectors to copy, or 6 items to recall."""
    test_length: int | None = None
    """The length of every problem in the test. By default twice --length."""
    cell: Literal["ntm", "lstm"] = "ntm"
    """The machine, or an LSTM with no memory beside it, to compare."""
    units: int = 100
    """Width of the controller, or of the LSTM."""
    controller: Literal["dense", "lstm", "gru", "rnn"] | None = None
    """The network that moves the heads. By default dense to copy, and an LSTM to recall."""
    memory_shape: tuple[int, int] = (64, 20)
    """The memory's rows, and their width."""
    heads: int = 1
    """How many heads read, and how many write."""
    steps: int = 500
    """Batches in an epoch. Each is new."""
    epochs: int = 8
    batch_size: int = 16
    learning_rate: float = 0.003

    with_model = ("task", "length", "test_length", "batch_size")

    def idle(self) -> flags.Idle:
        of_the_machine = ("controller", "memory_shape", "heads")
        reason = "--cell lstm has no memory"
        return flags.unless(self.cell == "ntm", reason, *of_the_machine) | super().idle()


def main() -> None:
    program.run(memory, Options)


def memory(options: Options) -> None:
    folder = begin("memory", options, ("heads.png",))
    check_positive(length=options.length, test_length=options.test_length, units=options.units)
    length = options.length or {"copy": 20, "recall": 6}[options.task]
    longer = options.test_length or 2 * length
    validation = ka.data.generate_episodes(options.task, 256, length, seed=0)
    tests = {
        "bit_error": ka.data.generate_episodes(options.task, 1000, longer, longer, seed=1),
        "short_bit_error": ka.data.generate_episodes(options.task, 1000, length, seed=2),
    }
    if options.model:
        model = program.load_model(options.model, keras.Sequential)
        if model.name != options.task:
            advice = f" Add --task {model.name}." * (model.name in ("copy", "recall"))
            raise ka.InputError(
                f"{options.model} was not trained for --task {options.task}.{advice}"
            )
    else:
        model = build(validation, options)
    cell = model.layers[0].cell
    needed = max(length, longer) * {"copy": 1, "recall": 4}[options.task]
    if isinstance(cell, ka.NTMCell) and cell.memory_shape[0] < needed:
        say(f"warning: the memory's {cell.memory_shape[0]} rows cannot hold {needed} vectors")
    if not options.model:
        model = train(model, length, validation, folder, options)
    batch_size = flags.inference_batch_size(options, 100)
    errors = {
        name: test.bit_error(model.predict(test.inputs, batch_size=batch_size, verbose=0))
        for name, test in tests.items()
    }
    report({"accuracy": 1 - errors["bit_error"], **errors}, folder, False)
    if isinstance(cell := model.layers[0].cell, ka.NTMCell):
        inputs, _, asked = (x[:1] for x in tests["bit_error"])
        bits = keras.ops.convert_to_numpy(keras.ops.sigmoid(model(inputs)))
        shown = inputs, np.where(asked[..., None], bits, np.nan), *cell.trace(inputs)
        with folder.writing("heads.png") as path:
            ka.plotting.memory_heads(*(x[0] for x in shown), path=path)
    say(f"wrote {folder.path}")


def build(example: ka.data.Episodes, options: Options) -> keras.Model:
    if options.cell == "lstm":
        cell = keras.layers.LSTMCell(options.units)
    else:
        heads = options.heads, options.heads
        controller = options.controller or {"copy": "dense", "recall": "lstm"}[options.task]
        cell = ka.NTMCell(options.units, options.memory_shape, controller, *heads)
    layers = [
        keras.Input((None, example.inputs.shape[-1])),
        keras.layers.RNN(cell, return_sequences=True),
        keras.layers.Dense(example.targets.shape[-1], dtype="float32"),
    ]
    return ka.distributing.adopt(keras.Sequential(layers, name=options.task))


def train(
    model: keras.Model,
    length: int,
    validation: ka.data.Episodes,
    folder: RunFolder,
    options: Options,
) -> keras.Model:
    batches = ka.data.EpisodeBatches(
        options.task, length, options.batch_size, options.steps, options.seed
    )
    total = options.epochs * len(batches)
    rate = ka.schedules.Trapezoid(options.learning_rate, total, 1 + total // 100, 1 + total // 2)
    model.compile(
        keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=1.0),
        keras.losses.BinaryCrossentropy(from_logits=True, reduction="mean_with_sample_weight"),
        weighted_metrics=[keras.metrics.BinaryAccuracy("accuracy", threshold=0)],
        jit_compile=ka.backend.HAS_XLA,
    )
    folder.keep_settings(settings_of(options))
    record = Record(folder, lambda row: -row["val_loss"])
    record.fit(model, batches, tuple(validation), options.epochs, (), options.batch_size)
    record.draw("loss", "accuracy")
    return record.best_model(model)


if __name__ == "__main__":
    main()

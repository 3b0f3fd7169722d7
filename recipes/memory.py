"""Train a neural Turing machine to copy or to recall, and draw its heads."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from keras_attn_recipes._runner import Recipe, flags, say, schedule
from keras_attn_recipes._runner.options import Run

import keras
import numpy as np

import keras_attn as ka
from keras_attn.errors import InputError, check_positive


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
    for_new_model = (*Run.for_new_model, "cell", "units", "controller", "memory_shape", "heads")

    def idle(self) -> flags.Idle:
        of_the_machine = ("controller", "memory_shape", "heads")
        reason = "--cell lstm has no memory"
        return flags.unless(self.cell == "ntm", reason, *of_the_machine) | super().idle()

    def check(self) -> None:
        super().check()
        check_positive(length=self.length, test_length=self.test_length, units=self.units)


class Memory(Recipe):
    name, model_class, outputs = "memory", keras.Sequential, ("heads.png",)
    monitor, curves, inference_size = ("val_loss",), ("loss", "accuracy"), 100
    options: Options

    @property
    def lengths(self) -> tuple[int, int]:
        """The longest problem in training, and the length of those in the test."""
        length = self.options.length or {"copy": 20, "recall": 6}[self.options.task]
        return length, self.options.test_length or 2 * length

    def check_model(self) -> None:
        path, task, known = self.options.saved, self.options.task, self.model.name
        if known != task:
            advice = f" Add --task {known}." if known in ("copy", "recall") else ""
            raise InputError(f"{path} was not trained for --task {task}.{advice}")

    def source(self, split: str) -> bool:
        return split == "test"

    def read(self, source: Any, split: str) -> Any:
        """Generate the problems of the two tests, or those to validate on."""
        generate = partial(ka.data.generate_episodes, self.options.task)
        length, longer = self.lengths
        if split == "train":
            return generate(256, length, seed=0)
        cell = self.model.layers[0].cell
        needed = max(self.lengths) * {"copy": 1, "recall": 4}[self.options.task]
        if isinstance(cell, ka.NTMCell) and cell.memory_shape[0] < needed:
            say(f"warning: the memory's {cell.memory_shape[0]} rows cannot hold {needed} vectors")
        return {
            "bit_error": generate(1000, longer, longer, seed=1),
            "short_bit_error": generate(1000, length, seed=2),
        }

    def read_inputs(self) -> None:
        return None

    def split(self, examples: ka.data.Episodes) -> tuple[Any, Any]:
        return examples, examples  # training generates its own, and `build` needs only the shapes

    def build(self, example: ka.data.Episodes) -> keras.Model:
        options = self.options
        if options.cell == "lstm":
            cell = keras.layers.LSTMCell(options.units)
        else:
            controller = options.controller or {"copy": "dense", "recall": "lstm"}[options.task]
            heads = {"read_heads": options.heads, "write_heads": options.heads}
            cell = ka.NTMCell(options.units, options.memory_shape, controller, **heads)
        layers = [
            keras.Input((None, example.inputs.shape[-1])),
            keras.layers.RNN(cell, return_sequences=True),
            keras.layers.Dense(example.targets.shape[-1], dtype="float32"),
        ]
        return ka.distributing.adopt(keras.Sequential(layers, name=options.task))

    def train(self, training: ka.data.Episodes, validation: ka.data.Episodes) -> None:
        options = self.options
        batches = ka.data.EpisodeBatches(
            options.task, self.lengths[0], options.batch_size, options.steps, options.seed
        )
        rate = schedule(options.learning_rate, options.epochs * len(batches))
        self.model.compile(
            keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=1.0),
            keras.losses.BinaryCrossentropy(from_logits=True, reduction="mean_with_sample_weight"),
            weighted_metrics=[keras.metrics.BinaryAccuracy("accuracy", threshold=0)],
            jit_compile=ka.backend.HAS_XLA,
        )
        with ka.backend.prompt_epochs():  # which the package's own models enter by themselves
            self.fit(batches, tuple(validation), {}, validation_batch_size=options.batch_size)

    def evaluate(self, tests: dict[str, ka.data.Episodes]) -> dict[str, float]:
        predict = partial(self.model.predict, batch_size=self.inference_size, verbose=0)
        errors = {name: test.bit_error(predict(test.inputs)) for name, test in tests.items()}
        self.predict(tests["bit_error"])
        return {"accuracy": 1 - errors["bit_error"], **errors}

    def predict(self, problems: ka.data.Episodes) -> None:
        """Draw the answer to the first problem, and where the heads read and wrote."""
        if isinstance(cell := self.model.layers[0].cell, ka.NTMCell):
            inputs, _, asked = (x[:1] for x in problems)
            bits = keras.ops.convert_to_numpy(keras.ops.sigmoid(self.model(inputs)))
            panels = inputs, np.where(asked[..., None], bits, np.nan), *cell.trace(inputs)
            self.folder.draw("heads.png", ka.plotting.memory_heads, *(x[0] for x in panels))


main = Memory.main

if __name__ == "__main__":
    main()

"""The course of every run: read, build or load, train, evaluate and predict."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, get_type_hints

from keras_attn_recipes._runner import cluster, flags, program
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.record import describe_run
from keras_attn_recipes._runner.splits import FIRST_SPLITS, split_rows
from keras_attn_recipes._runner.training import Progress, RunCheckpoint, TensorBoard, settings_of
from keras_attn_recipes._runner.worker import Worker

import keras
import numpy as np

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.backend import keras_internals
from keras_attn.data.io.splits import find_split
from keras_attn.distributing import check_same, is_first
from keras_attn.errors import InputError, listed

FOLDER_FORMAT = 2
_TRAINING_OUTPUTS = ("model.keras", "history.csv", "metrics.json", "checkpoint-*", "curves.png")


class Recipe:
    """A subclass has its `Options`, and defines `read`, `build`, `train`, `evaluate` and `predict`.

    Attributes:
        name: The recipe's name on the command line.
        model_class: What `--model` must hold.
        outputs: Patterns of the recipe's own files in `--out`.
        monitor: The logs that rank the epochs. By default the latest is the best.
        curves: The logs to draw. By default all.
        inference_size: How many examples to predict at once. Under `--model`, `--batch-size` says.
        further_rate: The share of the default learning rate that --init trains at.
        given: The options as they were given, before any defaults that depend on others.
        model: The model, once it is built or loaded.
        schema: How the training data were read, which every later file follows.
        training: The examples that it trains on, or `None` under `--model`.
    """

    name: ClassVar[str]
    model_class: ClassVar[type | tuple[type, ...]]
    outputs: Sequence[str] = ()
    monitor: Sequence[str] = ()
    curves: Sequence[str] = ()
    inference_size = 64
    most_held_out = 1000
    further_rate = 0.5
    keeps_objective = False  # whether it needs the loss that the model was compiled with

    def __init__(self, options: Any) -> None:
        self.given, self.options = options, options.completed()
        self.options.check()
        flags.refuse_idle(options, options.idle())
        if options.init and not options.has_new_examples:
            raise InputError("--init needs --data to train the model further on.")
        self.model: Any = None
        self.training: Any = None
        self.worker: Worker | None = None
        self.skipped: set[str] = set()
        if options.model and flags.is_given(options, "batch_size"):
            self.inference_size = options.batch_size

    @classmethod
    def main(cls) -> None:
        """Parse the command line, and run."""
        program.run(lambda options: cls(options).run(), get_type_hints(cls)["options"], cls.name)

    def load(self) -> dict[str, Any]:
        """Build or load the model, and return the sets of examples that there are, by split."""
        options = self.options
        keras_internals.set_random_seed(options.seed)
        keras.config.set_dtype_policy(options.precision)
        sets: dict[str, Any] = {}
        if options.saved:
            compile = self.keeps_objective and not options.model
            self.model = program.load_model(options.saved, self.model_class, compile)
            self.schema = getattr(self.model, "schema", None) or ka.data.Schema()
            self.check_model()
        else:
            self.schema = ka.data.Schema(version=self._folder_format)
        if not options.model:
            sets["train"], sets["validation"] = self.split(self.read_training())
            self.model = (self.start_from_saved if options.init else self.build)(sets["train"])
            self.model.schema = self.schema
        for split in ("validation", "test"):
            if source := self.source(split):
                sets[split] = self.read(source, split)
        if options.model and getattr(options, "input", None) == "-" and self.answers_lines:
            self.worker = Worker.for_open_pipe(self)
        sets["input"] = None if self.worker else self.read_inputs()
        if files := getattr(options, "score_pairs", None):
            sets["score_pairs"] = self.read_pairs(files)
        return {name: self.prepare(x, name) for name, x in sets.items() if x is not None}

    def run(self) -> None:
        # A bad --out, and any bad file, is refused before time is spent on training.
        folder = self.folder if self.writes_files else None
        sets = self.load()
        for line in self.schema.report:
            say(line)
        self.training = sets.get("train")
        if self.training is not None:
            self.train(self.training, sets.get("validation"))
        if scored := sets.get("test") or sets.get("validation") or self.training:
            metrics = self.evaluate(scored)
            if folder:
                folder.write_json("metrics.json", metrics)
            (say if self.prints_results else print)(json.dumps(metrics))
        if "input" in sets:
            self.predict(sets["input"])
        if self.worker:
            self.worker.serve()
        if "score_pairs" in sets:
            print(text := "".join(f"{x}\n" for x in self.score(sets["score_pairs"])), end="")
            if folder:
                folder.write_text("scores.txt", text)
        if folder:
            say(f"wrote {folder.path}")
        if count := len(self.skipped):
            say(f"skipped {count:,} missing or unreadable {'photos' if count > 1 else 'photo'}")

    # What each recipe defines.

    def read(self, source: Any, split: str) -> Any:
        """Read examples. For `"train"` there may be no source, and only --init gives a model."""
        raise NotImplementedError

    def build(self, training: Any) -> keras.Model:
        raise NotImplementedError

    def train(self, training: Any, validation: Any) -> None:
        """Compile the model, and call `fit`."""
        raise NotImplementedError

    def evaluate(self, examples: Any) -> Mapping[str, Any]:
        """Return the metrics. Without `--input`, also write what the model makes of these."""
        raise NotImplementedError

    def predict(self, inputs: Any) -> None:
        """Print and write the results for `--input`."""
        raise NotImplementedError

    # What a recipe may change.

    def read_training(self) -> Any:
        return self.read(getattr(self.options, "data", None), "train")

    def additions(self, training: Any) -> Config:
        """Return the arguments of `warm_start` that fit the model of --init to the new data."""
        return {}

    @property
    def answers_lines(self) -> bool:
        """Whether it has `reply`, so that `--model ... --input -` need not wait for the end."""
        return False

    def are_lines(self, inputs: Any) -> bool:
        """Tell whether `read_inputs` found an input on each line, and not a table."""
        return True

    def reply(self, lines: list[str], done: int) -> None:
        """Print the results for some lines of `--input`, which follow `done` others."""
        raise NotImplementedError

    def read_pairs(self, files: Any) -> Any:
        return self.read(files, "test")

    def score(self, pairs: Any) -> Iterable[str]:
        """Return a line for each example of `--score-pairs`, if there is that flag."""
        raise NotImplementedError

    def check_model(self) -> None:
        """Refuse a saved model that does not suit the recipe, and take over its settings."""

    def source(self, split: str) -> Any:
        """Return a split's own flag, or else where `--data` holds that split."""
        return getattr(self.options, split) or find_split(self.options.data, split)

    def read_inputs(self) -> Any:
        return self.read(self.options.input, "test") if self.options.input else None

    def prepare(self, examples: Any, split: str) -> Any:
        """Finish reading, where that needs the model."""
        return examples

    def keys(self, examples: Any) -> Sequence[Any]:
        """Return a key for each example. Equal keys stay on one side of the split."""
        return range(len(examples if type(examples) is list else examples.values))

    def take(self, examples: Any, rows: np.ndarray) -> Any:
        return [examples[row] for row in rows] if type(examples) is list else examples.take(rows)

    def held_count(self, distinct: int) -> int:
        """Return how many keys to hold out, if no validation set is given."""
        return min(self.most_held_out, max(1, min(distinct, self.options.limit or distinct) // 10))

    @property
    def writes_files(self) -> bool:
        return True

    @property
    def prints_results(self) -> bool:
        """Whether results go to standard output, so that the metrics go to standard error."""
        return bool(flags.sources(self.options, ("input", "score_pairs")))

    # What the runner does for every recipe.

    @cached_property
    def folder(self) -> RunFolder:
        options, outputs = self.options, [*_TRAINING_OUTPUTS, *self.outputs]
        if options.model:
            is_scored = self.source("test") or self.source("validation")
            outputs = ["metrics.json", *self.outputs] if is_scored else [*self.outputs]
        inputs = flags.sources(options, flags.PATHS)
        return RunFolder(options.out, self.name, outputs, options.resume, inputs)

    @property
    def _folder_format(self) -> int:
        return self.folder.resumed.get("format", 1) if self.folder.resumed else FOLDER_FORMAT

    def start_from_saved(self, training: Any) -> keras.Model:
        self.take_defaults({"learning_rate": self.further_rate * self.options.learning_rate})
        seed = {"seed": self.options.seed} if "seed" in self.model.get_config() else {}
        model = ka.warm_start(self.model, **seed, **self.additions(training))
        for name in ("labels", "tags", "classes"):
            old, new = (getattr(x, name, None) or () for x in (self.model, model))
            if added := new[len(old) :]:
                say(f"adding to the model's {name}: {listed(added)}")
        return ka.distributing.adopt(model)

    def take_defaults(self, defaults: Config) -> None:
        """Change the defaults of some options, where their flags were not given."""
        self.options = replace(self.options, **flags.not_given(self.given, defaults))

    def adopt_options(self, **of_model: Any) -> None:
        """Take over some of a saved model's options, and the defaults that go with them."""
        self.options = replace(self.given, **of_model).completed()

    def split(self, examples: Any) -> tuple[Any, Any]:
        """Return the examples to train on, and any that are held out."""
        keys = self.keys(examples)
        distinct = len(set(keys))
        count = 0 if self.source("validation") else self.held_count(distinct)
        if count >= distinct:
            raise InputError(
                f"--data has too few examples to train on: {distinct} distinct, "
                f"and {count} to hold out."
            )
        draw = FIRST_SPLITS.get(self.name, split_rows) if self._folder_format == 1 else split_rows
        rows, held = draw(keys, count, self.options.limit, self.options.seed)
        return self.take(examples, rows), self.take(examples, held) if count else None

    def adapt_to_small_data(self, examples: int, updates: int) -> None:
        """Fit the default batch size and epochs to small data, to give enough updates.

        Batches shrink until an epoch has 25, but not below 8 examples. Then the epochs grow until
        there are `updates` in all, but at most fivefold. A resumed run keeps its sizes.
        """
        options, resumed = self.options, self.folder.resumed
        defaults = {
            name for name in ("batch_size", "epochs") if not flags.is_given(self.given, name)
        }
        if resumed:
            self.options = replace(options, **{name: resumed[name] for name in defaults})
            return
        size, epochs = options.batch_size, options.epochs
        if "batch_size" in defaults:
            size = min(size, max(8, examples // 25))
        if "epochs" in defaults:
            epochs = min(5 * epochs, max(epochs, math.ceil(updates / max(1, examples // size))))
        chosen = {"epochs": epochs, "batch_size": size}.items()
        if changes := [
            f"{flags.spell(name)} {x}" for name, x in chosen if x != getattr(options, name)
        ]:
            say(f"the data are small, so training uses {' and '.join(changes)}")
        self.options = replace(options, batch_size=size, epochs=epochs)

    def fit(
        self,
        batches: Any,
        validation: Any,
        data: Mapping[str, Any],
        *,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        settings: Config | None = None,
        **fit_options: Any,
    ) -> None:
        """Train for the epochs that are left, and keep the best model as `self.model`.

        Args:
            batches: The training data, for Keras' `fit`.
            validation: The validation data, for Keras' `fit`.
            data: By flag, the parts of the examples whose checksum a resumed run must match.
            callbacks: They run before the checkpoint, and may add logs.
            settings: Whatever else a resumed run must match, or may need.
            **fit_options: For Keras' `fit`.
        """
        model, folder = self.model, self.folder
        settings = {**settings_of(self.options, data), **(settings or {})}
        folder.keep_settings(
            {**settings, "format": self._folder_format}, describe_run(self.name, self.given)
        )
        # The batches shuffle themselves, in a way that can be resumed.
        fit_options = {"epochs": self.options.epochs, "shuffle": False, **fit_options}
        steps = len(batches) if isinstance(batches, keras.utils.PyDataset) else None
        epochs = fit_options["epochs"]
        check_same([epochs, steps], "differ in their --epochs, or in the batches of one.")
        done = max(folder.checkpoints(), default=0)
        check_same(
            done,
            f"would start from different epochs. Here {done} are done, in {folder.path}. "
            "Give each --resume, and process 0's --out folder or a copy of it.",
        )
        checkpoint = RunCheckpoint(folder, self.monitor)
        checkpoint.patience = self.options.patience
        if checkpoint.restore(model, batches):
            say(f"resuming after epoch {done}")
        elif folder.resume:
            say(f"{folder.path} holds no finished epoch to resume, so starting from the first")
        frozen = getattr(model, "backbone", None)
        count = model.count_params() - (
            frozen.count_params() if frozen and not frozen.trainable else 0
        )
        say(f"training {count:,} parameters with {keras.backend.backend()} on {cluster.describe()}")
        if done < epochs and not checkpoint.is_stalled:
            callbacks = [*callbacks, Progress(), checkpoint]
            if self.options.tensorboard and is_first():
                callbacks.append(TensorBoard(folder.path / "tensorboard"))
            fit_options |= {"initial_epoch": done, "callbacks": callbacks, "verbose": 0}
            model.fit(batches, validation_data=validation, **fit_options)
        self._finish_training(checkpoint)

    def _finish_training(self, checkpoint: RunCheckpoint) -> None:
        was_distributed, rows = cluster.leave(), checkpoint.history
        history = {name: [row[name] for row in rows] for name in rows[0] if name != "epoch"}
        self.folder.draw("curves.png", ka.plotting.learning_curves, history, self.curves)
        if checkpoint.is_stalled:
            say(f"stopping, since {self.monitor[0]} has not improved within --patience")
        if self.monitor:
            say(f"keeping the model of epoch {checkpoint.best['epoch']}")
        if was_distributed or checkpoint.best is not rows[-1]:
            self.model = ka.load_model(
                self.folder.path / "model.keras", compile=self.keeps_objective or not self.monitor
            )

    def say_notes(self, examples: ka.data.Examples) -> None:
        for note in examples.notes:
            say(flags.name_flags(note, self.options))

    def note_new_classes(self, found: Iterable[Any], known: Iterable[Any]) -> None:
        found = {str(name) for name in found if name is not None}
        if new := sorted(found - {*map(str, known)}):
            source = self.options.test or self.options.validation or "the held-out part"
            names = listed(map(repr, new), 5)
            say(f"{source} has {names}, which the training data lacks, so they count as wrong")
            if 2 * len(new) > len(found) and not self.schema.columns:
                say("if training had a --label, give the same one")

    def skip_photo(self, problem: str) -> None:
        say(f"skipping a photo: {problem}")
        self.skipped.add(problem)

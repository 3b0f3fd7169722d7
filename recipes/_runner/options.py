"""The flags that recipes share. A recipe adds its own, and changes defaults."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

from keras_attn_recipes._runner import flags

from keras_attn._core.types import Config
from keras_attn.errors import InputError, check_positive, check_seed, import_extra

Precision = Literal["float32", "mixed_bfloat16", "mixed_float16"]


@dataclass(frozen=True)
class Run:
    out: Path | None = None
    """Folder for the model, the results and the pictures. By default a new one in runs/."""
    resume: bool = False
    """Go on with the run in --out, after its last whole epoch."""
    distribute: bool = False
    """Share each batch among all devices, and all machines that the environment names."""
    model: Path | None = None
    """Skip training, and use this .keras file."""
    init: Path | None = None
    """Train this .keras file further, with a new schedule. New classes get new outputs."""
    config: Path | None = None
    """Repeat the run of this settings.json, or take flags from a JSON object. Flags override it."""
    tensorboard: bool = False
    """Log the training for TensorBoard, in tensorboard/ of --out."""

    epochs: int = 10
    """Passes over the data."""
    patience: int | None = None
    """Stop once so many epochs have passed since the best."""
    batch_size: int = 64
    """Examples in a batch."""
    learning_rate: float = 0.001
    """The peak learning rate. It falls to 0 by the end of training."""
    precision: Precision = "float32"
    """Keras' dtype policy."""
    seed: int = 0
    """Fixes every random choice."""

    with_model: ClassVar[tuple[str, ...] | None] = None
    """The recipe's own options that act under --model. It refuses the others."""
    for_new_model: ClassVar[tuple[str, ...]] = ("precision",)
    """The options that shape a new model, which --init refuses."""

    @property
    def saved(self) -> Path | None:
        """The file that the model comes from, if it is not a new one."""
        return self.model or self.init

    @property
    def has_new_examples(self) -> bool:
        """Whether --init has any to train on. A recipe that reads no files generates its own."""
        return bool(getattr(self, "data", True))

    def pick(self, *names: str) -> Config:
        """Return some options, for a call whose arguments have the same names."""
        return {name: getattr(self, name) for name in names}

    def completed(self) -> Self:
        """Fill in the defaults that depend on other flags."""
        return self

    def idle(self) -> flags.Idle:
        """Name the options that would do nothing beside the others' values."""
        return flags.idle_in_any_recipe(self, self.with_model)

    def check(self) -> None:
        check_positive(epochs=self.epochs, batch_size=self.batch_size, patience=self.patience)
        if self.model and self.init:
            raise InputError("Give --model to use a saved model, or --init to train it further.")
        if self.tensorboard:
            import_extra("tensorboard", "tensorboard", "--tensorboard")
        check_seed(self.seed)
        if self.learning_rate is not None and not self.learning_rate > 0:
            raise InputError(f"--learning-rate must be above 0. Received: {self.learning_rate}")
        if self.model and (getattr(self, "data", None) or self.resume):
            raise InputError(
                "--model skips training, so it goes with neither --data nor --resume. To train the "
                "model further, give it as --init."
            )


@dataclass(frozen=True)
class _Files:
    data: str | None = None
    """The examples to learn from."""
    validation: str | None = None
    """Examples like --data, whose losses are logged after each epoch."""
    test: str | None = None
    """Examples to be scored on. A known layout brings its own."""
    limit: int | None = None
    """Train on this many examples, drawn at random."""


@dataclass(frozen=True)
class Training(Run, _Files):
    def check(self) -> None:
        check_positive(limit=self.limit)
        super().check()

    @property
    def reads_examples(self) -> bool:
        return bool(self.data or self.validation or self.test)

    @property
    def is_scored(self) -> bool:
        return bool(self.validation or self.test or not self.model)

    def require_work(self, verb: str, needs_data: object = False, data: str = "") -> None:
        """Refuse a saved model with nothing to do, and a run that lacks the `data` it needs."""
        asked = [name for name in ("input", "score_pairs") if getattr(self, name, None)]
        if len(asked) > 1:
            raise InputError("--input and --score-pairs both print results. Give one at a time.")
        if not (self.is_scored or asked):
            raise InputError(f"--model needs --input to {verb}, or --test to be scored on.")
        if (needs_data or data) and not (self.model or self.data):
            raise InputError(f"Give --data{data and f', {data},'} to train on, or a saved --model.")

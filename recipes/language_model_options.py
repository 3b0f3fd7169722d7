"""The flags of `keras-attn language-model`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from keras_attn_recipes import flags
from keras_attn_recipes.texts import TextOptions

import tyro

from keras_attn import InputError
from keras_attn.decoding.options import check_sampling
from keras_attn.errors import check_positive

_TASKS = ("text", "translation", "dates", "arithmetic")
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "tokens": ("word", "subword", "char", "word"),
    "min_count": (2, 1, 1, 1),
    "units": (256, 256, 64, 128),
    "layers": (1, 2, 2, 2),
    "attention": ("none", "multi_head", "multi_head", "none"),
    "dropout": (0.3, 0.2, 0.0, 0.0),
    "epochs": (10, 10, 8, 30),
    "learning_rate": (0.004, 0.003, 0.01, 0.005),
}


def _by_task(name: str) -> Any:
    text, translation, _, arithmetic = _DEFAULTS[name]
    hint = f"(default: {text}; for translation {translation}, for arithmetic {arithmetic})"
    return tyro.conf.arg(help_behavior_hint=hint)


# mypy: disable-error-code="assignment"
@dataclass(frozen=True)
class Options(TextOptions):
    """Train a language model, or continue prompts with a saved one.

    With no --data it learns arithmetic in words: "two times three equals" gives "six".
    """

    data: tuple[str, ...] = ()
    """Text files, folders of them, or tfds:NAME. For translation, pairs as `translate` takes."""
    validation: tuple[str, ...] = ()
    """Texts that choose the best epoch. By default a few are held out of --data."""
    test: tuple[str, ...] = ()
    """Texts to score the best model on."""
    task: Literal["text", "arithmetic", "translation"] | None = None
    """By default text, or with no --data arithmetic. With no --data, translation is of dates."""
    unit: Literal["line", "paragraph"] = "line"
    """What one text is. Paragraphs are separated by empty lines."""
    columns: tuple[str, ...] = ()
    """A table's column of texts or, for translation, of the source and the target."""

    input: str | None = None
    """Prompts to continue, one a line. - is standard input."""
    temperature: float | None = None
    """Higher is more random, and 0 takes the likeliest token. By default 1, and 0 for answers."""
    top_k: int | None = None
    """Draw only among this many of the likeliest tokens."""
    top_p: float | None = None
    """Then only among the fewest whose probabilities reach this sum."""
    max_length: int = 200
    """The most tokens to add to a prompt."""

    tokens: Annotated[Literal["word", "char", "subword", "space"] | None, _by_task("tokens")] = None
    """What a token is."""
    min_count: Annotated[int | None, _by_task("min_count")] = None
    context: int = 256
    """The most tokens that are read together. A longer text is read in pieces."""
    cell: Literal["lstm", "gru", "rnn", "none"] = "lstm"
    """The recurrent cell. With none, every layer is self-attention."""
    attention: Annotated[Literal["none", "multi_head"] | None, _by_task("attention")] = None
    """Causal self-attention above the recurrent layers."""
    score: str = "scaled_dot"
    """A registered score; see `keras-attn list`."""
    alignment: str = "soft"
    """A registered alignment."""
    heads: int = 4
    """Of the attention."""
    units: Annotated[int | None, _by_task("units")] = None
    """Width of every layer."""
    layers: Annotated[int | None, _by_task("layers")] = None
    dropout: Annotated[float | None, _by_task("dropout")] = None
    epochs: Annotated[int | None, _by_task("epochs")] = None
    learning_rate: Annotated[float | None, _by_task("learning_rate")] = None
    batch_size: int = 64

    with_model = ("task", "unit", "columns", "temperature", "top_k", "top_p", "max_length")
    with_model += ("batch_size",)

    def idle(self) -> flags.Idle:
        of_attention = ("score", "alignment", "heads")
        whole = self.completed()
        return {
            **flags.unless(whole.attention != "none", "the model has no attention", *of_attention),
            **flags.unless(whole.tokens != "subword", "subwords are not counted", "min_count"),
            **({} if self.model else whole.idle_for_task()),
            **super().idle(),
        }

    def idle_for_task(self) -> flags.Idle:
        """Name the options that do nothing for the task, which a saved model brings with it."""
        is_text = self.task == "text"
        draws = is_text if self.temperature is None else self.temperature > 0
        has_files = self.data or self.validation or self.test
        return {
            **flags.unless(is_text and has_files, "no texts are read in units", "unit"),
            **flags.unless(has_files, "no table is read", "columns"),
            **flags.unless(draws, "at --temperature 0 nothing is drawn", "top_k", "top_p"),
        }

    def completed(self) -> Self:
        """Check the flags against each other, and fill in the defaults that depend on the task."""
        task = self.task or ("text" if self.data or self.model else "arithmetic")
        if task == "arithmetic" and self.data:
            raise InputError("--task arithmetic makes its own problems, so it takes no --data.")
        if task == "text" and not (self.data or self.model):
            raise InputError("--task text needs --data, a text file to learn from.")
        if self.cell == "none" == self.attention:
            raise InputError("With --cell none the model is all attention, so it cannot have none.")
        if task == "text" and len(self.columns) > 1 and not self.model:
            raise InputError("--task text reads one column. For pairs, give --task translation.")
        check_positive(max_length=self.max_length)
        check_sampling(self.temperature or 0, self.top_k, self.top_p)
        index = _TASKS.index("dates" if task == "translation" and not self.data else task)
        missing = {name: by[index] for name, by in _DEFAULTS.items() if getattr(self, name) is None}
        is_asked = self.cell == "none" or (self.score, self.alignment) != ("scaled_dot", "soft")
        if is_asked and "attention" in missing:
            missing["attention"] = "multi_head"
        return replace(self, task=task, **missing)

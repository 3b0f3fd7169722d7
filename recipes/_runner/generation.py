"""What the recipes that generate text share: the choice of a Transformer, and decoding controls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from keras_attn_recipes._runner import flags

from keras_attn._core.types import Config
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.decoding.options import check_length_penalty
from keras_attn.errors import InputError, check_positive
from keras_attn.models.text.controls import check_controls, prepare_steering

CONTROLS = ("min_length", "no_repeat_ngram_size", "repetition_penalty", "prefix", "banned")
_OF_TRANSFORMER = ("position", "feed_forward_dim", "key_value_heads", "sliding_window")
OF_ARCHITECTURE = ("architecture", "attention", "heads", *_OF_TRANSFORMER)


@dataclass(frozen=True)
class GenerationOptions:
    architecture: Literal["recurrent", "transformer"] = "recurrent"
    """A Transformer has its own defaults for its sizes and its training."""
    position: str = "sinusoidal"
    """A Transformer's positions: sinusoidal, none, or a registered one such as rotary."""
    heads: int = 4
    """Of multi-head attention."""
    key_value_heads: int | None = None
    """Fewer than --heads gives a Transformer grouped-query attention."""
    feed_forward_dim: int | None = None
    """Width of a Transformer's feed-forward networks. By default twice --units."""
    sliding_window: int | None = None
    """In a Transformer's self-attention, a token sees one position fewer than this each way."""

    min_length: int = 0
    """The fewest tokens to generate."""
    no_repeat_ngram_size: int | None = None
    """No run of this many tokens is generated twice."""
    repetition_penalty: float = 1.0
    """Above 1 it discourages tokens that have occurred."""
    prefix: str | None = None
    """Text that every output starts with."""
    banned: tuple[str, ...] = ()
    """Words or phrases that no output may hold."""
    n_best: int | None = None
    """Print this many outputs for each of --input, as lines of its number, a score and the text."""

    @property
    def is_transformer(self) -> bool:
        return self.architecture == "transformer"

    @property
    def controls(self) -> Config:
        return {name: getattr(self, name) for name in CONTROLS}

    def idle_for_architecture(self, *recurrent_only: str) -> flags.Idle:
        if self.is_transformer:
            return dict.fromkeys(recurrent_only, "it is for a recurrent model")
        return dict.fromkeys(_OF_TRANSFORMER, "it is for --architecture transformer")

    def check_decoding(
        self, beam_size: int | None, length_penalty: float, max_length: int | None = None
    ) -> None:
        check_positive(beam_size=beam_size)
        check_length_penalty(length_penalty)
        check_controls(self.controls, max_length)
        check_positive(no_repeat_ngram_size=self.no_repeat_ngram_size, n_best=self.n_best)
        if self.n_best and not getattr(self, "input", None):
            raise InputError("--n-best lists the outputs for --input, so it needs one.")
        if self.n_best and self.n_best > (beam_size or 0):
            raise InputError(f"--n-best {self.n_best} needs a --beam-size of at least as many.")

    def check_prefix(self, tokenizer: Tokenizer) -> None:
        """Refuse before training a prefix that decoding would refuse after it."""
        prepare_steering({"prefix": self.prefix}, 1, tokenizer, None)

    def with_transformer_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """For a Transformer, change the options that the user has left alone."""
        return replace(self, **flags.not_given(self, defaults)) if self.is_transformer else self

    def stack_arguments(self, units: int) -> Config:
        """Return the arguments that make a model a Transformer."""
        check_positive(heads=self.heads, key_value_heads=self.key_value_heads)
        if self.heads % (self.key_value_heads or 1):
            raise InputError(f"--key-value-heads must divide --heads, which is {self.heads}.")
        return {
            "architecture": "transformer",
            "num_heads": self.heads,
            "num_key_value_heads": self.key_value_heads,
            "position": None if self.position == "none" else self.position,
            "feed_forward_dim": 2 * units
            if self.feed_forward_dim is None
            else self.feed_forward_dim,
            "sliding_window": self.sliding_window,
        }


def architecture_of(model: Any) -> str:
    return model.get_config().get("architecture", "recurrent")


def n_best_lines(found: Iterable[Sequence[Any]], count: int, done: int = 0) -> list[str]:
    """Return a line for each hypothesis: its input's number from 1, its score and its text."""
    return [
        f"{number}\t{hypothesis.score:.4f}\t{hypothesis.text}"
        for number, hypotheses in enumerate(found, done + 1)
        for hypothesis in hypotheses[:count]
    ]

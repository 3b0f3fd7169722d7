"""The flags of `keras-attn som`."""

import re
from dataclasses import dataclass
from typing import Literal

from keras_attn_recipes import flags
from keras_attn_recipes.options import Precision, Training

from keras_attn import InputError
from keras_attn.errors import check_positive, check_rate


@dataclass(frozen=True)
class Options(Training):
    """Train a self-organizing map, or place new rows on a saved one.

    With no --data it maps generated points from five clusters.
    """

    data: str | None = None
    """A table (CSV, TSV, xlsx), a folder of documents or images, MNIST's layout, or tfds:NAME."""
    validation: str | None = None
    """Examples like --data, to measure after each epoch."""
    test: str | None = None
    """Examples to score the map on. MNIST's layout brings its own."""
    hold_out: float = 0.0
    """The share of --data to validate on, and not to train on. Repeated rows stay together."""
    label: str | None = None
    """A table's class column, which is left out of training: a name, or a number from 1."""
    drop: tuple[str, ...] = ()
    """Columns to leave out of training."""
    text: str | None = None
    """A table's column of documents. By default, one of long texts if there is one."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether a table's first row names its columns."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """A table's decimal mark, where its cells do not show what 1,234 means."""
    encoding: str | None = None
    """Needed unless the files are UTF-8, UTF-16 or Windows-1252."""
    input: str | None = None
    """New examples to place on the map. - is standard input."""

    shape: str | None = None
    """Rows by columns, such as 8x8. By default about 5 sqrt(examples) cells, at most 20x20."""
    lattice: str = "hexagonal"
    """A registered lattice; see `keras-attn list`."""
    neighborhood: str = "gaussian"
    """A registered neighbourhood."""
    algorithm: Literal["batch", "online"] = "batch"
    """The learning rule."""
    distance: Literal["euclidean", "cosine"] | None = None
    """By default Euclidean, but cosine for documents as they are and for the codes of images."""
    sigma: tuple[float, float] | None = None
    """The neighbourhood's first and last width, in cells."""
    standardize: bool = True
    """Scale each column of a table to unit variance."""
    subsample: bool = True
    """Show the batch rule's early epochs only a sample of large data."""
    autoencoder: bool = False
    """Map the codes of an autoencoder, which is trained jointly with the map."""
    units: int = 16
    """Width of the autoencoder's code."""
    regions: int = 10
    """How many regions of a map of documents get labelled with their words."""

    epochs: int | None = None  # type: ignore[assignment]
    """Passes over the data. By default 20, or for the autoencoder 30 or more."""
    batch_size: int | None = None  # type: ignore[assignment]
    """Examples in a batch. By default up to 256 for the autoencoder, and thousands otherwise."""
    learning_rate: float = 0.002
    """Adam's highest rate, for the autoencoder."""
    precision: Precision = "float32"
    """Keras' dtype policy, for the autoencoder. A map's distances are always in float32."""

    with_model = ("label", "drop", "text", "header", "decimal")

    def idle(self) -> flags.Idle:
        of_networks = ("units", "learning_rate", "precision")
        return {
            **flags.unless(self.autoencoder, "it is for --autoencoder", *of_networks),
            **flags.unless(not self.autoencoder, "--autoencoder trains by gradient", "algorithm"),
            **super().idle(),
        }

    def check_for(self, kind: str) -> None:
        """Refuse the options that do nothing for numbers, documents or images."""
        reason = f"the examples are {kind}"
        flags.refuse_idle(self, flags.unless(kind == "documents", reason, "regions", "text"))
        is_asked = self.standardize and flags.is_given(self, "standardize") and not self.resume
        if is_asked and kind != "numbers":
            raise InputError(f"--standardize would do nothing, because {reason}. Leave it out.")

    def check(self) -> None:
        super().check()
        check_positive(units=self.units, regions=self.regions)
        check_rate(hold_out=self.hold_out)
        if self.model and not (self.input or self.test or self.validation):
            raise InputError("--model needs --input to place, or --test to be scored on.")
        if not (self.model or self.data) and (self.input or self.test or self.validation):
            raise InputError("Give --data to train on, or a saved --model.")
        if self.hold_out and self.validation:
            raise InputError("Give --hold-out or --validation, not both.")
        if self.sigma and not min(self.sigma) > 0:
            raise InputError(f"--sigma takes two widths above 0. Received: {self.sigma}")

    def grid(self, examples: int) -> tuple[int, int]:
        if self.shape is None:
            side = 2 * min(10, max(1, round((5 * examples**0.5) ** 0.5 / 2)))  # even, for a torus
            return side, side
        if not (match := re.fullmatch(r"(\d+)(?:[xX×,](\d+))?", self.shape)):
            raise InputError(
                f"--shape must be rows by columns, such as 8x8. Received: {self.shape}"
            )
        return int(match[1]), int(match[2] or match[1])

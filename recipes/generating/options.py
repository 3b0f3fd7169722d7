"""The flags that several generating recipes have."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from keras_attn_recipes import flags
from keras_attn_recipes.options import Training

from keras_attn.errors import check_positive, check_rate


@dataclass(frozen=True)
class Run(Training):
    data: str | None = None
    """Images (a folder, or MNIST's layout), a table of numbers, or tfds:NAME."""
    size: int = 64
    """Shrink images to at most this many pixels on a side."""
    mirror: bool = False
    """Flip half of the training images left to right."""
    encoding: str | None = None
    """Needed unless text files are UTF-8, UTF-16 or Windows-1252."""
    features: str | None = None
    """Compare samples in the features of this .keras file or keras-hub preset."""

    filters: int = 32
    """Width of the outermost convolutions. Dense networks are four times as wide."""
    least_batches: int = 500
    """The fewest batches in an epoch. Small data is repeated."""

    def idle(self) -> flags.Idle:
        is_scored = not self.model or self.test or self.validation
        return super().idle() | flags.unless(is_scored, "nothing is scored", "features")

    def check(self) -> None:
        super().check()
        sizes = ("size", "filters", "least_batches", "count")
        check_positive(**{name: getattr(self, name, None) for name in sizes})


@dataclass(frozen=True)
class Game(Run):
    loss: str = "non_saturating"
    """A registered GAN loss; see `keras-attn list`."""
    penalty: str = "auto"
    """A registered penalty, or none. By default, gradient_penalty under --loss wasserstein, and
    otherwise r1 where images are made from noise."""
    penalty_weight: float | None = None
    """Multiplies the penalty. By default its own, but r1 on images has 0.2 or less."""
    discriminator_steps: int = 1
    """The generator learns from every so many batches."""
    average_decay: float = 0.995
    """Of the moving average of the generator's weights, which makes the samples."""

    def check(self) -> None:
        super().check()
        check_positive(discriminator_steps=self.discriminator_steps)
        check_rate(average_decay=self.average_decay)


@dataclass(frozen=True)
class Samples(Run):
    label: str | None = None
    """A table's class column: a name, or a number from 1."""
    drop: tuple[str, ...] = ()
    """Columns to leave out."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether a table's first row names its columns."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """A table's decimal mark, where its cells do not show what 1,234 means."""
    latent_dim: int = 64
    """Width of a latent."""
    count: int | None = None
    """Write this many samples, or so many for each class."""

    with_model: ClassVar[tuple[str, ...]] = (
        "label",
        "drop",
        "header",
        "decimal",
        "count",
        "features",
        "batch_size",
    )


@dataclass(frozen=True)
class SampleGame(Game, Samples):
    augment: Literal["auto", "yes", "no"] = "auto"
    """Disturb the images that the discriminator sees. By default, if there are under 10,000."""

"""The flags that the recipes for GANs and VAEs share."""

from dataclasses import dataclass
from typing import Any, Literal

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.options import Training

import keras

import keras_attn as ka
from keras_attn._core.types import Config, Shape
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.networks.photos import BACKBONE


@dataclass(frozen=True)
class GeneratingOptions(Training):
    data: str | None = None
    """Images (a folder, or MNIST's layout), a table, or tfds:NAME."""
    size: int = 64
    """Shrink images to at most this many pixels on a side."""
    mirror: bool = False
    """Flip half of the training images left to right."""
    encoding: str | None = None
    """Needed unless text files are UTF-8, UTF-16 or Windows-1252."""
    features: str | None = None
    """Compare samples in the features of this .keras file or keras-hub preset, or none. By
    default, photos are compared in DINOv2's."""

    filters: int = 32
    """Width of the outermost convolutions. Dense networks are four times as wide."""
    least_batches: int = 500
    """The fewest batches in an epoch. Small data is repeated."""

    for_new_model = (*Training.for_new_model, "size", "filters", "latent_dim")

    def idle(self) -> flags.Idle:
        return super().idle() | flags.unless(self.is_scored, "nothing is scored", "features")

    def check(self) -> None:
        super().check()
        sizes = ("size", "filters", "least_batches", "count")
        check_positive(**{name: getattr(self, name, None) for name in sizes})


@dataclass(frozen=True)
class GANOptions(GeneratingOptions):
    discriminator: Literal["auto", "plain", "projected"] = "auto"
    """projected also sees a frozen network's features, and needs the pretrained extra. It is the
    default for photos, and brings defaults of its own, such as --loss hinge and no penalty."""
    backbone: str = BACKBONE
    """The frozen network of a projected discriminator: a keras-hub preset, or a .keras file of a
    model from images to feature maps."""
    loss: str = "non_saturating"
    """A registered GAN loss; see `keras-attn list`."""
    penalty: str = "auto"
    """A registered penalty, or none. By default, gradient_penalty under --loss wasserstein, and
    otherwise r1 where images are made from noise."""
    penalty_weight: float | None = None
    """Multiplies the penalty. By default its own, but r1 on images has 0.2 or less."""
    penalty_interval: int = 1
    """Apply the penalty on one step in so many, that many times as strongly."""
    discriminator_steps: int = 1
    """The discriminator's updates for each of the generator's."""
    average_decay: float = 0.995
    """The decay of the exponential moving average (EMA) of the generator's weights."""

    for_new_model = (*GeneratingOptions.for_new_model, "architecture", "discriminator", "backbone")
    for_new_model += ("attention", "loss", "penalty", "penalty_weight")
    for_new_model += ("discriminator_steps", "average_decay", "augment", "packing")
    for_new_model += ("l1_weight", "feature_weight", "mismatch_weight", "penalty_interval")
    for_new_model += ("matching_weight", "perceptual_weight", "task", "scale")

    def idle(self) -> flags.Idle:
        is_plain = self.discriminator == "plain"
        return super().idle() | flags.unless(not is_plain, "the discriminator is plain", "backbone")

    def check(self) -> None:
        super().check()
        check_positive(**self.pick("discriminator_steps", "penalty_interval"))
        check_rate(average_decay=self.average_decay)

    def model_arguments(self) -> Config:
        # The backbone is most of a projected step's work, and then one pass serves both networks.
        simultaneous = self.discriminator == "projected"
        return self.pick("discriminator_steps", "average_decay", "seed") | {
            "simultaneous": simultaneous
        }

    def make_penalty(self, own_weight: float | None, own: str = "r1") -> Any:
        """Return the flags' penalty: by default the recipe's `own`, if that has a weight."""
        usual = own if own_weight else None
        usual = "gradient_penalty" if self.loss == "wasserstein" else usual
        name = {"auto": usual, "none": None}.get(self.penalty, self.penalty)
        weight = self.penalty_weight
        if name is None:
            if weight is not None:
                raise InputError("--penalty-weight needs a penalty, such as --penalty r1.")
            return None
        weight = own_weight if weight is None and name == own else weight
        return ka.get("gan_penalty", name, **({} if weight is None else {"weight": weight}))


@dataclass(frozen=True)
class LatentGANOptions(GANOptions):
    """Those of a GAN that makes its samples from noise."""

    architecture: Literal["auto", "dcgan", "fastgan"] = "auto"
    """The generator of images. By default fastgan beside a projected discriminator."""
    attention: Literal["none", "self", "words", "both"] = "none"
    """Give a fastgan generator self-attention, or attention to a caption's words."""
    truncation: float = 1.0
    """Multiplies the latents of the images that are written. Below 1 they are more typical."""

    def check(self) -> None:
        super().check()
        if not self.truncation >= 0:
            raise InputError(f"--truncation must be 0 or more. Received: {self.truncation}")
        if self.attention != "none" and self.architecture == "dcgan":
            raise InputError("--attention needs --architecture fastgan.")

    @property
    def has_encoder(self) -> bool:
        """Whether the generator learns to reconstruct real images from their codes."""
        return False

    def augmentation(self, **settings: Any) -> ka.DiffAugment:
        # A frozen backbone has never seen a cutout, and its small heads overfit less.
        cutout: Config = {"cutout": 0.0} if self.discriminator == "projected" else {}
        return ka.DiffAugment(**settings, **cutout)

    def image_generator(self, shape: Shape, condition: Any) -> keras.Model:
        sizes = shape, self.latent_dim, condition  # type: ignore[attr-defined]
        is_usual = self.discriminator == "projected" or self.attention != "none"
        if self.architecture == "dcgan" or (self.architecture == "auto" and not is_usual):
            return ka.networks.dcgan_generator(*sizes, filters=self.filters)
        has_words = self.attention in ("words", "both")
        if has_words and not isinstance(condition, ka.networks.Sentence):
            raise InputError(f"--attention {self.attention} is for text-to-image.")
        return ka.networks.fastgan_generator(
            *sizes,
            filters=2 * self.filters,  # which costs little beside a backbone
            self_attention=self.attention in ("self", "both"),
            word_attention=has_words,
            self_modulation=self.has_encoder,
            mapping_units=8 * self.filters if self.has_encoder else None,
            residual_blocks=self.has_encoder,
        )

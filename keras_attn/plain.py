"""Plugins that have options and no weights."""

from typing import Self

from keras_attn.types import Config


class Plain:
    """Saved as its attributes, so a constructor must keep each argument under its own name."""

    def get_config(self) -> Config:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)

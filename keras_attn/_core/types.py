"""Names for what Keras leaves untyped."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeAlias

Tensor: TypeAlias = Any
"""A tensor of whichever backend is in use."""

Nest: TypeAlias = Any
"""A tensor, or tuples, lists and dicts of them."""

Shape: TypeAlias = Sequence[Any]
Variables: TypeAlias = Sequence[Any]
Logs: TypeAlias = dict[str, Tensor]
Config: TypeAlias = dict[str, Any]
FilePath: TypeAlias = str | PathLike[str]

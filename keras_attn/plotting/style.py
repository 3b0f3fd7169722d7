"""The look that all pictures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from keras_attn._core.types import FilePath

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure
else:  # matplotlib is imported with the first picture
    Figure = Any

# DejaVu Sans, which comes with matplotlib, has no Chinese, Japanese or Korean.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS")


@contextmanager
def canvas(width: float, height: float, path: FilePath | None) -> Iterator[Figure]:
    """Yield a figure of a size in inches, and save it afterwards. Pyplot's state is untouched."""
    import matplotlib.figure
    from matplotlib.font_manager import get_font_names

    with matplotlib.rc_context(
        {
            "font.family": [font for font in _FONTS if font in get_font_names()],
            "font.size": 9,
            "text.parse_math": False,  # a `$` in a label is the user's text
            "axes.titlesize": 10,
            "axes.linewidth": 0.6,
            "legend.frameon": False,
        }
    ):
        figure = matplotlib.figure.Figure(figsize=(width, height), dpi=200, layout="compressed")
        yield figure
        if path is not None:
            figure.savefig(path, bbox_inches="tight")

"""The look that all pictures share, on a figure of their own or on the user's axes."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure
else:  # matplotlib is imported with the first picture
    Figure = Any

# DejaVu Sans, which comes with matplotlib, has no Chinese, Japanese or Korean.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS")
_PLAIN_TEXT: Any = {"text.parse_math": False}  # a `$` in a label is the user's text
_LOOK = {"font.size": 9, "axes.titlesize": 10, "axes.linewidth": 0.6, "legend.frameon": False}
# Okabe and Ito's colours, and Petroff's (2021). Both stay apart for the colour-blind.
_SEVEN = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_TEN = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6")
_TEN += ("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")  # type: ignore[assignment]
DISTINCT_COLOURS = len(_TEN)


@contextmanager
def panels(
    given: Any,
    size: tuple[float, float],
    path: FilePath | None,
    count: int = 1,
    across: int = 1,
    **grid: Any,
) -> Iterator[list[Any]]:
    """Yield axes to draw on, and save their figure afterwards. Pyplot's state is untouched.

    Args:
        given: The user's axes, which keep the user's style. `None` makes a figure.
        size: That figure's width and height, in inches.
        path: Where to save the figure.
        count: How many axes.
        across: How many of them are in a row.
        **grid: For `Figure.subplots`. With `gridspec_kw`, no layout engine moves the axes.
    """
    import matplotlib.figure
    from matplotlib.font_manager import get_font_names

    fonts = {"font.family": [font for font in _FONTS if font in get_font_names()]}
    with matplotlib.rc_context(_PLAIN_TEXT | (_LOOK | fonts if given is None else {})):
        if given is None:
            layout: Any = "none" if "gridspec_kw" in grid else "compressed"
            figure = matplotlib.figure.Figure(figsize=size, dpi=200, layout=layout)
            found = [*figure.subplots(ceil(count / across), across, squeeze=False, **grid).flat]
            for spare in found[count:]:
                spare.remove()
        else:
            found = [*np.ravel(given)]
            if len(found) < count or not all(hasattr(axes, "imshow") for axes in found):
                raise InputError(
                    f"This picture needs {count} of matplotlib's axes. Received: {len(found)} "
                    f"of type {type(found[0] if found else None).__name__}"
                )
        yield found[:count]
        if path is not None:
            figure_of(found[0]).savefig(path, bbox_inches="tight")


def figure_of(axes: Any) -> Figure:
    """Return the whole figure, also of axes that are in a subfigure."""
    return axes.figure.figure


def class_colours(count: int, cmap: Any = None) -> np.ndarray:
    """Return (count, 3). Past ten the colours repeat, paler, so classes then need a label too."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    if cmap is not None:
        own = colormaps.get_cmap(cmap)
        return own(np.arange(count) % own.N if own.N <= 20 else np.linspace(0, 1, count))[:, :3]
    colours = to_rgba_array(_SEVEN if count <= len(_SEVEN) else _TEN)[:, :3]
    return np.resize([*colours, *(0.5 + 0.5 * colours)], (count, 3))


def ink_on(colour: Any) -> str:
    """Return the colour of text that can be read on a background."""
    return "white" if np.dot(colour[:3], (0.299, 0.587, 0.114)) < 0.5 else "black"

"""Learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError
from keras_attn.plotting.style import Figure, figure_of, panels

_NAMES = {"bleu": "BLEU", "chrf": "chrF"}


def learning_curves(
    history: Mapping[str, Sequence[float]],
    metrics: Sequence[str] | None = None,
    *,
    title: str | None = None,
    axes: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Plot each metric by epoch, with its `val_` counterpart in the same panel.

    Args:
        history: Lists of values by name, such as `model.fit(...).history`.
        metrics: Which to draw, without `val_`. By default, all.
        title: The title above the picture.
        axes: The axes to draw on, one for each metric. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If the history is empty, or lacks one of `metrics`.
    """
    known = list(dict.fromkeys(name.removeprefix("val_") for name in history))
    metrics = metrics or known
    if not metrics or not set(metrics) <= set(known):
        raise InputError(f"The history holds {known}. Asked for: {list(metrics)}")
    with panels(axes, (3.2 * len(metrics), 2.6), path, len(metrics), len(metrics)) as found:
        for own, metric in zip(found, metrics, strict=True):
            curves = (metric, "training", "C0"), (f"val_{metric}", "validation", "C1")
            for name, label, colour in curves:
                if name in history:
                    epochs = range(1, len(history[name]) + 1)
                    own.plot(epochs, history[name], ".-", color=colour, label=label)
            own.set(xlabel="epoch", ylabel=_NAMES.get(metric, metric.replace("_", " ")))
            own.locator_params(axis="x", integer=True, min_n_ticks=1)
            own.spines[["top", "right"]].set_visible(False)
            own.grid(alpha=0.25, linewidth=0.6)
            own.legend()
        if title:
            own.figure.suptitle(title)
    return figure_of(own)

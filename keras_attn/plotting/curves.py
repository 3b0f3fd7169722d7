"""Learning curves."""

from collections.abc import Mapping, Sequence

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError
from keras_attn.plotting.style import Figure, canvas

_NAMES = {"bleu": "BLEU", "chrf": "chrF"}


def learning_curves(
    history: Mapping[str, Sequence[float]],
    metrics: Sequence[str] | None = None,
    *,
    path: FilePath | None = None,
) -> Figure:
    """Plot each metric by epoch, with its `val_` counterpart in the same panel.

    Args:
        history: Lists of values by name, such as `model.fit(...).history`.
        metrics: Which to draw, without `val_`. By default, all.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If the history is empty, or lacks one of `metrics`.
    """
    known = list(dict.fromkeys(name.removeprefix("val_") for name in history))
    metrics = metrics or known
    if not metrics or not set(metrics) <= set(known):
        raise InputError(f"The history holds {known}. Asked for: {list(metrics)}")
    with canvas(3.2 * len(metrics), 2.6, path) as figure:
        panels = figure.subplots(1, len(metrics), squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            curves = (metric, "training", "C0"), (f"val_{metric}", "validation", "C1")
            for name, label, colour in curves:
                if name in history:
                    epochs = range(1, len(history[name]) + 1)
                    axes.plot(epochs, history[name], ".-", color=colour, label=label)
            axes.set(xlabel="epoch", ylabel=_NAMES.get(metric, metric.replace("_", " ")))
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25, linewidth=0.6)
            axes.legend()
    return figure

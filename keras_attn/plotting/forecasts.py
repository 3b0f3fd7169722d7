"""Forecasts with their intervals, errors by horizon, and where a forecaster looked."""

import re
from collections.abc import Sequence
from math import ceil
from typing import Any

import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError, listed
from keras_attn.plotting.style import Figure, class_colours, figure_of, panels

_MOST_PANELS, _MOST_COLUMNS = 12, 15
_QUANTILE = re.compile(r"(.*)_q([\d.]+)")


def forecast(
    history: pd.DataFrame,
    forecast: pd.DataFrame,
    path: FilePath | None = None,
    *,
    targets: Sequence[str] | None = None,
    axes: Any = None,
) -> Figure:
    """Draw each target's past, and its forecast with the interval between the outer quantiles.

    Args:
        history: The observed values, from the model's `observed`. Any that reach into the forecast
            are drawn there too.
        forecast: From the model's `forecast`.
        path: Where to save the picture.
        targets: Those to draw. By default all, and in any case at most 12 panels.
        axes: One for each series and target, to draw into.

    Returns:
        The figure.

    Raises:
        InputError: If either table lacks a target or the time.
    """
    bands: dict[str, dict[float, str]] = {}
    for name in forecast.columns:
        if (found := _QUANTILE.fullmatch(name)) and found[1] in forecast:
            bands.setdefault(found[1], {})[float(found[2])] = name
    # The time is the last column before the values, which are the only floats but for it.
    first = next((n for n, x in enumerate(forecast) if n and forecast[x].dtype.kind == "f"), 1)
    *series, time = forecast.columns[:first]
    quantiles = {name for band in bands.values() for name in band.values()}
    targets = targets or [name for name in forecast.columns[first:] if name not in quantiles]
    if missing := [x for x in (*series, time, *targets) if x not in history or x not in forecast]:
        raise InputError(f"Both tables must have the column {missing[0]!r}.")
    groups = forecast.groupby(series, sort=False) if series else [((), forecast)]
    shown = [(key, rows, name) for key, rows in groups for name in targets][:_MOST_PANELS]
    across, colour = 1 + (len(shown) > 3), class_colours(1)[0]
    size = 3 + 4 * across, 0.5 + (2.6 if len(shown) == 1 else 1.8) * ceil(len(shown) / across)
    with panels(axes, size, path, len(shown), across) as drawn:
        for panel, (key, rows, name) in zip(drawn, shown, strict=True):
            past = history[(history[series] == [*key]).all(axis=1)].sort_values(time)
            times, later = _on_the_clock(past[time]), _on_the_clock(rows[time])
            is_near = (times < later.iloc[0]).iloc[::-1].cumsum() <= max(3 * len(rows), 36)
            is_near &= times <= later.iloc[-1]
            panel.plot(times[is_near], past[name][is_near], "0.25", lw=1, label="observed")
            marker = "." if len(rows) < 4 else None
            panel.plot(later, rows[name], color=colour, lw=1.4, marker=marker, label="forecast")
            if band := {50.0: name} | bands[name] if name in bands else None:
                low, high = min(band), max(band)
                ends, label = (rows[band[low]], rows[band[high]]), f"{low:g}% to {high:g}% quantile"
                draw = panel.fill_between if len(rows) > 1 else panel.vlines
                draw(later, *ends, color=colour, alpha=0.22, lw=8 * (len(rows) == 1), label=label)
            panel.set(ylabel=name, title=listed(key))
            _tidy(panel)
            _label_times(panel, later)
        if axes is None:
            handles = drawn[0].get_legend_handles_labels()
            figure_of(drawn[0]).legend(*handles, loc="outside upper center", ncols=3)
        else:
            drawn[0].legend()
    return figure_of(drawn[0])


def errors_by_horizon(
    errors: pd.DataFrame, path: FilePath | None = None, *, ax: Any = None
) -> Figure:
    """Draw how each method's error grows with the number of steps ahead.

    Args:
        errors: The `by_horizon` of a model's `backtest`.
        path: Where to save the picture.
        ax: The axes to draw into.

    Returns:
        The figure.
    """
    with panels(ax, (5.6, 3), path) as (panel,):
        for (name, values), colour in zip(
            errors.items(), class_colours(errors.shape[1]), strict=True
        ):
            style = {
                "lw": 2 if name == "model" else 1.1,
                "marker": "." if len(errors) < 30 else None,
            }
            panel.plot(values, color=colour, label=str(name).replace("_", " "), **style)
        panel.set(xlabel="steps ahead", ylabel="mean absolute error\n(standard deviations)")
        panel.set_ylim(0, 1.05 * errors.max(axis=None) or 1)
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        _tidy(panel)
    return figure_of(panel)


def forecast_weights(explanation: Any, path: FilePath | None = None, *, axes: Any = None) -> Figure:
    """Draw the weight of each past step, of each lag and of each column.

    Args:
        explanation: From a model's `explain`. Its 15 heaviest columns are drawn.
        path: Where to save the picture.
        axes: Three, to draw into.

    Returns:
        The figure.
    """
    columns, colours = explanation.columns.nlargest(_MOST_COLUMNS)[::-1], class_colours(2)
    with panels(axes, (10, max(2.8, 0.9 + 0.2 * len(columns))), path, 3, 3) as found:
        steps, lags, bars = found
        steps.plot(explanation.steps, color=colours[0], lw=1.2, label="attention")
        steps.plot(explanation.linear, color=colours[1], lw=1, label="linear path", zorder=1.9)
        steps.set(title="Past steps", xlabel="steps before the forecast begins", ylabel="weight")
        steps.legend()
        lags.fill_between(explanation.lags.index, explanation.lags, step="mid", color=colours[0])
        lags.set(title="Attention by lag", xlabel="steps before the one that is forecast")
        for panel in (steps, lags):
            panel.invert_xaxis()
            panel.set_ylim(bottom=0)
            panel.locator_params(axis="x", integer=True)
            _tidy(panel)
        bars.barh(columns.index, columns, 0.7, color=colours[0])
        bars.set(title="Columns", xlabel="weight")
        bars.set_ylim(min(0, len(columns) - 4) - 0.6, len(columns) - 0.4)  # few bars stay thin
        bars.spines[["top", "right"]].set_visible(False)
    return figure_of(bars)


def _on_the_clock(times: pd.Series) -> pd.Series:
    return times.dt.tz_localize(None) if times.dtype.kind == "M" else times


def _label_times(panel: Any, times: pd.Series) -> None:
    from matplotlib import dates

    if times.dtype.kind == "M":
        panel.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        # The formatter's own label gives the last tick's month, which misdates the ticks before.
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
        days = (f"{day:%Y-%m-%d}" for day in dates.num2date(panel.dataLim.intervalx))
        panel.set_xlabel(" to ".join(dict.fromkeys(days)))
    else:
        panel.set_xlabel(times.name)


def _tidy(panel: Any) -> None:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25, linewidth=0.6)

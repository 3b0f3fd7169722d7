"""Backtest a forecaster on a table of time series, and forecast what comes next."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from keras_attn_recipes._runner import Recipe, flags, say
from keras_attn_recipes._runner.options import Run
from keras_attn_recipes._runner.tables import frame_as_csv, parse_types

import keras
import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.readers.frames import as_frame
from keras_attn.data.readers.headers import fold
from keras_attn.data.series.timeline import Timeline
from keras_attn.data.series.times import check_columns, with_named_columns
from keras_attn.errors import InputError, check_positive, listed
from keras_attn.models.forecasting.forecaster import LEARNING_RATE
from keras_attn.models.forecasting.origins import MissingFuture

_COVERAGE_SLACK = 0.1
_DEMO: Config = {"horizon": 14, "target": ("sales",), "known": ("promotion",)}
_OF_COLUMNS = ("time", "target", "known", "series", "drop")
_VALIDATION_SHARE, _TEST_SHARE = 0.1, 0.2
_LEAST_STEPS, _MOST_STEPS, _VALIDATION_BATCHES = 20, 150, 40


@dataclass(frozen=True)
class Options(Run):
    """Train a forecaster, score it on later rows beside three baselines, and forecast.

    With no --data it learns a generated series of daily sales.
    """

    data: str | None = None
    """A table with a row for each time, or for each time and series."""
    horizon: int | None = None
    """How many steps to forecast."""
    time: tuple[str, ...] = ()
    """The column of times, a date and a time of day, or a year, a month and so on. By default they
    are looked for."""
    target: tuple[str, ...] = ()
    """The columns to forecast. By default every column of numbers."""
    known: tuple[str, ...] = ()
    """The columns whose future values are known. Of any other, only the past is seen."""
    series: tuple[str, ...] = ()
    """The columns that tell several series apart."""
    drop: tuple[str, ...] = ()
    """Columns to leave out."""
    type: tuple[str, ...] = ()
    """COLUMN=KIND, where a guess is wrong. The kinds are number, category, boolean, date-dmy and
    date-mdy."""
    time_zone: str | None = None
    """The clock that the times follow, such as Europe/Paris."""
    split: tuple[int, int, int] | None = None
    """The rows of training, validation and the test, in order of time. With several series, their
    distinct times. By default 70%, 10% and 20%."""
    test: str | None = None
    """Later rows to be scored on, in place of the last part of --data."""
    input: str | None = None
    """The past to forecast from. By default --data."""
    future: str | None = None
    """The known columns of the steps to forecast. By default the last rows whose targets are
    empty."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether a table's first row names its columns."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """A table's decimal mark, where its cells do not show what 1,234 means."""
    encoding: str | None = None
    """Needed unless text files are UTF-8, UTF-16 or Windows-1252."""

    context: int | None = None
    """How many past steps a forecast sees. By default four horizons or three seasons, up to 512."""
    season: int | None = None
    """The steps that the seasonal naive forecast repeats. By default a day, a week or a year."""
    quantiles: tuple[float, ...] = (0.1, 0.9)
    """Those to forecast beside the median."""
    minimum: float | None = None
    """No forecast lies below this, such as 0 for sales."""
    units: int = 32
    """Width of the network."""
    heads: int = 2
    """The heads of the attention over past steps."""
    score: str = "scaled_dot"
    """A registered score; see `keras-attn list`."""
    alignment: str = "soft"
    """A registered alignment."""
    attention: bool = True
    """Attend over the columns and the past steps. Without it, only known columns count."""
    dropout: float = 0.1
    """The rate before the network's last layer."""
    steps: int | None = None
    """Batches in an epoch. By default each window three times, but from 20 to 150."""
    batch_size: int | None = None  # type: ignore[assignment]
    """Windows in a batch. By default 64, divided by the number of targets."""
    epochs: int = 6
    learning_rate: float = LEARNING_RATE
    """Adam's peak learning rate. It falls to 0 in each epoch, and each peak is a tenth lower."""

    with_model = ("future", "header", "decimal")
    for_new_model = (*Run.for_new_model, *_OF_COLUMNS, "horizon", "type", "time_zone", "context")
    for_new_model += ("season", "quantiles", "minimum", "units", "heads", "score", "alignment")
    for_new_model += ("attention", "dropout")

    def idle(self) -> flags.Idle:
        of_attention = ("heads", "score", "alignment")
        idle = flags.unless(self.attention, "--no-attention is given", *of_attention)
        return (
            idle
            | flags.unless(not self.model or self.input, "there is no --input", "future")
            | super().idle()
        )

    def check(self) -> None:
        super().check()
        check_positive(**self.pick("horizon", "context", "season", "steps"))
        if self.model and not (self.input or self.test):
            raise InputError("--model needs --input to forecast from, or --test to be scored on.")
        if self.data and not (self.horizon or self.init):
            raise InputError("Give --horizon, the number of steps to forecast.")
        if self.split and self.test and self.split[2]:
            raise InputError("--test is the test set, so the last number of --split must be 0.")


class Span(NamedTuple):
    """Rows to forecast, and those before them."""

    frame: pd.DataFrame
    history: pd.DataFrame | None = None


class Request(NamedTuple):
    """What to forecast from, and what to draw beside the forecast."""

    past: pd.DataFrame
    future: pd.DataFrame | None
    observed: pd.DataFrame


class Forecast(Recipe):
    name, model_class = "forecast", ka.Forecaster
    outputs = ("forecast.csv", "forecast.png", "errors.png", "weights.png")
    monitor = ("val_loss",)
    options: Options
    table: pd.DataFrame | None = None
    held_test: Span | None = None

    def read_table(self, path: str) -> pd.DataFrame:
        options = self.options
        given = {
            "header": flags.ANSWERS[options.header],
            "decimal": flags.DECIMALS[options.decimal],
        }
        names = [x for flag in _OF_COLUMNS for x in getattr(options, flag)]
        table = self.schema.open(path, {}, names, encoding=options.encoding, **given)
        self.schema.assign(table, {})
        frame = with_named_columns(as_frame(table))
        saved = {fold(name): name for name in self.schema.columns}
        return frame.rename(columns=lambda name: saved.get(fold(name), name))

    def read_training(self) -> pd.DataFrame:
        self.table = self.read_table(self.options.data) if self.options.data else self.demo()
        return self.table

    def demo(self) -> pd.DataFrame:
        self.take_defaults(_DEMO)
        table = ka.data.generate_sales()
        table.loc[table.index[-_DEMO["horizon"] :], ["sales", "searches", "rain"]] = np.nan
        return table

    def columns(self, given: Any) -> list[str]:
        """Return the table's own names for those of a flag, which may be in any case."""
        assert self.table is not None
        names = {fold(name): name for name in self.table.columns}
        return [name if name in self.table else names.get(fold(name), name) for name in given]

    @property
    def types(self) -> dict[str, str]:
        types = parse_types(self.options.type)
        return dict(zip(self.columns(types), types.values(), strict=True))

    def split(self, table: pd.DataFrame) -> tuple[Span, Span]:
        options = self.options
        if self.model:
            encoder, horizon = self.model.encoder, self.model.horizon
            timeline, targets, known = encoder.timeline, encoder.targets, encoder.known
        else:
            time, targets, known, series, _ = (
                self.columns(getattr(options, x)) for x in _OF_COLUMNS
            )
            timeline = Timeline.from_frame(table, time, series, options.time_zone, self.types)
            horizon = options.horizon
        self.timeline = timeline
        check_columns(table, [*targets, *known])
        # Last rows with no target hold the future, and belong to no part.
        values = (
            table[targets]
            if targets
            else table.drop(columns=[*timeline.time, *timeline.series, *known])
        )
        ranks = timeline.rank(table)
        count = 1 + max(ranks[values.notna().any(axis=1)], default=ranks.max())
        sizes = options.split or default_split(count, horizon, not options.test)
        if min(sizes[1], sizes[2] or horizon) < horizon:
            raise InputError(
                f"--split must give validation, and any test, at least the {horizon:,} rows of "
                f"--horizon. Received: {listed(sizes)}"
            )
        training, validation, test = (table.iloc[rows] for rows in timeline.split(table, sizes))
        self.held_test = Span(test, pd.concat([training, validation])) if len(test) else None
        self.sizes, self.unused = sizes, count - sum(sizes)
        return Span(training), Span(validation, training)

    def source(self, split: str) -> Any:
        return split == "test" and (self.options.test or self.held_test)

    def read(self, source: Any, split: str) -> Span:
        span = source if isinstance(source, Span) else Span(self.read_table(source), self.table)
        self.model.batches(span.frame, history=span.history)  # refuses bad rows before training
        return span

    def build(self, training: Span) -> ka.Forecaster:
        options = self.options
        columns: Config = {flag: self.columns(getattr(options, flag)) for flag in _OF_COLUMNS}
        columns["targets"], columns["time"] = columns.pop("target"), self.timeline.time
        types = self.types
        if (day_first := self.timeline.day_first) is not None:  # which only later rows may show
            types[self.timeline.time[0]] = "date-dmy" if day_first else "date-mdy"
        settings = options.pick("horizon", "context", "season", "time_zone", "quantiles", "minimum")
        settings |= options.pick("units", "score", "alignment", "attention", "dropout", "seed")
        model = ka.Forecaster.from_frame(
            training.frame, **columns, types=types, num_heads=options.heads, **settings
        )
        self.describe(model, training.frame)
        return model

    def describe(self, model: ka.Forecaster, frame: pd.DataFrame) -> None:
        encoder, timeline = model.encoder, model.encoder.timeline
        groups = {
            "time": timeline.time or ["none, so each row is one step"],
            "series": timeline.series,
            "targets": encoder.targets,
            "past only": encoder.past,
            "known ahead": [*encoder.known, *encoder.cycles],
            "left out": [
                x for x in frame if x not in (*timeline.time, *timeline.series, *encoder.columns)
            ],
        }
        what = "{:,} to train on, {:,} to validate on and {:,} to test on".format(*self.sizes)
        if self.unused > 0:
            what += f", which leaves {self.unused:,} only to forecast from"
        self.schema.report += [
            f"read {self.options.data or 'a generated series'}: steps of {encoder.step}, {what}",
            *(f"  {group}: {listed(names, 12)}" for group, names in groups.items() if names),
            f"  horizon {model.horizon:,}, context {model.context:,}, season {model.season:,}",
        ]

    def read_inputs(self) -> Request | None:
        options, model = self.options, self.model
        past = self.read_table(options.input) if options.input else self.table
        if past is None:
            return None
        if options.test and not options.input:
            past = pd.concat([past, self.read_table(options.test)])
        future = self.read_table(options.future) if options.future else None
        try:
            model._windowing.check_future(model._windowing.after(past, future))
        except MissingFuture as error:
            if options.input or options.future:
                raise
            say(
                f"warning: {flags.name_flags(error, options)} Without them, forecast.csv is for "
                f"the table's last {model.horizon:,} steps."
            )
            earlier, last = model._windowing.hold_back(past)
            return Request(earlier, last, past)
        return Request(past, future, past)

    @property
    def prints_results(self) -> bool:
        return bool(self.options.input)

    def train(self, training: Span, validation: Span) -> None:
        options, model = self.options, self.model
        batches = model.batches(training.frame, options.batch_size)
        batches.steps = options.steps or int(np.clip(3 * len(batches), _LEAST_STEPS, _MOST_STEPS))
        size = batches.batch_size
        held = model.batches(
            validation.frame,
            size,
            history=validation.history,
            shuffle=False,
            limit=size * _VALIDATION_BATCHES,
        )
        # The best epoch may be the first, so each one ends with its weights settled.
        rate = keras.optimizers.schedules.CosineDecayRestarts(
            options.learning_rate, len(batches), t_mul=1.0, m_mul=0.9
        )
        model.compile(keras.optimizers.Adam(rate, global_clipnorm=1.0))
        say(f"{len(batches.windows):,} windows, in epochs of {len(batches):,} batches of {size:,}")
        data = {"data": [x.windows.grid.values for x in (batches, held)]}
        self.fit(batches, held, data)
        self.model.calibrate(*validation)
        if self.model.trust < 1:
            say(f"validation is best with {self.model.trust:.0%} of the network's correction")
        with self.folder.writing("model.keras") as path:
            self.model.save(path)

    def evaluate(self, span: Span) -> Config:
        result = self.model.backtest(*span)
        if not self.source("test"):
            say("there is no test set, so these figures are of the rows that chose the epoch")
        if span.history is None:
            say(
                "--test has no earlier rows, so its first steps are only context, and windows "
                f"before step {self.model.context:,} see less of it than in training"
            )
        metrics = result.metrics
        say(f"errors over {metrics['windows']:,} windows, in standard deviations:")
        for name, own in {"model": metrics, **metrics["baselines"]}.items():
            say(f"  {name.replace('_', ' '):<16}MSE {own['mse']:.3f}  MAE {own['mae']:.3f}")
        for measure in ("mae", "mse"):
            better = [
                x for x, own in metrics["baselines"].items() if own[measure] < metrics[measure]
            ]
            if better:
                names = listed(name.replace("_", " ") for name in better)
                say(f"warning: by {measure.upper()}, the model loses to: {names}")
        if "coverage" in metrics:
            self.report_coverage(metrics["coverage"])
        self.folder.draw("errors.png", ka.plotting.errors_by_horizon, result.by_horizon)
        if self.model.has_attention:
            weights = self.model.explain(span.frame, history=span.history)
            self.folder.draw("weights.png", ka.plotting.forecast_weights, weights)
        return metrics

    def report_coverage(self, coverage: float) -> None:
        wanted = max(self.model.quantiles) - min(self.model.quantiles)
        found = f"the {wanted:.0%} interval holds {coverage:.0%} of the values"
        is_narrow = coverage < wanted - _COVERAGE_SLACK
        say(f"warning: {found}, so it understates the uncertainty" if is_narrow else found)

    def predict(self, request: Request) -> None:
        model, folder = self.model, self.folder
        forecast = model.forecast(request.past, request.future)
        text = frame_as_csv(forecast, index=False, float_format="%.7g")
        folder.write_text("forecast.csv", text)
        print(text if self.prints_results else "", end="")
        folder.draw(
            "forecast.png", ka.plotting.forecast, model.observed(request.observed), forecast
        )
        if self.options.model and not self.options.test and model.has_attention:
            folder.draw(
                "weights.png",
                ka.plotting.forecast_weights,
                model.explain(request.past, request.future),
            )


def default_split(count: int, horizon: int, has_test: bool) -> tuple[int, int, int]:
    """Give validation and the test their shares of the times, and at least a horizon each."""
    validation = max(horizon, round(_VALIDATION_SHARE * count))
    test = max(horizon, round(_TEST_SHARE * count)) if has_test else 0
    if (training := count - validation - test) < (least := horizon + max(2, (horizon + 1) // 2)):
        raise InputError(
            f"The series is too short: it has {count:,} times, and --horizon {horizon} needs at "
            f"least {least + horizon * (1 + has_test):,} to train, validate and test on."
        )
    return training, validation, test


main = Forecast.main

if __name__ == "__main__":
    main()

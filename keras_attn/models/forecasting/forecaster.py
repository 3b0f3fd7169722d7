"""A forecaster of time series, with attention over past steps and over columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from keras import ops, tree

from keras_attn import registry
from keras_attn._core.batch import batch_mean
from keras_attn._core.plugin import config_of
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.alignments import Alignment
from keras_attn.data.series.encoder import SeriesEncoder
from keras_attn.data.series.timeline import Names, Timeline
from keras_attn.data.series.times import with_named_columns
from keras_attn.data.series.windows import WindowBatches, Windows
from keras_attn.errors import InputError, check_choice, check_positive, check_rate
from keras_attn.layers.attention.multi_head import MultiHead
from keras_attn.models.base import Model, input_spec
from keras_attn.models.fit_arguments import Data, refuse
from keras_attn.models.forecasting import backtest, explanation
from keras_attn.models.forecasting.network import ForecastNetwork
from keras_attn.models.forecasting.objective import Targets, as_targets, pinball_loss
from keras_attn.models.forecasting.origins import TooShort, Windowing
from keras_attn.models.forecasting.quantiles import (
    Scored,
    as_columns,
    best_trust,
    widening,
    with_median,
)
from keras_attn.models.forecasting.window import CORRECTIONS, WindowForecast
from keras_attn.models.objective import gradient_only, sum_losses
from keras_attn.scores import Score

LEARNING_RATE = 0.003
_SEQUENCES = 64  # in a batch: each target of each window is one
_MOST_CONTEXT, _MOST_EXPLAINED, _MOST_CALIBRATED = 512, 1024, 2048


@registry.register("model", "forecaster")
class Forecaster(Model):
    """Forecasts several steps of one or many series, with quantiles. Make one with `from_frame`.

    Each window is normalized by its own mean and deviation. A linear path forecasts each target
    from its own past, and a network that attends over the columns and the past steps corrects it.

    ```python
    frame = ka.data.generate_sales(200)
    model = ka.Forecaster.from_frame(frame, horizon=7, targets=["sales"], units=8)
    model.compile()
    model.fit(model.batches(frame), verbose=0)
    assert [*model.forecast(frame)] == ["date", "sales", "sales_q10", "sales_q90"]
    ```

    Args:
        encoder: The roles of the table's columns, and their scaling.
        horizon: How many steps to forecast.
        context: How many past steps a forecast sees.
        season: The steps in a season. The seasonal naive baseline repeats one, and its error in
            the context scales the interval.
        quantiles: Those to forecast beside the median. They never cross.
        minimum: No forecast or quantile lies below this, such as 0 for sales.
        units: Width of the network, an even number.
        num_heads: The heads of the attention over past steps.
        score: A registered name or a `Score`, for both attentions.
        alignment: A registered name or an `Alignment`. A local one applies to the steps alone.
        attention: If false, the network sees only the known columns and the linear forecast.
        dropout: The rate before the network's last layer.
        seed: Fixes the dropout and the order of the batches.
        **kwargs: Arguments of `keras.Model`, such as `name` and `dtype`.

    Raises:
        InputError: If a size is not positive, or a quantile is not between 0 and 1.
    """

    def __init__(
        self,
        encoder: SeriesEncoder,
        horizon: int,
        context: int,
        season: int = 1,
        *,
        quantiles: Sequence[float] = (0.1, 0.9),
        minimum: float | None = None,
        units: int = 32,
        num_heads: int = 2,
        score: str | Score = "scaled_dot",
        alignment: str | Alignment = "soft",
        attention: bool = True,
        dropout: float = 0.1,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        # 16 bits would round the values before the window's mean is taken from them.
        super().__init__(**{**kwargs, "autocast": False})
        check_positive(horizon=horizon, context=context, season=season, units=units)
        check_positive(num_heads=num_heads)
        check_rate(dropout=dropout)
        if units % 2:
            raise InputError(f"`units` must be even. Received: {units}")
        self.encoder, self.horizon, self.context, self.season = encoder, horizon, context, season
        self.quantiles, self.minimum = with_median(quantiles), minimum
        self.seed, self._median = integer_seed(seed), self.quantiles.index(0.5)
        self._windowing = Windowing(encoder, context, horizon)
        options = {"seed": self.seed, "dtype": self.dtype_policy}
        heads = MultiHead(num_heads, None, score, alignment=alignment, **options)
        self._settings: Config = {"units": units, "num_heads": num_heads, "dropout": dropout}
        self._settings |= {name: heads.get_config()[name] for name in ("score", "alignment")}
        self._settings["attention"] = self.has_attention = attention
        sizes = (
            encoder.column_widths,
            len(encoder.targets),
            units,
            CORRECTIONS + len(self.quantiles) - 1,
        )
        network = ForecastNetwork(*sizes, heads if attention else None, dropout, **options)
        self.window = WindowForecast(network, self.quantiles, season)
        self.window.build(*(spec.shape for spec in self._input_specs()))
        self.built = True

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        horizon: int,
        time: Names = None,
        targets: Names = None,
        known: Names = None,
        series: Names = None,
        *,
        context: int | None = None,
        season: int | None = None,
        drop: Names = None,
        types: Mapping[Any, str] | None = None,
        time_zone: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Learn a table's step, columns and scales, and start the linear path as ridge regression.

        Args:
            frame: The training rows, in any order. Give it no row that will be tested on.
            horizon: How many steps to forecast.
            time: The column of times, a date and a time of day, or a year, a month and so on. By
                default those are looked for, also in the index. Without any, each row is a step.
            targets: The columns to forecast. By default every column of numbers.
            known: The columns whose future values will be given. Of any other, the past is seen.
            series: The columns that tell several series apart.
            context: By default four horizons or three seasons, within 512 steps and what fits.
            season: By default the steps in a day, a week or a year, whichever is the first to have
                several.
            drop: Columns to leave out. So are ids, text, other dates and row numbers.
            types: The types of any columns for which `TableEncoder`'s guess would be wrong.
            time_zone: The clock that the times follow, such as `"Europe/Paris"`.
            **kwargs: The further arguments of `Forecaster`.

        Returns:
            A model that is ready for `compile` and `fit`.

        Raises:
            InputError: If a column is missing, a time is repeated, the step is irregular, or the
                series is too short.
        """
        check_positive(horizon=horizon, context=context, season=season)
        frame, types = with_named_columns(frame), {str(k): v for k, v in (types or {}).items()}
        timeline = Timeline.from_frame(frame, time, series, time_zone, types)
        encoder = SeriesEncoder._from_frame(frame, timeline, targets, known, drop, types)
        season = season or encoder.step.season
        if context is None:
            length = max(track.positions[-1] + 1 for track in timeline.tracks(frame, encoder.step))
            wanted = min(max(4 * horizon, 3 * season, 32), max(_MOST_CONTEXT, horizon))
            context = int(max(min(wanted, (length - horizon) // 2), horizon, 2))
        windows = Windowing(encoder, context, horizon).within(frame)
        model = cls(encoder, horizon, context, season, **kwargs)
        model.window.linear.start_from_ridge(windows)
        return model

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        """Forecast encoded windows, in each series' standard deviations from its mean.

        Args:
            inputs: `(past, future)`, as `batches` makes them: (B, context, features) and
                (B, horizon, known features), with NaN in the gaps.
            training: Whether to apply dropout.

        Returns:
            The quantiles in rising order, (B, horizon, targets, quantiles).
        """
        return self.window(*inputs, training=training)[0]

    def batches(
        self,
        frame: pd.DataFrame,
        batch_size: int | None = None,
        *,
        history: pd.DataFrame | None = None,
        shuffle: bool = True,
        steps: int | None = None,
        limit: int | None = None,
    ) -> keras.utils.PyDataset:
        """Make every window that forecasts rows of `frame`. They share one array.

        Args:
            frame: The rows, in any order.
            batch_size: The windows in a batch. By default 64, divided by the number of targets.
            history: Earlier rows, which serve as context and are not forecast. Give the training
                rows here when `frame` is for validation.
            shuffle: Whether each epoch has another order.
            steps: The batches in an epoch. By default, as many as hold each window once.
            limit: Use only so many windows, drawn at random.

        Returns:
            A data set of `((past, future), targets)`, where the targets are (B, horizon, targets).

        Raises:
            InputError: If a column is missing, the times do not keep the model's step, or no series
                is long enough.
        """
        check_positive(batch_size=batch_size, steps=steps, limit=limit)
        windows = self._windowing.within(frame, history)
        windows = windows.at_most(limit) if limit else windows
        return WindowBatches(windows, batch_size or self._batch_size, shuffle, steps, self.seed)

    @property
    def _batch_size(self) -> int:
        return -(-_SEQUENCES // len(self.encoder.targets))

    def compile(self, optimizer: Any = None, loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """Configure training, as in Keras. The built-in loss is the quantiles' pinball loss.

        Args:
            optimizer: By default Adam at 0.003, with a moving average of the weights.
            loss: Replaces the median's part of the loss. `"mse"` makes it a forecast of the mean.
            *args: Keras' further arguments. `metrics` judge the median, and skip the gaps.
            **kwargs: The same arguments, by name.
        """
        if optimizer is None:
            optimizer = keras.optimizers.Adam(LEARNING_RATE, global_clipnorm=1.0, use_ema=True)
        super().compile(optimizer, loss, *args, **kwargs)

    def _prepare_compile(self, options: Config) -> Config:
        if options["loss"] is None:
            refuse(
                self, "its built-in loss has one part.", loss_weights=options.get("loss_weights")
            )
        # Only a weighted metric learns where the gaps are.
        metrics = tree.flatten(
            [options.get(name) or [] for name in ("metrics", "weighted_metrics")]
        )
        return options | {"metrics": None, "weighted_metrics": metrics or None}

    def _prepare_data(self, x: Any, y: Any, sample_weight: Any) -> Data:
        if isinstance(x, pd.DataFrame | pd.Series):
            raise InputError("Give `model.batches(frame)`, or use `model.forecast(frame)`.")
        return super()._prepare_data(x, y, sample_weight)

    def _prepare_fit(self, options: Config) -> None:
        if isinstance(options["x"], WindowBatches):
            reason = (
                "windows overlap. Give `validation_data=model.batches(later, history=earlier)`."
            )
            refuse(self, reason, validation_split=options.get("validation_split") or None)
        self.window.calibrate()  # it suited the weights as they were

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Call the model in batches, as in Keras. `forecast` takes and gives a DataFrame instead.

        Args:
            x: What the model is called on, or its `batches`, which are then taken in order.
            *args: Keras' further arguments.
            **kwargs: The same arguments, by name.

        Returns:
            What `call` does.
        """
        self._prepare_data(x, None, None)
        if isinstance(x, WindowBatches):
            x = WindowBatches(x.windows, x.batch_size, False, None, 0)
        return super().predict(x, *args, **kwargs)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        targets = self._targets(y, sample_weight)
        loss = pinball_loss(targets, y_pred, self.quantiles, has_median=self.loss is None)
        if training:
            linear = targets.like(self.window.linear_forecast(x[0]))
            loss += gradient_only(targets.mean(ops.abs(linear - targets.values)))
        if self.loss is None:
            return loss + sum_losses(self.losses)
        # Under these weights, Keras' mean does not count the gaps.
        weights = targets.weights / ops.maximum(batch_mean(ops.mean(targets.is_real)), 1e-9)
        median = targets.like(y_pred[..., self._median])
        return loss + super().compute_loss(x, targets.values, median, weights, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        targets = self._targets(y, sample_weight)
        median = targets.like(y_pred[..., self._median])
        return super().compute_metrics(x, targets.values, median, targets.weights)

    def _targets(self, y: Tensor, sample_weight: Tensor) -> Targets:
        return as_targets(y, sample_weight, self.horizon * len(self.encoder.targets))

    def forecast(self, frame: pd.DataFrame, future: pd.DataFrame | None = None) -> pd.DataFrame:
        """Forecast the steps after the last row of each series.

        Args:
            frame: The past, of which the last `context` steps count.
            future: The time, any series and the known columns of the steps to come. Nothing else
                of it is read. Without it, they are `frame`'s last rows whose targets are empty.

        Returns:
            A row for each series and step: the series, the time, and for each target its median as
                `NAME` and its quantiles as `NAME_q10` and so on, in the target's own units.

        Raises:
            InputError: If a known column lacks future values, or as for `batches`.
        """
        windows = self._windowing.after(frame, future)
        self._windowing.check_future(windows)
        found = np.concatenate([*map(self._call_on, windows.chunks(self._batch_size))])
        mean, deviation = windows.scaling
        values = (mean[..., None] + deviation[..., None] * found).reshape(-1, *found.shape[2:])
        columns = as_columns(values, self.encoder.targets, self.quantiles).clip(self.minimum)
        return self._windowing.labels(windows).join(columns)

    def observed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Lay out a table's targets as `forecast` does its own, to join or to draw the two.

        Args:
            frame: The rows, in any order.

        Returns:
            A row for each series and step, gaps included: the series, the time and the targets.

        Raises:
            InputError: If a column is missing, or the times do not keep the model's step.
        """
        return self.encoder._observed(with_named_columns(frame))

    def _call_on(self, windows: Windows) -> np.ndarray:
        run = self._compiled("call", lambda *inputs: self(inputs, training=False))
        return ops.convert_to_numpy(run(*windows[:][0]))

    def _forecast_windows(self, windows: Windows) -> np.ndarray:
        found, (mean, deviation) = self._call_on(windows), windows.scaling
        if self.minimum is None:
            return found
        return np.maximum(found, ((self.minimum - mean) / deviation)[..., None].astype("float32"))

    def backtest(
        self, frame: pd.DataFrame, history: pd.DataFrame | None = None
    ) -> backtest.Backtest:
        """Score the forecast from every step of `frame`, beside three baselines. Gaps do not count.

        Args:
            frame: The rows to forecast, which training should not have seen.
            history: As for `batches`. Without it, the first rows are only context.

        Returns:
            The errors: in all, by the steps ahead, and by target.

        Raises:
            InputError: As for `batches`.
        """
        return backtest.score(
            self._windowing.within(frame, history, advise=True).chunks(self._batch_size),
            self._forecast_windows,
            self.window.linear.ridge_forecast,
            self.quantiles,
            self.season,
            self.encoder.targets,
        )

    def calibrate(self, frame: pd.DataFrame, history: pd.DataFrame | None = None) -> None:
        """Correct the model's overconfidence, on held-out rows.

        The network's correction of the linear path is scaled by the `trust`, from 0 to 1, that has
        the least absolute error. Then the interval between the outer quantiles is scaled until it
        holds its share of the values. There `history` counts as much as `frame`, since one span may
        be unusually calm or wild. Both are saved with the model, and the next `fit` undoes them.

        Args:
            frame: Rows that training has not seen.
            history: As for `batches`.

        Raises:
            InputError: As for `batches`.
        """
        spans = [self._windowing.within(frame, history, advise=True)]
        if history is not None:
            with suppress(TooShort):  # a history need only be long enough to be context
                spans.append(self._windowing.within(history))
        spans = [windows.at_most_sequences(_MOST_CALIBRATED) for windows in spans]

        def run(windows: Windows, trust: float) -> Scored:
            self.window.calibrate(trust)
            chunks = windows.chunks(self._batch_size)
            y = np.concatenate([chunk[:][1] for chunk in chunks])
            found = np.concatenate([*map(self._call_on, chunks)])
            return Scored(y[~np.isnan(y)], found[~np.isnan(y)], self.quantiles)

        trust = best_trust(run(spans[0], 0.0), run(spans[0], 1.0))
        self.window.calibrate(trust, widening([run(windows, trust) for windows in spans]))

    @property
    def trust(self) -> float:
        """The share of the network's correction that is applied, as `calibrate` chose it."""
        return float(self.window.trust.numpy())

    def explain(
        self,
        frame: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        history: pd.DataFrame | None = None,
        target: str | None = None,
    ) -> explanation.Explanation:
        """Say where the model looks: the weight of each past step, and of each column.

        Args:
            frame: The weights are averaged over a sample of its windows. If it is no longer than
                the context, or `future` is given, they are those of its `forecast`.
            future: As for `forecast`.
            history: As for `batches`.
            target: The target to explain. By default, the average over all.

        Returns:
            The weights, as pandas Series.

        Raises:
            InputError: If the model has no attention or no such target, or as for `batches`.
        """
        targets = self.encoder.targets
        if not self.has_attention:
            raise InputError("A model with `attention=False` has no weights to explain.")
        check_choice("target", target if target is None else str(target), (None, *targets))
        windows = self._windowing.to_explain(frame, future, history)
        chunks = windows.at_most_sequences(_MOST_EXPLAINED).chunks(self._batch_size)

        def summed_weights(*inputs: Tensor) -> tuple[Tensor, Tensor]:
            found = self.window(*inputs, return_weights=True, training=False)[1]
            steps = ops.mean(ops.cast(found.step_weights, "float32"), axis=1)
            steps = ops.reshape(steps, (-1, len(targets), self.horizon, self.context))
            columns = ops.cast(found.column_weights, "float32")
            return ops.sum(columns, axis=0), ops.sum(steps, axis=0)

        run = self._compiled("explain", summed_weights)
        weights = (tree.map_structure(ops.convert_to_numpy, run(*chunk[:][0])) for chunk in chunks)
        places = [n for n, name in enumerate(targets) if target is None or name == str(target)]
        return explanation.summarize(
            weights, places, self.encoder.columns, self.window.linear.kernel.numpy()
        )

    def _input_specs(self) -> list[keras.InputSpec]:
        return [
            input_spec("past", (self.context, self.encoder.width)),
            input_spec("future", (self.horizon, self.encoder.known_width)),
        ]

    def get_config(self) -> Config:
        names = ("encoder", "horizon", "context", "season", "quantiles", "minimum", "seed")
        return {**super().get_config(), **config_of(self, *names), **self._settings}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        encoder = keras.saving.deserialize_keras_object(config["encoder"])
        return super().from_config({**config, "encoder": encoder})

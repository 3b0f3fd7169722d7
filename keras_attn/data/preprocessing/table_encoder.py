"""Turning a DataFrame of numbers, categories, dates and text into an array, and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from keras_attn._core.arrays import as_array
from keras_attn._core.types import Config
from keras_attn.data.preprocessing.column_encoders import ENCODERS, DateColumn, NumberColumn
from keras_attn.data.preprocessing.column_types import KINDS, check_distinct_columns, infer_type
from keras_attn.data.preprocessing.scaling import Columns
from keras_attn.errors import InputError, check_choice, listed


@keras.saving.register_keras_serializable("keras_attn")
class TableEncoder:
    """Encodes a table for a map, a GAN or a VAE, which saves it. Make one with `from_frame`.

    Every column that is used has a variance of 1 in all, so a category weighs as much as one
    number, whatever its count of values.

    | Type | Told by | Features |
    | --- | --- | --- |
    | `number` | a numeric dtype, or mostly numbers | the number, or a duration's seconds |
    | `boolean` | a boolean dtype, or true and false, or yes and no | 0 or 1 |
    | `date` | a datetime dtype, or mostly dates | the time |
    | `text` | mostly distinct values of 4 words or more | TF-IDF of 64 words |
    | `id` | mostly distinct strings, or integers under a name such as `user_id` | none |
    | `empty` | no value at all | none |
    | `category` | anything else | one-hot, of up to 100 values; rarer ones share the last |

    ```python
    import pandas as pd

    frame = pd.DataFrame({"age": [31, 45, 27], "plan": ["free", "pro", "free"]})
    encoder = ka.TableEncoder.from_frame(frame)
    assert encoder.types == {"age": "number", "plan": "category"}
    assert encoder.decode(encoder.encode(frame)).equals(frame)
    ```

    Args:
        columns: The record of each column, as `get_config` saves it.
        scaling: The config of the features' `Columns`.
        fills_missing: As `from_frame` was given.

    Attributes:
        types: The type of each column that was not dropped, by its name.
        scaling: The names, means and scales of the features, as `Columns`.
    """

    def __init__(
        self, columns: Sequence[Config], scaling: Config, fills_missing: bool = False
    ) -> None:
        self.types = {column["name"]: column["type"] for column in columns}
        self._columns = [
            ENCODERS[column["type"]](**{key: x for key, x in column.items() if key != "type"})
            for column in columns
            if "dtype" in column  # which those that are left out lack
        ]
        self.scaling, self.fills_missing = Columns(**scaling), fills_missing

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        drop: Sequence[Any] = (),
        types: Mapping[Any, str] | None = None,
        *,
        fill_missing: bool = False,
    ) -> Self:
        """Learn a table's types, categories and scales.

        Args:
            frame: The training rows.
            drop: Columns to leave out.
            types: The types of any columns for which the guess would be wrong. `"date-dmy"` and
                `"date-mdy"` also say what 03/04/2024 means.
            fill_missing: For a GAN or a VAE, which takes no NaN. A missing value is encoded as the
                mean, and a column that has any gets a feature that marks them. Text is left out.

        Returns:
            The encoder.

        Raises:
            InputError: If a name or a type is unknown, a cell does not suit its column's type,
                dates are ambiguous, or no column can be used.
        """
        types, drop = dict(types or {}), [drop] if isinstance(drop, str) else drop
        columns = _by_name(frame, [*types, *drop])
        records, parts = [], []
        for name in (name for name in frame.columns if name not in drop):
            values = columns[str(name)]
            kind = types.get(name) or infer_type(name, values)
            check_choice("types", kind, (*KINDS, "empty"))
            kind, _, order = ("empty" if values.isna().all() else kind).partition("-")
            record = {"name": name if isinstance(name, str | int) else str(name), "type": kind}
            if kind in ENCODERS and not (kind == "text" and fill_missing):
                known = {"day_first": order == "dmy"} if order else {}
                column = ENCODERS[kind](record["name"], str(values.dtype), **known)  # type: ignore[arg-type]
                column.fit(values)
                column.marks_missing = fill_missing and bool(np.isnan(column.encode(values)).any())
                parts += [_measure(*block) for block in _blocks(column, values)]
                record |= asdict(column)
            records.append(record)
        keys = ("names", "means", "deviations", "ranges", "decimals")
        scaling = {key: [x for part in parts for x in getattr(part, key)] for key in keys}
        if not scaling["names"]:
            found = listed(f"{record['name']} ({record['type']})" for record in records)
            raise InputError(f"The table has no column to learn from, only: {found or 'none'}.")
        return cls(records, scaling, fill_missing)

    @classmethod
    def from_columns(cls, columns: Columns) -> Self:
        """Make the encoder of a table of numbers that has been measured already.

        Args:
            columns: Its names and scales, as in the `columns` of a GAN or a VAE.

        Returns:
            An encoder that fills missing values with the mean.
        """
        records = [{"name": name, "type": "number", "dtype": "float64"} for name in columns.names]
        return cls(records, columns.get_config(), fills_missing=True)

    @property
    def width(self) -> int:
        """The number of features, D."""
        return len(self.scaling.names)

    @property
    def used_types(self) -> dict[Any, str]:
        """The types of the columns that have features, which every frame to encode must have."""
        return {x.name: self.types[x.name] for x in self._columns if x.feature_names}

    @property
    def feature_columns(self) -> list[Any]:
        """The name of the column from which each feature comes."""
        return [
            x.name for x in self._columns for _ in range(len(x.feature_names) + x.marks_missing)
        ]

    def set_date_order(self, column: Any, day_first: bool) -> None:
        """Say what 03/04/2024 means in the frames that are encoded from now on.

        Args:
            column: The name of a column of dates.
            day_first: Whether it is the 3rd of April. A column that shows its own order keeps it.

        Raises:
            InputError: If there is no such column of dates.
        """
        dates = {x.name: x for x in self._columns if isinstance(x, DateColumn)}
        check_choice("column", column, tuple(dates))
        dates[column].day_first = day_first

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode rows. Columns are matched by name, and any others are ignored.

        Args:
            frame: The rows. A category that training did not see counts as a rare one if there
                were any, and otherwise as none of the categories, with a warning.

        Returns:
            (n, D) in float32, standardized, with NaN in the features of a missing value.

        Raises:
            InputError: If a column is missing, or a cell does not suit its column's type.
        """
        scaled = self.scaling.scaler.transform(self.features(frame))
        return np.nan_to_num(scaled, copy=False) if self.fills_missing else scaled

    def decode(self, x: Any, clip: bool = False) -> pd.DataFrame:
        """Undo `encode`. float32 keeps about 7 digits of a value's distance from its column's mean.

        Args:
            x: (n, D), from `encode` or from a model.
            clip: Keep numbers and dates within the training range, as for generated rows.

        Returns:
            The columns in the user's names, units and dtypes, with numbers rounded as they were.
                Ids and texts cannot be decoded, and are left out.

        Raises:
            InputError: If `x` is not (n, D).
        """
        x = np.asarray(as_array(x), "float64")
        if x.ndim != 2 or x.shape[1] != self.width:
            raise InputError(f"Expected encoded rows of (n, {self.width}). Received: {x.shape}")
        return self.from_features(self.scaling.scaler.inverse_transform(x), clip)

    def features(self, frame: pd.DataFrame, dtype: str | None = None) -> np.ndarray:
        """Do what `encode` does before it scales. A map's `codebook` is in these terms.

        Args:
            frame: As for `encode`.
            dtype: By default float64, or for a table of many categories perhaps float32.

        Returns:
            (n, D), with numbers in their units, categories as 0 or 1, and dates in years.

        Raises:
            InputError: As for `encode`.
        """
        columns, scaler = _by_name(frame, [*self.used_types]), self.scaling.scaler
        # One-hot features are many, so they take half the memory where the numbers allow it.
        is_coarse = (
            self.width > 2 * len(columns)
            and (np.abs(scaler.mean) < 100 * self.scaling.scales).all()
        )
        dtype = dtype or ("float32" if is_coarse else "float64")
        found, start = np.empty((len(frame), self.width), dtype), 0
        for column in (column for column in self._columns if column.feature_names):
            for names, block in _blocks(column, columns[str(column.name)]):
                found[:, start : start + len(names)], start = block, start + len(names)
        return found

    def from_features(self, features: np.ndarray, clip: bool = False) -> pd.DataFrame:
        """Undo `features`, as for a map's prototypes.

        Args:
            features: (n, D).
            clip: As for `decode`.

        Returns:
            As from `decode`.
        """
        found, start, scaling = {}, 0, self.scaling
        for column in self._columns:
            kind, stop = self.types[column.name], start + len(column.feature_names)
            block = np.array(features[:, start:stop], "float64")
            if clip and kind in ("number", "date"):
                block = block.clip(min(scaling.ranges[start]), max(scaling.ranges[start]))
            if kind == "number":
                block = block.round(scaling.decimals[start]) + 0.0  # which turns -0 into 0
            if column.marks_missing:
                block[features[:, stop] > 0.5] = np.nan
            if kind != "text":
                found[column.name] = column.decode(block)
            start = stop + column.marks_missing
        return pd.DataFrame(found)

    def get_config(self) -> Config:
        learned = {column.name: asdict(column) for column in self._columns}
        columns = [
            {"name": name, "type": x, **learned.get(name, {})} for name, x in self.types.items()
        ]
        scaling = self.scaling.get_config()
        return {"columns": columns, "scaling": scaling, "fills_missing": self.fills_missing}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)


def _by_name(frame: Any, needed: Sequence[Any]) -> dict[str, pd.Series]:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame. Received: {type(frame).__name__}")
    columns = {str(name): values for name, values in frame.reset_index(drop=True).items()}
    check_distinct_columns(frame)
    if missing := [name for name in needed if str(name) not in columns]:
        raise InputError(f"The table has no column {missing[0]!r}, only: {listed(columns, 30)}.")
    return columns


def _blocks(column: NumberColumn, values: pd.Series) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield a column's features with their names, and then any mark of its missing values."""
    yield column.feature_names, (block := column.encode(values))
    if column.marks_missing:
        yield [f"{column.name} is missing"], np.isnan(block[:, :1])


def _measure(names: list[str], block: np.ndarray) -> Columns:
    found = Columns.from_rows(block, names)
    found.deviations = [float(np.linalg.norm(found.deviations))] * len(names)
    return found

"""From a table to the model's features and back. A date is a year with a fraction."""

import numpy as np
import pandas as pd
from description import DESCRIPTION

TABLE = DESCRIPTION["table"]
MEANS, SCALES = np.array(TABLE["means"]), np.array(TABLE["scales"])
EPOCH, YEAR = pd.Timestamp(0, tz="UTC"), pd.Timedelta(seconds=31_556_952)
TRUTHS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}


def read(file: str) -> pd.DataFrame:
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def as_times(cells: pd.Series, day_first: bool | None) -> pd.Series:
    is_iso = cells.dropna().astype(str).str.match(r"\d{4}").all()
    return pd.to_datetime(cells, format="mixed", dayfirst=bool(day_first) and not is_iso, utc=True)


def features(frame: pd.DataFrame) -> np.ndarray:
    """Return the unscaled features, with NaN for a gap."""
    blocks = []
    for column in TABLE["columns"]:
        kind, known = column["type"], column.get("values", [])
        cells = frame[column["name"]].astype(object).fillna("").astype(str).str.strip()
        is_gap = (cells.str.lower().isin(TABLE["gaps"]) & ~cells.isin(known)).to_numpy()
        if kind == "category":
            places = pd.Index(known).get_indexer(cells.where(cells.isin(known), cells.map(_whole)))
            block = np.eye(len(known) + 1)[places, : len(known) + column["has_other"]]
        elif kind == "text":
            from words import tf_idf

            block = tf_idf(cells.tolist(), column)
        elif kind == "date":
            block = 1970 + (as_times(cells.mask(is_gap), column["day_first"]) - EPOCH) / YEAR
        elif kind == "boolean":
            block = cells.mask(is_gap, "0").str.lower().map(_whole).map(TRUTHS.__getitem__)
        else:
            block = pd.to_numeric(cells.mask(is_gap))
        block = np.asarray(block, float).reshape(len(frame), -1)
        blocks.append(np.where(is_gap[:, None], np.nan, block))
    return np.hstack(blocks)


def _whole(cell: str) -> str:
    return cell.removesuffix(".0")


def from_features(values: np.ndarray) -> pd.DataFrame:
    """Turn unscaled features into rows, within the ranges of the training table."""
    found = {}
    ends = [column["first_feature"] for column in TABLE["columns"][1:]]
    for column, block in zip(TABLE["columns"], np.split(values, ends, axis=1), strict=True):
        kind, number = column["type"], pd.Series(block[:, 0].clip(*column["range"]))
        if kind == "category":
            names = [*column["values"], *["(other)"] * column["has_other"]]
            cells = pd.Series(np.take(names, block[:, : len(names)].argmax(axis=1)))
        elif kind == "boolean":
            cells = pd.Series(np.take(column["spellings"], block[:, 0] > 0.5))
        elif kind == "date":
            cells = (EPOCH + (number - 1970) * YEAR).dt.round(column["unit"]).dt.tz_localize(None)
        else:
            cells = number.round(column["decimals"]) + 0.0
            cells = cells if column["decimals"] else cells.astype("Int64")
        found[column["name"]] = cells.mask(column["marks_missing"] & (block[:, -1] > 0.5))
    return pd.DataFrame(found)

"""The method of a map that describes its segments, in figures and in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from keras_attn.data.preprocessing.tfidf import TfIdf, distinctive_words
from keras_attn.data.preprocessing.typed_columns import table_of, typed_columns
from keras_attn.errors import InputError
from keras_attn.models.som import analysis, inputs, search
from keras_attn.models.som.segmentation import group_means

if TYPE_CHECKING:
    from keras_attn.models.som.base import PrototypeModel

_LEAST_EFFECT = 0.25  # standard deviations; a smaller difference is not worth a mention
_LEAST_SHARE = 0.2  # of a segment's rows, for a category to describe it
_MOST_TRAITS, _TYPICAL_ROWS, _WORDS = 4, 3, 8


class Trait(NamedTuple):
    """How a segment differs from the whole table in one column."""

    segment: int
    effect: float  # the difference of the means, in the whole column's standard deviations
    text: str


class Summary(NamedTuple):
    figures: dict[str, Any]  # each has a value for each segment, or one for all
    traits: list[Trait]


def profile(
    self: "PrototypeModel",
    x: Any,
    table: Any = None,
    *,
    texts: Iterable[str] | None = None,
    stop_words: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Describe each segment beside the whole table, also by columns that training did not use.

    | Column | Meaning |
    | --- | --- |
    | `rows`, `share` | the segment's size |
    | `description` | up to four columns that set it apart, with the greatest difference first |
    | `words` | where there are texts, the words that set it apart |
    | `typical rows` | the index of the three rows that are nearest to its centre |
    | `NAME: mean`, `NAME: overall mean` | of a number or a date; of a boolean, the share of yes |
    | `NAME: commonest`, `NAME: share`, `NAME: overall share` | a category's commonest value |

    Args:
        x: The rows.
        table: The columns to describe them by, with a row for each. By default, `x` itself.
        texts: A text for each row. By default `x` if it is texts, or else the first text column.
        stop_words: For a map with no `vectorizer`, words to leave out, as for `TfIdf`.

    Returns:
        A DataFrame with a row for each segment.

    Raises:
        InputError: If `segment` has not been called, or `table` has another number of rows.
    """
    if self.segments is None:
        raise InputError("The map has no segments yet. Call `segment()` first.")
    if self.vectorizer is not None and stop_words is not None:
        raise InputError("This map has its own words. Give `stop_words` to `TfIdf.from_texts`.")
    units, errors = self._search(search.nearest, x)
    cells, index = np.array([*self.segments]), pd.RangeIndex(max(self.segments) + 1, name="segment")
    groups = np.where(np.isnan(errors), -1, cells[units])
    frame = table_of(x, table, self.columns, len(units))
    columns = typed_columns(frame, self.table_encoder)
    summaries = [
        _SUMMARIES[kind](name, kind, values, groups)
        for name, (kind, values) in columns.items()
        if kind in _SUMMARIES and values.notna().any()
    ]
    sizes = np.bincount(groups[groups >= 0], minlength=len(index))
    found: dict[str, Any] = {"rows": sizes, "share": sizes / max(1, sizes.sum())}
    found["description"] = [*_descriptions(summaries, index)]

    if texts is None:
        own = (values.fillna("").map(str) for kind, values in columns.values() if kind == "text")
        texts = x if not hasattr(x, "columns") and inputs.is_text(x) else next(own, None)
    if texts is not None:
        words = _words(self, [*texts], groups, stop_words)
        found["words"] = [", ".join(words.get(segment, ())) for segment in index]

    # A row with gaps is near to everything, so it is the last to be called typical.
    used = [columns[name][1] for name in {*map(str, self._feature_columns())} & columns.keys()]
    gaps = sum((values.isna().to_numpy() for values in used), np.zeros(len(units)))
    order = np.lexsort((_distances_from_centre(self, cells, units, errors), gaps))
    found["typical rows"] = [
        frame.index[order[groups[order] == segment][:_TYPICAL_ROWS]].tolist() for segment in index
    ]
    figures = {name: values for summary in summaries for name, values in summary.figures.items()}
    return pd.DataFrame(found | figures, index)


def _words(
    model: "PrototypeModel", texts: list[str], groups: np.ndarray, stop_words: Iterable[str] | None
) -> dict[int, list[str]]:
    if len(texts) != len(groups):
        raise InputError(
            f"Expected a text for each of {len(groups):,} rows. Received: {len(texts):,}"
        )
    try:
        vectorizer = model.vectorizer or TfIdf.from_texts(texts, stop_words=stop_words)
    except InputError:  # no word tells the texts apart, and the other columns still may
        return {}
    return distinctive_words(vectorizer, texts, groups, _WORDS)


def _distances_from_centre(
    model: "PrototypeModel", cells: np.ndarray, units: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """Estimate each row's squared distance from its segment's mean, by way of its BMU."""
    points = analysis.compared_prototypes(model.map)
    hits = np.bincount(units[~np.isnan(errors)], minlength=len(points))
    of_cells = np.square(points - group_means(points, hits, cells)[cells]).sum(axis=1)
    return of_cells[units] + (2 * errors if model.map.distance == "cosine" else np.square(errors))


def _descriptions(summaries: list[Summary], segments: Iterable[int]) -> Iterator[str]:
    traits = defaultdict(list)
    for trait in (trait for summary in summaries for trait in summary.traits):
        if trait.effect >= _LEAST_EFFECT:
            traits[trait.segment].append(trait)
    for segment in segments:
        strongest = sorted(traits[segment], key=lambda trait: -trait.effect)[:_MOST_TRAITS]
        yield "; ".join(trait.text for trait in strongest)


def _of_quantity(name: str, kind: str, values: pd.Series, groups: np.ndarray) -> Summary:
    means, overall = values.groupby(groups).mean().drop(-1, errors="ignore"), values.mean()
    low, high = ("early", "late") if kind == "date" else ("low", "high")
    spread, presence, traits = values.std(ddof=0), values.notna().groupby(groups).mean(), []
    for segment, mean in means.dropna().items() if values.nunique() > 1 else ():
        if kind == "boolean":
            text = f"{name} is yes for {mean:.0%} (against {overall:.0%})"
        else:
            level = high if mean > overall else low
            text = (
                f"{name} is {level} ({_rounded(mean, spread)} against {_rounded(overall, spread)})"
            )
        # A column says little about a segment in which few rows have a value.
        traits.append(Trait(segment, presence[segment] * abs(mean - overall) / spread, text))
    if kind == "date":
        means, overall = means.dt.round("s"), overall.round("s")
    return Summary({f"{name}: mean": means, f"{name}: overall mean": overall}, traits)


def _of_category(name: str, kind: str, values: pd.Series, groups: np.ndarray) -> Summary:
    overall, by_segment = values.value_counts() / len(values), values.groupby(groups)
    shares = by_segment.value_counts().div(by_segment.size(), level=0).drop(-1, errors="ignore")
    shares = shares[shares > 0].sort_values(ascending=False, kind="stable")
    commonest: dict[int, tuple[Any, float, float]] = {}
    traits: dict[int, Trait] = {}
    for (segment, value), share in shares.items():
        commonest.setdefault(segment, (value, share, usual := overall[value]))
        # The effect on a column that is 1 where a row has this value, and else 0.
        effect = (share - usual) / max((usual * (1 - usual)) ** 0.5, 1e-9)
        if share >= _LEAST_SHARE and effect > traits.get(segment, Trait(segment, 0, "")).effect:
            against = f"{usual:.0%}" if usual >= 0.01 else f"{usual:.1%}"
            text = f"{name} is {value} ({share:.0%} against {against})"
            traits[segment] = Trait(segment, effect, text)
    names = [f"{name}: {part}" for part in ("commonest", "share", "overall share")]
    figures = pd.DataFrame([*commonest.values()], [*commonest], names)
    return Summary(dict(figures.items()), [*traits.values()])


def _rounded(value: Any, spread: Any) -> str:
    """Write a mean to two digits of its column's standard deviation, so that differences show."""
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}" if spread > pd.Timedelta(days=4) else f"{value:%Y-%m-%d %H:%M}"
    decimals = max(0, 1 - int(np.floor(np.log10(spread))))
    return f"{value:z{',' if spread >= 100 else ''}.{decimals}f}"  # so that a year has no comma


_SUMMARIES = dict.fromkeys(("number", "boolean", "date"), _of_quantity) | {"category": _of_category}

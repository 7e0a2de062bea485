"""Works out what a column holds, and reads its numbers, times or labels."""

import datetime
import decimal
import numbers
import re
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd

from .columns import first_bad

Content = Literal["bool", "number", "datetime", "timedelta", "text", "category", "nothing"]

# Order matters: bools and NumPy's timedeltas are also numbers.
_CONTENT_OF_TYPE: tuple[tuple[Any, Content], ...] = (
    ((bool, np.bool_), "bool"),
    ((datetime.timedelta, np.timedelta64), "timedelta"),
    ((datetime.date, np.datetime64, pd.Period), "datetime"),
    ((numbers.Real, decimal.Decimal), "number"),
    (str, "text"),
)
_NUMBER = re.compile(r"[-+]?[$€£]?\s*(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*[%€]?")
_DATE = re.compile(r"(\d{4}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([T ]\d.*)?")
_EPOCH = np.datetime64("1970-01-01")
_DAY = np.timedelta64(1, "D")


def content_of(column: pd.Series, title: str) -> Content:
    """What `column` holds, missing values aside. `title` names the column in errors."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if dtype.kind == "b":
        return "bool"
    if dtype.kind in "iuf":
        return "number"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "datetime"
    if dtype.kind == "m":
        return "timedelta"
    return _content_of_objects(column, title)


def labels_of(column: pd.Series, title: str) -> tuple[Any, ...]:
    """A category column's levels, used or not, or a text column's distinct values in order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(column.cat.categories.tolist())
    labels = sorted(str(label) for label in column.dropna().unique())
    for pattern, what, parser in ((_NUMBER, "numbers", "numeric"), (_DATE, "dates", "datetime")):
        matches = column.isin([label for label in labels if pattern.fullmatch(label.strip())])
        # A few numerals among names are labels. A few words among numerals are a parsing slip.
        if matches.any() and 2 * matches.sum() >= column.count():
            stray = non_numbers(column) if what == "numbers" else column.notna() & ~matches
            example = "but has" if stray.any() else "such as"
            hint = " pd.to_numeric reads no currency signs, % or commas."
            raise ValueError(
                f"{title} is text that looks like {what}, {example} "
                f"{first_bad(column, stray if stray.any() else matches)}, so it is ambiguous. "
                f"Convert it with pd.to_{parser} if it holds {what}, or with .astype('category') "
                f"if it holds labels.{hint if what == 'numbers' else ''}"
            )
    return tuple(labels)


def is_number(value: Any) -> bool:
    """Whether `value` is a real number or a bool."""
    return _content_of_type(type(value)) in ("number", "bool")


def as_numbers(column: pd.Series) -> np.ndarray:
    """Numbers, bools and text such as "1.5" as floats. Every other cell is NaN."""
    if column.dtype.kind in "biuf":
        return np.array(column.to_numpy(dtype=np.float64, na_value=np.nan))
    return np.array([_as_number(value) for value in column.to_numpy(dtype=object)], np.float64)


def is_missing(column: pd.Series) -> np.ndarray:
    """As `isna`, which does not count a NaN in an Arrow column."""
    return np.isnan(as_numbers(column)) if column.dtype.kind == "f" else pd.isna(column.array)


def non_numbers(column: pd.Series) -> np.ndarray:
    """Whether each cell holds something that `as_numbers` cannot read."""
    if column.dtype.kind in "biuf":
        return np.zeros(len(column), bool)
    return np.isnan(as_numbers(column)) & column.notna().to_numpy()


def as_days(column: pd.Series) -> np.ndarray:
    """Times as days since 1970 in UTC, or durations as days, with NaN where missing."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    values = column.to_numpy()
    if values.dtype.kind == "M":
        return (values - _EPOCH) / _DAY
    if values.dtype.kind == "m":
        return values / _DAY
    # One at a time, since Python objects may each have their own zone.
    return np.array([np.nan if pd.isna(v) else _object_as_days(v) for v in values], np.float64)


def _as_number(value: Any) -> float:
    # Python would read "2020_01" as 202001.
    if is_number(value) or (isinstance(value, str) and "_" not in value):
        with suppress(ValueError):
            return float(value)
    return np.nan


def _object_as_days(value: Any) -> float:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(pd.Timedelta(value).to_timedelta64() / _DAY)
    moment = value.start_time if isinstance(value, pd.Period) else pd.Timestamp(value)
    return float((moment.to_datetime64() - _EPOCH) / _DAY)


def _content_of_type(kind: type) -> Content | None:
    return next((content for bases, content in _CONTENT_OF_TYPE if issubclass(kind, bases)), None)


def _content_of_objects(column: pd.Series, title: str) -> Content:
    values, observed = column.to_numpy(dtype=object), column.notna().to_numpy()
    contents = {kind: _content_of_type(kind) for kind in set(map(type, values[observed]))}
    found = set(contents.values()) or {"nothing"}
    if found == {"bool", "number"}:
        return "number"
    if len(found) == 1 and (only := found.pop()):
        return only

    cells = pd.Series([contents.get(type(value)) for value in values]).where(observed)
    if (unknown := observed & cells.isna()).any():
        raise ValueError(
            f"{title} holds {first_bad(column, unknown)}, of the unsupported type "
            f"{type(values[unknown.argmax()]).__name__}. Convert the column to real numbers, "
            "datetimes, text or a category."
        )
    usual, rare = cells.value_counts().index[[0, -1]]
    raise ValueError(
        f"{title} mixes {usual} and {rare} values, such as {first_bad(column, cells == usual)} and "
        f"{first_bad(column, cells == rare)}, so it is ambiguous. Give it one type, with "
        "pd.to_numeric, pd.to_datetime or .astype('category')."
    )

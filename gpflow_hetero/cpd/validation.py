"""Reading a series as users hold it, and checking the settings of its model."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..tables.columns import as_frame, has_column_names, row_index
from ..tables.contents import as_numbers, non_numbers
from ..warning import DataWarning, warn


def as_rows(series: Any) -> np.ndarray:
    """A series [T] or [T, D] as floats [T, D], with NaN for what is missing."""
    table = as_frame(series, "The series")
    if not table.shape[1]:
        raise ValueError("The series has no columns.")
    columns = []
    for name, column in table.items():
        if (wrong := non_numbers(column)).any():
            raise ValueError(
                f"Column {name!r} holds {column[wrong].iloc[0]!r} in row {wrong.argmax()}, which "
                "is not a number. Pass numeric columns only, with any times in a pandas index."
            )
        columns.append(as_numbers(column))
    rows = np.column_stack(columns)
    reject_cells(np.isinf(rows), rows, "a finite number, or NaN if it is missing", series)
    return rows


def as_time(time: Any) -> pd.Timestamp:
    """One time, unless it is text whose day and month could be swapped."""
    parts = re.match(r"\s*(\d\d?)[-/.](\d\d?)[-/.]", time) if isinstance(time, str) else None
    if parts and int(parts[1]) != int(parts[2]) and max(map(int, parts.groups())) <= 12:
        raise ValueError(f"{time!r} may start with its day or its month. Write it as YYYY-MM-DD.")
    return time.start_time if isinstance(time, pd.Period) else pd.Timestamp(time)


def column_names(series: Any) -> tuple[str, ...]:
    """The names of a table's columns, or none for bare values."""
    if not has_column_names(series):
        return ()
    return tuple(map(str, as_frame(series, "The series").columns))


def require_same_columns(known: tuple[str, ...], series: Any) -> None:
    """Raise if a table's names differ from the known ones. One column cannot be out of order."""
    names = column_names(series)
    if len(names) > 1 and known and names != known:
        raise ValueError(
            f"Earlier rows had the columns {list(known)}, but these have {list(names)}. Pass the "
            "same ones, in the same order."
        )


def reject_cells(wrong: np.ndarray, rows: np.ndarray, expected: str, source: Any = None) -> None:
    """Raise a ValueError for the first cell of `rows` [T, D] that is `wrong`."""
    if wrong.any():
        raise ValueError(_first_cell(wrong, rows, expected, source))


def possible_values(
    rows: np.ndarray, largest: float, expected: str, source: Any = None
) -> np.ndarray:
    """Whole numbers [T, D] from 0 to `largest`, with NaN for a few codes such as -999.

    Fractions, or many numbers out of range, mean that the column is of another kind.
    """
    outside = (rows < 0) | (rows > largest)
    many = are_many(outside.sum(axis=0), np.sum(~np.isnan(rows), axis=0))
    reject_cells(np.where(outside, many, rows % 1 > 0), rows, expected, source)
    if outside.any():
        first = _first_cell(outside, rows, expected, source)
        warn(f"{outside.sum()} impossible value(s) count as missing. {first}", DataWarning)
    return np.where(outside, np.nan, rows)


def are_many(wrong: Any, total: Any) -> Any:
    """Whether so many cells are wrong that the column was misdescribed, and is not just dirty."""
    return wrong > np.maximum(total / 4, 3)


def _first_cell(wrong: np.ndarray, rows: np.ndarray, expected: str, source: Any) -> str:
    row, column = np.argwhere(wrong)[0]
    name = repr(column_names(source)[column]) if has_column_names(source) else column
    index = row_index(source)
    label = "" if index is None else f" ({index[row]})"
    return f"Row {row}{label} has {rows[row, column]:g} in column {name}, but needs {expected}."


def require_one_per_column(rows: np.ndarray, **settings: Any) -> None:
    """Raise unless each setting that is given by column has one value for each column."""
    for name, value in settings.items():
        if len(rows) and np.ndim(value) and np.shape(value) != rows.shape[1:]:
            raise ValueError(
                f"The model has a {name} for {np.size(value)} column(s), but these rows have "
                f"{rows.shape[1]}."
            )


def require_finite(**settings: Any) -> None:
    for name, value in settings.items():
        if not np.all(np.isfinite(value)):
            raise ValueError(f"{name} must be finite, not {value!r}.")


def require_positive(**settings: Any) -> None:
    for name, value in settings.items():
        if not np.all(np.isfinite(value) & (np.asarray(value) > 0)):
            raise ValueError(f"{name} must be positive and finite, not {value!r}.")

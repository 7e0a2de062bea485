"""Reading a series as users hold it, and checking the settings of its model."""

from typing import Any

import numpy as np

from ..tables.columns import as_frame, has_column_names, row_index
from ..tables.contents import as_numbers, non_numbers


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


def column_names(series: Any) -> tuple[str, ...]:
    """The names of a table's columns, or none for bare values."""
    if not has_column_names(series):
        return ()
    return tuple(map(str, as_frame(series, "The series").columns))


def reject_cells(wrong: np.ndarray, rows: np.ndarray, expected: str, source: Any = None) -> None:
    """Raise a ValueError for the first cell of `rows` [T, D] that is `wrong`."""
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        name = repr(column_names(source)[column]) if has_column_names(source) else column
        index = row_index(source)
        label = "" if index is None else f" ({index[row]})"
        raise ValueError(
            f"Row {row}{label} has {rows[row, column]:g} in column {name}, but needs {expected}."
        )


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

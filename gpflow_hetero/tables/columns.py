"""Splits any kind of table into columns, and picks columns by name or by position."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from .frames import as_foreign, has_names, to_pandas


def has_column_names(table: Any) -> bool:
    """Whether `table` is a data frame, mapping or structured array, or a named series or Index."""
    if (foreign := as_foreign(table)) is not None:
        return has_names(foreign)
    if isinstance(table, pd.MultiIndex):
        return None not in table.names
    if isinstance(table, pd.Series | pd.Index):
        return table.name is not None
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None
    return isinstance(table, pd.DataFrame | Mapping)


def is_array_like(table: Any) -> bool:
    """Whether `table` is bare values, such as an array, a tensor or a list."""
    is_column = isinstance(table, pd.Series | pd.Index | ExtensionArray)
    return not (is_column or has_column_names(table) or as_foreign(table) is not None)


def row_index(table: Any) -> pd.Index | None:
    """The index of a pandas table, or of a mapping's first pandas column. Others have none."""
    candidates = table.values() if isinstance(table, Mapping) else [table]
    return next((c.index for c in candidates if isinstance(c, pd.Series | pd.DataFrame)), None)


def bare_values(table: Any, role: str) -> np.ndarray:
    """Bare values as an [N, D] array, with masked cells missing. `role` names them in errors."""
    if isinstance(table, np.ma.MaskedArray):
        array = _fill_masked(table)
    else:
        try:
            array = np.asarray(table)
        except ValueError as error:
            raise ValueError(
                f"The rows of {role} differ in length. Give every row the same number of values."
            ) from error
        if array.dtype.kind == "U" and not isinstance(table, np.ndarray):
            # NumPy turns every number in a list into text if any one value is text.
            array = np.asarray(table, dtype=object)
        if array.ndim == 1 and len(array) and isinstance(array[0], Mapping):
            raise ValueError(f"{role} is a list of dictionaries. Make a DataFrame of it.")
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{role} must have shape [rows, columns], or [rows] for one column, but it is of type "
            f"{type(table).__name__} with shape {array.shape}. Pass a dense array or a DataFrame."
        )
    return array[:, None] if array.ndim == 1 else array


def as_frame(table: Any, role: str) -> pd.DataFrame:
    """`table` as a DataFrame. Columns without names are labelled 0, 1, ..."""
    if isinstance(table, pd.DataFrame):
        return table
    if (foreign := as_foreign(table)) is not None:
        return to_pandas(foreign)
    if isinstance(table, pd.Series | ExtensionArray):
        return pd.Series(table).to_frame()
    if isinstance(table, pd.Index):
        return table.to_frame(index=False)
    if isinstance(table, Mapping):
        return _frame_from_mapping(table, role)
    if has_column_names(table):
        return _frame_from_mapping({name: table[name] for name in table.dtype.names}, role)
    matrix = bare_values(table, role)
    columns = {d: _as_series(matrix[:, d]) for d in range(matrix.shape[1])}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(matrix)))


def as_column(values: Any, role: str) -> pd.Series:
    """`values`, of shape [N] or [N, 1], as a Series."""
    frame = as_frame(values, role)
    if frame.shape[1] != 1:
        raise ValueError(f"{role} must be one column, but it has shape {frame.shape}.")
    return frame.iloc[:, 0]


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """The rows at some positions, of a table that has names or else of bare values."""
    if (foreign := as_foreign(table)) is not None:
        return foreign[rows].to_native()
    if is_array_like(table):
        return (table if isinstance(table, np.ndarray) else bare_values(table, "The table"))[rows]
    return (table if isinstance(table, pd.Series) else as_frame(table, "The table")).take(rows)


def own_columns(table: Any, role: str) -> dict[str, pd.Series]:
    """Every column, under its own name as text, or else "x0", "x1", ... for the role "X"."""
    frame = as_frame(table, role)
    if frame.shape[1] == 0:
        raise ValueError(f"{role} has no columns. Pass at least one.")
    if has_column_names(table):
        return _pick_by_name(frame, [str(label) for label in frame.columns], role)
    return _pick_by_position(frame, default_names(role, frame.shape[1]), role)


def pick_columns(
    table: Any, names: Sequence[str], by_name: bool, role: str
) -> dict[str, pd.Series]:
    """The columns for `names`: by name if `by_name` and the table has names, else by position."""
    frame = as_frame(table, role)
    if by_name and has_column_names(table) and not _is_only_numbered(frame, names):
        return _pick_by_name(frame, names, role)
    return _pick_by_position(frame, names, role)


def default_names(role: str, width: int) -> list[str]:
    return [f"{role[0].lower()}{d}" for d in range(width)]


def require_width(shape: tuple[int, ...], names: Sequence[str], role: str) -> None:
    rows, width = shape
    if width == len(names):
        return
    remedy = "Pass exactly those columns, in that order."
    if rows == len(names):
        remedy += f" It may be transposed: a single row has shape [1, {len(names)}]."
    raise ValueError(
        f"{role} has {width} column(s), but {len(names)} are expected: {quote(names)}. {remedy}"
    )


def require_same_rows(tables: Mapping[str, Any]) -> None:
    """Raises unless the tables, keyed by how errors name them, pair up row by row."""
    lengths = {role: len(as_frame(table, role)) for role, table in tables.items()}
    if len(set(lengths.values())) > 1:
        counts = " and ".join(f"{role} has {length} rows" for role, length in lengths.items())
        raise ValueError(
            f"{counts}, but they must have the same number. Mark values that were not observed "
            "with NaN, or use stack_outputs for outputs that have their own inputs."
        )
    indexes = [(role, row_index(table)) for role, table in tables.items()]
    indexed = [(role, index) for role, index in indexes if index is not None]
    for role, index in indexed[1:]:
        first_role, first = indexed[0]
        if not index.equals(first):
            pairs = enumerate(zip(first, index, strict=True))
            row = next((n for n, (a, b) in pairs if str(a) != str(b)), 0)
            raise ValueError(
                f"{first_role} and {role} have different indexes, first at row {row} "
                f"({show(first[row])} against {show(index[row])}), so it is unclear whether rows "
                "pair up by label or by position. Align them with .loc or .reindex to pair by "
                "label, or call .reset_index(drop=True) on both to pair by position."
            )


def first_bad(column: pd.Series, bad: Any) -> str:
    """The first value where `bad` holds and its place, as in "inf at row 2 (index 'c')"."""
    row = int(np.argmax(np.asarray(bad)))
    label = show(column.index[row])
    place = f"row {row}" if label == str(row) else f"row {row} (index {label})"
    return f"{show(column.iloc[row])} at {place}"


def show(value: Any) -> str:
    return repr(str(value)) if isinstance(value, str) else str(value)


def shortened(name: str, length: int = 28) -> str:
    """On one line, and without the middle of a long name, since names often differ at the end."""
    name, half = " ".join(name.splitlines()), length // 2
    return name if len(name) <= length else f"{name[: half - 1]}…{name[-half:]}"


def quote(values: Sequence[Any]) -> str:
    """A list for an error message, cut short if it is long."""
    shown, rest = ", ".join(map(show, values[:10])), values[10:]
    return f"{shown} and {len(rest)} more" if len(rest) else shown


def _pick_by_name(frame: pd.DataFrame, names: Sequence[str], role: str) -> dict[str, pd.Series]:
    present = [str(label) for label in frame.columns]
    counts = Counter(present)
    if missing := [name for name in names if not counts[name]]:
        raise ValueError(
            f"{role} has no column {quote(missing)}. Its columns are {quote(present)}. "
            "Add or rename columns, or pass an array to match them by position."
        )
    if repeated := [name for name in names if counts[name] > 1]:
        raise ValueError(
            f"{role} has more than one column named {repeated[0]!r}. Rename or drop all but one."
        )
    named = frame.set_axis(present, axis="columns")
    return {name: named[name] for name in names}


def _pick_by_position(frame: pd.DataFrame, names: Sequence[str], role: str) -> dict[str, pd.Series]:
    require_width(frame.shape, names, role)
    return dict(frame.set_axis(list(names), axis="columns").items())


def _is_only_numbered(frame: pd.DataFrame, names: Sequence[str]) -> bool:
    """Whether the labels are the 0, 1, ... of `pd.DataFrame(array)`, and name nothing wanted."""
    numbered = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    return numbered and set(names).isdisjoint(map(str, frame.columns))


def _frame_from_mapping(table: Mapping[Any, Any], role: str) -> pd.DataFrame:
    roles = {name: f"{role}[{name!r}]" for name in table}
    columns = {name: as_column(values, roles[name]) for name, values in table.items()}
    require_same_rows({roles[name]: values for name, values in table.items()})
    frame = pd.DataFrame({name: c.reset_index(drop=True) for name, c in columns.items()})
    index = row_index(table)
    return frame if index is None else frame.set_axis(index)


def _as_series(values: np.ndarray) -> pd.Series:
    if values.dtype.kind in "OS":
        # String tensors hold bytes.
        decoded = (v.decode() if isinstance(v, bytes) else v for v in values)
        return pd.Series(np.fromiter(decoded, dtype=object, count=len(values)), dtype=object)
    return pd.Series(values)


def _fill_masked(array: np.ma.MaskedArray) -> np.ndarray:
    if array.dtype.kind in "iuf":
        return np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype.kind in "mM":
        return array.filled(np.array("NaT", dtype=array.dtype))
    filled = np.array(array.data, dtype=object)
    filled[np.ma.getmaskarray(array)] = None
    return filled


def listed_names(names: Any) -> list[Any]:
    """One name or position of a column, or several, or None, as a list."""
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]

"""Checking a frame of records, and reading it as floats in time order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....tables.frames import as_foreign, to_pandas
from ....warning import DataWarning, warn
from ...validation import are_many, as_rows, possible_values


def kinds_of(counts: Sequence[str], binary: Sequence[str], real: Sequence[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, names in (("count", counts), ("binary", binary), ("real", real)):
        for name in [names] if isinstance(names, str) else names:
            if name in kinds:
                raise ValueError(f"The column {name!r} is listed twice.")
            kinds[name] = kind
    if not kinds:
        raise ValueError("Name at least one column in counts=, binary= or real=.")
    return kinds


def indexed_by_time(records: Any) -> Any:
    """Records as a DataFrame indexed by time, without the few rows that have none, as totals do."""
    if (foreign := as_foreign(records)) is not None:
        records = _by_time_column(to_pandas(foreign))
    if not isinstance(records, pd.DataFrame) or records.index.nlevels > 1:
        return records
    times = records.index
    if pd.api.types.is_string_dtype(times.dtype):  # One label such as "Total" is enough for that.
        times = pd.to_datetime(times, format="ISO8601", errors="coerce")
    untimed = times.isna()
    lacks_times = untimed.all() or are_many(untimed.sum(), len(times))
    if lacks_times or not isinstance(times, pd.DatetimeIndex):
        return records
    if untimed.any():
        warn(
            f"{untimed.sum()} row(s) have no time and are left out, starting with row "
            f"{untimed.argmax()} ({records.index[untimed][0]}).",
            DataWarning,
        )
    return records.set_axis(times)[~untimed]


def _by_time_column(frame: pd.DataFrame) -> pd.DataFrame:
    times = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("date")]
    if len(times) != 1:
        raise ValueError(
            f"Records without an index need exactly one column of datetimes, but these have "
            f"{times or 'none'}. Select or convert the one that says when each row was recorded."
        )
    return frame.set_index(pd.DatetimeIndex(frame.pop(times[0])))


def as_floats(frame: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    """The named columns, which must suit their kinds."""
    frame = indexed_by_time(frame)
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
        found = f"the type {type(frame).__name__}"
        if isinstance(frame, pd.DataFrame):
            found = f"the index {frame.index[:2].tolist()} and the columns {list(frame.columns)}"
        raise ValueError(
            f"Records must be a DataFrame with a DatetimeIndex, but came with {found}. "
            "Use set_index(column), after pandas.to_datetime if the times are text. If the index "
            "names people too, pass by=."
        )
    if frame.index.hasnans:
        raise ValueError(f"Row {frame.index.isna().argmax()} has no time. Drop it.")
    for name in kinds:
        if list(frame.columns).count(name) != 1:
            raise ValueError(
                f"The records need one column {name!r}, but have {list(frame.columns)}."
            )
    whole = "a whole number of at least 0. Round a count, or name a measurement in real="
    limits, columns = {"count": (np.inf, whole), "binary": (1, "0 or 1")}, []
    for name, kind in kinds.items():
        rows = as_rows(table := frame[[name]])
        columns.append(possible_values(rows, *limits[kind], table) if kind in limits else rows)
    return pd.DataFrame(np.hstack(columns), frame.index.as_unit("ns"), list(kinds))


def row_keys(others: pd.DataFrame) -> np.ndarray:
    """A number [N] that tells rows apart by these columns, whatever their order and types."""
    keys = np.zeros(len(others), np.uint64)
    for name, column in others.items():
        # One gap turns a portion's whole numbers into floats.
        cells = f"{name}=" + column.astype(str).str.removesuffix(".0")
        keys += pd.util.hash_array(cells.to_numpy(object)) * column.notna().to_numpy()
    return (keys >> 11).astype(float)  # A float holds 53 bits.


def in_order(records: pd.DataFrame) -> pd.DataFrame:
    """In time order, and without exact repeats."""
    # Sorting by value too makes sums the same to the last bit, whatever order the rows came in.
    records = records.iloc[np.lexsort((*records.to_numpy().T, records.index.asi8))]
    repeats = pd.DataFrame(records.to_numpy()).assign(time=records.index).duplicated()
    return records[~repeats.to_numpy()]

"""Checking a frame of records, and reading it as floats in time order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....tables.frames import as_foreign, to_pandas
from ...validation import as_rows, reject_cells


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
    """A polars or Arrow table as a DataFrame indexed by its column of times. Others are kept."""
    if (foreign := as_foreign(records)) is None:
        return records
    frame = to_pandas(foreign)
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
        raise ValueError(
            "Records must be a DataFrame with a DatetimeIndex. Use set_index(column), after "
            "pandas.to_datetime if the times are text. If the index names people too, pass by=."
        )
    if frame.index.hasnans:
        raise ValueError(f"Row {frame.index.isna().argmax()} has no time. Drop it.")
    for name in kinds:
        if list(frame.columns).count(name) != 1:
            raise ValueError(
                f"The records need one column {name!r}, but have {list(frame.columns)}."
            )
    table, kind = frame[list(kinds)], np.array(list(kinds.values()))
    rows = as_rows(table)
    whole = "a whole number of at least 0. Round a count, or name a measurement in real="
    reject_cells((kind == "count") & ((rows < 0) | (rows % 1 > 0)), rows, whole, table)
    is_other = ~np.isnan(rows) & (rows != 0) & (rows != 1)
    reject_cells((kind == "binary") & is_other, rows, "0 or 1", table)
    return pd.DataFrame(rows, frame.index.as_unit("ns"), list(kinds))


def in_order(records: pd.DataFrame) -> pd.DataFrame:
    """In time order, and without exact repeats."""
    # Sorting by value too makes sums the same to the last bit, whatever order the rows came in.
    records = records.iloc[np.lexsort((*records.to_numpy().T, records.index.asi8))]
    repeats = pd.DataFrame(records.to_numpy()).assign(time=records.index).duplicated()
    return records[~repeats.to_numpy()]

"""Converts the tables and columns of polars, Arrow and other libraries to pandas."""

import re
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import tensorflow as tf

# Arrow stores an unnamed pandas index as a column with such a name.
_STORED_INDEX = re.compile(r"__index_level_\d+__")


def as_foreign(table: Any) -> Any:
    """`table` as a narwhals frame or series, or None if it is from pandas or is bare values."""
    if isinstance(table, np.ndarray | list | tuple | pd.DataFrame | pd.Series | tf.Tensor):
        return None
    # narwhals takes Arrow data only in chunked form.
    arrow = nw.dependencies.get_pyarrow()
    if arrow is not None:
        if isinstance(table, arrow.Array):
            table = arrow.chunked_array([table])
        elif isinstance(table, arrow.RecordBatch):
            table = arrow.table(table)
    foreign = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(foreign, nw.Series):
        # NumPy reads a series of vectors as a matrix.
        return None if foreign.dtype.is_nested() else foreign
    return foreign if isinstance(foreign, nw.DataFrame | nw.LazyFrame) else None


def has_names(foreign: Any) -> bool:
    return not isinstance(foreign, nw.Series) or bool(foreign.name)


def collected(*tables: Any) -> list[Any]:
    """The tables, with each lazy query run once. A second run may order its rows differently."""
    foreign = {id(table): as_foreign(table) for table in tables}
    results = {
        key: f.collect().to_native() for key, f in foreign.items() if isinstance(f, nw.LazyFrame)
    }
    return [results.get(id(table), table) for table in tables]


def to_pandas(foreign: Any) -> pd.DataFrame:
    """The result of `as_foreign` as a DataFrame, with its rows numbered from 0."""
    if isinstance(foreign, nw.Series):
        return _column(foreign).to_frame(foreign.name or 0)
    frame = foreign.collect() if isinstance(foreign, nw.LazyFrame) else foreign
    names = [name for name in frame.columns if not _STORED_INDEX.fullmatch(str(name))]
    return pd.DataFrame({name: _column(frame.get_column(name)) for name in names})


def _column(series: nw.Series) -> pd.Series:
    if series.implementation.is_pyarrow():
        # narwhals' own conversion drops time zones and the levels of dictionaries.
        return series.to_native().to_pandas()
    if not series.implementation.is_polars():
        return series.to_pandas().reset_index(drop=True)
    # polars' own conversion needs pyarrow.
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Series(pd.Categorical(series.to_numpy(), dtype.categories, ordered=True))
    if dtype == nw.Categorical:
        return pd.Series(series.to_numpy(), dtype="category")
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.Series(series.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128):
        return pd.Series(series.to_list(), dtype=object)
    return pd.Series(series.to_numpy())


def with_categories(frame: nw.DataFrame) -> Any:
    """In its own library's type, with text that keeps all its labels when some rows are taken."""

    def listing(series: nw.Series) -> nw.Series:
        values = _column(series).astype("category")
        if series.implementation.is_polars():
            return series.cast(nw.Enum(values.cat.categories))
        return as_foreign(nw.dependencies.get_pyarrow().array(values)).alias(series.name)

    kinds = (nw.String, nw.Categorical) if frame.implementation.is_polars() else (nw.String,)
    return frame.with_columns(
        listing(s) for s in frame.iter_columns() if s.dtype in kinds
    ).to_native()


def with_cells_of(foreign: Any, filled: pd.DataFrame) -> Any:
    """The result of `as_foreign` in its own library's type, with the gaps that `filled` closes."""

    def refilled(series: nw.Series, values: pd.Series) -> nw.Series:
        old = _column(series)
        if not len(rows := np.flatnonzero(old.isna() & values.notna())):
            return series
        if old.dtype.kind in "iuf":
            new = list(map(int if series.dtype.is_integer() else float, values.iloc[rows]))
            return series.scatter(
                rows.tolist(), nw.new_series("", new, series.dtype, backend=series.implementation)
            )
        # Any other filling is a copy of a cell, which keeps a dictionary's order and a time's unit.
        codes, seen = pd.factorize(values)[0], np.flatnonzero(old.notna())
        sources = np.arange(len(old))
        distinct, first = np.unique(codes[seen], return_index=True)
        sources[rows] = seen[first[np.searchsorted(distinct, codes[rows])]]
        return series[sources]

    if isinstance(foreign, nw.Series):
        return refilled(foreign, filled.iloc[:, 0]).to_native()
    return foreign.with_columns(refilled(foreign[n], filled[n]) for n in filled).to_native()

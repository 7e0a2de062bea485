"""The indexes, tables and sparse matrices that results hold, as parts that can be saved."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def _split_index(index: pd.Index) -> tuple[Any, ...]:
    plain = isinstance(index.dtype, np.dtype) and index.dtype != object
    return index.to_numpy() if plain else index.tolist(), index.name


def _join_index(labels: Any, name: Any) -> pd.Index:
    return pd.Index(labels, name=name, tupleize_cols=False)


def _split_times(index: pd.DatetimeIndex) -> tuple[Any, ...]:
    """Instants, and any time in the same zone."""
    return index.values, pd.Timestamp(0, tz=index.tz) if index.empty else index[0], index.name


def _join_times(instants: np.ndarray, example: pd.Timestamp, name: Any) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(instants, name=name).tz_localize("UTC").tz_convert(example.tz)


def _split_frame(frame: pd.DataFrame) -> tuple[Any, ...]:
    return frame.index, frame.columns, *(pd.Index(column) for _, column in frame.items())


def _join_frame(index: pd.Index, names: pd.Index, *columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns))).set_axis(index).set_axis(names, axis=1)


def _join_sparse(data: Any, columns: Any, ends: Any, width: int) -> sparse.csr_array:
    matrix = sparse.csr_array((data, columns, ends), shape=(len(ends) - 1, width))
    # SciPy would otherwise trust the positions, and read outside its arrays.
    matrix.check_format(full_check=True)
    return matrix


CODECS: dict[str, tuple[Any, Any, Any]] = {
    **{
        f"pd.{cls.__name__}": (cls, _split_index, _join_index)
        for cls in (pd.Index, pd.RangeIndex, pd.PeriodIndex, pd.TimedeltaIndex)
    },
    "pd.DatetimeIndex": (pd.DatetimeIndex, _split_times, _join_times),
    "pd.DataFrame": (pd.DataFrame, _split_frame, _join_frame),
    "csr_array": (
        sparse.csr_array,
        lambda matrix: (matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]),
        _join_sparse,
    ),
}

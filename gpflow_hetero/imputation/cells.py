"""A table's cells as floats, and the way back to each column's own type."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..tables.columns import first_bad
from ..tables.contents import as_days, as_numbers, content_of, labels_of
from ..tables.data_checks import is_identifier, label_warnings
from ..tables.wild import warn_of_wild, wild_columns
from ..warning import DataWarning, warn, warn_each

_KINDS = {"M": "datetime", "i": "number", "u": "number", "f": "number"}


class CodedColumn(NamedTuple):
    """A column, and its `values` as numbers, days or codes.

    :ivar labelled: whether they are codes that have no order.
    """

    series: pd.Series
    values: np.ndarray
    labelled: bool

    @property
    def kind(self) -> str:
        """NumPy's letter for its type."""
        return str(self.series.dtype.kind)

    def filled(self, values: np.ndarray) -> pd.Series:
        """The series, with these values in its gaps."""
        if isinstance(self.series.dtype, pd.SparseDtype):
            dense = self._replace(series=self.series.sparse.to_dense())
            return dense.filled(values).astype(self.series.dtype)
        gaps, result = np.isnan(self.values), self.series.copy()
        seen, wanted = np.flatnonzero(~gaps), values[gaps]
        if self.series.dtype.kind in "iuf":
            is_whole = not np.remainder(self.values[seen], 1).any()
            if result.dtype.kind != "f":
                dtype = getattr(result.dtype, "numpy_dtype", result.dtype)
                wanted = wanted.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            result.array[gaps] = pd.array(np.round(wanted) if is_whole else wanted, result.dtype)
            return result
        # Any other type is copied from the nearest cell, so that it is sure to be valid.
        distinct, first = np.unique(self.values[seen], return_index=True)
        nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, wanted)
        result.array[gaps] = self.series.array[seen[first[nearest]]]
        return result


def read_column(series: pd.Series, title: str) -> CodedColumn | None:
    """None for text that identifies rows, which says nothing and cannot be guessed."""
    if series.isna().all():
        raise ValueError(f"{title} is empty, so nothing says what it might hold. Leave it out.")
    content = content_of(series, title)
    if content not in ("text", "category"):
        values = as_days(series) if content in ("datetime", "timedelta") else as_numbers(series)
        if np.isinf(values).any():
            raise ValueError(f"{title} has {first_bad(series, np.isinf(values))}. Replace it.")
        return CodedColumn(series, values, content == "bool")
    if is_identifier(series):
        if series.isna().any():
            labels_of(series, title)  # It refuses text that looks like numbers or dates.
            problem = f"{title} is text whose values are nearly all distinct, so its gaps are left."
            warn(problem, DataWarning)
        return None
    codes = pd.Categorical(series, categories=labels_of(series, title)).codes
    ordered = content == "category" and series.cat.ordered
    warn_each(label_warnings(series, title), DataWarning)
    return CodedColumn(series, np.where(codes < 0, np.nan, codes), not ordered)


def without_wild_cells(columns: Sequence[CodedColumn], titles: Sequence[str]) -> list[CodedColumn]:
    """With gaps in their place, so that they mislead no filling."""
    kinds = [_KINDS.get(column.kind, "category") for column in columns]
    found = list(columns)
    for d, wild in enumerate(wild_columns(np.transpose([c.values for c in columns]), kinds).T):
        if wild.any():
            series, values, labelled = columns[d]
            warn_of_wild(series, titles[d], wild, "That stays as it is, and fills no gap.")
            found[d] = CodedColumn(series.mask(wild), np.where(wild, np.nan, values), labelled)
    return found

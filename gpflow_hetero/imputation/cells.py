"""A table's cells as floats, and the way back to each column's own type."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..tables.columns import first_bad
from ..tables.contents import as_days, as_numbers, content_of, labels_of
from ..tables.data_checks import is_identifier, label_warnings, number_warnings
from ..warning import DataWarning, warn, warn_each


class CodedColumn(NamedTuple):
    """A column, and its `values` as numbers, days or codes.

    :ivar labelled: whether they are codes that have no order.
    """

    series: pd.Series
    values: np.ndarray
    labelled: bool

    def filled(self, values: np.ndarray) -> pd.Series:
        """The series, with these values in its gaps."""
        if isinstance(self.series.dtype, pd.SparseDtype):
            dense = self._replace(series=self.series.sparse.to_dense())
            return dense.filled(values).astype(self.series.dtype)
        gaps, result = np.isnan(self.values), self.series.copy()
        seen, wanted = np.flatnonzero(~gaps), values[gaps]
        if self.series.dtype.kind in "iuf" and not isinstance(result.dtype, pd.CategoricalDtype):
            is_whole = not np.remainder(self.values[seen], 1).any()
            if result.dtype.kind != "f":
                dtype = getattr(result.dtype, "numpy_dtype", result.dtype)
                wanted = np.minimum(wanted, np.iinfo(dtype).max)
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
        column, check = CodedColumn(series, values, content == "bool"), number_warnings
    elif is_identifier(series):
        if series.isna().any():
            problem = f"{title} is text whose values are nearly all distinct, so its gaps are left."
            warn(problem, DataWarning)
        return None
    else:
        codes = pd.Categorical(series, categories=labels_of(series, title)).codes
        ordered = content == "category" and series.cat.ordered
        column = CodedColumn(series, np.where(codes < 0, np.nan, codes), not ordered)
        check = label_warnings
    warn_each(check(series, title), DataWarning)
    return column

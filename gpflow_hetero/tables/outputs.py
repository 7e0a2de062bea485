"""Splits Y into one column for each output."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..warning import DataWarning, warn
from .columns import has_column_names, own_columns, pick_columns, quote, row_index


def output_columns(
    Y: Any, names: Sequence[str] | None, by_name: bool, flags: Sequence[str] = ()
) -> dict[str, pd.Series]:
    """The columns of Y in the order of `names`, with their values and dtypes as they came.

    If `by_name` and Y has column names, they are matched in any order and other columns are
    ignored. Otherwise Y must have one column for each name. With `names=None` every column is
    returned, under its own name or else as "y0", "y1", ...

    Censoring `flags` come last. They go by name if Y has names, and else are its last columns.
    """
    if flags and has_column_names(Y) and not (by_name and names):
        found = pick_columns(Y, flags, True, "Y")
        Y = {name: y for name, y in own_columns(Y, "Y").items() if name not in found} | found
    if names is None:
        names = list(own_columns(Y, "Y"))
        if len(names) <= len(flags):
            raise ValueError(
                f"Y needs a column for each output, and then the flags {quote(flags)}."
            )
        names, by_name = names[: len(names) - len(flags)], False
    return pick_columns(Y, [*names, *flags], by_name, "Y")


def with_every_output(given: Any, names: Sequence[str], by_name: bool) -> Any:
    """A table with an empty column for each output that it lacks, if outputs go by name."""
    listed = isinstance(given, list | tuple) and any(str(item) in names for item in given)
    if listed or np.isscalar(given):
        raise ValueError(
            f"given takes the known values themselves, as in given=Y[[{names[0]!r}]], with a row "
            f"for each row of X. It was {given!r}."
        )
    if not (by_name and has_column_names(given)):
        return given
    columns = own_columns(given, "given")
    if absent := [name for name in names if name not in columns]:
        if len(absent) == len(names):
            raise ValueError(
                f"given has the columns {quote(list(columns))}, but the outputs are {quote(names)}."
            )
        spare = {name.casefold(): name for name in columns if name not in names}
        for name in absent:
            for close in map(spare.get, difflib.get_close_matches(name.casefold(), spare, 1, 0.8)):
                warn(
                    f"given has no column {name!r}, so that output counts as unknown. If {close!r} "
                    "holds it, rename that column. If not, leave that column out.",
                    DataWarning,
                )
        index = next(iter(columns.values())).index
        whole = columns | {name: pd.Series(np.nan, index) for name in absent}
        # A table that has no index must not gain one, which X's would then have to match.
        return whole if row_index(given) is not None else {n: c.array for n, c in whole.items()}
    return given

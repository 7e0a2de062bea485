"""Splits Y into one column for each output."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .columns import own_columns, pick_columns


def output_columns(Y: Any, names: Sequence[str] | None, by_name: bool) -> dict[str, pd.Series]:
    """The columns of Y in the order of `names`, with their values and dtypes as they came.

    If `by_name` and Y has column names, they are matched in any order and other columns are
    ignored. Otherwise Y must have one column for each name. With `names=None` every column is
    returned, under its own name or else as "y0", "y1", ...
    """
    if names is None:
        return own_columns(Y, "Y")
    return pick_columns(Y, list(names), by_name, "Y")

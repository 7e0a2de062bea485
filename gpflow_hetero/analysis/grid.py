"""The values of an input at which its effect is reported."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.view import SparseGP
from ..tables.columns import listed_names, quote
from ..warning import UsageWarning, warn

_USUAL_VALUES, _MOST_VALUES, _FEWEST_IN_A_CYCLE = 25, 400, 6


def values_to_try(
    gp: SparseGP, x: np.ndarray, d: int, values: Any, reference: Any
) -> tuple[np.ndarray, int]:
    """The encoded values, in order, and the position of the reference among them."""
    column, x = gp.schema.columns[d], x[~np.isnan(x)]
    if column.group:
        raise ValueError(
            f"{column.name!r} says which group a row is in. For each group's own departure, call "
            "model.group_effects. To have its effect as well as a group such as (block, variety), "
            "give that group a column of its own."
        )
    if not len(x):
        raise ValueError(f"X has no value of {column.name!r}. Pass the training rows.")
    if not np.ptp(x):
        # These are the rows of one treatment, such as the treated, so the others are the model's.
        rows = gp.own_rows()
        X = rows.X if rows else gp.input_distribution().sample(1000, len(gp.schema.names))
        x = X[:, d].astype(x.dtype)
    distinct = np.unique(x)
    if values is not None and pd.isna(listed_names(values)).any():
        raise ValueError("values has a missing value. Leave it out.")
    if values is not None:
        grid = column.encode(values)
    elif column.kind == "category" or len(distinct) <= _USUAL_VALUES:
        grid = distinct
    elif (axis := gp.time_axes().get(d)) is not None and axis.periods:
        grid = _through_seasons(distinct, min(axis.periods), column.name)
    else:
        # Half lie where the rows are dense, and half are even, so that a long tail is followed too.
        usual = np.quantile(x, np.linspace(0.01, 0.99, _USUAL_VALUES // 2 + 1), method="nearest")
        grid = np.append(usual, np.linspace(usual[0], usual[-1], _USUAL_VALUES // 2 + 2)[1:-1])
    if reference is not None:
        if column.labels and reference not in column.labels:
            raise ValueError(
                f"reference is the unknown label {reference!r}. The labels of {column.name!r} are "
                f"{quote(column.labels)}."
            )
        (base,) = column.encode([reference])
    elif column.kind == "category" or len(distinct) == 2:
        base = distinct[0]
    else:
        base = np.quantile(x, 0.5, method="nearest")
    base = x.dtype.type(base)
    grid = np.union1d(grid.astype(x.dtype), base)
    if len(grid) > _MOST_VALUES + 1:
        raise ValueError(
            f"That is {len(grid):,} values of {column.name!r}, and effect takes {_MOST_VALUES} at "
            "a time. Choose some with values=."
        )
    return grid, int(np.searchsorted(grid, base))


def _through_seasons(distinct: np.ndarray, period: float, name: str) -> np.ndarray:
    """Enough values to follow the shortest season, as fewer would show a false one."""
    cycles = np.ptp(distinct) / period
    if min(_FEWEST_IN_A_CYCLE * cycles, len(distinct)) > _MOST_VALUES:
        warn(
            f"{name!r} has more cycles than {_MOST_VALUES} values can follow, so the curve skips "
            "some. Choose a shorter span with values=, or use plotting.plot_components.",
            UsageWarning,
        )
    count = min(int(_USUAL_VALUES * max(cycles, 1)), _MOST_VALUES)
    return np.quantile(distinct, np.linspace(0, 1, count), method="nearest")

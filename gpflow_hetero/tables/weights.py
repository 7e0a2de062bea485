"""Reads the weights of a table's rows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..warning import UsageWarning, warn
from .columns import as_column, as_frame, first_bad, quote, require_same_rows, take_rows
from .contents import as_numbers
from .data import split_pair
from .frames import as_foreign


def read_weights(weights: Any, tables: Mapping[str, Any]) -> np.ndarray:
    """[N], from a value for each row, the name of a column of one of the tables, or None.

    :param tables: by their names in errors.
    """
    frames = [as_frame(table, role) for role, table in tables.items()]
    if weights is None:
        return np.ones(len(frames[0]))
    if np.isscalar(weights):
        holders = [each for each in frames if isinstance(weights, str) and weights in each]
        if not holders:
            raise ValueError(
                f"weights must name a column, or hold a number for each row, but it is "
                f"{weights!r}. The columns are {quote([n for each in frames for n in each])}."
            )
        weights = holders[0][weights]
    else:
        require_same_rows({**tables, "weights": weights})
    column = as_column(weights, "weights")
    values = as_numbers(column)
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        raise ValueError(
            f"The weights hold {first_bad(column, bad)}, but each must be a finite number, zero or "
            "more. Give zero to a row that should not count."
        )
    if len(values) and not values.any():
        raise ValueError("The weights are all zero, so no row would count.")
    return values


def counted_rows(data: Any, weights: Any) -> tuple[Any, pd.Series | None]:
    """The pair `data` without its rows of no weight, and the others' weights, by position."""
    if weights is None:
        return data, None
    if not isinstance(data, tuple | list):
        raise ValueError(f"weights need the data as a pair (X, Y), not a {type(data).__name__}.")
    data = split_pair(data, "The data")
    values = read_weights(weights, dict(zip("XY", data, strict=True)))
    weight = pd.Series(values, name=weights if isinstance(weights, str) else None)[values > 0]
    if not values.all():
        data = tuple(take_rows(table, np.flatnonzero(values)) for table in data)
    return data, weight


def without_weights(table: Any, weights: Any) -> Any:
    """Without the column that `weights` names, which a new model must not take for data."""
    if not (isinstance(weights, str) and weights in (frame := as_frame(table, "The table"))):
        return table
    foreign = as_foreign(table)
    return frame.drop(columns=weights) if foreign is None else foreign.drop(weights).to_native()


def warn_if_modelled(weight: pd.Series, names: Collection[str]) -> None:
    if weight.name in names:
        warn(
            f"The weights, {weight.name!r}, are also an input or an output of the model. Unless "
            "that is meant, build it without that column.",
            UsageWarning,
        )

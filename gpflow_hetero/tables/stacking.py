"""Builds one wide (X, Y) from outputs that each have their own inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .columns import (
    as_column,
    has_column_names,
    is_array_like,
    own_columns,
    pick_columns,
    quote,
    require_same_rows,
)
from .contents import as_numbers, content_of
from .data import split_pair


def stack_outputs(
    datasets: Iterable[tuple[Any, Any]] | Mapping[str, tuple[Any, Any]],
) -> tuple[Any, Any]:
    """Stacks one `(X, y)` for each output into one `(X, Y)`, with Y missing elsewhere.

    Rows keep their order, and equal inputs are not merged. Every X must have the same columns.

    :param datasets: A list of pairs, or a mapping from each output's name to its pair.
    :returns: Arrays for a list of arrays. For a mapping or any data frame or series, pandas
        DataFrames with a fresh index. They keep labels and dtypes, with integers and bools in Y
        made nullable.
    """
    if isinstance(datasets, Mapping):
        pairs = [split_pair(pair, f"The data of {name!r}") for name, pair in datasets.items()]
        names = [str(name) for name in datasets]
    else:
        pairs = [split_pair(pair, f"Item {p} of the list") for p, pair in enumerate(datasets)]
        names = [_output_name(y, p) for p, (_, y) in enumerate(pairs)]
    if not pairs:
        raise ValueError("There is nothing to stack. Pass one pair (X, y) for each output.")
    if len(set(names)) < len(names):
        raise ValueError(
            f"The outputs' names repeat: {quote(names)}. Pass a mapping, {{name: (X, y)}}, that "
            "gives each its own."
        )

    observations = {}
    for name, (X, y) in zip(names, pairs, strict=True):
        observations[name] = as_column(y, f"y of {name!r}")
        require_same_rows({f"X of {name!r}": X, f"y of {name!r}": y})
    X = _stack_inputs({name: X for name, (X, _) in zip(names, pairs, strict=True)})
    Y = _spread(observations)

    if isinstance(datasets, Mapping) or not all(is_array_like(t) for pair in pairs for t in pair):
        return X, Y
    return _as_array(X, "X"), _as_array(Y, "Y")


def _output_name(y: Any, position: int) -> str:
    return next(iter(own_columns(y, "y"))) if has_column_names(y) else f"y{position}"


def _stack_inputs(inputs: Mapping[str, Any]) -> pd.DataFrame:
    named = [X for X in inputs.values() if has_column_names(X)]
    # Every name in use is required of every X, so that no column is dropped silently.
    sources = named or list(inputs.values())[:1]
    names = list(dict.fromkeys(name for X in sources for name in own_columns(X, "X")))
    parts = [pick_columns(X, names, True, f"X of {output!r}") for output, X in inputs.items()]
    return pd.DataFrame({name: _concatenate([part[name] for part in parts]) for name in names})


def _concatenate(parts: list[pd.Series]) -> pd.Series:
    declared = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    if not declared or all(part.dtype == declared[0] for part in parts):
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    # pandas would drop the category dtype here, and integer labels would become numbers.
    stacked = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    labels = [label for dtype in declared for label in dtype.categories]
    return stacked.astype(pd.CategoricalDtype(list(dict.fromkeys([*labels, *stacked.dropna()]))))


def _spread(observations: Mapping[str, pd.Series]) -> pd.DataFrame:
    rows = pd.RangeIndex(sum(len(y) for y in observations.values()))
    columns, start = {}, 0
    for name, y in observations.items():
        nullable = y.convert_dtypes() if y.dtype.kind in "biu" else y
        columns[name] = nullable.set_axis(rows[start : start + len(y)]).reindex(rows)
        start += len(y)
    return pd.DataFrame(columns)


def _as_array(frame: pd.DataFrame, role: str) -> np.ndarray:
    """Floats where that loses nothing. Text and datetimes stay as they are."""
    columns = [frame[name] for name in frame]
    contents = {content_of(column, f"Column {column.name!r} of {role}") for column in columns}
    if contents <= {"number", "bool", "nothing"}:
        return np.column_stack([as_numbers(column) for column in columns])
    if contents in ({"datetime"}, {"timedelta"}):
        return frame.to_numpy(copy=True)
    return np.where(frame.isna(), np.nan, frame.to_numpy(dtype=object))

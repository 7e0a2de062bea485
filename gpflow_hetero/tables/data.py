"""Encodes and checks a whole data set, (X, Y)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .columns import require_same_rows
from .flags import Flagged, encode_flag, flag_names
from .frames import collected
from .inputs import InputSchema
from .outputs import output_columns
from .wild import Wild, blanked

_FEWEST_IN_SAMPLE = 200


class Output(Flagged, Protocol):
    """What reading a table needs from an output's likelihood."""

    def encode(self, series: pd.Series) -> np.ndarray: ...

    def check(self, X: np.ndarray, y: np.ndarray) -> None: ...


def encode_data(
    data: Any,
    schema: InputSchema,
    outputs: Mapping[str, Output],
    by_name: bool,
    gaps: Collection[int] = (),
    wild: Wild | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The pair `data` as floats, X [N, D] and Y [N, P], with NaN in Y where not observed.

    There is a row for each row given. One that is empty in both X and Y comes back as a row that
    observes nothing. `by_name` says whether the keys of `outputs` are names of Y's columns.
    Any censoring flags are further columns of Y, which are NaN where their outputs are.

    :param gaps: the columns of X that may hold NaN too.
    :param wild: the values to read as gaps.
    """
    raw_X, raw_Y = split_pair(data, "The data")
    flags = flag_names(outputs.values())
    columns = output_columns(raw_Y, list(outputs), by_name, flags)
    require_same_rows({"X": raw_X, "Y": raw_Y})

    Y = np.empty((len(next(iter(columns.values()))), len(columns)))
    for p, (name, likelihood) in enumerate(outputs.items()):
        with naming_output(name):
            Y[:, p] = likelihood.encode(columns[name])
    wild = wild or Wild()
    blanked(Y, list(outputs), wild.outputs)
    position = {name: k for k, name in enumerate(columns)}
    for flag in flags:
        owners = {name: each for name, each in outputs.items() if flag in each.censoring_columns}
        needed = ~np.isnan(Y[:, [position[name] for name in owners]]).all(axis=1)
        if flag in (owner := next(iter(owners.values()))).censoring_flags:
            Y[:, position[flag]] = encode_flag(columns[flag], needed)
        else:
            with naming_output(flag):
                Y[:, position[flag]] = np.where(needed, owner.encode(columns[flag]), np.nan)
    X = schema.encode(raw_X, np.isnan(Y).all(axis=1), gaps, wild.inputs)
    for p, (name, likelihood) in enumerate(outputs.items()):
        marks = (Y[:, position[flag]] for flag in likelihood.censoring_columns)
        with naming_output(name):
            likelihood.check(X, Y[:, p], *marks)
    return X, Y


@contextmanager
def naming_output(name: str) -> Iterator[None]:
    """Puts the output's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Output {name!r}: {error}") from error


def require_observations(Y: np.ndarray, names: Sequence[str]) -> None:
    """Raises unless the encoded Y, [N, P], has at least one observation of every output."""
    if len(Y) == 0:
        raise ValueError("The data has no rows. Pass at least one row of X and Y.")
    # Unlike isnan, this makes no array the size of Y.
    for name, largest in zip(names, np.fmax.reduce(Y[:, : len(names)], axis=0), strict=True):
        if np.isnan(largest):
            raise ValueError(
                f"Output {name!r} is never observed: all {len(Y)} of its values are missing. "
                "Add rows that observe it, or leave it out of the outputs."
            )


def sample_rows(X: np.ndarray, Y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` of the rows, always the same ones, with more added for rare outputs."""
    if len(X) <= count:
        return X, Y
    rows = np.sort(np.random.default_rng(0).choice(len(X), count, replace=False))
    for p in np.flatnonzero(np.sum(~np.isnan(Y[rows]), axis=0) < _FEWEST_IN_SAMPLE):
        seen = np.flatnonzero(~np.isnan(Y[:, p]))
        rows = np.union1d(rows, seen[:: 1 + len(seen) // (2 * _FEWEST_IN_SAMPLE)])
    return np.asarray(X[rows]), np.asarray(Y[rows])


def split_pair(data: Any, title: str) -> tuple[Any, Any]:
    """X and Y, with any lazy frames collected. `title` names the pair in errors."""
    # A bare unpacking would also accept an array of two rows, or a DataFrame of two columns.
    if not isinstance(data, tuple | list):
        raise ValueError(f"{title} must be a pair (X, Y), but it is of type {type(data).__name__}.")
    if len(data) != 2:
        raise ValueError(f"{title} must be a pair (X, Y), but it has {len(data)} item(s).")
    X, Y = collected(*data)
    return X, Y

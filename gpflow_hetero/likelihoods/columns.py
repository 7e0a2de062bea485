"""Quantities that a likelihood reads from X, such as an exposure or a number of trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import tensorflow as tf

from ..storage import INTEGER, saved
from .arrays import Array, as_tensor


@saved(position=INTEGER)
@dataclass(frozen=True)
class Column:
    """The column of X at `position`, counted from 0. `name` is set if it was found by name."""

    position: int
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.position, Integral) or self.position < 0:
            raise ValueError(
                f"Column takes a position counted from 0, but got {self.position!r}. "
                "To choose a column by name, pass the name itself in place of the Column."
            )
        object.__setattr__(self, "position", int(self.position))


Source = float | str | Column
"""A constant, the name of a column of X, or a column of X by position."""
SAVED = (Real, str, Column)


def as_source(source: Source, role: str) -> Source:
    """Validate a constructor's argument called `role`."""
    if isinstance(source, str | Column):
        return source
    if isinstance(source, Real) and 0 < float(source) < np.inf:
        return float(source)
    raise ValueError(
        f"{role} must be a positive number, a column name or a Column, but got {source!r}. "
        "Values that differ by row go in a column of X."
    )


def bind(source: Source, names: Sequence[str], role: str) -> Source:
    """Resolve `source` against the names of X's columns."""
    name = source.name if isinstance(source, Column) else source
    if isinstance(name, str):
        if name not in names:
            raise ValueError(
                f"{role}={name!r} is not a column of X, whose columns are {list(names)}. "
                "Add that column to X, or choose one by position with Column(i)."
            )
        return Column(list(names).index(name), name)
    if isinstance(source, Column):
        _position(source, len(names), role)
    return source


def read(source: Source, X: tf.Tensor, role: str) -> tf.Tensor:
    """The values `[N]` of a column, or a scalar for a constant."""
    if isinstance(source, str | Column):
        return as_tensor(X[:, _position(source, X.shape[-1], role)])
    return as_tensor(source)


def read_array(source: Source, X: Array, role: str) -> Array:
    """As `read`, in NumPy, and always `[N]`."""
    if isinstance(source, str | Column):
        return np.asarray(X, dtype=float)[:, _position(source, np.shape(X)[-1], role)]
    return np.full(len(X), source)


def _position(source: str | Column, width: int | None, role: str) -> int:
    if isinstance(source, str):
        raise ValueError(
            f"{role}={source!r} names a column, but the names of X's columns are not known. "
            "Build the model from a DataFrame, call bind_inputs(names), or use Column(i)."
        )
    if width is not None and source.position >= width:
        raise ValueError(
            f"{role} is column {source.position} of X, but X has {width} columns. "
            "Positions are counted from 0."
        )
    return source.position

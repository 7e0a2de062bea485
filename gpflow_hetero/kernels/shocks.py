"""The terms for what happened once in a record: steps of its level, and bursts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import NUMERIC, saved
from ..tables import InputSchema
from ..words import listed
from .features import Coordinates
from .profiles import matern12_between
from .term import EventTerm

MOST_SHOCKS = 12


class Shock(NamedTuple):
    """A stretch of time whose level differs by about `size`, in the output's spreads.

    A step is the stretch before it, which has no `start`.
    """

    start: float
    end: float
    size: float

    @property
    def is_step(self) -> bool:
        return self.start == -np.inf


def table_of(shocks: Sequence[Shock], room: int) -> np.ndarray:
    """[room, 3]. A step starts at its end there, as Variables are to be finite."""
    table = np.zeros((room, 3))
    for row, shock in zip(table, shocks, strict=False):
        row[:] = shock._replace(start=shock.end) if shock.is_step else shock
    return table


def shock_coordinates(t: tf.Tensor, starts: Any, ends: Any, sizes: Any) -> tf.Tensor:
    """At times [..., 1]: each step's effect, each burst's, and the share of a burst to come."""
    steps = sizes * tf.cast((starts == ends) & (t < ends), t.dtype)
    within = tf.cast((starts <= t) & (t < ends), t.dtype)
    left = within * (ends - t) * tf.math.reciprocal_no_nan(ends - starts)
    return tf.concat([steps, sizes * within, tf.reduce_sum(left, -1, keepdims=True)], -1)


def shock_covariance(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    pairs = zip(tf.split(left[..., :-1], 2, -1), tf.split(right[..., :-1], 2, -1), strict=True)
    steps, bursts = (tf.matmul(*pair, transpose_b=True) for pair in pairs)
    return steps + bursts * matern12_between(left[..., -1:], right[..., -1:])


@saved(starts=NUMERIC, ends=NUMERIC, sizes=NUMERIC)
class Shocks(EventTerm):
    """A level of its own before each step, and a walk of its own during each burst.

    So neither passes for a slope, a season or noise, and neither adds anything to a forecast.
    """

    kind = "shocks"

    def __init__(self, column: Any, shocks: Sequence[Shock] = ()) -> None:
        super().__init__(column)
        self.starts, self.ends, self.sizes = map(state_variable, table_of(shocks, MOST_SHOCKS).T)

    @property
    def events(self) -> list[Shock]:
        starts = np.where(self.starts < self.ends, self.starts, -np.inf)
        return [Shock(*row) for row in np.c_[starts, self.ends, self.sizes].tolist() if row[2]]

    def effects(self, rows: Coordinates) -> tf.Tensor:
        return self.coordinates(rows)[..., :-1]

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        t = rows.X[..., self.columns[0], None]
        return shock_coordinates(t, self.starts, self.ends, self.sizes)

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return shock_covariance(left, right)

    def variance(self, points: tf.Tensor) -> Any:
        return tf.reduce_sum(tf.square(points[..., :-1]), -1)

    def inherited(self) -> "Shocks":
        return Shocks(self.columns[0])

    def title(self, schema: InputSchema) -> str:
        column, found = schema.columns[schema.names.index(self.columns[0])], []
        for shock in sorted(self.events, key=lambda shock: shock.end):
            times = column.decode(np.array([shock.end] if shock.is_step else shock[:2])).astype(str)
            title = "a step at {}" if shock.is_step else "a burst from {} until {}"
            found.append(title.format(*times))
        return listed(found) if found else "room for steps and bursts"

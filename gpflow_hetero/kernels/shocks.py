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


@saved(starts=NUMERIC, ends=NUMERIC, sizes=NUMERIC)
class Shocks(EventTerm):
    """A level of its own before each step, and a walk of its own during each burst.

    So neither passes for a slope, a season or noise, and neither adds anything to a forecast.

    :ivar starts: a step's is its end, as Variables are to be finite.
    """

    kind = "shocks"

    def __init__(self, column: Any, shocks: Sequence[Shock] = ()) -> None:
        super().__init__(column)
        table = np.zeros((MOST_SHOCKS, 3))
        for row, shock in zip(table, shocks, strict=False):
            row[:] = shock._replace(start=shock.end) if shock.is_step else shock
        self.starts, self.ends, self.sizes = map(state_variable, table.T)

    @property
    def events(self) -> list[Shock]:
        rows = np.c_[self._since(), self.ends, self.sizes].tolist()
        return [Shock(*row) for row in rows if row[2]]

    def effects(self, rows: Coordinates) -> tf.Tensor:
        t = rows.X[..., self.columns[0], None]
        return self.sizes * tf.cast((self._since() <= t) & (t < self.ends), t.dtype)

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        """The effects, and then the share of any burst that is still to come."""
        effects, t = self.effects(rows), rows.X[..., self.columns[0], None]
        left = (self.ends - t) * tf.math.reciprocal_no_nan(self.ends - self.starts)
        left = tf.reduce_sum(tf.abs(tf.sign(effects)) * left, -1, keepdims=True)
        return tf.concat([effects, left], -1)

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        is_burst = tf.cast(self.starts < self.ends, left.dtype)
        steps, bursts = (
            tf.matmul(left[..., :-1] * own, right[..., :-1], transpose_b=True)
            for own in (1.0 - is_burst, is_burst)
        )
        return steps + bursts * matern12_between(left[..., -1:], right[..., -1:])

    def variance(self, points: tf.Tensor) -> Any:
        return tf.reduce_sum(tf.square(points[..., :-1]), -1)

    def inherited(self) -> "Shocks":
        return Shocks(self.columns[0])

    def title(self, schema: InputSchema) -> str:
        column, found = schema.columns[schema.names.index(self.columns[0])], []
        for shock in sorted(self.events, key=lambda shock: shock.end):
            times = column.decode(np.array(shock[shock.is_step : 2])).astype(str)
            found.append(
                ("a step at {}" if shock.is_step else "a burst from {} until {}").format(*times)
            )
        return listed(found) if found else "room for steps and bursts"

    def _since(self) -> tf.Tensor:
        return tf.where(self.starts < self.ends, self.starts, -np.inf)

"""The three terms of a trend."""

import math
from typing import Any

import tensorflow as tf

from ..storage import saved
from ..tables import InputSchema
from .features import Coordinates
from .profiles import matern12_between
from .term import DotProductTerm, MaternTerm, Term

# Saved models depend on this: the lengthscale of a trend, in standard deviations of its input.
# That is about the length of the record.
_RECORD = 3.5


class TrendTerm(Term):
    def title(self, schema: InputSchema) -> str:
        return f"a trend in {self.columns[0]}"


@saved()
class Slope(TrendTerm, DotProductTerm):
    """A constant slope, which levels off beyond the record if its axis is `damped`."""

    kind = "slope"

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        return rows.elapsed(self.columns[0])


@saved()
class Bend(TrendTerm, MaternTerm):
    """Slow changes of the slope."""

    kind = "bend"

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        return math.sqrt(3) / _RECORD * super().coordinates(rows)


@saved()
class Walk(TrendTerm):
    """Lasting shifts of the level."""

    kind = "walk"
    weight = 0.1
    grows = is_local = True

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return matern12_between(left / _RECORD, right / _RECORD)

    def variance(self, points: tf.Tensor) -> Any:
        return 1.0

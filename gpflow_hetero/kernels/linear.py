"""The term for straight effects."""

from collections.abc import Sequence

import tensorflow as tf

from ..storage import saved
from .features import Coordinates
from .term import POINTS_STEP, DotProductTerm

_MOST_POINTS = 400


@saved()
class Linear(DotProductTerm):
    """A ridge regression on the standardised inputs, times aside."""

    kind = "linear"

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        return rows.linear

    def extra_points(self, label_counts: Sequence[int]) -> int:
        """About one for each coordinate."""
        width = sum(count or 1 for count in label_counts)
        return min(width, _MOST_POINTS) // POINTS_STEP * POINTS_STEP

"""How large the parts of a module may be."""

from dataclasses import dataclass

import numpy as np

from ..planning.plan import require_count
from ..pooling.tables import Limits

MIN_ROWS = 5
_TABLE_POINTS, _TABLE_POOLS = 1024, 4096
_FEW = 256  # Of both, if detail is to be left out.
_FEWEST_POINTS, _MOST_POINTS, _POINTS_PER_INDUCING = 12, 500, 3


@dataclass(frozen=True)
class Sizes:
    """The arguments `min_rows`, `num_points` and `num_pseudo_rows` of `GPModule.from_model`."""

    min_rows: int
    points: int | None
    pseudo_rows: int | None

    def __post_init__(self) -> None:
        require_count("min_rows", self.min_rows)
        if self.points is not None:
            require_count("num_points", self.points)
        most = self.pseudo_rows
        if most is not None and (not isinstance(most, int | np.integer) or most < 0):
            raise ValueError(f"num_pseudo_rows must be a whole number, zero or more, not {most!r}.")

    def of_a_table(self) -> Limits:
        if self.pseudo_rows == 0:
            return Limits(self.points or _FEW, self.points or _FEW)
        return Limits(self.points or _TABLE_POINTS, self.pseudo_rows or self.points or _TABLE_POOLS)


def usual_points(num_inducing: int, rows: float) -> int:
    """The size of a site that is made from rows."""
    most = min(_POINTS_PER_INDUCING * num_inducing, _MOST_POINTS, rows / 2)
    return int(max(most, _FEWEST_POINTS))

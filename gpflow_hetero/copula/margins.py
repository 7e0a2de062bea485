"""The empirical distribution of one column."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..storage import FLAG, NUMERIC, saved
from .classes import class_offsets
from .intervals import Intervals

# A value that is rarer than this gets one score, which is much quicker than an interval of them.
_RARE = 0.03
# Beyond so many classes, the rarest share a score.
_MOST_SCORES = 12
# Fewer values than this, or a share of ties above this, are too coarse to be reweighed.
_FEWEST_TO_REWEIGH, _TIED = 20, 0.1
# A tail is extended if the observed values stop this far short of it, in scores.
_SHORTFALL = 0.3


@saved(values=NUMERIC, labelled=FLAG)
class Margin(NamedTuple):
    """It maps a column's values to scores.

    :ivar values: a sorted sample of the column.
    :ivar labelled: whether they are codes that have no order.
    """

    values: np.ndarray
    labelled: bool

    @classmethod
    def of(cls, column: np.ndarray, labelled: bool, most: int) -> "Margin":
        values = np.sort(column[~np.isnan(column)])
        if len(values) > most:
            values = values[((np.arange(most) + 0.5) * len(values) / most).astype(int)]
        return cls(values, labelled)

    @property
    def width(self) -> int:
        """The number of its scores. Two labels have an order, whichever it is."""
        count = len(np.unique(self.values)) if self.labelled else 1
        return min(count, _MOST_SCORES) if count > 2 else 1

    @property
    def shares_scores(self) -> bool:
        """Whether it has more classes than scores."""
        return self.labelled and len(np.unique(self.values)) > _MOST_SCORES

    def intervals(self, column: np.ndarray, mean: np.ndarray) -> Intervals:
        """What the values [N] say about their scores, less this `mean` [N or 1, width]."""
        if self.width > 1:
            return Intervals.of_classes(self._classes(column), mean + self._offsets())
        distinct, counts = np.unique(self.values, return_counts=True)
        shares = counts / len(self.values)
        top = np.cumsum(counts) / len(self.values)
        middle = np.interp(column, distinct, special.ndtri(top - shares / 2))
        at = np.searchsorted(distinct, column).clip(max=len(distinct) - 1)
        common = (distinct[at] == column) & (shares[at] > _RARE) & (counts[at] > 1)
        ends = special.ndtri(np.clip([top[at] - shares[at], top[at]], 0.0, 1.0))
        ends = np.where(np.isnan(column), np.nan, np.where(common, ends, middle))
        return Intervals.between(*(ends - mean[:, 0]))

    def by_score(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values in the order of their scores, and each score's count and offset."""
        if self.width == 1:
            return self.values, np.array([len(self.values)]), np.zeros(1)
        own = self._classes(self.values)
        return self.values[np.argsort(own, kind="stable")], np.bincount(own), self._offsets()[0]

    def of_all_rows(self, mean: np.ndarray, deviation: np.ndarray) -> "Margin":
        """The margin with its gaps counted in, where those are not typical of the column.

        :param mean: of the score of each observed value, given the rest of its row [N], and
            `deviation` likewise. Their mixture says which scores the observed values have.
        """
        count, repeats = len(self.values), np.unique(self.values, return_counts=True)[1]
        if self.labelled or count < _FEWEST_TO_REWEIGH or repeats.max() > _TIED * count:
            return self
        grid, levels = np.linspace(-6, 6, 241), (np.arange(count) + 0.5) / count
        below = special.ndtr((grid[:, None] - mean) / deviation).mean(axis=1)
        scores = np.interp(levels, below, grid)
        wanted = special.ndtri(levels)
        values = np.interp(wanted, scores, self.values)
        for end, inner in ((0, count // 10), (-1, -1 - count // 10)):
            beyond = np.maximum((wanted - scores[end]) / (scores[end] - scores[inner]), 0.0)
            # A value that repeats at the end of the range is taken for a bound.
            if abs(wanted[end] - scores[end]) > _SHORTFALL and repeats[end] == 1:
                values += beyond * (self.values[end] - self.values[inner])
        inside = values.clip(self.values[0], self.values[-1])
        return self._replace(values=np.sort(np.where(values * inside > 0, values, inside)))

    def _offsets(self) -> np.ndarray:
        shares = np.bincount(self._classes(self.values)) / len(self.values)
        return class_offsets(shares[None], np.eye(self.width)[None], tolerance=1e-3)

    def _classes(self, column: np.ndarray) -> np.ndarray:
        """The position of each code's score, or -1 if the sample lacks it."""
        codes, counts = np.unique(self.values, return_counts=True)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        at = np.searchsorted(codes, column).clip(max=len(codes) - 1)
        return np.where(codes[at] == column, np.minimum(ranks[at], self.width - 1), -1)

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


@saved(values=NUMERIC, labelled=FLAG)
class Margin(NamedTuple):
    """It maps a column's values to scores, and back.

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

    def values_at(self, scores: np.ndarray) -> np.ndarray:
        """The values that scores [..., width] stand for. They stay within the sample's range."""
        count, levels = len(self.values), special.ndtr(scores[..., 0])
        if not self.labelled:
            return np.interp(levels * count - 0.5, np.arange(count), self.values)
        if self.width == 1:
            return np.asarray(self.values[_positions(levels, count)])
        own, chosen = self._classes(self.values), np.argmax(scores + self._offsets(), axis=-1)
        members, counts = self.values[np.argsort(own, kind="stable")], np.bincount(own)
        # A score's later digits are as good as uniform, and pick among classes that share it.
        within = _positions(np.remainder(1e3 * scores[..., -1], 1.0), counts[chosen])
        return np.asarray(members[(np.cumsum(counts) - counts)[chosen] + within])

    def _offsets(self) -> np.ndarray:
        shares = np.bincount(self._classes(self.values)) / len(self.values)
        return class_offsets(shares[None], np.eye(self.width)[None], tolerance=1e-3)

    def _classes(self, column: np.ndarray) -> np.ndarray:
        """The position of each code's score, or -1 if the sample lacks it."""
        codes, counts = np.unique(self.values, return_counts=True)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        at = np.searchsorted(codes, column).clip(max=len(codes) - 1)
        return np.where(codes[at] == column, np.minimum(ranks[at], self.width - 1), -1)


def _positions(levels: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(levels * count, count - 1).astype(int))

"""The distribution of one column, in pieces that each stand for several people."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ..sites.neighbourhoods import People, coarsened, means
from ..storage import FLAG, NUMERIC, saved

_MOST_PIECES = 32


@saved(levels=NUMERIC, values=NUMERIC, whole=FLAG)
class Quantiles(NamedTuple):
    """A piecewise linear quantile function. Each piece is uniform, or else one common value.

    :ivar whole: whether the column holds only whole numbers.
    """

    levels: np.ndarray
    values: np.ndarray
    whole: bool

    @classmethod
    def of(cls, x: np.ndarray, people: People) -> "Quantiles":
        # Ranks make the pieces about equal, and values make them finer in a long tail.
        places = 12**0.5 * stats.rankdata(x) / len(x) + (x - x.mean()) / (x.std() or 1.0)
        owner = people.pools(places[:, None], _MOST_PIECES)
        mass, mean, lowest = np.bincount(owner), means(x, owner), x.min()
        spread = np.sqrt(means(np.square(x - mean[owner]), owner))
        order, whole = np.argsort(mean), bool(np.all(x == np.round(x)))
        mean, spread = (a[order, 0] for a in coarsened(mean[:, None], spread[:, None], mass, False))
        # An exposure must stay positive.
        floor = -np.inf if lowest < 0 else (lowest > 0) * (1.0 if whole else abs(mean[0]) / 10)
        gaps = np.diff(mean, prepend=floor, append=np.inf)
        reach = np.min([3**0.5 * spread, gaps[:-1], gaps[1:]], axis=0).clip(0.0)
        levels = np.repeat(np.cumsum([0, *mass[order]]) / len(x), 2)[1:-1]
        return cls(levels, np.sort(np.r_[mean - reach, mean + reach]).clip(floor), whole)

    def joined(self) -> "Quantiles":
        """With no gap between two uniform pieces, so that every value there has its own level."""
        ends = self.values.reshape(-1, 2).copy()
        is_uniform = ends[:, 0] < ends[:, 1]
        (k,) = np.nonzero(is_uniform[:-1] & is_uniform[1:])
        # The lighter piece moves further, which keeps the mean.
        shares = np.diff(self.levels)[::2]
        weighted = shares[k] * ends[k, 1] + shares[k + 1] * ends[k + 1, 0]
        ends[k, 1] = ends[k + 1, 0] = weighted / (shares[k] + shares[k + 1])
        return self._replace(values=ends.ravel())

    @property
    def pair(self) -> np.ndarray | None:
        """Its two values, if it has only two."""
        values, has_uniform = np.unique(self.values), np.ptp(self.values.reshape(-1, 2), 1).any()
        return values if len(values) == 2 and not has_uniform else None

    def at(self, levels: np.ndarray) -> np.ndarray:
        values = np.interp(levels, self.levels, self.values)
        return np.round(values) if self.whole else values

    def evenly(self, count: int) -> np.ndarray:
        return self.at((np.arange(count) + 0.5) / count)

    def level_of(self, x: np.ndarray) -> np.ndarray:
        """A common value has the middle of its levels."""
        highest = np.interp(x, self.values, self.levels)
        return np.asarray(highest + np.interp(-x, -self.values[::-1], self.levels[::-1])) / 2

"""Groups without their labels: how many there are, and how alike the rows of one are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..sites.neighbourhoods import People, means, neighbourhoods
from ..storage import INTEGER, NUMERIC, saved

_STEPS = 50  # That a share is rounded to.


@saved(column=INTEGER, groups=INTEGER, within=[INTEGER], shares=NUMERIC)
class Likeness(NamedTuple):
    """:ivar within: the columns of any larger groups that these are nested in.

    :ivar shares: of each of a sketch's coordinates' variance, that lies between the groups.
    """

    column: int
    groups: int
    within: Sequence[int]
    shares: np.ndarray

    @classmethod
    def of(
        cls, column: int, X: np.ndarray, others: Sequence[int], coordinates: np.ndarray
    ) -> "Likeness":
        """:param others: the columns of all groups."""
        groups = np.unique(X[:, column], return_inverse=True)[1]
        count = int(groups.max()) + 1
        shares = np.round(_STEPS * _shares(coordinates, groups)) / _STEPS
        pairs = {d: len(np.unique(X[:, [column, d]], axis=0)) for d in others}
        within = [d for d in others if len(np.unique(X[:, d])) < pairs[d] == count]
        return cls(column, count, within, shares)

    def made_up(
        self, coordinates: np.ndarray, outer: Sequence[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """A group [N] for each row, such that the rows of one are about as alike as real ones.

        :param outer: the made-up groups that they lie within.
        """
        N, shares, spreads = len(coordinates), self.shares, coordinates.std(axis=0)
        own = coordinates / np.where(spreads > 0, spreads, 1.0)
        blurred = np.sqrt(shares) * own + np.sqrt(1 - shares) * rng.normal(size=own.shape)
        places = np.column_stack(
            [np.sqrt(shares) * blurred, 0.01 * rng.normal(size=N), *(1e3 * each for each in outer)]
        )
        return neighbourhoods(places, np.ones(N), self.groups, N / self.groups / 2)


def with_share(values: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """The values, with that share of their variance between the groups."""
    groups = np.unique(groups, return_inverse=True)[1]
    count, centred = groups.max() + 1, values - values.mean()
    between = means(centred, groups)[groups]
    within = centred - between
    if not (1 < count < len(values) and between.any() and within.any()):
        return values
    inner = (1 - share) * (1 - count / len(values))
    mixed = (1 - inner) ** 0.5 * between / between.std() + inner**0.5 * (within / within.std())
    return np.asarray(values.mean() + values.std() * mixed)


def vary_widely(columns: np.ndarray, people: People) -> np.ndarray:
    """Which columns have other values than their median for enough people."""
    return people.are_common(unusual(columns))


def unusual(columns: np.ndarray) -> np.ndarray:
    return np.asarray(columns != np.quantile(columns, 0.5, axis=0, method="lower"))


def _shares(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    N, count, total = len(values), groups.max() + 1, values.var(axis=0)
    if count in (1, N):
        return np.zeros(values.shape[1])
    within = np.square(values - means(values, groups)[groups]).sum(axis=0) / (N - count)
    return np.where(total > 0, 1 - within / np.where(total > 0, total, 1.0), 0.0).clip(0.0)

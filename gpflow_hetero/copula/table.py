"""The joint distribution of a table's columns, with no inputs: margins, joined by a copula."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..storage import NUMERIC, saved
from .estimate import each_alone, estimate_moments, information_of
from .intervals import Intervals, spans_of
from .margins import Margin
from .matrices import correlation_of, diagonal, outer, shrunk
from .propagation import given_the_others


@saved(margins=[Margin], mean=NUMERIC, covariance=NUMERIC)
@dataclass(frozen=True, eq=False, repr=False)
class TableCopula:
    """Tables are floats [N, D], with codes for labels and NaN for gaps.

    :ivar mean: of the scores [S]. It need not be zero, as the values that were observed may not be
        typical of those that were not.
    """

    margins: Sequence[Margin]
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def learn(
        cls,
        table: np.ndarray,
        margins: Sequence[Margin],
        most_steps: int,
        shifts: np.ndarray | float = 0.0,
    ) -> "TableCopula":
        """:param shifts: [N, S], which move each row's scores by what else is known of it."""
        S = sum(margin.width for margin in margins)
        columns = intervals_of(table, margins, shifts + np.zeros((1, S)))
        alone, standard = each_alone(columns), (np.zeros(S), np.eye(S))
        mean, cov = estimate_moments(columns, alone, standard, np.zeros((S, S)), most_steps)
        correlation = shrunk(correlation_of(cov), information_of(alone[1])[1])
        return cls(tuple(margins), mean, correlation * outer(np.sqrt(diagonal(cov))))

    @property
    def spans(self) -> list[slice]:
        """The positions of each column's scores."""
        return _spans(self.margins)

    def margins_of_all_rows(self, table: np.ndarray) -> list[Margin]:
        """Each margin as it would be without gaps, by what the other columns say of those."""
        cells = Intervals.join(intervals_of(table, self.margins, self.mean[None]))
        moments = given_the_others(self.covariance[None], cells, self.spans)
        margins = list(self.margins)
        for d in np.flatnonzero(np.isnan(table).any(axis=0) & ~np.isnan(table).all(axis=0)):
            (mean, cov), seen, k = moments[d], ~np.isnan(table[:, d]), self.spans[d].start
            standard = np.array([mean[seen, 0], np.sqrt(cov[seen, 0, 0])])
            margins[d] = margins[d].of_all_rows(*standard / np.sqrt(self.covariance[k, k]))
        return margins


def intervals_of(table: np.ndarray, margins: Sequence[Margin], mean: np.ndarray) -> list[Intervals]:
    """What each column says about its scores, less their `mean` [N or 1, S]."""
    columns = zip(margins, table.T, _spans(margins), strict=True)
    return [margin.intervals(x, mean[:, span]) for margin, x, span in columns]


def _spans(margins: Sequence[Margin]) -> list[slice]:
    return spans_of([margin.width for margin in margins])

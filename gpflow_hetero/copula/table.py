"""The joint distribution of a table's columns, with no inputs: margins, joined by a copula."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ..likelihoods.quadrature import sobol_normals
from ..storage import NUMERIC, saved
from .estimate import each_alone, estimate_moments, information_of
from .intervals import Intervals, chunks, spans_of
from .margins import Margin
from .matrices import correlation_of, diagonal, outer, shrunk
from .propagation import condition, given_the_others

Shifts = np.ndarray | float


@saved(margins=[Margin], mean=NUMERIC, covariance=NUMERIC)
@dataclass(frozen=True, eq=False, repr=False)
class TableCopula:
    """Tables are floats [N, D], with codes for labels and NaN for gaps.

    Each method takes `shifts` [N, S], which move each row's scores by what else is known of it.

    :ivar mean: of the scores [S]. It need not be zero, as the values that were observed may not be
        typical of those that were not.
    """

    margins: Sequence[Margin]
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def learn(
        cls, table: np.ndarray, margins: Sequence[Margin], most_steps: int, shifts: Shifts = 0.0
    ) -> "TableCopula":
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

    def conditional(self, table: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean [N, S] and covariance [N, S, S] of each row's scores, given its cells."""
        cells = Intervals.join(intervals_of(table, self.margins, self.mean + shifts))
        mean, cov, _ = condition(self.covariance[None], cells, tolerance=1e-2)
        return self.mean + shifts + mean, cov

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

    def spread(self, table: np.ndarray, count: int, shifts: Shifts = 0.0) -> np.ndarray:
        """The table, filled in `count` ways [count, N, D] that cover each row's gaps evenly.

        A row is filled in the same ways whatever the other rows are.
        """
        return self.filled(table, even_noise(len(self.mean), count)[None], shifts)

    def typical(self, table: np.ndarray, count: int, shifts: Shifts = 0.0) -> np.ndarray:
        """The table, with the mean of `count` fillings for a number, or the mode for a label."""
        result, shifts = table.copy(), np.broadcast_to(shifts, (len(table), len(self.mean)))
        for rows in chunks(len(table), count * len(self.mean)):
            fillings = self.spread(table[rows], count, shifts[rows])
            for d in np.flatnonzero(np.isnan(table[rows]).any(axis=0)):
                own = fillings[:, (gaps := np.isnan(table[rows, d])), d]
                is_label = self.margins[d].labelled
                result[rows, d][gaps] = stats.mode(own).mode if is_label else own.mean(0)
        return result

    def filled(self, table: np.ndarray, noise: np.ndarray, shifts: Shifts = 0.0) -> np.ndarray:
        """The table [count, N, D], filled from standard normal noise [N or 1, S, count]."""
        N, (S, count) = len(table), noise.shape[1:]
        result, noise = np.repeat(table[None], count, axis=0), np.broadcast_to(noise, (N, S, count))
        shifts, spans = np.broadcast_to(shifts, (N, S)), self.spans
        incomplete = np.flatnonzero(np.isnan(table).any(axis=1))
        for rows in (incomplete[at] for at in chunks(len(incomplete), S * max(S, count))):
            mean, cov = self.conditional(table[rows], shifts[rows])
            root = np.linalg.cholesky((cov + cov.transpose(0, 2, 1)) / 2 + 1e-9 * np.eye(S))
            scores = (mean[..., None] + root @ noise[rows]).transpose(2, 0, 1)
            for d in np.flatnonzero(np.isnan(table[rows]).any(axis=0)):
                gaps = np.isnan(table[rows, d])
                result[:, rows[gaps], d] = self.margins[d].values_at(scores[:, gaps, spans[d]])
        return result


def intervals_of(table: np.ndarray, margins: Sequence[Margin], mean: np.ndarray) -> list[Intervals]:
    """What each column says about its scores, less their `mean` [N or 1, S]."""
    columns = zip(margins, table.T, _spans(margins), strict=True)
    return [margin.intervals(x, mean[:, span]) for margin, x, span in columns]


def even_noise(width: int, count: int) -> np.ndarray:
    """[width, count] in opposite pairs, of unit variance and as uncorrelated as so few can be."""
    left, _, right = np.linalg.svd(sobol_normals(width, count // 2).T, full_matrices=False)
    noise = np.hstack([left @ right, -left @ right])
    return np.asarray(noise / noise.std(axis=1, keepdims=True))


def _spans(margins: Sequence[Margin]) -> list[slice]:
    return spans_of([margin.width for margin in margins])

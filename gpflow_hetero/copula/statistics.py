"""What a model keeps of the dependence within its rows."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..storage import INTEGER, NUMERIC, saved
from .estimate import Observed, each_alone, estimate_moments, information_of, with_unit_classes
from .intervals import spans_of
from .matrices import completed, correlation_of, diagonal, outer, power, repaired, shrunk

_LEAST_INDUCED = 0.25  # Undoing the fit's effect on its residuals at most doubles them.


@saved(
    widths=[INTEGER],
    **dict.fromkeys(["mean", "covariance", "information", "induced", "leverage", "seen"], NUMERIC),
)
@dataclass(frozen=True, eq=False, repr=False)
class Copula:
    """Averages over the training rows, which combine across batches and modules.

    :ivar widths: the number of each output's scores. It is zero for one that has no cdf.
    :ivar mean: of the scores [S], those of missing cells included, and `covariance` likewise.
    :ivar information: for each entry, the number of complete, continuous rows that say as much.
    :ivar induced: the part of the covariance that comes from the functions that outputs share.
        Fitting them makes residuals disagree, and what they leave unresolved makes them agree.
    :ivar leverage: the share of each score's variance that is due to q, [S].
    :ivar seen: [3, S], the mean and mean square of the observed scores, and the share of gaps.
    """

    widths: Sequence[int]
    mean: np.ndarray
    covariance: np.ndarray
    information: np.ndarray
    induced: np.ndarray
    leverage: np.ndarray
    seen: np.ndarray

    @classmethod
    def independent(cls, widths: Sequence[int]) -> "Copula":
        S = sum(widths)
        none, seen = np.zeros((S, S)), np.outer([0.0, 1.0, 0.0], np.ones(S))
        return cls(tuple(widths), np.zeros(S), np.eye(S), none, none, np.zeros(S), seen)

    @classmethod
    def merged(
        cls, widths: Sequence[int], parts: Sequence[tuple["Copula", Sequence[int]]]
    ) -> "Copula":
        """The mean of several, each of which comes with the places of its outputs among ours."""
        S, spans = sum(widths), spans_of(widths)
        information, totals, singles = np.zeros((S, S)), np.zeros((2, S, S)), np.zeros((3, S))
        for part, outputs in parts:
            scores = np.concatenate([np.r_[spans[p]] for p in outputs]).astype(int)
            own = np.stack([correlation_of(part.covariance), part.induced])
            placement, (shift, stretch) = np.eye(S)[scores], part.selection
            information += placement.T @ part.information @ placement
            totals += placement.T @ (part.information * own) @ placement
            each = np.stack([part.leverage, shift, stretch - 1])
            singles += (diagonal(part.information) * each) @ placement
        correlation, induced = _mean(totals, information)
        leverage, shift, excess = _mean(singles, diagonal(information))
        np.fill_diagonal(correlation, 1.0)
        correlation = completed(correlation, (information > 0) | np.eye(S, dtype=bool))
        covariance = repaired(correlation, 1 / (1 + information.max(initial=0.0)))
        seen = np.stack([np.zeros(S), np.ones(S), shift != 0])
        covariance = covariance * outer(1 + excess)
        return cls(tuple(widths), shift, covariance, information, induced, leverage, seen)

    @classmethod
    def unpacked(cls, numbers: np.ndarray) -> "Copula | None":
        if not len(numbers):
            return None
        widths, numbers = np.split(numbers[1:], [int(numbers[0])])
        rows = numbers.reshape(-1, S) if (S := int(widths.sum())) else np.zeros((5, 0))
        (mean, leverage), seen, matrices = np.split(rows, [2, 5])
        covariance, information, induced = matrices.reshape(3, S, S)
        return cls(tuple(map(int, widths)), mean, covariance, information, induced, leverage, seen)

    def packed(self) -> np.ndarray:
        rows = self.mean, self.leverage, self.seen, self.covariance, self.information, self.induced
        return np.hstack([len(self.widths), self.widths, np.vstack(rows).ravel()])

    def absorbing(
        self, columns: Sequence[Observed], fitted: np.ndarray, unresolved: np.ndarray
    ) -> "Copula":
        """This one, with some more rows that the model has been fitted to.

        :param columns: the cells of each output that has scores.
        :param fitted: the scores' loadings [N, S, Q] on the part of each latent that q describes.
        :param unresolved: their loadings on the rest.
        """
        alone = each_alone(columns)
        known, added = information_of(alone[1])
        information = self.information + added

        def total(loadings: np.ndarray) -> np.ndarray:
            weighted = known[..., None] * loadings
            return np.tensordot(weighted, weighted, ([0, 2], [0, 2]))

        induced = self.information * self.induced + total(unresolved) - total(fitted)
        leverage = diagonal(self.information) * self.leverage + diagonal(total(fitted))
        past, observed = (self.mean, self.covariance), known > 0
        # Weight each new row by one, and the earlier averages by their effective number of rows.
        weight, (mean, variance) = diagonal(self.information), alone
        sums = [observed * mean, observed * (np.square(mean) + variance), ~observed]
        counts = np.stack([observed.sum(axis=0)] * 2 + [np.full(len(weight), len(known))])
        seen = ((weight + 1) * self.seen + np.sum(sums, axis=1)) / (weight + 1 + counts)
        return Copula(
            self.widths,
            *estimate_moments(columns, alone, past, self.information),
            information,
            _mean(induced, information),
            _mean(leverage, diagonal(information)),
            seen,
        )

    def among(self, outputs: Sequence[int], least: float) -> "Copula":
        """That of some outputs, with no link that rests on fewer than `least` rows."""
        spans = spans_of(self.widths)
        kept = np.concatenate([np.r_[spans[p]] for p in outputs]).astype(int)
        pairs, is_own = np.ix_(kept, kept), np.eye(len(kept), dtype=bool)
        is_known = (self.information[pairs] >= least) | is_own
        covariance = self.covariance[pairs] * is_known
        if not is_known.all():
            correlation = repaired(completed(correlation_of(covariance), is_known), 1 / least)
            covariance = correlation * outer(np.sqrt(diagonal(covariance)))
        return Copula(
            tuple(self.widths[p] for p in outputs),
            self.mean[kept],
            covariance,
            self.information[pairs] * is_known,
            self.induced[pairs] * is_known,
            self.leverage[kept],
            self.seen[:, kept],
        )

    def faded(self, factor: float) -> "Copula":
        return dataclasses.replace(self, information=factor * self.information)

    @functools.cached_property
    def selection(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation [S] of all the scores, where the observed ones are standard.

        An output's predictions are fitted to its observed cells. If it is missing where another
        is large, those are not typical.
        """
        mean, square, gaps = self.seen
        ordered = np.repeat(self.widths, self.widths) == 1
        paired = np.count_nonzero(self.information, axis=1) > 1
        applies, deviation = ordered & paired & (gaps > 0), np.sqrt(square - np.square(mean))
        stretch = np.sqrt(diagonal(self.covariance)) / deviation
        return np.where(applies, self.mean - mean, 0.0), np.where(applies, stretch, 1.0)

    @functools.cached_property
    def noise(self) -> np.ndarray:
        """The covariance [S, S] of the scores given f. Those of ordered outputs have variance 1."""
        deviations, identity = np.sqrt(diagonal(self.covariance)), np.eye(len(self.covariance))
        induced = self.induced / outer(np.maximum(deviations, 0.5)) * (1 - identity)
        undo = power(identity + induced, -0.5, _LEAST_INDUCED)
        correlation = correlation_of(undo @ correlation_of(self.covariance) @ undo)
        scales = np.where(np.repeat(self.widths, self.widths) > 1, deviations, 1.0)
        return with_unit_classes(shrunk(correlation, self.information) * outer(scales), self.widths)


def _mean(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.asarray(total / np.where(weight > 0, weight, 1.0))

"""What a model keeps of the dependence within its rows."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..storage import INTEGER, NUMERIC, saved
from .estimate import Observed, each_alone, estimate_covariance, information_of, with_unit_classes
from .intervals import spans_of
from .matrices import completed, correlation_of, diagonal, outer, power, repaired
from .shrinkage import shrunk

_LEAST_INDUCED = 0.25  # Undoing the fit's effect on its residuals at most doubles them.


@saved(widths=[INTEGER], covariance=NUMERIC, information=NUMERIC, induced=NUMERIC, leverage=NUMERIC)
@dataclass(frozen=True, eq=False, repr=False)
class Copula:
    """Averages over the training rows, which combine across batches and modules.

    :ivar widths: the number of each output's scores. It is zero for one that has no cdf.
    :ivar covariance: of the scores, [S, S].
    :ivar information: for each entry, the number of complete, continuous rows that say as much.
    :ivar induced: the part of the covariance that comes from the functions that outputs share.
        Fitting them makes residuals disagree, and what they leave unresolved makes them agree.
    :ivar leverage: the share of each score's variance that is due to q, [S].
    """

    widths: Sequence[int]
    covariance: np.ndarray
    information: np.ndarray
    induced: np.ndarray
    leverage: np.ndarray

    @classmethod
    def independent(cls, widths: Sequence[int]) -> "Copula":
        S = sum(widths)
        return cls(tuple(widths), np.eye(S), np.zeros((S, S)), np.zeros((S, S)), np.zeros(S))

    @classmethod
    def merged(
        cls, widths: Sequence[int], parts: Sequence[tuple["Copula", Sequence[int]]]
    ) -> "Copula":
        """The mean of several, each of which comes with the places of its outputs among ours."""
        S, spans = sum(widths), spans_of(widths)
        information, totals = np.zeros((S, S)), np.zeros((3, S, S))
        for part, outputs in parts:
            scores = np.concatenate([np.r_[spans[p]] for p in outputs]).astype(int)
            own = np.stack([correlation_of(part.covariance), part.induced, np.diag(part.leverage)])
            placement = np.eye(S)[scores]
            information += placement.T @ part.information @ placement
            totals += placement.T @ (part.information * own) @ placement
        correlation, induced, leverage = _mean(totals, information)
        np.fill_diagonal(correlation, 1.0)
        correlation = completed(correlation, (information > 0) | np.eye(S, dtype=bool))
        covariance = repaired(correlation, 1 / (1 + information.max(initial=0.0)))
        return cls(tuple(widths), covariance, information, induced, diagonal(leverage).copy())

    def absorbing(
        self, columns: Sequence[Observed], fitted: np.ndarray, unresolved: np.ndarray
    ) -> "Copula":
        """This one, with some more rows that the model has been fitted to.

        :param columns: the cells of each output that has scores.
        :param fitted: the scores' loadings [N, S, Q] on the part of each latent that q describes.
        :param unresolved: their loadings on the rest.
        """
        alone = each_alone(columns)
        known, gained = information_of(alone[1])
        information = self.information + gained

        def total(loadings: np.ndarray) -> np.ndarray:
            weighted = known[..., None] * loadings
            return np.tensordot(weighted, weighted, ([0, 2], [0, 2]))

        induced = self.information * self.induced + total(unresolved) - total(fitted)
        leverage = diagonal(self.information) * self.leverage + diagonal(total(fitted))
        return Copula(
            self.widths,
            estimate_covariance(columns, alone, self.covariance, self.information),
            information,
            _mean(induced, information),
            _mean(leverage, diagonal(information)),
        )

    def faded(self, factor: float) -> "Copula":
        return dataclasses.replace(self, information=factor * self.information)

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

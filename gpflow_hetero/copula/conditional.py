"""The predictive distribution of one output, given the other cells of its rows."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..likelihoods import Predictive
from ..likelihoods.quadrature import hermite_rule
from ..memory import require_room_for_draws
from .classes import class_probabilities
from .normal import NARROW, log_mass, log_pdf, to_scores
from .scores import class_edges, class_positions, has_classes, score_interval, values_at

# The moments of a count sum this many of its lowest values, and integrate over the rest.
_COUNTS_SUMMED, _NODES, _NEGLIGIBLE = 64, 16, 1e-9


class ConditionalPredictive(Predictive):
    """A `marginal` whose scores are no longer standard, but have this `mean` and `cov`.

    :param mean: [N, K]. That of a categorical output includes its classes' offsets.
    """

    def __init__(self, marginal: Predictive, mean: np.ndarray, cov: np.ndarray) -> None:
        super().__init__(marginal.likelihood, *marginal.functions, index=marginal.index)
        self._marginal, self._scores = marginal, (mean, cov)
        self._centre, self._deviation = mean[:, 0], np.sqrt(cov[:, 0, 0])

    def take(self, rows: Any) -> "ConditionalPredictive":
        return type(self)(self._marginal.take(rows), *(part[rows] for part in self._scores))

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> np.ndarray:
        require_room_for_draws(n, len(self), self._scores[0].shape[-1])
        rng = np.random.default_rng(seed)
        if has_classes(self):
            below = self._probabilities.cumsum(axis=1)[:, :-1]
            return np.asarray(self.codes[np.sum(rng.random((n, len(self), 1)) > below, axis=-1)])
        return self._values_at(rng.standard_normal((n, len(self))))

    def cdf_at(self, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        # Scores are clipped, so outside the support keep the exact 0 or 1 of the marginal.
        levels, (low, high) = self._marginal.cdf_at(rows, y), self.likelihood.support
        result = special.ndtr((to_scores(levels) - self._centre[rows]) / self._deviation[rows])
        return np.where(((y <= low) & (levels == 0)) | (y >= high), levels, result)

    def quantile_at(self, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return np.asarray(self.take(rows).values_at_levels(levels[None])[0])

    def values_at_levels(self, levels: np.ndarray) -> np.ndarray:
        return self._values_at(to_scores(levels))

    def _values_at(self, standard: np.ndarray) -> np.ndarray:
        return values_at(self._marginal, self._centre + self._deviation * standard)

    @cached_property
    def _probabilities(self) -> np.ndarray:
        if self.kind == "categorical":
            return class_probabilities(*self._scores)
        edges = class_edges(self._marginal.probabilities()).T
        standard = (edges - self._centre) / self._deviation
        masses = np.exp(log_mass(standard[:-1], standard[1:])).T + np.finfo(float).tiny
        return np.asarray(masses / masses.sum(axis=1, keepdims=True))

    def _log_prob(self, rows: np.ndarray, y: np.ndarray, side: int = 0) -> np.ndarray:
        if has_classes(self):
            beyond = np.arange(len(self.codes)) - class_positions(self, y)[:, None]
            counted = (beyond == 0) | (side * beyond > 0)
            return np.asarray(np.log(np.sum(self._probabilities[rows] * counted, axis=1)))
        ends, deviation = score_interval(self._marginal, rows, y, side), self._deviation[rows]
        standard = (ends - self._centre[rows]) / deviation
        with np.errstate(invalid="ignore"):
            at_point = log_pdf(standard.mean(0)) - np.log(deviation) - log_pdf(ends.mean(0))
            over_interval = log_mass(*standard) - log_mass(*ends)
        ratio = np.where(standard[1] - standard[0] < NARROW, at_point, over_interval)
        return np.asarray(super()._log_prob(rows, y, side) + ratio)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.kind == "categorical":
            return self._probabilities, self._probabilities * (1 - self._probabilities)
        if has_classes(self):
            values, weights = self.codes[:, None], self._probabilities.T
        else:
            values, weights = self._rule()
        mean = np.sum(weights * values, axis=0)
        moments = mean, np.sum(weights * np.square(values - mean), axis=0)
        if has_classes(self):
            return moments
        # A rule would give a finite number for a moment that heavy tails make infinite.
        marginal = self._marginal.mean(), self._marginal.variance()
        mean, variance = np.where(np.isfinite(marginal), moments, marginal)
        return mean, variance

    def _rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Values and weights [K, N]: the point masses, and Gauss–Hermite nodes above them."""
        if self.kind == "count":
            lowest = self.values_at_levels(np.full((1, len(self)), _NEGLIGIBLE))[0]
            points = lowest + np.arange(_COUNTS_SUMMED)[:, None]
        else:
            atoms_at_bottom = np.intersect1d(self.likelihood.atoms, self.likelihood.support[0])
            points = np.outer(atoms_at_bottom, np.ones(len(self)))
        levels = np.zeros((len(points) + 1, len(self)))
        for k, values in enumerate(points):
            rows, levels[k + 1] = np.flatnonzero(levels[k] < 1 - _NEGLIGIBLE), 1.0
            levels[k + 1, rows] = self.cdf_at(rows, values[rows])

        (nodes, weights), rest = hermite_rule(1, _NODES), 1 - levels[-1]
        above, rows = np.zeros((len(nodes), len(self))), np.flatnonzero(rest > 0)
        above[:, rows] = self.take(rows).values_at_levels(1 - rest[rows] * special.ndtr(nodes))
        masses = np.diff(levels, axis=0), weights[:, None] * rest
        return np.vstack([points, above]), np.vstack(masses)

"""Segment models for rows of class probabilities (Sec. 4.2). A row of NaN is a missing step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, zeta

from ...storage import saved
from ..validation import as_rows, reject_cells, require_positive
from .filter import SegmentModel


class ClassModel(SegmentModel):
    """Its `observe` also takes a row for each hypothesis, [R, K], if none is missing."""

    def check(self, rows: np.ndarray) -> None:
        missing = np.isnan(rows)
        in_part = missing & ~missing.all(axis=1, keepdims=True)
        reject_cells(in_part, rows, "a probability, unless the whole row is NaN")
        reject_cells(rows < 0, rows, "a probability")
        wrong = np.abs(rows.sum(axis=1) - 1) > 1e-3
        if wrong.any():
            raise ValueError(
                f"The probabilities in row {wrong.argmax()} sum to {rows[wrong][0].sum():g}, not "
                "to one. Divide the row by its sum, or set it to NaN if the step is missing."
            )


@saved("cpd.Multinomial")
@dataclass(frozen=True, eq=False)
class Multinomial(ClassModel):
    """Each row is worth `weight` draws from its segment's mix of classes (Sec. 4.2.5).

    :param strength: the prior count of each class.
    :param seed: draw the counts at random, as the thesis does, in place of their expectations.
    """

    weight: float = 1.0
    strength: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        require_positive(weight=self.weight, strength=self.strength)

    @classmethod
    def from_data(cls, probabilities: Any) -> "Multinomial":
        """The weight at which multinomial shares would vary as much as neighbouring rows do.

        That is exactly one for one-hot rows, and up to 100 the flatter and steadier they are.
        """
        rows = as_rows(probabilities)
        cls().check(rows)
        rows = rows[~np.isnan(rows[:, 0])]
        # Adding one to both terms shrinks the weight of a short series towards one.
        of_one_draw = 1.0 + np.sum(1.0 - np.sum(rows[1:] * rows[:-1], axis=1))
        observed = 1.0 + 0.5 * np.square(np.diff(rows, axis=0)).sum()
        return cls(float(np.clip(of_one_draw / observed, 1.0, 100.0)))

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        if np.isnan(x[0]):
            return context, np.zeros(len(x))
        if self.seed is None:
            return context, self.weight * x
        rng = np.random.default_rng([self.seed, time])
        return context, rng.multinomial(max(round(self.weight), 1), x / x.sum()).astype(float)

    def prior(self, x: np.ndarray) -> np.ndarray:
        return np.full(len(x), float(self.strength))

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        after, total = statistics + x, statistics.sum(axis=1)
        draws = x.sum(axis=-1)
        orderings = gammaln(draws + 1) - gammaln(x + 1).sum(axis=-1)
        by_class = (gammaln(after) - gammaln(statistics)).sum(axis=1)
        return orderings + by_class - gammaln(total + draws) + gammaln(total), after


@saved("cpd.PointEstimates")
@dataclass(frozen=True, eq=False)
class PointEstimates(ClassModel):
    """Sees only each row's most probable class (Sec. 4.2.1).

    :param strength: the prior count of each class.
    """

    strength: float = 1.0

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)

    def prior(self, x: np.ndarray) -> np.ndarray:
        return np.full(len(x), float(self.strength))

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.isnan(x).any():
            return np.zeros(len(statistics)), statistics
        chosen = np.arange(x.shape[-1]) == x.argmax(axis=-1, keepdims=True)
        chance = np.sum(statistics * chosen, axis=1) / statistics.sum(axis=1)
        return np.log(chance), statistics + chosen


@saved("cpd.FullPosterior")
@dataclass(frozen=True, eq=False)
class FullPosterior(ClassModel):
    """Each row is drawn from Dirichlet(η λ), with η ~ Gamma and λ ~ Dirichlet (Sec. 4.2.2).

    Laplace's method in log(η λ) replaces the thesis's sampler. Probabilities below 1e-6 are raised
    to that. It suits rows that are not near one-hot.

    :param shape: of η's prior.
    :param rate: of η's prior.
    :param strength: each parameter of λ's prior.
    """

    shape: float = 2.0
    rate: float = 0.1
    strength: float = 1.0

    def __post_init__(self) -> None:
        require_positive(shape=self.shape, rate=self.rate, strength=self.strength)

    def prior(self, x: np.ndarray) -> np.ndarray:
        """Rows of: the number of steps, their summed logs, the mode of η λ and the log evidence."""
        none, mode = np.zeros((1, len(x))), np.full((1, len(x)), self.shape / self.rate / len(x))
        return self._laplace(none, none, mode)[0]

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.isnan(x).any():
            return np.zeros(len(statistics)), statistics
        count, logs, mode, evidence = statistics.transpose(1, 0, 2)
        x = np.maximum(x, 1e-6)
        after = self._laplace(count + 1, logs + np.log(x / x.sum(axis=-1, keepdims=True)), mode)
        return after[:, 3, 0] - evidence[:, 0], after

    def _laplace(self, count: np.ndarray, logs: np.ndarray, mode: np.ndarray) -> np.ndarray:
        n, beta = count[:, :1], self.strength
        power = self.shape - beta * mode.shape[1]
        for _ in range(100):
            eta = mode.sum(axis=1, keepdims=True)
            by_rows = n * (digamma(eta) - digamma(mode)) + logs
            slope = by_rows + power / eta - self.rate + beta / mode
            # The negative Hessian is diag(own) − shared · 11ᵀ, which Sherman-Morrison inverts.
            own, shared = n * zeta(2, mode) + beta / mode**2, n * zeta(2, eta) - power / eta**2
            slack = np.maximum(1.0 - shared * np.sum(1.0 / own, axis=1, keepdims=True), 1e-4)
            coupling = shared * np.sum(slope / own, axis=1, keepdims=True) / slack
            move = (slope + coupling) / own / mode
            largest = np.abs(move).max(axis=1, keepdims=True)
            if largest.max() < 1e-5:
                break
            mode = mode * np.exp(move / np.maximum(largest, 1.0))
        log_posterior = (mode - 1) * logs - n * gammaln(mode) + beta * np.log(mode)
        terms = log_posterior - 0.5 * np.log(own * mode**2)
        whole = n * gammaln(eta) + power * np.log(eta) - self.rate * eta - 0.5 * np.log(slack)
        evidence = terms.sum(axis=1, keepdims=True) + whole
        return np.stack([count, logs, mode, evidence + np.zeros_like(mode)], axis=1)

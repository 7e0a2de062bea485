"""What a copula misses in a table: curved links, interactions and uneven noise.

For each column, one GP predicts the copula's error in its scores from the rest of the row, and
another the size of the error that is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..copula.filling import Filler
from ..copula.matrices import diagonal, outer
from ..copula.propagation import condition
from ..copula.table import TableCopula
from .regression import Regression

# Each column is hidden in turn, so a very wide table can afford only a few rows.
_MOST_ROWS, _FEWEST_ROWS, _WORK = 2000, 30, 1e10
_LENGTHSCALES = 0.75, 1.5, 3.0
_LEAST_SQUARE = 0.05  # Of the mean square. It keeps the log of a tiny error from counting much.


class Correction(NamedTuple):
    """One column's scores move by `shift`. The two other parts add to the log of their variance."""

    column: int
    shift: Regression
    log_factor: Regression
    usual_log_factor: float

    def drawn(self, rng: np.random.Generator) -> "Correction":
        """With the shift drawn from its posterior."""
        return self._replace(shift=self.shift.drawn(rng))


class CorrectedFiller(Filler):
    """It cannot be traced."""

    def __init__(self, copula: TableCopula, corrections: Sequence[Correction]) -> None:
        super().__init__(copula)
        self._corrections = corrections

    def conditional(self, table: tf.Tensor, shifts: np.ndarray | None) -> list[tf.Tensor]:
        mean, cov = map(np.array, super().conditional(table, shifts))
        features, scales = _features(self.copula, mean, cov), np.ones(mean.shape)
        for column, shift, log_factor, usual in self._corrections:
            gaps, span = np.isnan(table[:, column]), self.copula.spans[column]
            mean[gaps, span] += shift(features[gaps])
            scales[gaps, span] = np.exp(0.5 * (log_factor(features[gaps]) + usual))
        return [tf.constant(mean), tf.constant(cov * outer(scales))]


def learn_corrections(
    copula: TableCopula, table: np.ndarray, shifts: np.ndarray, rng: np.random.Generator
) -> list[Correction]:
    incomplete = np.flatnonzero(np.isnan(table).any(axis=0))
    most = min(_MOST_ROWS, int(_WORK / (len(incomplete) * len(copula.mean) ** 3)))
    filler, corrections = Filler(copula), []
    for d in incomplete:
        rows = rng.permutation(np.flatnonzero(~np.isnan(table[:, d])))[:most]
        if len(rows) >= _FEWEST_ROWS and np.ptp(table[rows, d]):
            corrections.append(_correction(filler, table[rows], shifts[rows], d))
    return corrections


def _correction(filler: Filler, table: np.ndarray, shifts: np.ndarray, d: int) -> Correction:
    """:param table: rows that have column d."""
    others = np.where(np.arange(table.shape[1]) == d, np.nan, table)
    mean, cov = map(np.asarray, filler.conditional(tf.constant(others), shifts))
    copula, span = filler.copula, filler.copula.spans[d]
    X, metrics = _features(copula, mean, cov), _metrics(copula, span)
    mean, cov = mean[:, span], cov[:, span, span]
    variance = diagonal(cov).mean(axis=1)

    def errors(shift: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The mean [N, K] of the scores' errors given their cell, and their variance [N]."""
        cells = copula.margins[d].intervals(table[:, d], mean + shift)
        found = condition(cov, cells, tolerance=1e-2)
        return found.mean, diagonal(found.cov).mean(axis=1)

    # A score's mean given its interval is shrunk towards zero, so divide by the share explained.
    error, hidden = errors(0.0)
    targets = error / (1 - np.mean(hidden / variance))
    shift = Regression.fit(X, targets, 1 / variance, metrics)

    error, hidden = errors(shift(X))
    squares = (np.square(error).mean(axis=1) + hidden + shift.variance(X)) / variance
    logs = np.log(squares + _LEAST_SQUARE * squares.mean())[:, None]
    log_factor = Regression.fit(X, logs - logs.mean(), np.ones(len(X)), metrics)
    usual = np.log(np.mean(squares / np.exp(log_factor(X)[:, 0])))
    return Correction(d, shift, log_factor, usual)


def _features(copula: TableCopula, mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Each score's mean and deviation [N, 2S], so that a gap differs from an average value."""
    both = np.hstack([mean - copula.mean, np.sqrt(np.maximum(diagonal(cov), 0.0))])
    return np.asarray(both / np.tile(np.sqrt(diagonal(copula.covariance)), 2))


def _metrics(copula: TableCopula, span: slice) -> list[np.ndarray]:
    """The other scores count evenly, or by how much the copula draws on each."""
    precision, own = np.linalg.inv(copula.covariance), np.zeros(len(copula.mean))
    own[span] = (span.stop - span.start) ** -0.5
    links = (np.square(precision[span]).mean(axis=0) / diagonal(precision)) ** 0.25
    others = [np.where(own, 0.0, each) for each in (np.ones(len(own)), links)]
    weights = [each / (np.linalg.norm(each) or 1.0) + 0.5 * own for each in others]
    return [np.tile(each, 2) / lengthscale for each in weights for lengthscale in _LENGTHSCALES]

"""Quick tests of whether the outputs show a season or a trend, by least squares."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from ..kernels.features import TimeAxis, is_weekend
from ..likelihoods.arrays import as_tensor
from .residuals import Basis, Residuals, observed_alike

_LEVEL = 0.01  # The chance of finding what is not there, which only costs time.
_MOST_ROWS = 10_000
_HARMONICS, _MOST_NEIGHBOURS, _MOST_DEGREE = 4, 4, 10
_MOST_HARMONICS, _ROWS_PER_HARMONIC = 12, 15


def shows_season(t: np.ndarray, period: float, residuals: Residuals) -> bool:
    """Whether the period's harmonics have more power than the frequencies just beside them.

    Those neighbours measure the noise, so a series that only wanders does not pass.
    """
    chances = []
    for times, Y in _samples(t, residuals):
        cycles = np.ptp(times) / period
        if cycles < 1:
            continue
        steps = np.arange(1, np.clip(cycles // 2, 1, _MOST_NEIGHBOURS) + 1) / cycles
        slow, each = _polynomials(times, min(int(cycles), _MOST_DEGREE)), []
        harmonics = [waves(times / period, [k]) for k in range(1, _HARMONICS + 1)]
        nested = [_Fit(Y, slow, *harmonics[:k]) for k in range(_HARMONICS + 1)]
        for k in range(1, _HARMONICS + 1):
            beside = _Fit(Y, slow, *harmonics, waves(times / period, [*(k - steps), *(k + steps)]))
            each.append(_chance(nested[k - 1] - nested[k], nested[-1] - beside))
        chances += list(stats.combine_pvalues(np.maximum(each, 1e-300)).pvalue)
    return min(chances, default=1.0) * len(chances) < _LEVEL


def shows_trend(t: np.ndarray, periods: Sequence[float], residuals: Residuals) -> bool:
    """Whether a cubic in time explains more than chance would, beside the seasons."""
    chances = []
    for times, Y in _samples(t, residuals):
        seasons = [waves(times / period, [1, 2]) for period in periods]
        flat, cubic = (_Fit(Y, _polynomials(times, degree), *seasons) for degree in (0, 3))
        chances += list(_chance(flat - cubic, (cubic.squares, len(Y) - cubic.rank)))
    return min(chances, default=1.0) * len(chances) < _LEVEL


def time_basis(axes: Sequence[tuple[np.ndarray, TimeAxis]]) -> Basis:
    """Columns that span the seasons and the slopes of some axes, given each one's times."""
    local = [(axis.local(as_tensor(t)).numpy().astype(float), axis) for t, axis in axes]
    count = int(np.clip(len(local[0][0]) // _ROWS_PER_HARMONIC, 1, _MOST_HARMONICS))
    harmonics, spreads = range(1, count + 1), [(t.mean(), t.std() or 1.0) for t, _ in local]

    def basis(rows: np.ndarray) -> np.ndarray:
        parts = [np.ones((len(rows), 1))]
        for (t, axis), (centre, spread) in zip(local, spreads, strict=True):
            parts += [(t[rows, None] - centre) / spread] * axis.trend
            parts += [waves(t[rows] / period, harmonics) for period in axis.periods]
            if axis.has_weekends:
                parts.append(is_weekend(t[rows, None]) * waves(t[rows], [0, *harmonics]))
        return np.hstack(parts)

    return basis


def waves(cycles: np.ndarray, frequencies: Sequence[float]) -> np.ndarray:
    """A cosine and a sine for each frequency, [N, 2F]."""
    angles = 2 * np.pi * np.outer(cycles, frequencies)
    return np.hstack([np.cos(angles), np.sin(angles)])


class _Fit:
    """The squared errors [T] of a regression, and its rank, which aliased waves do not add to."""

    def __init__(self, Y: np.ndarray, *parts: np.ndarray) -> None:
        basis = np.hstack(parts)
        values, vectors = np.linalg.eigh(basis.T @ basis)
        kept = values > 1e-2 * len(basis)
        fitted = basis @ vectors[:, kept] / np.sqrt(values[kept])
        self.squares = np.square(Y - fitted @ (fitted.T @ Y)).sum(axis=0)
        self.rank = int(kept.sum())

    def __sub__(self, larger: "_Fit") -> tuple[np.ndarray, int]:
        """What a larger regression gains, and its further degrees of freedom."""
        return np.maximum(self.squares - larger.squares, 0.0), larger.rank - self.rank


def _chance(signal: tuple[np.ndarray, int], noise: tuple[np.ndarray, int]) -> np.ndarray:
    """The p-values of an F test, from two sums of squares and their degrees of freedom."""
    if min(signal[1], noise[1]) < 1:
        return np.ones(len(signal[0]))
    ratio = signal[0] / signal[1] / (noise[0] / noise[1] + 1e-9)
    return np.asarray(stats.f.sf(ratio, signal[1], noise[1]))


def _polynomials(t: np.ndarray, degree: int) -> np.ndarray:
    return np.polynomial.chebyshev.chebvander(np.interp(t, (t.min(), t.max()), (-1, 1)), degree)


def _samples(t: np.ndarray, residuals: Residuals) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times and the values of each set of columns that are seen on the same rows."""
    for columns in observed_alike(residuals.seen):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(residuals.seen[:, columns[0]]))
        yield t[rows[:_MOST_ROWS]], residuals.values[rows[:_MOST_ROWS]][:, columns]

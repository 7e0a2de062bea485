"""Quick tests of whether the outputs show a season or a trend, by least squares."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from ..kernels.features import TimeAxis, is_weekend
from ..likelihoods.arrays import as_tensor
from .residuals import SAMPLE_ROWS, Basis, observed_alike

# The chances of finding what is not there. A missed trend does the most harm.
_SEASON_LEVEL, _TREND_LEVEL = 0.02, 0.05
_HARMONICS, _MOST_NEIGHBOURS, _MOST_DEGREE, _MOST_TRIED = 4, 4, 10, 32
_MOST_HARMONICS, _ROWS_PER_HARMONIC = 12, 15


def shows_season(t: np.ndarray, period: float, values: np.ndarray) -> bool:
    """Whether the period's harmonics have more power than the frequencies between them.

    Those measure the noise, so a series that only wanders does not pass.

    :param values: [N, T], with NaN where they are not observed.
    """
    chances = []
    for times, Y in _samples(t, values):
        if np.ptp(times) >= period:
            cycles = (times - times.min()) / period
            chances += [*_first_harmonics(cycles, Y), *_all_harmonics(cycles, Y)]
    return min(chances, default=1.0) * len(chances) < _SEASON_LEVEL


def shows_trend(t: np.ndarray, periods: Sequence[float], values: np.ndarray) -> bool:
    """Whether a line or a cubic in time explains more than chance would, beside any seasons."""
    chances = []
    for times, Y in _samples(t, values):
        # A sharp season needs many harmonics, which a short record may not afford.
        for count, degree in itertools.product((2, _MOST_HARMONICS), (1, 3)):
            seasons = [_waves(times / each, _harmonics(times / each, count)) for each in periods]
            flat, bent = (_Fit(Y, _polynomials(times, each), *seasons) for each in (0, degree))
            chances += list(_chance(flat - bent, (bent.squares, len(Y) - bent.rank)))
    return min(chances, default=1.0) * len(chances) < _TREND_LEVEL


def _first_harmonics(cycles: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The p-values of a smooth season, each of whose harmonics is judged by its neighbours."""
    length = cycles.max()
    steps = np.arange(1, np.clip(length // 2, 1, _MOST_NEIGHBOURS) + 1) / length
    slow, each = _polynomials(cycles, min(int(length), _MOST_DEGREE)), []
    harmonics = [_waves(cycles, [k]) for k in range(1, _HARMONICS + 1)]
    nested = [_Fit(Y, slow, *harmonics[:k]) for k in range(_HARMONICS + 1)]
    for k in range(1, _HARMONICS + 1):
        beside = _Fit(Y, slow, *harmonics, _waves(cycles, [*(k - steps), *(k + steps)]))
        each.append(_chance(nested[k - 1] - nested[k], nested[-1] - beside))
    # Fisher's method. Before SciPy 1.13, its own takes only one column.
    return np.asarray(
        stats.chi2.sf(-2 * np.log(np.maximum(each, 1e-300)).sum(axis=0), 2 * len(each))
    )


def _all_harmonics(cycles: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The p-values of a season of any shape, if a period holds few enough times to try them all.

    It must stand out both from independent noise and from a random walk.
    """
    harmonics = _harmonics(cycles, _MOST_TRIED + 1)
    if not 0 < len(harmonics) <= _MOST_TRIED:
        return np.empty(0)
    means = pd.DataFrame(Y).groupby(cycles).mean()
    cycles, Y, chances = means.index.to_numpy(), means.to_numpy(), []
    parts = Y, _polynomials(cycles, min(int(cycles.max()), _MOST_DEGREE)), _waves(cycles, harmonics)
    for values, slow, season in (parts, [np.diff(part, axis=0) for part in parts]):
        # Differences are small, and `_Fit` drops columns by their size.
        slow, season = (a / np.maximum(np.abs(a).max(axis=0), 1e-6) for a in (slow, season))
        full = _Fit(values, slow, season)
        chances.append(_chance(_Fit(values, slow) - full, (full.squares, len(values) - full.rank)))
    return np.asarray(np.max(chances, axis=0))


def _harmonics(cycles: np.ndarray, most: int) -> range:
    """Those that the usual spacing of these times can tell apart."""
    steps = np.diff(np.unique(cycles))
    return range(1, 1 + min(round(0.5 / np.median(steps)), most) if len(steps) else 1)


def time_basis(axes: Sequence[tuple[np.ndarray, TimeAxis]]) -> Basis:
    """Columns that span the seasons and the slopes of some axes, given each one's times."""
    local = [(axis.local(as_tensor(t)).numpy().astype(float), axis) for t, axis in axes]
    count = int(np.clip(len(local[0][0]) // _ROWS_PER_HARMONIC, 1, _MOST_HARMONICS))
    harmonics, spreads = range(1, count + 1), [(t.mean(), t.std() or 1.0) for t, _ in local]

    def basis(rows: np.ndarray) -> np.ndarray:
        parts = [np.ones((len(rows), 1))]
        for (t, axis), (centre, spread) in zip(local, spreads, strict=True):
            if axis.trend:
                parts.append((t[rows, None] - centre) / spread)
            parts += [_waves(t[rows] / period, harmonics) for period in axis.periods]
            if axis.has_weekends:
                parts.append(is_weekend(t[rows, None]) * _waves(t[rows], [0, *harmonics]))
        return np.hstack(parts)

    return basis


def _waves(cycles: np.ndarray, frequencies: Sequence[float]) -> np.ndarray:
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


def _samples(t: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times and the values of each set of columns that are seen on the same rows."""
    seen = ~np.isnan(values)
    for columns in observed_alike(seen):
        observed = np.flatnonzero(seen[:, columns[0]])
        rows = np.random.default_rng(0).permutation(observed)[:SAMPLE_ROWS]
        yield t[rows], values[rows][:, columns]

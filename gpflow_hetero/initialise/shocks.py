"""Finding the steps and the bursts of a record.

A shock stands apart from everything else of its kind in the record. So a series whose nature is
to jump about has none, and its intervals go on allowing for jumps.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import signal

from ..kernels.features import DAY, YEAR
from ..kernels.shocks import MOST_SHOCKS, Shock
from .record import Record, robust_spread, running_median

_DEVIATIONS, _GAP = 5.0, 1.5
# In distinct times. A shorter stretch is left to the likelihood, as wild values.
_SHORTEST, _USUAL_WINDOW = 3, 15
_LONGEST_BURST = 0.25  # Of the record.


def find_shocks(record: Record, periods: Sequence[float]) -> list[Shock]:
    """With signed sizes. A last stretch that is too short for a step ends at infinity."""
    # Too few years are in most records for a median of each of their days.
    times, y = record.without_seasons([p for p in periods if p < YEAR or record.step > 6])
    T, per_day = len(y), round(DAY / record.step) if DAY in periods else 0
    # Over more than a year, a changing slope would hide a step.
    per_year = round(YEAR / record.step) if YEAR in periods else T
    k = max(min(T // 12, max(_USUAL_WINDOW, per_day), per_year), _SHORTEST)
    y = y - np.arange(T) * np.median(y[k:] - y[:-k]) / k
    # Mirrored, so that a late step is either all in the level, or all a far run.
    level = running_median(np.pad(y, k, "symmetric"), 2 * k + 1)[k:-k]
    edges, found = np.append(times, np.inf), []
    for start, end, size in _far_runs(y - level, robust_spread(np.diff(y)) / np.sqrt(2)):
        if end - start >= _SHORTEST:
            burst, step = Shock(edges[start], edges[end], size), Shock(-np.inf, edges[start], -size)
            found.append(step if end == T else burst)
        elif end >= T - 1:
            found.append(Shock(edges[start], np.inf, size))
        y[start:end] = level[start:end]
    found += [Shock(-np.inf, times[at], -rise) for at, rise in _steps(y, k)]
    if YEAR in periods:
        found = [a for a in found if not any(_recurs(a, b, k * record.step) for b in found)]
    steps = sorted((shock.end, -shock.size) for shock in found if shock.is_step)
    return [shock for shock in found if not shock.is_step] + _paired(steps, np.ptp(times))


def _far_runs(errors: np.ndarray, noise: float) -> list[tuple[int, int, float]]:
    """The start, the end and the mean of those runs of errors that stand apart."""
    sides = np.sign(errors) * (np.abs(errors) > noise * _DEVIATIONS / 2)
    bounds = np.flatnonzero(np.diff(sides, prepend=0, append=0))
    runs = [(a, b, errors[a:b].mean()) for a, b in itertools.pairwise(bounds) if sides[a]]
    heights = np.array([np.abs(errors[a:b]).max() for a, b, _ in runs])
    # Where most values are equal, as among rare sales, the others are no faults.
    return [runs[n] for n in _standing_apart(heights, noise)] if noise > 1e-9 else []


def _steps(y: np.ndarray, k: int) -> list[tuple[int, float]]:
    """Where the mean of the next k values stands apart from that of the last k, and by how much."""
    sums, at = np.append(0, y.cumsum()), np.arange(_SHORTEST, len(y) - _SHORTEST + 1)
    before, after = np.minimum(at, k), np.minimum(len(y) - at, k)
    rises = (sums[at + after] - sums[at]) / after - (sums[at] - sums[at - before]) / before
    scores = rises / np.sqrt(1 / before + 1 / after)
    peaks = signal.find_peaks(np.pad(np.abs(scores), 1), distance=k + 1)[0] - 1
    # A step raises the scores all round it, which would hide it in a short record.
    others = np.abs(at - at[np.abs(scores).argmax()]) >= k
    apart = peaks[_standing_apart(np.abs(scores[peaks]), robust_spread(scores[others]))]
    return [(at[n], rises[n]) for n in np.sort(apart)]


def _standing_apart(heights: np.ndarray, noise: float) -> np.ndarray:
    """The positions of the few that are far above the noise, and well above all the others."""
    order = np.argsort(-heights)
    ranked = np.append(heights[order], 0.0)[: MOST_SHOCKS + 1]
    is_gap = ranked[:-1] > np.maximum(_DEVIATIONS * noise + 1e-6, _GAP * ranked[1:])
    return order[: np.flatnonzero(is_gap).max(initial=-1) + 1]


def _paired(steps: list[tuple[float, float]], length: float) -> list[Shock]:
    """A step that is soon undone is a burst."""
    found = []
    while steps:
        (time, rise), *steps = steps
        end, fall = steps[0] if steps else (np.inf, 0.0)
        if end - time < _LONGEST_BURST * length and abs(rise + fall) < abs(rise - fall) / 4:
            found.append(Shock(time, end, (rise - fall) / 2))
            del steps[0]
        else:
            found.append(Shock(-np.inf, time, -rise))
    return found


def _recurs(a: Shock, b: Shock, slack: float) -> bool:
    """Whether they are alike and whole years apart, and so belong to the season."""
    if not np.isfinite(apart := abs(a.end - b.end)):
        return False
    is_alike = 0.5 < a.size / b.size < 2 and a.is_step == b.is_step
    off_season = abs(apart - YEAR * round(apart / YEAR))
    return bool(is_alike and apart > YEAR / 2 and off_season < min(slack, 20))

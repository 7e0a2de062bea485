"""Days on which a device was not worn, or worn only in part, and long silences."""

import numpy as np
import pandas as pd

from ....warning import DataWarning, warn
from .days import Days
from .measures import UsualDay
from .slots import WEEK


def busy_counts(history: Days) -> dict[str, UsualDay]:
    """The usual day of each count that a worn device rarely leaves at zero."""
    busy = {}
    for name, values in history.without_wild().values.items():
        seen = values[~np.isnan(values).all(axis=1)]
        if history.kinds[name] != "count" or not len(seen):
            continue
        # A day of zeros is no surprise for a smaller count, such as calls.
        if np.median(np.nansum(seen, axis=1)) >= 20:
            busy[name] = UsualDay.fit(seen, "count", history.hours)
    return busy


def without_unworn(days: Days, busy: dict[str, UsualDay], worn: np.ndarray, quiet: bool) -> Days:
    """Blank a busy count on days when it was still, and the whole day if none of them moved.

    :param worn: the days [T] on which the device is known to have been worn.
    """
    still, alive = {}, np.zeros(len(days), bool)
    for name, usual in busy.items():
        values, seen = days.values[name], usual.coverage(days.values[name])
        # A device that lies on a table still counts a few stray steps when it is moved.
        stray = 0.005 * np.nansum(usual.mean) * seen
        moved = (np.nansum(values, axis=1) > stray) | (np.sum(values > 0, axis=1) > 2)
        # A night of zeros says nothing, so some of the waking day must have been seen.
        still[name], alive = ~moved & ~worn & (seen > 0.1), alive | moved
    some = np.any([np.zeros(len(days), bool), *still.values()], axis=0)
    if some.any() and not quiet:
        warn(
            f"{some.sum()} day(s) look unworn and count as missing, starting with "
            f"{days.index[some][0].date()}: they hold only zeros, or nearly, in "
            f"{[n for n in still if still[n].any()]}. If the device was worn, pass worn=.",
            DataWarning,
        )
    blank = {name: (some & ~alive) | still.get(name, False) for name in days.values}
    return days.blanked({name: each[:, None] for name, each in blank.items()})


def coverage(days: Days) -> pd.DataFrame:
    """The share of each feature's usual day that was recorded, by day."""
    shares = {
        name: UsualDay.fit(values, days.kinds[name], days.hours).coverage(values)
        for name, values in days.without_wild().values.items()
        if len(values)
    }
    return pd.DataFrame(shares, days.index, list(days.values))


def warn_of_partial_days(days: Days, first: int = 0, whose: str = "") -> None:
    """Warn when a week of mostly unrecorded days is first completed, from position `first` on."""
    for name, shares in coverage(days).items():
        seen = np.flatnonzero(~np.isnan(days.values[name]).all(axis=1))
        partial = shares.to_numpy()[seen] < 0.5
        starts = [seen[a] for a, _ in _runs(partial, WEEK) if seen[a + WEEK - 1] >= first]
        if starts:
            warn(
                f"{whose}From {days.index[starts[0]].date()}, less than half of the usual day of "
                f"{name!r} was recorded, for a week or more. Only the recorded hours are watched. "
                "See the result's `coverage`.",
                DataWarning,
            )


def silences(days: Days, index: pd.Index) -> pd.DataFrame:
    """The runs of three days or more on which some features have no value."""
    runs: dict[tuple[int, int], list[str]] = {}
    for name, values in days.values.items():
        for first, end in _runs(np.isnan(values).all(axis=1), shortest=3):
            runs.setdefault((first, end), []).append(name)
    first, end = np.array(sorted(runs), int).reshape(-1, 2).T
    features = [runs[run] for run in sorted(runs)]
    return pd.DataFrame(
        {"first": index[first], "last": index[end - 1], "days": end - first, "features": features}
    )


def _runs(flags: np.ndarray, shortest: int) -> np.ndarray:
    """The start and exclusive end [R, 2] of each run of at least `shortest` true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return edges[edges[:, 1] - edges[:, 0] >= shortest]

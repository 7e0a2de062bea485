"""Days on which a device was not worn, and long silences."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .doubts import warn
from .measures import UsualDay
from .records import Days

# A device that lies on a table still counts a few stray steps when it is moved.
_STRAY_SHARE, _STRAY_SLOTS = 0.005, 2
# A day without any is no surprise for a count that is usually smaller than this, such as calls.
_BUSY_DAY = 20
_LONG_SILENCE = 3


def busy_counts(history: Days) -> dict[str, UsualDay]:
    """The usual day of each count that a worn device rarely leaves at zero."""
    busy = {}
    for name, values in history.values.items():
        seen = values[~np.isnan(values).all(axis=1)]
        if history.kinds[name] != "count" or not len(seen):
            continue
        if np.median(np.nansum(seen, axis=1)) >= _BUSY_DAY:
            busy[name] = UsualDay.fit(seen, "count", history.hours)
    return busy


def without_unworn(days: Days, busy: dict[str, UsualDay], worn: np.ndarray, quiet: bool) -> Days:
    """Blank a busy count on days when it was still, and the whole day if none of them moved.

    :param worn: the days [T] on which the device is known to have been worn.
    """
    still, alive = {}, np.zeros(len(days), bool)
    for name, usual in busy.items():
        values, stray = days.values[name], _STRAY_SHARE * np.nansum(usual.mean)
        moved = (np.nansum(values, axis=1) > stray) | (np.sum(values > 0, axis=1) > _STRAY_SLOTS)
        # A night of zeros says nothing, so most of the waking day must have been seen.
        still[name], alive = ~moved & ~worn & (usual.coverage(values) >= 0.5), alive | moved
    some = np.any([np.zeros(len(days), bool), *still.values()], axis=0)
    if some.any() and not quiet:
        warn(
            f"{some.sum()} day(s) look unworn and count as missing, starting with "
            f"{days.index[some][0].date()}: they hold only zeros, or nearly, in "
            f"{[n for n in still if still[n].any()]}. If the device was worn, pass worn=."
        )
    blank = {name: (some & ~alive) | still.get(name, False) for name in days.values}
    return replace(
        days, values={n: np.where(blank[n][:, None], np.nan, v) for n, v in days.values.items()}
    )


def silences(days: Days, index: pd.Index) -> pd.DataFrame:
    """The runs of three days or more on which some features have no value."""
    runs: dict[tuple[int, int], list[str]] = {}
    for name, values in days.values.items():
        edges = np.flatnonzero(np.diff(np.isnan(values).all(axis=1), prepend=False, append=False))
        for first, end in edges.reshape(-1, 2):
            if end - first >= _LONG_SILENCE:
                runs.setdefault((first, end), []).append(name)
    first, end = np.array(sorted(runs), int).reshape(-1, 2).T
    features = [runs[run] for run in sorted(runs)]
    return pd.DataFrame(
        {"first": index[first], "last": index[end - 1], "days": end - first, "features": features}
    )

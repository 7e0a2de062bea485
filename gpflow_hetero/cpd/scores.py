"""Scoring a detector against events that are known. With dates, distances are in days."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid

from .detector import Alarm


class AlarmScores(NamedTuple):
    """The share of events that drew an alarm, their mean delay, and the number of other alarms."""

    detection_rate: float
    mean_delay: float
    false_alarms: int


class Roc(NamedTuple):
    """A point for each threshold, from the highest down, and the area under the curve."""

    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray
    thresholds: np.ndarray
    area: float


def score_alarms(
    alarms: Iterable[Any], events: Iterable[Any], max_delay: float = np.inf
) -> AlarmScores:
    """An event is detected by the first alarm from it to the next event, if that is soon enough.

    :param alarms: `Alarm` records, or the positions at which they were raised.
    """
    raised, known = _numbers([a.raised_at if isinstance(a, Alarm) else a for a in alarms], events)
    raised, known = np.sort(raised), np.unique(known)
    first = np.append(raised, np.inf)[np.searchsorted(raised, known)]
    delays = (first - known)[(first < np.append(known[1:], np.inf)) & (first - known <= max_delay)]
    return AlarmScores(
        len(delays) / len(known) if len(known) else np.nan,
        float(delays.mean()) if len(delays) else np.nan,
        len(raised) - len(delays),
    )


def f1_score(changepoints: Iterable[Any], events: Iterable[Any], margin: float = 5) -> float:
    """F1, where a change point within `margin` of an event is right, and each matches only once."""
    found, known = map(np.sort, _numbers(changepoints, events))
    matches = position = 0
    for event in known:
        position = max(position, int(np.searchsorted(found, event - margin)))
        if position < len(found) and found[position] <= event + margin:
            matches, position = matches + 1, position + 1
    return 2 * matches / (len(found) + len(known)) if len(found) + len(known) else 1.0


def warning_roc(scores: Any, events: Iterable[Any], window: float = 7) -> Roc:
    """How well scores warn of events (Sec. 5.3.2).

    An event is caught if the score reaches the threshold at it or fewer than `window` steps before.
    Every step outside those windows that reaches it is a false positive.

    :param scores: one for each step, such as `result.change_probability()`.
    """
    series = pd.Series(scores).dropna()
    times, known = _numbers(series.index, events)
    lead, values = known[:, None] - times, series.to_numpy(float)
    warns = (lead >= 0) & (lead < window)
    if not len(known) or warns.any(axis=0).all():
        raise ValueError("A curve needs at least one event, and one step outside all the windows.")
    peaks, quiet = np.where(warns, values, -np.inf).max(axis=1), values[~warns.any(axis=0)]
    thresholds = np.concatenate([[np.inf], np.unique(values)[::-1], [-np.inf]])
    false, true = (
        1 - np.searchsorted(np.sort(each), thresholds) / len(each) for each in (quiet, peaks)
    )
    return Roc(false, true, thresholds, float(trapezoid(true, false)))


def _numbers(positions: Iterable[Any], events: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    both = [list(positions), list(events)]
    if any(pd.isna(each) is True for part in both for each in part):
        raise ValueError("A position or an event is missing (NaN or NaT). Drop it.")
    numeric = {isinstance(each, int | float | np.number) for part in both for each in part}
    if len(numeric) > 1:
        raise ValueError("Positions and events must both be numbers, or both be dates.")
    if numeric == {False}:
        stamps = [
            [
                each.start_time if isinstance(each, pd.Period) else pd.Timestamp(each)
                for each in part
            ]
            for part in both
        ]
        zone = next((each.tz for part in stamps for each in part if each.tz is not None), None)
        both = [[_days(each, zone) for each in part] for part in stamps]
    return np.array(both[0], float), np.array(both[1], float)


def _days(time: pd.Timestamp, zone: Any) -> float:
    """By one zone's clock, so that a day is a day across a change to summer time."""
    clock = time if time.tz is None else time.tz_convert(zone).tz_localize(None)
    return (clock - pd.Timestamp(0)) / pd.Timedelta(days=1)

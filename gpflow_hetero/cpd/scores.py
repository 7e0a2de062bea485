"""Scoring a detector against events that are known. With dates, distances are in days."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid

from .results import Alarm
from .validation import as_time

DEFAULT_HORIZON = 30


class _Scores(NamedTuple):
    detection_rate: float
    mean_delay: float
    false_alarms: int


class AlarmScores(_Scores):
    """The share of events that drew an alarm, their mean delay, and the number of other alarms.

    :ivar max_delay: the horizon that was used. It is not one of the tuple's three items.
    """

    max_delay: float = np.inf

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, max_delay={self.max_delay:g})"


class Roc(NamedTuple):
    """A point for each threshold, from the highest down, and the area under the curve."""

    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray
    thresholds: np.ndarray
    area: float


def score_alarms(
    alarms: Iterable[Any], events: Iterable[Any], max_delay: float = DEFAULT_HORIZON
) -> AlarmScores:
    """An event is detected by the first alarm from it to the next event, if that is soon enough.

    :param alarms: `Alarm` records, or the positions at which they were raised.
    :param max_delay: the horizon, in steps or days. A later alarm is a false one.
    """
    return pooled_scores([(alarms, events)], max_delay)


def pooled_scores(records: Iterable[tuple[Any, Any]], max_delay: float) -> AlarmScores:
    """`score_alarms` over several records' alarms and events."""
    if not max_delay >= 0:
        raise ValueError(f"max_delay must be at least 0, not {max_delay!r}.")
    delays: list[float] = []
    num_alarms = num_events = 0
    for alarms, events in records:
        times = [alarm.raised_at if isinstance(alarm, Alarm) else alarm for alarm in alarms]
        raised, known = _numbers(times, events)
        raised, known = np.sort(raised), np.unique(known)
        first = np.append(raised, np.inf)[np.searchsorted(raised, known)]
        in_time = (first < np.append(known[1:], np.inf)) & (first - known <= max_delay)
        delays.extend((first - known)[in_time])
        num_alarms, num_events = num_alarms + len(raised), num_events + len(known)
    scores = AlarmScores(
        len(delays) / num_events if num_events else np.nan,
        float(np.mean(delays)) if delays else np.nan,
        num_alarms - len(delays),
    )
    scores.max_delay = max_delay
    return scores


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
    return pooled_roc([(scores, events)], window)


def pooled_roc(records: Iterable[tuple[Any, Any]], window: float) -> Roc:
    """`warning_roc` over several records' scores and events."""
    parts = []
    for scores, events in records:
        series = pd.Series(scores).dropna()
        times, known = _numbers(series.index, events)
        lead, values = known[:, None] - times, series.to_numpy(float)
        warns = (lead >= 0) & (lead < window)
        highest = np.where(warns, values, -np.inf).max(axis=1, initial=-np.inf)
        parts.append((values, highest, values[~warns.any(axis=0)]))
    values, peaks, quiet = map(np.concatenate, zip(*parts, strict=True))
    if not len(peaks) or not len(quiet):
        raise ValueError("A curve needs at least one event, and one step outside all the windows.")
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
        stamps = [list(map(as_time, part)) for part in both]
        zone = next((each.tz for part in stamps for each in part if each.tz is not None), None)
        both = [[_days(each, zone) for each in part] for part in stamps]
    return np.array(both[0], float), np.array(both[1], float)


def _days(time: pd.Timestamp, zone: Any) -> float:
    """By one zone's clock, so that a day is a day across a change to summer time."""
    clock = time if time.tz is None else time.tz_convert(zone).tz_localize(None)
    return (clock - pd.Timestamp(0)) / pd.Timedelta(days=1)

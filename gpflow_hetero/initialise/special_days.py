"""Finding the days of the month and of the year on which a record keeps leaving its level."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from ..kernels.calendar import MOST_DAYS, SpecialDay, effects_on
from ..kernels.dates import (
    DAY_OF_MONTH,
    DAY_OF_YEAR,
    DAYS_LEFT,
    FIRST_HOLIDAY,
    MONTH_STARTS,
    Calendar,
    weekday_of,
)
from ..kernels.features import WEEK, YEAR
from .periodicity import shows_season
from .record import Record, robust_spread, running_median

_MONTH_LENGTHS = 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 28  # From March.
_WEEKDAYS = (0, 6), (0, 4), (5, 6)
_DAYS_AROUND, _MOST_SEARCHED, _FEWEST_MONTHS = 7, 8000, 3
_NATS = 11.0  # About the log of the number of candidates, with a margin.


def find_special_days(record: Record, calendar: Calendar) -> list[SpecialDay]:
    """Every holiday, and then the days that the record bears out, the clearest first.

    :param record: of whole days, by the local clock.
    """
    step = round(record.step)
    days, y = record.without_seasons([WEEK] if step < WEEK else [YEAR] if step > WEEK else [])
    errors = y - running_median(y, max(31 // step, 9) | 1)
    days, errors = days[-_MOST_SEARCHED:], errors[-_MOST_SEARCHED:]
    holidays = list(_holidays(calendar, days, step)) if step < YEAR / 2 else []
    costs = dict(_candidates(calendar, step)) | dict.fromkeys(holidays, _NATS / 2)
    if not costs:
        return []
    before, search = errors.copy(), _Search(days, errors, calendar, costs)
    found, ramps = search.run(), _over_the_month(days, errors) if step <= WEEK else []
    found = [*map(search.sized, holidays), *found, *(search.run() if ramps else ())]
    if step < WEEK:
        found = _at_weekends(found, Record(days, before), _weekend_dip(record), calendar)
    return found + ramps


def _at_weekends(
    found: list[SpecialDay], errors: Record, dip: float, calendar: Calendar
) -> list[SpecialDay]:
    """A yearly day that has fallen on weekdays and on weekends gets an effect for each.

    One that has not yet fallen on a weekend will lose there what those others do. Failing those,
    a quiet day is no quieter for falling on a quiet weekend.
    """
    (days, y), is_weekend = errors, weekday_of(errors.times) > 4
    yearly = [day for day in found if day.field >= DAY_OF_YEAR and day[3:5] == _WEEKDAYS[0]]
    weight, usual, products, parts = _NATS * _noise(y) ** 2, {}, np.zeros(2), {}
    for day, own in zip(yearly, _inside(yearly, days, calendar).T, strict=True):
        if len(weekdays := y[own & ~is_weekend]):
            usual[day], weekends = np.median(weekdays), y[own & is_weekend]
            products += usual[day] * weekends.sum(), usual[day] ** 2 * len(weekends)
            if len(weekends):
                parts[day] = [day._replace(last_weekday=4), day._replace(first_weekday=5)]
    for day in usual.keys() - parts.keys():
        expected = max(1 + dip / usual[day], 0.0) if usual[day] < 0 else 1.0
        share = (products[0] + weight * expected) / (products[1] + weight)
        parts[day] = [day._replace(at_weekends=float(np.clip(share, 0, 1)))]
    return [part for day in found for part in parts.get(day, [day])]


def _weekend_dip(record: Record) -> float:
    means = pd.Series(record.values).groupby(weekday_of(record.times) > 4).mean()
    return float(max(means.iloc[0] - means.iloc[-1], 0.0))


def _inside(special: list[SpecialDay], days: np.ndarray, calendar: Calendar) -> np.ndarray:
    table = tf.constant(np.reshape(special, (-1, len(SpecialDay._fields))), tf.float32)
    return np.asarray(effects_on(tf.constant(days, tf.float32), calendar, table) > 0)


def _noise(errors: np.ndarray) -> float:
    return robust_spread(errors) or errors.std() or 1.0


class _Search:
    """Takes special days out of the errors, in place, while one gains more nats than it costs."""

    def __init__(
        self,
        days: np.ndarray,
        errors: np.ndarray,
        calendar: Calendar,
        costs: dict[SpecialDay, float],
    ) -> None:
        self._errors, self._days = errors, list(costs)
        inside = _inside(self._days, days, calendar)
        self._rows, self._owners = np.nonzero(inside)
        self._costs = np.where(inside.sum(axis=0) > 1, list(costs.values()), np.inf)

    def run(self) -> list[SpecialDay]:
        rows, owners, count, found = self._rows, self._owners, len(self._days), []
        noise = _noise(self._errors)
        for _ in range(MOST_DAYS // 2):
            own = self._errors[rows] / noise
            medians = pd.Series(own).groupby(owners).median().reindex(range(count)).to_numpy()
            gains = np.bincount(owners, _loss(own) - _loss(own - medians[owners]), count)
            best = np.argmax(gains - self._costs)
            if not gains[best] > self._costs[best]:
                break
            self._errors[rows[owners == best]] -= medians[best] * noise
            found.append(self._days[best]._replace(size=abs(medians[best]) * noise))
        return found

    def sized(self, day: SpecialDay) -> SpecialDay:
        """With the size of the noise and of what is left on its days."""
        own = self._errors[self._rows[self._owners == self._days.index(day)]]
        left = np.median(own) if len(own) else 0.0
        return day._replace(size=np.hypot(_noise(self._errors), left))


def _over_the_month(days: np.ndarray, errors: np.ndarray) -> list[SpecialDay]:
    """The steps of a walk through the month, if the errors show one. It is taken out of them."""
    months = np.interp(days, MONTH_STARTS, np.arange(len(MONTH_STARTS)))
    values = np.clip(errors, *np.quantile(errors, [0.01, 0.99]))[:, None]
    values /= values.std() or 1.0
    if np.ptp(months) < _FEWEST_MONTHS or not shows_season(months, 1.0, values):
        return []
    shape = pd.Series(errors).groupby(days - MONTH_STARTS[months.astype(int)]).transform("median")
    errors -= shape.to_numpy()
    # A walk of 30 steps strays from its mean by five times a step's variance.
    return [SpecialDay(DAY_OF_MONTH, 1, day, size=shape.std() / 5**0.5) for day in range(1, 31)]


def _loss(errors: np.ndarray) -> np.ndarray:
    """That of Student's t, with four degrees of freedom, so that one wild day makes no case."""
    return np.asarray(2.5 * np.log1p(np.square(errors) / 4))


def _holidays(calendar: Calendar, days: np.ndarray, step: int) -> Iterator[SpecialDay]:
    """Those that are kept in the years about the record's end."""
    since = calendar.fields(tf.range(days[-1] - 5 * 365, days[-1] + 2 * 365, dtype=tf.float64))
    for h in FIRST_HOLIDAY + np.flatnonzero(~since.numpy()[:, FIRST_HOLIDAY:].all(axis=0)):
        # A row that stands for several days may be dated by the first of them, or by the last.
        for least in sorted({0, 1 - step}):
            yield SpecialDay(int(h), least, least + step - 1)


def _candidates(calendar: Calendar, step: int) -> Iterator[tuple[SpecialDay, float]]:
    """Each with the nats that it must earn, so that the plainest of equals wins."""
    if step > WEEK:
        return
    holidays = range(FIRST_HOLIDAY, FIRST_HOLIDAY + len(calendar.names))
    singles = [
        *itertools.product([DAY_OF_MONTH], range(1, 32)),
        *itertools.product([DAYS_LEFT], range(1, 4)),
        *itertools.product([DAY_OF_YEAR], range(366)),
        *itertools.product(holidays, range(1 - step - _DAYS_AROUND, _DAYS_AROUND + 1)),
    ]
    for field, least in singles:
        for weekdays in _WEEKDAYS if step < WEEK else _WEEKDAYS[:1]:
            cost = _NATS * (0.75 if field in holidays else 1.0) + (weekdays != _WEEKDAYS[0])
            yield SpecialDay(field, least, least + step - 1, *weekdays), cost
    # A day that would fall on a weekend may move to the Friday before, or to the Monday after.
    for day in range(1, 32) if step < WEEK else ():
        yield SpecialDay(DAY_OF_MONTH, day - 2, day - 1, 4, 4), _NATS + 1.0
        yield SpecialDay(DAY_OF_MONTH, day + 1, day + 2, 0, 0), _NATS + 1.0
    if step < WEEK:
        yield SpecialDay(DAYS_LEFT, 2, 3, 4, 4), _NATS + 0.5
    # Such as the fourth Thursday of November, and the day after it.
    for end, length in zip(np.cumsum(_MONTH_LENGTHS), _MONTH_LENGTHS, strict=True):
        weeks = {*range(end - length, end - 6, 7), end - 7} if step < WEEK else ()
        for least, shift, weekday in itertools.product(weeks, (-1, 0, 1), range(7)):
            nth = SpecialDay(DAY_OF_YEAR, least + shift, least + shift + 6, weekday, weekday)
            yield nth, _NATS + 1.0 + abs(shift)

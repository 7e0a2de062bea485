"""The terms for the calendar: special days, and the working days of a month."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import NUMERIC, saved
from ..tables import InputSchema
from ..words import counted
from .dates import DAY_OF_YEAR, FIRST_HOLIDAY, MONTH_STARTS, Calendar, month_of, weekday_of
from .features import DAY, Coordinates
from .profiles import matern32_profile, squared_distances
from .term import EventTerm, Term

MOST_DAYS = 96


class SpecialDay(NamedTuple):
    """The days on which one of the `Calendar.fields` and the weekday both lie within limits.

    :ivar size: about how far they differ from other days, in the output's spreads.
    :ivar at_weekends: the share of their effect that is left on a Saturday or a Sunday.
    """

    field: int
    least: int
    most: int
    first_weekday: int = 0
    last_weekday: int = 6
    at_weekends: float = 1.0
    size: float = 1.0


def effects_on(days: tf.Tensor, calendar: Calendar, table: tf.Tensor) -> tf.Tensor:
    """[..., E], for a `table` [E, 7] of special days.

    Holidays and dates that fall on one day share it. A shop that is shut twice over is only shut.
    """
    field, least, most, first, last, at_weekends, size = tf.unstack(table, 7, axis=1)
    values = tf.gather(calendar.fields(days), tf.cast(field, tf.int32), axis=-1)
    weekday = weekday_of(days)[..., None]
    inside = (least <= values) & (values <= most) & (first <= weekday) & (weekday <= last)
    yearly = inside & (field >= DAY_OF_YEAR) & ((least == most) | (first == last))
    sharers = tf.reduce_sum(tf.cast(yearly, days.dtype), -1, keepdims=True)
    shares = tf.where(yearly, 1.0 / tf.maximum(sharers, 1.0), tf.cast(inside, days.dtype))
    return shares * tf.where(weekday > 4, at_weekends * size, size)


@saved(calendar=Calendar, table=NUMERIC)
class Almanac(gpflow.Module):
    """Some special days. It keeps them apart from their term, whose arrays latents would stack."""

    def __init__(self, calendar: Calendar, days: Sequence[SpecialDay]) -> None:
        super().__init__()
        table = np.zeros((MOST_DAYS, len(SpecialDay._fields)))
        table[: len(days)] = np.reshape(days, (-1, table.shape[1]))
        self.calendar, self.table = calendar, state_variable(table)


@saved(almanac=Almanac)
class SpecialDays(EventTerm):
    """An effect for each of some days of the month, days of the year and holidays.

    Beside a daily season, half of each effect may change with the time of day.
    """

    kind = "calendar"

    def __init__(self, column: Any, calendar: Calendar, days: Sequence[SpecialDay] = ()) -> None:
        super().__init__(column)
        self.almanac = Almanac(calendar, days)

    @property
    def events(self) -> list[SpecialDay]:
        rows = self.almanac.table.numpy().tolist()
        return [SpecialDay._make([*map(int, row[:5]), *row[5:]]) for row in rows if row[-1]]

    def effects(self, rows: Coordinates) -> tf.Tensor:
        days = tf.stop_gradient(tf.floor(rows.local(self.columns[0])[..., 0]))
        return effects_on(days, self.almanac.calendar, self.almanac.table)

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        if DAY not in rows.features.axis(self.columns[0]).periods:
            return self.effects(rows)
        angle = 2 * math.pi * rows.local(self.columns[0])
        return tf.concat([self.effects(rows), 2.0 * tf.cos(angle), 2.0 * tf.sin(angle)], -1)

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        shared = tf.matmul(left[..., :MOST_DAYS], right[..., :MOST_DAYS], transpose_b=True)
        if left.shape[-1] == MOST_DAYS:
            return shared
        apart = squared_distances(left[..., MOST_DAYS:], right[..., MOST_DAYS:])
        return shared * (1.0 + matern32_profile(apart)) / 2

    def variance(self, points: tf.Tensor) -> Any:
        return tf.reduce_sum(tf.square(points[..., :MOST_DAYS]), -1)

    def inherited(self) -> "SpecialDays":
        return SpecialDays(self.columns[0], self.almanac.calendar)

    def title(self, schema: InputSchema) -> str:
        if not self.events:
            return "room for special days"
        holidays = sum(day.field >= FIRST_HOLIDAY for day in self.events)
        among = f" ({holidays} at holidays)" if holidays else ""
        return counted(len(self.events), "special day") + among


@saved()
class WorkingDays(Term):
    """For monthly totals: how many of each weekday a month has, and any leap day."""

    kind = "working days"
    weight = 0.01
    grows = may_vanish = True

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        table = tf.constant(_days_of_months(), rows.X.dtype)
        return tf.gather(table, month_of(rows.local(self.columns[0])[..., 0]))

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tf.matmul(left, right, transpose_b=True)

    def title(self, schema: InputSchema) -> str:
        return "each month's working days"


def _days_of_months() -> np.ndarray:
    """A row for each month: its surplus of each weekday, of weekend days, and of days."""
    lengths = np.diff(MONTH_STARTS)[:, None]
    surplus = 1.0 * ((np.arange(7) - weekday_of(MONTH_STARTS[:-1, None])) % 7 < lengths - 28)
    surplus -= surplus.mean(axis=1, keepdims=True)
    leap = np.where(lengths < 30, lengths - 28.25, 0.0)
    return np.hstack([0.5 * surplus, surplus[:, 5:].sum(axis=1, keepdims=True), 1.5 * leap])

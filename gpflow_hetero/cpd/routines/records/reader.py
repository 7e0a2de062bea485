"""Reading records as devices write them: without rows for rest, sent twice, or not worn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ....storage import saved
from .data_checks import warn_of_running_totals, warn_of_several_people, warn_of_zero_days
from .days import Days, cut
from .frames import as_floats, in_order, indexed_by_time, kinds_of, row_keys
from .measures import UsualDay
from .slots import WEEK, Slots, dates_of, in_zone, slot_hours, slot_lengths, slot_starts, start_hour
from .wear import busy_counts, without_unworn

Empty: TypeAlias = Literal["zero", "missing"] | Mapping[str, str] | None
Worn: TypeAlias = str | pd.Series | bool | None
Resent: TypeAlias = Literal["add", "replace"]

WORN, KEY = "(worn)", "(other columns)"


def to_days(
    frame: pd.DataFrame,
    *,
    counts: Sequence[str] = (),
    binary: Sequence[str] = (),
    real: Sequence[str] = (),
    slots: Slots = "1h",
    day_start: Any = 0,
    empty: Empty = None,
    worn: Worn = None,
    resent: Resent = "add",
) -> Days:
    """Cut a frame with a DatetimeIndex into days, by the clock of its time zone.

    A polars or Arrow table has no index, so it needs exactly one column of datetimes.

    Within a slot, counts are summed, real values are averaged, and a binary value is one if any
    is. Rows may be in any order. Those that are equal in every column count once.

    :param slots: their length, as text such as "30min", a timedelta or a pandas offset. Or the
        hours after the day's start at which they start, from 0.
    :param day_start: an hour, such as 12 or "04:30". A day has the date on which it starts.
    :param empty: what a slot without a value is: "missing", or "zero" for counts and binary
        values. A dict gives it by column. By default it is zero in a column that lists only
        active slots, and otherwise missing. A day without any rows stays missing, unless
        `worn` says that the device was worn. So do the hours before a record's first row and after
        its last, if its other days rarely start so late or end so early.
    :param worn: the name of a column that is false where the device was not worn, which makes
        those slots missing. Or a Series by time, in which each value holds until the next. Or True.
    :param resent: whether a row with the time of an earlier one adds to it or replaces it.
    """
    reader = Reader.checked(kinds_of(counts, binary, real), slots, day_start, empty, worn, resent)
    records = reader.records(frame, worn)
    days = reader.with_rest(reader.first_days(records)).days(records)
    if worn is None:
        warn_of_zero_days(days)
    return days


@saved("cpd.Reader", kinds=dict, hours=np.ndarray, empty=dict, busy=dict)
class Reader(NamedTuple):
    """Turns frames into records, with a column for each feature, wear and key, and then days.

    :ivar empty: what each feature's empty slots are, as the caller said or the history showed.
    :ivar worn: a column's name, True, or None.
    :ivar busy: see `busy_counts`. Without any, no day is taken for unworn.
    """

    kinds: dict[str, str]
    hours: np.ndarray
    empty: dict[str, str]
    worn: Any
    resent: str
    busy: dict[str, UsualDay]

    @classmethod
    def checked(
        cls, kinds: dict[str, str], slots: Slots, start: Any, empty: Empty, worn: Worn, resent: str
    ) -> "Reader":
        said: dict[str, str]
        if isinstance(empty, str):
            said = {
                name: empty for name, kind in kinds.items() if (kind, empty) != ("real", "zero")
            }
        else:
            said = dict(empty) if isinstance(empty, Mapping) else {}
        valid = said.keys() <= kinds.keys() and set(said.values()) <= {"zero", "missing"}
        if not valid or (empty is not None and not said):
            raise ValueError(
                f"empty must be 'zero' or 'missing', or a dict of those for some of {list(kinds)}, "
                f"not {empty!r}. A real value is zero only if the dict says so."
            )
        if resent not in ("add", "replace"):
            raise ValueError(f"resent must be 'add' or 'replace', not {resent!r}.")
        if not (worn is None or worn is True or isinstance(worn, str | pd.Series)):
            raise TypeError(f"worn must be a column's name, a Series or True, not {worn!r:.60}.")
        worn = None if isinstance(worn, pd.Series) else worn
        return cls(kinds, start_hour(start) + slot_hours(slots), said, worn, resent, {})

    @property
    def columns(self) -> list[str]:
        return [*self.kinds, WORN, KEY]

    def records(self, frame: Any, worn: Worn = None) -> pd.DataFrame:
        frame = indexed_by_time(frame)
        records = as_floats(frame, self.kinds)
        records[KEY] = row_keys(frame.loc[:, ~frame.columns.isin([*self.kinds, self.worn])])
        if isinstance(worn, pd.Series) and len(records):
            records = self._with_wear(records, worn)
        elif isinstance(self.worn, str):
            records[WORN] = as_floats(frame, {self.worn: "binary"}).to_numpy()
        else:
            records[WORN] = np.nan
        records = self.merged(records[self.columns].fillna({KEY: 0.0}))
        remedy = "Split the rows by person, or name their column in detect_routine_changes(by=)."
        warn_of_several_people(frame, in_order(records[list(self.kinds)]), remedy)
        return records

    def merged(self, records: pd.DataFrame) -> pd.DataFrame:
        """Records in the order of their arrival, as they count."""
        return records.groupby(level=0).last() if self.resent == "replace" else in_order(records)

    def dates(self, times: Any) -> Any:
        return dates_of(times, self.hours[0])

    def first_days(self, records: pd.DataFrame) -> Days:
        """All the days of a new record, with a warning if its counts look misdescribed."""
        if records.empty:
            raise ValueError("There are no records.")
        warn_of_running_totals(records[[n for n, kind in self.kinds.items() if kind == "count"]])
        return self.days(records)

    def days(
        self,
        records: pd.DataFrame,
        first: Any = None,
        last: Any = None,
        *,
        opening: bool = False,
        quiet: bool = False,
    ) -> Days:
        """The days from `first` to `last`, which default to those of the records.

        :param opening: whether the record begins here, though `first` is given.
        :param quiet: whether to leave out the warning of unworn days.
        """
        days = cut(records, self.kinds | {WORN: "real"}, self.hours, first, last)
        wear = days.values.pop(WORN)
        worn = (wear > 0.5).any(axis=1) | (self.worn is True)
        at_rest = (days.observed | worn)[:, None] & ~self._skipped(days.index, records.index.tz)
        rows = ~np.isnan([wear, *days.values.values()]).all(axis=0)
        if first is None or opening:
            at_rest[0] &= ~_before_the_record(rows)
        if last is None:
            at_rest[-1] &= ~_before_the_record(rows[::-1, ::-1])[::-1]
        values = {}
        for name, each in days.values.items():
            zero = np.isnan(each) & at_rest & (self.empty.get(name) == "zero")
            values[name] = np.where(wear <= 0.5, np.nan, np.where(zero, 0.0, each))
        days = replace(days, values=values, kinds=self.kinds)
        return without_unworn(days, self.busy, worn, quiet)

    def with_rest(self, history: Days) -> "Reader":
        """A reader that takes empty slots for zeros in the columns that list only activity."""
        whole = {n: v for n, v in history.values.items() if self.kinds[n] != "real"}
        found = [name for name, values in whole.items() if _lists_only_activity(values)]
        if len(found) < len(whole):
            # Beside a column that records its rest, a flag that is always true is a constant.
            found = [name for name in found if self.kinds[name] == "count"]
        return self._replace(empty=dict.fromkeys(found, "zero") | self.empty)

    def with_history(self, records: pd.DataFrame, history: Days) -> "Reader":
        """A reader that fills in rest and blanks unworn days, as the history suggests.

        :param history: the `first_days` of the records, or the earliest of those.
        """
        reader = self.with_rest(history)
        return reader._replace(busy=busy_counts(reader.days(records).take(slice(len(history)))))

    def _skipped(self, dates: pd.DatetimeIndex, zone: Any) -> np.ndarray:
        """The slots [T, S] that the clocks jumped over."""
        clock = slot_starts(dates, self.hours)
        lost = in_zone(clock, zone).tz_localize(None) != clock
        return lost.reshape(len(dates), -1) & (slot_lengths(self.hours) <= 1)

    def _with_wear(self, records: pd.DataFrame, worn: pd.Series) -> pd.DataFrame:
        """Add a row for each slot so far, which says whether the device was worn at its start."""
        if not isinstance(worn.index, pd.DatetimeIndex):
            raise ValueError("A Series given as worn= needs a DatetimeIndex.")
        flags, zone = as_floats(worn.to_frame("worn"), {"worn": "binary"})["worn"], records.index.tz
        if flags.index.tz is not None:
            if zone is None:
                raise ValueError(
                    f"The times of worn= are in {flags.index.tz}, but the records have no time "
                    "zone. Give them theirs with tz_localize."
                )
            flags = flags.tz_convert(zone)
        flags = flags.tz_localize(None).groupby(level=0).min()
        dates, latest = self.dates(records.index), records.index.max().tz_localize(None)
        clock = slot_starts(pd.date_range(dates.min(), dates.max()), self.hours)
        clock = clock[clock <= latest].as_unit("ns")
        states = flags.reindex(clock, method="ffill").to_numpy()
        return pd.concat([records, pd.DataFrame({WORN: states}, in_zone(clock, zone))])


def _lists_only_activity(values: np.ndarray) -> bool:
    """Whether the empty slots of days [T, S] are rest, and not gaps in a record of every slot.

    Zeros are then hardly ever written, and either some time of day is mostly empty, or the values
    reach down to one.
    """
    values = values[~np.isnan(values).all(axis=1)]
    empty = np.isnan(values)
    if len(values) < WEEK:
        return False
    is_idle = empty.mean(axis=0) > 0.75
    if np.sum(values == 0) > 0.01 * empty[:, ~is_idle].sum():
        return False
    return bool(is_idle.any() or np.mean(values == 1) > 0.01)


def _before_the_record(rows: np.ndarray) -> np.ndarray:
    """The slots [S] before the first of the rows [T, S], if the other days rarely start so late."""
    start, others = rows[0].argmax(), rows[1:].argmax(axis=1)[rows[1:].any(axis=1)]
    cut_off = len(others) >= WEEK and np.mean(others >= start) < 0.1
    return np.arange(rows.shape[1]) < (start if cut_off else 0)

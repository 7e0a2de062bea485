"""Turning timestamped rows into days of slots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ....storage import saved
from ...wild import wild_cells
from .slots import dates_of, slot_lengths, slots_of

_MOST_DAYS = 20_000


@saved("cpd.Days", index=pd.Index, values=dict, kinds=dict, hours=np.ndarray)
@dataclass(frozen=True, eq=False)
class Days:
    """Consecutive days, cut into slots.

    :ivar values: for each feature, [T, S] with NaN where nothing was recorded.
    :ivar kinds: for each feature, "count", "binary" or "real".
    :ivar hours: the hour of the day at which each slot starts. In a day that starts at noon, they
        run from 12 to below 36.
    """

    index: pd.Index
    values: dict[str, np.ndarray]
    kinds: dict[str, str]
    hours: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    @property
    def observed(self) -> np.ndarray:
        """Whether each day has any value."""
        return ~np.isnan(np.hstack(list(self.values.values()))).all(axis=1)

    @property
    def weekdays(self) -> np.ndarray:
        """From 0 for Monday. 1 January 1970 was a Thursday."""
        return (self.index.to_numpy().astype("datetime64[D]").astype(int) + 3) % 7

    def take(self, days: Any) -> "Days":
        values = {name: each[days] for name, each in self.values.items()}
        return Days(self.index[days], values, self.kinds, self.hours)

    def blanked(self, cells: dict[str, np.ndarray]) -> "Days":
        """Without some of each feature's values. The cells are broadcast to [T, S]."""
        values = {name: np.where(cells[name], np.nan, each) for name, each in self.values.items()}
        return Days(self.index, values, self.kinds, self.hours)

    def wild(self) -> dict[str, np.ndarray]:
        """Each feature's cells [T, S] that lie far beyond these days' usual values."""
        return {n: wild_cells(each, self.kinds[n] != "real") for n, each in self.values.items()}

    def without_wild(self) -> "Days":
        return self.blanked(self.wild())

    @classmethod
    def joined(cls, parts: Sequence["Days"]) -> "Days":
        first, *others = parts
        values = {name: np.vstack([part.values[name] for part in parts]) for name in first.values}
        return cls(first.index.append([p.index for p in others]), values, first.kinds, first.hours)


def require_span(first: pd.Timestamp, last: pd.Timestamp) -> None:
    if (last - first).days >= _MOST_DAYS:
        raise ValueError(
            f"The records run from {first.date()} to {last.date()}, and the limit is "
            f"{_MOST_DAYS:,} days. Look for a wrong timestamp."
        )


def cut(
    records: pd.DataFrame,
    kinds: dict[str, str],
    hours: np.ndarray,
    first: Any = None,
    last: Any = None,
) -> Days:
    """The days from `first` to `last`, which default to those of the records."""
    clock, dates = records.index.tz_localize(None), dates_of(records.index, hours[0])
    first, last = dates.min() if first is None else first, dates.max() if last is None else last
    require_span(first, last)
    index = pd.date_range(first, last)
    slot = slots_of(records.index, hours)
    cells = np.asarray((dates - first).days) * len(hours) + slot
    # When the clocks go back, a short slot happens twice. Its count is the mean of the two.
    twice = slot_lengths(hours)[slot] <= 1
    passes = np.where(twice, clock.asi8 - records.index.asi8, 0)

    values = {}
    for name, kind in kinds.items():
        groups = records[name].groupby([cells, passes] if kind == "count" else cells)
        if kind == "count":
            found = groups.sum(min_count=1).groupby(level=0).mean()
        else:
            found = groups.max() if kind == "binary" else groups.mean()
        every_slot = found.reindex(range(len(index) * len(hours)))
        values[name] = every_slot.to_numpy(float).reshape(-1, len(hours))
    return Days(index, values, kinds, hours)

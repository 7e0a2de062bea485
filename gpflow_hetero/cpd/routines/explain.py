"""What differs between two runs of days, as it was observed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .autocorrelation import autocorrelation
from .records.days import Days
from .records.measures import seen_mean
from .records.slots import WEEK, slot_lengths


class Estimate(NamedTuple):
    """A function of the slots' means, and what each day [T] adds to its error, or NaN."""

    value: float
    influence: np.ndarray

    @classmethod
    def of(cls, value: float, values: np.ndarray, gradient: np.ndarray) -> "Estimate":
        seen = ~np.isnan(values)
        shares = np.nan_to_num(values - seen_mean(values)) / np.maximum(seen.sum(axis=0), 1)
        return cls(value, np.where(seen @ (gradient != 0), shares @ gradient, np.nan))

    @property
    def days(self) -> int:
        return int(np.sum(~np.isnan(self.influence)))

    def error(self, correlation: np.ndarray) -> float:
        """The standard error, if days that are 0, 1, ... apart have this correlation."""
        if self.days < 2:
            return np.nan
        inflation = self.days / (self.days - 1) * (2 * correlation.sum() - 1)
        return float(np.sqrt(inflation * np.nansum(self.influence**2)))


def compare(before: Days, after: Days) -> pd.DataFrame:
    """A row for each feature's whole day, timing and quarters. See `RoutineResult.explain`."""
    before, after = before.without_wild(), after.without_wild()
    rows, measures = [], {"count": "total", "binary": "share", "real": "mean"}
    for name, kind in before.kinds.items():
        pair = before.values[name], after.values[name]
        # Only slots that were seen on both sides can be compared.
        shared = ~np.isnan(seen_mean(pair[0]) + seen_mean(pair[1]))
        lengths = slot_lengths(before.hours)
        for label, slots in _day_and_quarters(before.hours):
            if (slots & shared).any():
                weights = (slots & shared) * (1.0 if kind == "count" else lengths)
                weights = weights if kind == "count" else weights / weights.sum()
                old, new = (
                    Estimate.of(np.nansum(seen_mean(v) * weights), v, weights) for v in pair
                )
                rows.append([name, measures[kind], label, *_contrast(old, new)])
        if shared.sum() >= 3:
            old, new = (_middle_hour(v[:, shared], kind, before.hours, shared) for v in pair)
            rows.append([name, "middle hour", "all day", *_contrast(old, new, period=24)])
    columns = "feature measure time_of_day before before_error after after_error change lower upper"
    table = pd.DataFrame(rows, columns=columns.split())
    table["clear"] = (table["lower"] > 0) | (table["upper"] < 0)
    return table.sort_values("clear", ascending=False, kind="stable", ignore_index=True)


def _day_and_quarters(hours: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "all day", np.ones(len(hours), bool)
    part, ends = (hours - hours[0]) // 6, hours + slot_lengths(hours)
    if not part.any():  # The only quarter would be the whole day again.
        return
    for each in np.unique(part):
        slots = part == each
        yield f"{_clock(hours[slots][0])}-{_clock(ends[slots][-1])}", slots


def _clock(hour: float) -> str:
    minutes = round(60 * hour)
    return f"{minutes // 60 % 24:02d}:{minutes % 60:02d}"


def _middle_hour(values: np.ndarray, kind: str, hours: np.ndarray, slots: np.ndarray) -> Estimate:
    """The circular mean of the hours, weighted by the mean day."""
    lengths, mean = slot_lengths(hours)[slots], seen_mean(values)
    waves = np.exp(1j * np.pi / 12 * (hours[slots] + lengths / 2))
    if kind != "count":
        waves *= lengths
    if kind == "real":
        # Its zero is arbitrary, so a constant must add nothing.
        waves -= lengths * waves.sum() / lengths.sum()
    resultant = mean @ waves
    if abs(resultant) <= 1e-9 * np.abs(mean).sum():
        return Estimate(np.nan, np.full(len(values), np.nan))
    hour = np.angle(resultant) * 12 / np.pi % 24
    return Estimate.of(hour, values, (waves / resultant).imag * 12 / np.pi)


def _contrast(old: Estimate, new: Estimate, period: float | None = None) -> list[float]:
    """Both values with their errors, and their difference with Welch's 95% interval."""
    correlation = autocorrelation(old.influence[:, None], lags=2 * WEEK)
    errors = np.array([old.error(correlation), new.error(correlation)])
    change, error = new.value - old.value, np.hypot(*errors)
    if period:
        change = (change + period / 2) % period - period / 2
    if error > 0:
        dof = 1 / np.sum((errors / error) ** 4 / (np.array([old.days, new.days]) - 1))
        error *= stats.t.ppf(0.975, dof)
    # Rounding alone must not make a change in a constant clear.
    error += 1e-12 * abs(old.value)
    return [old.value, errors[0], new.value, errors[1], change, change - error, change + error]

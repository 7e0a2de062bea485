"""A table as one series in time, in which to look for shocks and special days."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

_FEWEST_CYCLES, _CYCLES_AT_ONCE = 3, 9


class Record(NamedTuple):
    """One output's mean at each distinct time, in order."""

    times: np.ndarray
    values: np.ndarray

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.times)))

    def without_seasons(self, periods: Sequence[float]) -> "Record":
        """Less the median at the same phase of nearby cycles, in the longest period that can."""
        for period in sorted(periods, reverse=True):
            phases = round(period / self.step)
            if 1 < phases <= len(self.times) / _FEWEST_CYCLES:
                phase = np.round((self.times - self.times[0]) / period * phases) % phases
                rest = pd.Series(self.values - running_median(self.values, phases + 1))
                cycles = rest.groupby(phase).rolling(_CYCLES_AT_ONCE, 1, center=True)
                season = cycles.median().droplevel(0).sort_index().to_numpy()
                return self._replace(values=self.values - season)
        return self


def records(t: np.ndarray, values: np.ndarray) -> Iterator[Record]:
    """One for each column of the values [N, C], which have NaN where they are not observed."""
    means = pd.DataFrame(values).groupby(t.astype(float)).mean()
    for own in (column.dropna() for _, column in means.items()):
        if len(own) >= 4 * _FEWEST_CYCLES:
            yield Record(own.index.to_numpy(), own.to_numpy())


def running_median(values: np.ndarray, width: int) -> np.ndarray:
    return np.asarray(pd.Series(values).rolling(width, 1, center=True).median())


def robust_spread(values: np.ndarray) -> float:
    return float(stats.median_abs_deviation(values, scale="normal"))

"""Classes that are discovered as the values arrive (Sec. 4.2.4, Alg. 4)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...storage import saved
from ...tables.frames import collected
from ..validation import (
    as_rows,
    column_names,
    require_finite,
    require_one_per_column,
    require_positive,
    require_same_columns,
)
from .filter import SegmentModel
from .values import scales


@saved("cpd.UnboundedClasses", _columns=[str])
@dataclass(frozen=True, eq=False)
class UnboundedClasses(SegmentModel):
    """Sorts real values into Gaussian classes, with no limit on their number, and watches the mix.

    A value joins its most probable class under a Chinese-restaurant prior, or founds one. That
    class then takes an online EM step. Each segment has its own such prior over the classes.

    :param centre: the typical value. This and the next two may differ by column.
    :param spread: how far classes lie from it.
    :param noise: the standard deviation that a new class starts with.
    :param concentration: how readily a class is founded, or appears in a segment.
    """

    centre: Any = 0.0
    spread: Any = 1.0
    noise: Any = 0.3
    concentration: float = 1.0
    _columns: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        require_finite(centre=self.centre)
        require_positive(spread=self.spread, noise=self.noise, concentration=self.concentration)

    @classmethod
    def from_data(cls, series: Any, *, concentration: float = 1.0) -> "UnboundedClasses":
        """A prior in the units of a series."""
        (series,) = collected(series)
        return cls(*scales(as_rows(series), reach=50), concentration, column_names(series))

    def classify(self, series: Any) -> np.ndarray:
        """The class that each row joins as it arrives, or -1 if it is missing."""
        (series,) = collected(series)
        rows, context, labels = self.usable(as_rows(series)), None, []
        require_same_columns(self._columns, series)
        for time, x in enumerate(rows):
            context, chosen = self.read(context, x, time)
            labels.append(chosen.argmax() if chosen.any() else -1)
        return np.array(labels, int)

    def check(self, rows: np.ndarray) -> None:
        require_one_per_column(rows, centre=self.centre, spread=self.spread, noise=self.noise)

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        """The classes' counts, means and variances [K, 3, D], and x's class among K + 1."""
        classes = np.zeros((0, 3, len(x))) if context is None else context
        seen = ~np.isnan(x)
        if not seen.any():
            return classes, np.zeros(len(classes) + 1)
        x = np.clip(np.nan_to_num((x - self.centre) / self.spread), -1e100, 1e100)
        least = np.square(np.divide(self.noise, self.spread)) + np.zeros(len(x))
        # The last option is a new class, whose variance covers the whole spread.
        options = np.concatenate([classes, [[0 * x + self.concentration, 0 * x, 4.0 + least]]])
        count, mean, variance = options.transpose(1, 0, 2)
        variance = variance * np.append(1 + 1 / np.maximum(count[:-1, 0], 1), 1)[:, None]
        fit = -0.5 * (np.log(variance) + np.square(x - mean) / variance)
        if len(classes):
            # A constant column fits the largest class best, which must not rule out the others.
            largest = count[:-1].max(axis=1).argmax()
            constant = x == mean[largest]
            alike = np.vstack([x == mean[:-1], constant]) & constant & ~constant.all()
            fit = np.where(alike, fit[largest], fit)
        fit = fit @ seen
        chosen = np.argmax(np.log(count.max(axis=1)) + fit)

        if chosen == len(classes):
            options[chosen] = 1.0 * seen, x, least
            classes = options
        else:
            count, mean, variance = options[chosen]
            error, count = seen * (x - mean), count + seen
            # The prior on a class's variance is worth five observations.
            variance = variance + seen * (error**2 - variance) / (count + 5.0)
            mean = mean + error / np.maximum(count, 1)
            options[chosen] = count, mean, np.maximum(variance, 0.25 * least)
            classes = options[:-1]
        return classes, 1.0 * (np.arange(len(classes) + 1) == chosen)

    def prior(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(len(x))

    def with_empty_segment(self, statistics: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.pad(statistics, ((0, 1), (0, len(x) - statistics.shape[1])))

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not x.any():
            return np.zeros(len(statistics)), statistics
        # Eq. 4.28 gives every class that is new to a segment the whole of the concentration, so
        # an empty segment explains anything. Sharing it out keeps the probabilities summing to one.
        weight = statistics @ x + self.concentration / len(x)
        return np.log(weight / (statistics.sum(axis=1) + self.concentration)), statistics + x

"""The live detector, which owns a filter's state and raises alarms."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...storage import NUMERIC, saved
from ...tables.frames import collected
from ..results import Alarm
from ..validation import as_rows, column_names, require_same_columns
from .filter import FilterState, SegmentModel, step

# A level, a slope and a noise fit any three values, so an outlier among them looks like a change.
_WARM_UP_VALUES = 3


@saved(
    "cpd.Detector",
    model=SegmentModel,
    expected_length=NUMERIC,
    confidence=NUMERIC,
    max_hypotheses=NUMERIC,
    alarms=[Alarm],
    _state=FilterState,
    _width=int | None,
    _columns=[str],
    _seen=[int],
)
class Detector:
    """Watches a series, one observation at a time, in bounded time and memory for each.

    Positions count observations from zero, missing ones included. Bad input changes nothing.

    :param model: how observations behave within a segment, such as `Real.from_data(history)`.
    :param expected_length: the mean number of steps between changes. More is less sensitive.
    :param confidence: the probability of a change at which an alarm is raised.
    :param max_hypotheses: the possible starts of the present segment that are kept. Results are
        exact for a series no longer than this.
    """

    def __init__(
        self,
        model: SegmentModel,
        *,
        expected_length: float = 100.0,
        confidence: float = 0.95,
        max_hypotheses: int = 100,
    ) -> None:
        if not isinstance(model, SegmentModel):
            raise TypeError(f"model must be a segment model such as Real(), not {model!r}.")
        if not 1 < expected_length < math.inf:
            raise ValueError(f"expected_length must be more than 1 step, not {expected_length!r}.")
        if not 0.5 <= confidence < 1:
            raise ValueError(f"confidence must be from 0.5 to below 1, not {confidence!r}.")
        if not isinstance(max_hypotheses, int | np.integer) or max_hypotheses < 2:
            raise ValueError(f"max_hypotheses must be 2 or more, not {max_hypotheses!r}.")
        self.model = model
        self.expected_length, self.confidence = expected_length, confidence
        self.max_hypotheses = max_hypotheses
        self.alarms: tuple[Alarm, ...] = ()
        self._state = FilterState()
        self._width: int | None = None
        self._columns: tuple[str, ...] = getattr(model, "_columns", ())
        # The positions of the first few observations that were not missing, and of the latest.
        self._seen: tuple[int, ...] = ()

    @property
    def steps(self) -> int:
        """The number of observations so far."""
        return self._state.time

    @property
    def changepoints(self) -> list[int]:
        """The first step of each new segment, in the best segmentation so far, which may change."""
        latest = self._seen[-1:] if self._allows_outliers else ()
        return [s for s in self._state.changepoints() if s > self._warm_up and s not in latest]

    def run_length_posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The possible numbers of steps since the segment began, and their probabilities."""
        state = self._state
        return state.time - 1 - state.starts[::-1], np.exp(state.log_probability[::-1])

    def log_predictive(self, observation: Any) -> float:
        """The log density of a possible next observation (Eq. 4.7). It is not taken in."""
        return self._step(self._checked(_one_row(observation))[0])[1]

    def update(self, observation: Any) -> Alarm | None:
        """Take in one number or vector, with NaN for what is missing, and return any alarm."""
        return next(iter(self.extend(_one_row(observation))), None)

    def extend(self, series: Any) -> list[Alarm]:
        """Take in several observations, all or none, and return the new alarms."""
        before = self._state, self.alarms, self._width, self._seen
        try:
            for _ in self.scan(series):
                pass
        except BaseException:
            self._state, self.alarms, self._width, self._seen = before
            raise
        return list(self.alarms[len(before[1]) :])

    def scan(self, series: Any) -> Iterator[float]:
        """Take in one observation at each iteration, and yield its log predictive density.

        The detector can be read between iterations. All the rows are checked before the first.
        """
        (series,) = collected(series)
        rows = self._checked(series)
        for x in rows:
            yield self._advance(x)
        if len(rows):
            self._columns = self._columns or column_names(series)

    @property
    def _allows_outliers(self) -> bool:
        """If so, a very short segment at either end of the series counts as an outlier."""
        return bool(getattr(self.model, "outliers", 0))

    @property
    def _warm_up(self) -> int:
        """No change is reported up to this step, because too few values come before it."""
        needed = _WARM_UP_VALUES if self._allows_outliers else 0
        return self._seen[needed] if len(self._seen) > needed else self.steps

    def _checked(self, series: Any) -> np.ndarray:
        rows = as_rows(series)
        if len(rows) and self._width not in (None, rows.shape[1]):
            raise ValueError(
                f"Earlier rows had {self._width} columns, but these have {rows.shape[1]}."
            )
        if len(rows):
            require_same_columns(self._columns, series)
        return self.model.usable(rows)

    def _step(self, x: np.ndarray) -> tuple[FilterState, float]:
        return step(self.model, 1.0 / self.expected_length, self.max_hypotheses, self._state, x)

    def _advance(self, x: np.ndarray) -> float:
        self._state, log_density = self._step(x)
        self._width = len(x)
        if not np.isnan(x).all():
            self._seen = (*self._seen[: _WARM_UP_VALUES + 1], self.steps - 1)
            self._consider_alarm()
        return log_density

    def _consider_alarm(self) -> None:
        state, now = self._state, self._state.time - 1
        # Skip the starts up to the last alarm: they only date the same change differently.
        known = self.alarms[-1].raised_at if self.alarms else self._warm_up
        first = state.starts.searchsorted(known, "right")
        starts, posterior = state.starts[first:], np.exp(state.log_probability[first:])
        if posterior.sum() < self.confidence:
            return
        # The hazard alone makes a change likely in the end, so count only starts near the mode.
        likeliest = starts[posterior.argmax()]
        probability = posterior[np.abs(starts - likeliest) <= 5 + (now - likeliest) / 2].sum()
        if probability >= self.confidence:
            self.alarms += (Alarm(now, int(likeliest), min(float(probability), 1.0)),)


def _one_row(observation: Any) -> Any:
    (observation,) = collected(observation)
    if np.ndim(observation) > 1:
        raise ValueError(
            f"An observation is a number or a vector, but this has the shape "
            f"{np.shape(observation)}. Pass a table of rows to extend."
        )
    return observation.to_frame().T if isinstance(observation, pd.Series) else [observation]

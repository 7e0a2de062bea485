"""Bayesian online change-point detection (Adams and MacKay, 2007), as a pure step in log space."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ...storage import saved

# Past this many change points, those that all hypotheses share are stored once, in `settled`.
_SETTLE_AFTER = 32


class SegmentModel(ABC):
    """Predicts an observation from the rest of its segment, for R hypotheses at once.

    Its statistics are one array whose first axis is the hypothesis. It must not change them in
    place. An observation is a vector, in which NaN means missing.
    """

    @abstractmethod
    def prior(self, x: np.ndarray) -> np.ndarray:
        """The statistics of an empty segment, for observations shaped as x."""

    @abstractmethod
    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density [R] of x under each hypothesis, and their statistics after it."""

    def check(self, rows: np.ndarray) -> None:  # noqa: B027
        """Raise a ValueError that names the first of `rows` [T, D] that cannot be observed."""

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """The rows [T, D] to observe, once they are checked."""
        self.check(rows)
        return rows

    def unchanged(self, context: Any) -> np.ndarray | None:
        """The columns [D] whose statistics carry over to a segment that starts at this step."""
        return None

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        """Update the context that all hypotheses share, and transform x for `observe`."""
        return context, x

    def with_empty_segment(self, statistics: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.concatenate([statistics, self.prior(x)[None]])


@saved("cpd.FilterState", time=int, starts=np.ndarray, log_probability=np.ndarray, best=np.ndarray)
class FilterState(NamedTuple):
    """The hypotheses about where the present segment started, oldest first.

    :ivar best: for each, the log probability of the best segmentation that ends with it.
    :ivar earlier: for each, that segmentation's earlier starts, after those in `settled`.
    """

    time: int = 0
    starts: np.ndarray = np.zeros(0, int)
    log_probability: np.ndarray = np.zeros(0)
    best: np.ndarray = np.zeros(0)
    earlier: tuple[tuple[int, ...], ...] = ()
    settled: tuple[int, ...] = ()
    statistics: Any = None
    context: Any = None

    def changepoints(self) -> tuple[int, ...]:
        """The first step of each segment but the first, in the most probable segmentation."""
        return (self.settled + self.best_starts())[1:]

    def best_starts(self) -> tuple[int, ...]:
        """The starts of the most probable segmentation, after those in `settled`."""
        if not self.time:
            return ()
        winner = self.best.argmax()
        return (*self.earlier[winner], int(self.starts[winner]))


def step(
    model: SegmentModel, hazard: float, max_hypotheses: int, state: FilterState, x: np.ndarray
) -> tuple[FilterState, float]:
    """The state after x, pruned to `max_hypotheses`, and x's log predictive density (Eq. 4.7).

    Before each observation but the first, a new segment starts with probability `hazard`.
    """
    context, x = model.read(state.context, x, state.time)
    if state.time:
        stay, change = math.log1p(-hazard), math.log(hazard)
        statistics = model.with_empty_segment(state.statistics, x)
        if (kept := model.unchanged(context)) is not None:
            statistics[-1][..., kept] = statistics[state.log_probability.argmax()][..., kept]
        log_probability = np.concatenate([state.log_probability + stay, [change]])
        best = np.concatenate([state.best + stay, [change]])
    else:
        statistics, log_probability, best = model.prior(x)[None], np.zeros(1), np.zeros(1)
    starts = np.concatenate([state.starts, [state.time]])
    earlier, settled = (*state.earlier, state.best_starts()), state.settled

    log_density, statistics = model.observe(statistics, x)
    log_probability, best = log_probability + log_density, best + log_density
    peak = log_probability.max()
    evidence = peak + math.log(np.exp(log_probability - peak).sum())
    log_probability -= evidence
    best -= best.max()

    if len(starts) > max_hypotheses:
        # Drop the least probable hypothesis, but none of the newest tenth: they have few data yet.
        candidates = np.maximum(log_probability, best + (peak - evidence))
        worst = candidates[: -1 - max_hypotheses // 10].argmin()
        log_probability -= math.log1p(-math.exp(min(log_probability[worst], -1e-12)))
        kept = np.arange(len(starts)) != worst
        starts, log_probability, best = starts[kept], log_probability[kept], best[kept]
        statistics, earlier = statistics[kept], earlier[:worst] + earlier[worst + 1 :]
    if len(earlier[-1]) > _SETTLE_AFTER and not state.time % _SETTLE_AFTER:
        agreed = 0
        while len({past[: agreed + 1] for past in earlier}) == 1 and agreed < len(earlier[0]):
            agreed += 1
        settled, earlier = settled + earlier[0][:agreed], tuple(past[agreed:] for past in earlier)
    after = FilterState(
        state.time + 1, starts, log_probability, best, earlier, settled, statistics, context
    )
    return after, float(evidence)

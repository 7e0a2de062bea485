"""What both detectors report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..storage import saved


@saved("cpd.Alarm")
class Alarm(NamedTuple):
    """At `raised_at`, a change at or near `changed_at` had this probability."""

    raised_at: Any
    changed_at: Any
    probability: float


def relabelled(alarms: Iterable[Alarm], label: Callable[[int], Any]) -> tuple[Alarm, ...]:
    """The alarms, with each position replaced by its label."""
    return tuple(Alarm(label(a.raised_at), label(a.changed_at), a.probability) for a in alarms)


@saved("cpd.Result", index=pd.Index, alarms=[Alarm], run_length_posterior=sparse.csr_array)
@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Positions are the index's labels if the series had one, and otherwise integers.

    :ivar changepoints: the first position of each new segment, in the best segmentation in
        hindsight.
    :ivar alarms: as they were raised online.
    :ivar run_length_posterior: sparse [T, T]. Row t holds the probability, given the steps up to t,
        that the present segment started each number of steps earlier.
    :ivar log_density: each observation's log density, given those before it.
    """

    index: pd.Index
    changepoints: list[Any]
    alarms: tuple[Alarm, ...]
    run_length_posterior: sparse.csr_array
    log_density: np.ndarray

    @property
    def run_length(self) -> np.ndarray:
        """The most probable run length at each step. The thesis reads its falls as changes."""
        if not len(self.index):
            return np.zeros(0, int)
        return np.asarray(self.run_length_posterior.argmax(axis=1)).ravel()

    def change_probability(self, within: int = 7) -> pd.Series:
        """At each step, the probability then that a segment had started in the last few steps."""
        cells = self.run_length_posterior.tocoo()
        recent = (cells.col < within) & (cells.col < cells.row)
        totals = np.bincount(cells.row[recent], cells.data[recent], len(self.index))
        return pd.Series(totals, self.index)

    def __repr__(self) -> str:
        return f"Result({len(self.index)} steps, changepoints={self.changepoints})"

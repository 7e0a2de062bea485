"""The rows that a default stream keeps."""

import numpy as np
from scipy.constants import golden

from ..core.batch import Batch
from ..core.row_store import RowStore
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved

USUAL_ROWS = 20_000


@saved(slots=INTEGER, serials=NUMERIC, input_counts=NUMERIC, unsolved=NUMERIC)
class StreamRows(RowStore):
    """About `slots` rows at most, the oldest first. Their weights fade with any half-life.

    :ivar serials: each row's place among all that the stream has had.
    :ivar input_counts: the values that each input has had, beside its gaps.
    :ivar unsolved: the rows that have joined the cells since those were laid out.
    """

    def __init__(self, X: np.ndarray, Y: np.ndarray, slots: int) -> None:
        super().__init__(X[:0], Y[:0])
        self.slots, self.serials = slots, state_variable([], np.float64, (None,))
        self.input_counts, self.unsolved = state_variable(np.zeros(X.shape[1])), state_variable(0.0)

    def append(self, rows: Batch) -> None:
        serials = np.max(self.serials, initial=0) + 1 + np.arange(len(rows.X))
        for variable, new in zip(self._columns, (*rows[:3], serials), strict=True):
            variable.assign(np.concatenate([variable, new], dtype=variable.dtype.as_numpy_dtype))

    def keep(self, which: np.ndarray) -> None:
        for variable in self._columns:
            variable.assign(variable.numpy()[which])

    def surplus(self) -> np.ndarray:
        """Which rows must go. Half of those that stay are the latest, and half sample the rest."""
        turns = self.serials.numpy() * golden % 1
        turns[::-1][: self.slots // 2] = -1.0
        return turns.argsort().argsort() >= self.slots

    def fade(self, factor: float) -> None:
        self.weight.assign(factor * self.weight)

    @property
    def _columns(self) -> tuple:
        return self.X, self.Y, self.weight, self.serials

"""What a table's rows obey exactly: sums and lines, and values that are fixed for each person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_EXACT = 0.01  # In standard deviations, which leaves room for rounding.
_SPARE_ROWS, _TYPOS, _MOST_ROWS = 10, 0.02, 5000
_FEWEST_GROUPS, _EVIDENCE = 5, 14.0  # In nats, against agreement by chance.


class Lines(NamedTuple):
    """Each row has `(x - centres) @ weights` within about `errors` of zero, in some `columns`."""

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, numbers: Sequence[int]) -> "Lines | None":
        """From complete rows. The columns with most gaps are given up until there are enough."""
        seen = ~np.isnan(table)
        columns = np.array(sorted(numbers, key=lambda d: -seen[:, d].sum()), int)
        complete = np.cumprod(seen[:, columns], axis=1).sum(axis=0)
        columns = columns[complete >= 2 * np.arange(len(columns)) + _SPARE_ROWS]
        if len(columns) < 2:
            return None
        rows = table[seen[:, columns].all(axis=1)][:_MOST_ROWS, columns]
        # A row that breaks a line has a direction to itself.
        left, sizes, _ = np.linalg.svd(_standard(rows), full_matrices=False)
        leverage = np.square(left[:, sizes > 1e-9 * sizes[0]]).sum(axis=1)
        rows = rows[np.argsort(leverage)[: -1 - int(_TYPOS * len(rows))]]
        varies = np.ptp(rows, axis=0) > 0
        columns, rows = columns[varies], rows[:, varies]
        _, sizes, axes = np.linalg.svd(_standard(rows), full_matrices=False)
        errors = np.maximum(sizes / len(rows) ** 0.5, 1e-6)
        axes, errors = axes[errors < _EXACT], errors[errors < _EXACT]
        axes[np.abs(axes) < errors[:, None]] = 0.0
        if not (used := axes.any(axis=0)).any():
            return None
        centres, scales = rows.mean(axis=0)[used], rows.std(axis=0)[used]
        return cls(columns[used], centres, scales, (axes[:, used] / scales).T, errors)

    def obeyed(self, filled: np.ndarray, table: np.ndarray) -> np.ndarray:
        """With what was filled moved onto the lines. Whole numbers are rounded one at a time."""
        filled, known = filled.copy(), table[:, self.columns]
        x, free = filled[:, self.columns], np.isnan(known)
        is_signed = (np.nanmin(known, axis=0) < 0) & (np.nanmax(known, axis=0) > 0)
        whole = np.flatnonzero(~np.nansum(known % 1, axis=0).astype(bool))
        rows = np.flatnonzero(free.any(axis=1))
        for d in (None, *whole):
            if d is not None:
                rows = np.flatnonzero(free[:, d])
                x[rows, d], free[rows, d] = np.round(x[rows, d]), False
            # Amounts move in proportion to their size, and so keep their sign if they can.
            sizes = np.where(is_signed, self.scales, np.abs(x[rows]) + 1e-3 * self.scales)
            pulls = (free[rows] * sizes * self.scales)[..., None] * self.weights
            totals = self.weights.T @ pulls + np.diag(np.square(self.errors))
            misses = ((x[rows] - self.centres) @ self.weights)[..., None]
            x[rows] -= (pulls @ np.linalg.solve(totals, misses))[..., 0]
        filled[:, self.columns] = x
        return filled


class Constants(NamedTuple):
    """Some columns that never vary within a group, such as a patient's sex.

    :ivar groups: [N], with NaN for a row whose group is not known.
    """

    groups: np.ndarray
    columns: list[int]

    def shared(self, table: np.ndarray) -> np.ndarray:
        """With a group's value in each of its gaps."""
        table, own = table.copy(), pd.DataFrame(table[:, self.columns])
        table[:, self.columns] = own.fillna(own.groupby(self.groups).transform("first"))
        return table

    def agreed(self, filled: np.ndarray, gaps: np.ndarray, is_drawn: bool) -> np.ndarray:
        """With one value for each group that has none: a row's draw, or the middle best guess."""
        filled = filled.copy()
        for d in self.columns:
            rows = gaps[:, d] & ~np.isnan(self.groups)
            own = pd.Series(filled[rows, d]).groupby(self.groups[rows])
            filled[rows, d] = (
                own.transform("first") if is_drawn else own.transform("quantile", 0.5, "lower")
            )
        return filled


def constants_of(table: np.ndarray, keys: Sequence[np.ndarray]) -> list[Constants]:
    """:param keys: each row's codes [N] in the columns that might name its group."""
    frame, found = pd.DataFrame(table).loc[:, np.isnan(table).any(axis=0)], []
    surprises = -np.log([np.square(x.value_counts(normalize=True)).sum() for _, x in frame.items()])
    for key in keys:
        grouped = frame.groupby(key)
        if _FEWEST_GROUPS <= grouped.ngroups < len(table):
            repeats = (grouped.count() - 1).clip(lower=0).sum()
            is_fixed = ~(grouped.max() > grouped.min()).any() & (repeats * surprises > _EVIDENCE)
            if is_fixed.any():
                found.append(Constants(key, list(frame.columns[is_fixed])))
    # Larger groups come last, as their one value holds in the smaller ones too.
    return sorted(found, key=lambda each: -len(np.unique(each.groups)))


def _standard(rows: np.ndarray) -> np.ndarray:
    spreads = rows.std(axis=0)
    return np.asarray((rows - rows.mean(axis=0)) / np.where(spreads > 0, spreads, 1.0))

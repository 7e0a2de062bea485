"""Finding the cells of a table that are mistakes, or that mark a missing value as -999 does."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ..storage import NUMERIC, saved
from ..warning import DataWarning, warn
from .columns import first_bad

_MARKER = re.compile(r"-9+(\.9+)?|99+(\.9)?|-?(99+[5-8]|66+6|7+7|8+8)")
_RARE = 0.05  # Of the rows. Only markers, and one or two dates, may be wild more often.
# A wild value is this many times as far out as any other, and more if those are few or coarse.
_GAP, _GAP_BESIDE_ONE_VALUE, _ODDS = 4.0, 25.0, 1e6
_PILE = 5  # Times as common as its neighbours.
_CHANCE, _MOST_COMPARED = 0.01, 5000
_TOTAL = 0.01  # How near a total is to the sum of the others.
_MOST_LISTED = 100

# The row, by its index, and the column and the value.
Cell = tuple[Any, str, Any]


@saved(inputs={str: NUMERIC}, outputs={str: NUMERIC}, cells=tuple)
@dataclass(frozen=True, eq=False)
class Wild:
    """The values of a table's inputs and outputs that are read as gaps, by name.

    :ivar cells: the first few in each column.
    """

    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    outputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    cells: tuple[Cell, ...] = ()


def markers(x: np.ndarray) -> np.ndarray:
    """Which cells hold a usual code, and lie far from the others or have a sign that those lack."""
    distinct, counts = np.unique(x[np.isfinite(x)], return_counts=True)
    found = [v for v in {*distinct[:3], *distinct[-3:]} if _MARKER.fullmatch(f"{v:.7g}")]
    # Markers would hide each other, so all are set aside, and then the real ones come back.
    for _ in range(len(found)):
        rest = ~np.isin(distinct, found)
        found = [
            v
            for v in found
            if rest.sum() > 1
            and _stands_apart(v, counts[distinct == v][0], distinct[rest], counts[rest])
        ]
    return np.isin(x, found)


def wild_columns(table: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
    """Which cells [N, D] are wild, in the first columns whose kind is "number" or "datetime".

    A number that lies beyond a gap is real if the rest of its row vouches for it.
    """
    wild, chances = np.zeros(table.shape, bool), np.ones(table.shape)
    for d, (kind, x) in enumerate(zip(kinds, table.T, strict=False)):
        if kind == "datetime":
            wild[:, d] = _chances_of_gaps(x, are_times=True) < 1 / _ODDS
        elif kind == "number":
            wild[:, d] = markers(x)
            x = np.where(wild[:, d], np.nan, x)
            # Amounts may well be zero.
            chances[:, d] = np.where(x != 0, _chances_of_gaps(x, are_times=False), 1)
            is_total = np.isclose(x, np.nansum(x) / 2, rtol=_TOTAL, atol=0)
            wild[:, d] |= (chances[:, d] < 1) & is_total
    far = chances < 1
    # A giant is far out in several columns. So is a row of totals, which has just been found.
    is_giant = (far.sum(axis=1) > 1) & ~(far & wild).any(axis=1)
    for d in np.flatnonzero(far.any(axis=0)):
        if not _are_alike(np.delete(table, d, 1), far[:, d]):
            wild[:, d] |= (chances[:, d] < 1 / _ODDS) & ~is_giant
    return wild


def listed_cells(column: pd.Series, name: str, wild: np.ndarray) -> list[Cell]:
    def plain(value: Any) -> Any:
        return value if type(value) in (int, float) else str(value)

    return [(plain(row), name, plain(v)) for row, v in column[wild].iloc[:_MOST_LISTED].items()]


def warn_of_wild(column: pd.Series, title: str, wild: np.ndarray, outcome: str) -> None:
    more = f" and {wild.sum() - 1:,} more such value(s)" if wild.sum() > 1 else ""
    found = f"{title} has {first_bad(column, wild)}{more}"
    warn(f"{found}, far outside the rest. {outcome}", DataWarning)


def blanked(table: np.ndarray, names: Sequence[str], wild: Mapping[str, np.ndarray]) -> np.ndarray:
    """Put NaN for the wild values, in place."""
    for name, column in zip(names, table.T, strict=False):
        if name in wild:
            column[np.isin(column, wild[name])] = np.nan
    return table


def _stands_apart(marker: float, count: int, rest: np.ndarray, counts: np.ndarray) -> bool:
    """:param rest: the column's other values, sorted and distinct, and `counts` their rows."""
    gap, span = max(rest[0] - marker, marker - rest[-1]), np.ptp(rest)
    is_lone_negative = marker < 0 <= rest[0] and gap > 3 * np.diff(rest).min()
    is_pile = count >= _PILE * (counts[:3] if marker < rest[0] else counts[-3:]).max()
    is_far = gap > span * max(_GAP / 2, 2 * _GAP_BESIDE_ONE_VALUE / len(rest))
    return bool(is_lone_negative or is_far or (is_pile and gap > span / _GAP))


def _chances_of_gaps(column: np.ndarray, are_times: bool) -> np.ndarray:
    """For a cell beyond a wide gap, the chance of that gap in clean data, and else one.

    Clean dates are taken to be uniform, and numbers to have an exponential tail. A longer tail
    needs a wider gap, as its last values lie far apart.
    """
    found, present = np.ones(len(column)), np.isfinite(column)
    x = column[present]
    distinct, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    if len(distinct) < 3:
        return found
    low, high = np.quantile(x, [_RARE, 1 - _RARE], method="nearest")
    core = distinct[(low <= distinct) & (distinct <= high)]
    distances = np.abs(distinct - np.median(core))
    if not (usual := stats.median_abs_deviation(core)):
        return found
    order = np.argsort(distances)
    near, beyond = distances[order[:-1]], distances[order[1:]]
    kept, rows = np.arange(1, len(distinct)), len(x) - counts[order].cumsum()[:-1]
    factors = np.maximum(near / usual, _GAP_BESIDE_ONE_VALUE / kept).clip(_GAP)
    if are_times:  # Real dates come in bursts, whereas a placeholder is one date.
        are_few = (kept[::-1] <= 2) & (2 * rows < len(x))
    else:
        are_few = rows <= max(_RARE * len(x), 2)
    cuts = are_few & (near > 0) & (beyond > factors * near)
    # A pile, such as one of zeros, says nothing of the tail, and so counts once.
    n = (len(x) - rows - np.maximum.accumulate(counts[order])[:-1] + 2)[cuts]
    r, chances = 1 / (near[cuts] / beyond[cuts]).clip(1e-100), np.ones(len(distinct))
    # The chance that the largest of n values is over r times the next.
    chances[1:][cuts] = r ** (1 - n) if are_times else n * r * special.beta(n, r)
    found[present] = np.minimum.accumulate(chances)[np.argsort(order)][places]
    return found


def _are_alike(others: np.ndarray, rows: np.ndarray) -> bool:
    """Whether some column tells those rows from the rest, by more than chance."""
    for x in others.T:
        own, rest = (each[~np.isnan(each)] for each in (x[rows], x[~rows]))
        if len(own) > 2 and len(rest):
            test = stats.ks_2samp(own, rest[:: 1 + len(rest) // _MOST_COMPARED], method="asymp")
            if test.pvalue < _CHANCE / others.shape[1]:
                return True
    return False

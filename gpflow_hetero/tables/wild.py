"""Finding the cells of a table that are mistakes, or that mark a missing value as -999 does."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..storage import NUMERIC, saved
from .columns import first_bad

_NINES = re.compile(r"-9+(\.9+)?|99+(\.9)?")
_RARE = 0.05  # Of the rows. One or two different values may be wild however often they occur.
# A wild value is this many times as far out as any other, and more if those are few or coarse.
_GAP, _GAP_BESIDE_ONE_VALUE, _ODDS = 4.0, 100.0, 1e6
_CHANCE, _MOST_COMPARED = 0.01, 5000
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
    """Which cells are all nines, and lie far from the others or have a sign that those lack."""
    distinct = np.unique(x[np.isfinite(x)])
    found = [v for v in {*distinct[:2], *distinct[-2:]} if _NINES.fullmatch(f"{v:.7g}")]
    for _ in range(len(found)):
        if len(rest := np.setdiff1d(distinct, found)) < 2:
            return np.zeros(len(x), bool)
        margin = 2 * np.ptp(rest)
        found = [
            v for v in found if v < 0 <= rest[0] or v != v.clip(*rest[[0, -1]] + [-margin, margin])
        ]
    return np.isin(x, found)


def wild_cells(
    x: np.ndarray, others: np.ndarray | None = None, is_time: bool = False
) -> np.ndarray:
    """Which cells are markers, or lie beyond a gap that the column's own tail could not bridge.

    :param others: the rest of each row [N, D]. Far cells whose rows are alike there are real.
    """
    marked = np.zeros(len(x), bool) if is_time else markers(x)
    # Amounts may well be zero, and dates may come in bursts.
    far = np.isin(x, _beyond_a_gap(x[np.isfinite(x) & ~marked], 0.0 if is_time else _RARE))
    far &= is_time | (x != 0)
    return marked | (far & (is_time or others is None or not _are_alike(others, far)))


def wild_columns(table: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
    """`wild_cells` [N, D] for each of the first columns that holds a "number" or a "datetime"."""
    wild = np.zeros(table.shape, bool)
    for d, kind in enumerate(kinds):
        if kind != "category" and wild_cells(table[:, d], None, kind == "datetime").any():
            wild[:, d] = wild_cells(table[:, d], np.delete(table, d, 1), kind == "datetime")
    return wild


def listed_cells(column: pd.Series, name: str, wild: np.ndarray) -> list[Cell]:
    def plain(value: Any) -> Any:
        return value if type(value) in (int, float) else str(value)

    return [(plain(row), name, plain(v)) for row, v in column[wild].iloc[:_MOST_LISTED].items()]


def wild_warning(column: pd.Series, title: str, wild: np.ndarray, outcome: str) -> Iterator[str]:
    if wild.any():
        more = f" and {wild.sum() - 1:,} more such value(s)" if wild.sum() > 1 else ""
        yield f"{title} has {first_bad(column, wild)}{more}, far outside the rest. {outcome}"


def blanked(table: np.ndarray, names: Sequence[str], wild: Mapping[str, np.ndarray]) -> np.ndarray:
    """Put NaN for the wild values, in place."""
    for name, column in zip(names, table.T, strict=False):
        if name in wild:
            column[np.isin(column, wild[name])] = np.nan
    return table


def _beyond_a_gap(x: np.ndarray, share: float) -> np.ndarray:
    """The distinct values. A long tail needs a wider gap, as its last values lie far apart."""
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) < 3:
        return distinct[:0]
    low, high = np.quantile(x, [_RARE, 1 - _RARE], method="nearest")
    core = distinct[(low <= distinct) & (distinct <= high)]
    distances = np.abs(distinct - np.median(core))
    if not (usual := np.median(np.abs(core - np.median(core)))):
        return distinct[:0]
    order = np.argsort(distances)
    near, beyond = distances[order[:-1]], distances[order[1:]]
    kept, rows = np.arange(1, len(distinct)), len(x) - counts[order].cumsum()[:-1]
    # Among a handful of rows, a wide gap comes by chance.
    by_chance = _ODDS ** (1 / np.maximum(len(x) - rows - 1, 1))
    factors = np.max([near / usual, _GAP_BESIDE_ONE_VALUE / kept, by_chance], axis=0).clip(_GAP)
    are_few = (rows <= share * len(x)) | ((kept[::-1] <= 2) & (2 * rows < len(x)))
    cuts = are_few & (near > 0) & (beyond > factors * near)
    return np.asarray(distinct[distances >= beyond[cuts].min(initial=np.inf)])


def _are_alike(others: np.ndarray, rows: np.ndarray) -> bool:
    """Whether some column tells those rows from the rest, by more than chance."""
    for x in others.T:
        own, rest = (each[~np.isnan(each)] for each in (x[rows], x[~rows]))
        if len(own) > 2 and len(rest):
            test = stats.ks_2samp(own, rest[:: 1 + len(rest) // _MOST_COMPARED], method="asymp")
            if test.pvalue < _CHANCE / others.shape[1]:
                return True
    return False

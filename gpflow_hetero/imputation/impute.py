"""`impute`, which fills a mixed table with one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..copula.margins import Margin
from ..copula.table import TableCopula
from ..planning.plan import require_count
from ..tables.columns import as_frame
from ..tables.contents import as_days, as_numbers
from ..tables.frames import as_foreign, collected, with_cells_of
from .cells import CodedColumn, read_column, without_wild_cells
from .corrections import CorrectedFiller, learn_corrections
from .curves import fit_curves
from .rules import Lines, constants_of

_MOST_ROWS, _MOST_STEPS, _FILLINGS = 10_000, 12, 256
_ROWS_FOR_MARGINS, _STEPS_FOR_MARGINS = 2000, 8
_MOST_SCORES = 500


def impute(table: Any, *, draws: int | None = None, seed: int = 0) -> Any:
    """A copy of `table` with its gaps filled, and with its index, types and other cells unchanged.

    Each column keeps its own distribution, a Gaussian copula joins them, and GPs add the curves
    and interactions that it misses. A gap gets its expected value given the rest of its row,
    rounded if the column's values are whole, or else its likeliest label. Exact sums and lines are
    kept, and so are values that never vary within a person. Dates in the index count as a column.

    :param draws: return a list of this many tables, each filled at random. They differ as much as
        the gaps are uncertain, so results from them can be pooled by Rubin's rules.
    """
    if draws is not None:
        require_count("draws", draws)
    (table,) = collected(table)
    frame = as_frame(table, "The table")
    if frame.empty:
        raise ValueError(f"The table has the shape {frame.shape}, so there is nothing to fill.")
    read = {
        d: read_column(frame.iloc[:, d], f"Column {name!r}") for d, name in enumerate(frame.columns)
    }
    columns = {d: column for d, column in read.items() if column is not None}
    titles, index = [f"Column {frame.columns[d]!r}" for d in columns], _of_index(frame.index)
    sources = [*without_wild_cells(list(columns.values()), titles), *index] if columns else []
    names = [_codes(frame.iloc[:, d]) for d, column in read.items() if column is None]
    results = []
    for values in _by_the_rules(sources, names, draws, seed):
        filled = frame.copy()
        for (d, column), own in zip(columns.items(), values.T, strict=False):
            filled.isetitem(d, column.filled(own))
        results.append(_like(table, filled))
    return results[0] if draws is None else results


def _of_index(index: pd.Index) -> list[CodedColumn]:
    """Its dates, and any labels that several rows share."""
    found = []
    for level in map(index.get_level_values, range(index.nlevels)):
        series = pd.Series(level.to_timestamp() if isinstance(level, pd.PeriodIndex) else level)
        if series.dtype.kind in "Mm" and series.notna().any():
            found.append(CodedColumn(series, as_days(series), False))
        elif level.name is not None and 0 < 2 * series.nunique() <= len(series):
            if series.dtype.kind in "iuf":
                found.append(CodedColumn(series, as_numbers(series), False))
            else:
                found.append(CodedColumn(series.astype("category"), _codes(series), True))
    return found


def _codes(series: pd.Series) -> np.ndarray:
    codes = pd.factorize(series)[0]
    return np.where(codes < 0, np.nan, codes)


def _by_the_rules(
    columns: Sequence[CodedColumn], names: Sequence[np.ndarray], draws: int | None, seed: int
) -> list[np.ndarray]:
    """The values [N, D] of each table that is asked for, which keep what the rows obey exactly.

    :param names: the codes of any text that is too varied to be a column.
    """
    values = np.array([column.values for column in columns]).T
    if not np.isnan(values).any():
        return [values] * (draws or 1)
    constants = constants_of(values, [*names, *(x for x in values.T if not np.nansum(x % 1))])
    for each in constants:
        values = each.shared(values)
    lines = Lines.of(values, [d for d, column in enumerate(columns) if column.kind in "iuf"])
    columns = [column._replace(values=x) for column, x in zip(columns, values.T, strict=True)]
    results = _fillings(columns, draws, seed)
    for each in constants:
        results = [each.agreed(filled, np.isnan(values), draws is not None) for filled in results]
    return results if lines is None else [lines.obeyed(filled, values) for filled in results]


def _fillings(columns: Sequence[CodedColumn], draws: int | None, seed: int) -> list[np.ndarray]:
    values = np.array([column.values for column in columns]).T
    if not np.isnan(values).any():
        return [values] * (draws or 1)
    margins = [Margin.of(column.values, column.labelled, len(values)) for column in columns]
    N, S = len(values), sum(margin.width for margin in margins)
    if S > _MOST_SCORES:
        raise ValueError(
            f"The table is {S} wide, counting up to 12 for each column of labels, and the limit is "
            f"{_MOST_SCORES}. Fill it in sets of related columns."
        )

    rng = np.random.default_rng(seed)
    rows = rng.permutation(N)[:_MOST_ROWS]
    margins = _reweighed(values[rows], margins)
    shifts, curves = np.zeros((N, S)), fit_curves(columns, margins, seed)
    for curve in curves:
        shifts[:, curve.position] = curve.mean

    copula = TableCopula.learn(values[rows], margins, _MOST_STEPS, shifts[rows])
    corrections = learn_corrections(copula, values, shifts, rng)
    if draws is None:
        return [CorrectedFiller(copula, corrections).typical(values, _FILLINGS, shifts)]
    # Each table has a copula of its own, from a bootstrap sample, and its own draw of each GP.
    errors, results = [curve.errors(draws, rng) for curve in curves], []
    for k in range(draws):
        rows, moved = rng.integers(N, size=min(N, _MOST_ROWS)), shifts.copy()
        drawn_margins = _reweighed(values[rows], _resampled(values[rows], margins))
        copula = TableCopula.learn(values[rows], drawn_margins, _MOST_STEPS, shifts[rows])
        for curve, own in zip(curves, errors, strict=True):
            moved[:, curve.position] += own[k]
        drawn = CorrectedFiller(copula, [each.drawn(rng) for each in corrections])
        results.append(drawn.filled(values, rng.normal(size=(N, S, 1)), moved)[0])
    return results


def _reweighed(table: np.ndarray, margins: Sequence[Margin]) -> list[Margin]:
    """The margins that the table would have without its gaps."""
    rows = table[:_ROWS_FOR_MARGINS]
    return TableCopula.learn(rows, margins, _STEPS_FOR_MARGINS).margins_of_all_rows(rows)


def _resampled(table: np.ndarray, margins: Sequence[Margin]) -> list[Margin]:
    """Those of a bootstrap sample. Labels keep theirs, as the sample may lack some."""
    return [
        margin if margin.labelled or np.isnan(x).all() else Margin.of(x, False, len(x))
        for margin, x in zip(margins, table.T, strict=True)
    ]


def _like(table: Any, filled: pd.DataFrame) -> Any:
    """`filled`, as the kind of table that the caller gave."""
    if (foreign := as_foreign(table)) is not None:
        return with_cells_of(foreign, filled)
    if isinstance(table, pd.Series):
        return filled.iloc[:, 0].rename(table.name)
    if isinstance(table, np.ndarray) and table.dtype.names is None:
        return filled.to_numpy(table.dtype).reshape(table.shape)
    return filled

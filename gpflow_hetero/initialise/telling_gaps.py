"""Finding the inputs whose gaps say something about the outputs, as a skipped test does."""

import logging

import numpy as np
from scipy import stats

from ..tables.inputs import flag_name
from .residuals import SAMPLE_ROWS
from .table import Table

logger = logging.getLogger(__name__)

_FEWEST, _CHANCE = 5, 0.005


def telling_gaps(table: Table) -> list[str]:
    """Those inputs, chosen in turn by what the others and their gaps leave unexplained."""
    if table.gaps is None or (inputs := table.inputs) is None:
        return []
    rng, found = np.random.default_rng(0), []
    table = table.take(rng.permutation(len(table.X))[:SAMPLE_ROWS])
    # Typical values lie together, so an input's own curve would absorb what its gaps say.
    fillings, rows = inputs.spread(table.with_gaps()), np.arange(len(table.X))
    table = table._replace(X=fillings[rng.integers(len(fillings), size=len(rows)), rows])
    gaps, names = np.asarray(table.gaps), table.schema.names
    candidates = [
        d
        for d in table.kernel_columns
        if gaps[:, d].sum() >= _FEWEST and flag_name(names[d]) not in names
    ]
    while candidates:
        residuals = table.residuals(table.kernel_columns)
        columns = list(zip(residuals.values.T, residuals.seen.T, strict=True))
        chances = [min(_chance(y[seen], gaps[seen, d]) for y, seen in columns) for d in candidates]
        if min(chances) * len(candidates) * len(columns) > _CHANCE:
            break
        d = candidates.pop(int(np.argmin(chances)))
        found.append(table.schema.names[d])
        logger.info("Whether %r is missing becomes an input.", found[-1])
        table = table._replace(
            X=np.c_[table.X, gaps[:, d]], schema=table.schema.flagging(found[-1:])
        )
    return found


def _chance(residuals: np.ndarray, gaps: np.ndarray) -> float:
    """Welch's test, as the rows with gaps have larger errors in any case."""
    parts = residuals[gaps], residuals[~gaps]
    if min(map(len, parts)) < _FEWEST or not residuals.any():
        return 1.0
    moments = (each for part in parts for each in (part.mean(), part.std(ddof=1), len(part)))
    return float(stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue)

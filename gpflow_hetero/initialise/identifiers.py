"""Finding the whole numbers that name rows or groups, and so measure nothing."""

import functools
import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import stats

from ..core.points import distinct_rows
from ..kernels.learnt import RAMPS
from ..tables.groups import MOST_GLOBAL_LABELS
from ..tables.inputs import input_title
from ..warning import DataWarning, warn
from .residuals import centred
from .table import Table

logger = logging.getLogger(__name__)

_ID = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[Dd]")
# What pandas, R, polars and Spark call a saved index. The later kinds may mean something else.
_SAVED_INDEX = re.compile(r"|Unnamed: 0.*|rownames|\.\.\.1|_c0")
_INDEX = re.compile(r"(?i)index|level_0|row[\W_]?(nr|no|num\w*)?|#")
_COUNTER = re.compile(r"X|X\.1|V1|(?i:no\.?|nr|obs|case|rank)")
_UNIT = re.compile(
    r"(?i)(subject|subj|patient|person|participant|individual|respondent|child|pupil|student|user"
    r"|customer|household|family|animal|plot|site|school|centre|center|clinic|hospital|firm|store"
    r"|shop|batch|cluster|group)([\W_]?(no|nr|num|number|code))?"
)
_TIME = re.compile(r"(?i)t|.*(time|date|hour|day|week|month|year|step|period).*")
_FEWEST_SORTED = 20
_CHANCE, _LEAST_SHARE, _DEVIATIONS = 1e-4, 0.25, 2.5


def without_row_numbers(table: Table, named: Collection[int]) -> Table:
    """In a file that is sorted by an output, they would explain it all.

    :param named: the inputs that the caller has given a part.
    """
    found, rows = [], functools.cache(lambda: len(distinct_rows(table.X)))
    for d in _whole_columns(table, named) if table.schema.named else ():
        name, x = table.schema.names[d], table.X[:, d]
        # A saved index may have started again in each of several files, but it starts low.
        is_saved = _SAVED_INDEX.fullmatch(name)
        is_likely = (
            is_saved
            or _INDEX.fullmatch(name)
            or _ID.fullmatch(name)
            or (_COUNTER.fullmatch(name) and _sorts_an_output(x, table.Y))
        )
        if (is_saved and x.min() <= np.ptp(x)) or (is_likely and len(np.unique(x)) == rows()):
            found.append(d)
    if not found or len(found) == len(table.kernel_columns) + len(table.groups):
        return table
    for d in found:
        warn(
            f"{input_title(table.schema.names[d])} only numbers the rows, so it is ignored. If it "
            "is a time, name it in trend=. If it measures something else, rename it.",
            DataWarning,
        )
    return table.read_as(table.schema.replacing(found, ignored=True))


def numbered_groups(table: Table, named: Collection[int]) -> list[int]:
    """An id is called so, or its rows are alike while those of the next number are unrelated.

    The kernel can tell a few numbers apart without help, so it takes many, or a telling name.
    """
    X, found, least = table.with_gaps(), [], {}
    for d in _whole_columns(table, named):
        name, counts = table.schema.names[d], pd.Series(X[:, d]).value_counts()
        if not RAMPS < len(counts) <= 0.75 * counts.sum():
            continue
        if _ID.fullmatch(name):
            found.append(d)
        elif _UNIT.fullmatch(name):
            least[d] = 0.0
        elif len(counts) > MOST_GLOBAL_LABELS and not _TIME.fullmatch(name):
            least[d] = _LEAST_SHARE
    while least:
        shares = _shares_of_ids(table, list(least), [*table.groups, *((d,) for d in found)])
        if not (passed := [(s, d) for s, d in zip(shares, least, strict=True) if s > least[d]]):
            break
        found.append(max(passed)[1])
        del least[found[-1]]
    for d in found:
        logger.info("%r holds ids, so it becomes a group.", table.schema.names[d])
    return found


def _whole_columns(table: Table, named: Collection[int]) -> list[int]:
    """The inputs that hold only whole numbers."""
    known = table.with_gaps()
    return [
        d
        for d in table.kernel_columns
        if table.schema.columns[d].kind == "number" and d not in named
        if not np.any(np.nan_to_num(known[:, d]) % 1)
    ]


def _sorts_an_output(x: np.ndarray, Y: np.ndarray) -> bool:
    """No measurement that has noise is so exact. One that is a function of x has even steps."""
    for y in Y[np.argsort(x, kind="stable")].T:
        steps = np.diff(y[~np.isnan(y)])
        if np.count_nonzero(steps) >= _FEWEST_SORTED and (np.all(steps >= 0) or np.all(steps <= 0)):
            return bool(np.std(np.diff(steps)) > np.median(np.abs(steps)))
    return False


def _shares_of_ids(table: Table, candidates: list[int], keys: list[tuple[int, ...]]) -> list[float]:
    """Of the variance that the other inputs and groups leave, or zero unless it acts as an id."""
    grouped, known = {d for key in keys for d in key}, table.with_gaps()
    residuals, shares = table.residuals([d for d in table.kernel_columns if d not in grouped]), []
    for d in candidates:
        own = [0.0]
        for target, seen in enumerate(residuals.seen.T & ~np.isnan(known[:, d])):
            X = table.X[seen]
            left = residuals.values[seen, target] + residuals.effect(X, [d], target)
            own.append(_share_of_id(X[:, d], centred(left, *(X[:, key] for key in keys))))
        shares.append(max(own))
    return shares


def _share_of_id(x: np.ndarray, y: np.ndarray) -> float:
    """The intraclass correlation, if it is beyond chance and the means show no order."""
    _, labels, counts = np.unique(x, return_inverse=True, return_counts=True)
    (N,), (K,) = x.shape, counts.shape
    if not RAMPS < K < N:
        return 0.0
    means = np.bincount(labels, y - y.mean()) / counts
    between = counts @ means**2 / (K - 1)
    within = np.sum(np.square(y - y.mean() - means[labels])) / (N - K)
    if not between > within * stats.f.isf(_CHANCE, K - 1, N - K):
        return 0.0
    spread = (between - within) * K / N
    scores = means / np.sqrt(spread + within / counts)
    links = np.corrcoef(scores[1:], scores[:-1])[0, 1], abs(np.corrcoef(scores, range(K))[0, 1])
    return float(spread / (spread + within)) if max(links) < _DEVIATIONS / K**0.5 else 0.0

"""Dividing rows into folds: at random, by group or forward in time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..tables.columns import first_bad
from ..tables.contents import content_of


class Fold(NamedTuple):
    """The positions of the rows to train on, and of those to score."""

    train: np.ndarray
    test: np.ndarray


def random_folds(rows: int, count: int, seed: int) -> list[Fold]:
    _require_enough(rows, count, "rows")
    return _held_out_in_turn(np.random.default_rng(seed).permutation(rows) % count, count)


def group_folds(labels: pd.DataFrame, count: int, seed: int) -> list[Fold]:
    """Whole groups, in folds of about equal size. A row without a label is a group of its own."""
    keys = [values.array for _, values in labels.items()]
    groups = labels.groupby(keys, sort=False, observed=True).ngroup().to_numpy(float)
    groups = pd.factorize(np.where(np.isnan(groups), -1 - np.arange(len(groups)), groups))[0]
    sizes, filled = np.bincount(groups), np.zeros(count)
    _require_enough(len(sizes), count, "groups")
    order, owners = np.random.default_rng(seed).permutation(len(sizes)), np.empty(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        owners[group] = filled.argmin()
        filled[owners[group]] += sizes[group]
    return _held_out_in_turn(owners[groups], count)


def forward_folds(times: pd.Series, count: int) -> list[Fold]:
    """Of `count` + 1 spans that hold as many different times, each is scored from all before it."""
    is_ordered = isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered
    if not is_ordered and content_of(times, "time") not in ("number", "datetime", "timedelta"):
        raise ValueError(
            f"time must hold dates or numbers, but it has {first_bad(times, times.notna())}. "
            "Convert it with pd.to_datetime."
        )
    if times.isna().any():
        undated = first_bad(times, times.isna())
        raise ValueError(f"time has {undated}. Drop such rows, or date them.")
    ranks, distinct = pd.factorize(times, sort=True)
    _require_enough(len(distinct), count + 1, "different times")
    spans = ranks * (count + 1) // len(distinct)
    return [Fold(np.flatnonzero(spans <= k), np.flatnonzero(spans == k + 1)) for k in range(count)]


def _held_out_in_turn(owners: np.ndarray, count: int) -> list[Fold]:
    return [Fold(np.flatnonzero(owners != k), np.flatnonzero(owners == k)) for k in range(count)]


def _require_enough(present: int, needed: int, what: str) -> None:
    if present < needed:
        raise ValueError(
            f"These folds need {needed:,} {what}, but the data has {present:,}. Ask for fewer."
        )

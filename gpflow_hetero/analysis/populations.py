"""The rows that an effect is averaged over, and their subgroups."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.gaps import is_made_up, is_unlabelled
from ..core.level import groupings_of
from ..core.view import SparseGP
from ..tables.columns import as_column, as_frame, require_same_rows
from ..tables.frames import collected
from ..tables.weights import read_weights
from ..warning import FitWarning, UsageWarning, warn

_MOST_SUBGROUPS, _ROWS_TO_DRAW = 30, 3000


class Population(NamedTuple):
    """Encoded rows in a random order.

    :ivar subgroup: each row's position among the `labels`, which are None without subgroups.
    """

    X: np.ndarray
    weight: np.ndarray
    subgroup: np.ndarray
    labels: pd.Index | None

    def members(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.subgroup == k) for k in range(self.subgroup.max() + 1)]


def population_of(gp: SparseGP, table: Any, by: Any, weights: Any) -> Population:
    """:param table: None for the model's own rows."""
    if table is None:
        if weights is not None:
            raise ValueError("weights are for the rows of X, so X must be given too.")
        X, weight = _own_rows(gp)
    else:
        if isinstance(table, tuple) and len(table) == 2 and np.ndim(table[0]) == 2:
            raise TypeError("effect takes X alone, and not the pair (X, Y).")
        (table,) = collected(table)
        X, weight = gp.encode_inputs(table), read_weights(weights, {"X": table})
        _warn_of_absent_groups(gp, X)
    subgroup, labels = np.zeros(len(X), int), None
    if by is not None:
        subgroup, labels = _subgroups(gp, table, X, by, weight > 0)
    order = np.random.default_rng(0).permutation(np.flatnonzero((weight > 0) & (subgroup >= 0)))
    return Population(X[order], weight[order].astype(float), subgroup[order], labels)


def _own_rows(gp: SparseGP) -> tuple[np.ndarray, np.ndarray]:
    if (rows := gp.own_rows()) is not None:
        return rows.X, rows.weight
    if gp.levels or gp.schema.group_positions:
        raise ValueError("This model holds no rows. Pass its training rows as X.")
    X = gp.input_distribution().sample(_ROWS_TO_DRAW, len(gp.schema.names))
    return X.astype(gp.prior().Z.numpy().dtype), np.ones(len(X))


def _subgroups(
    gp: SparseGP, table: Any, X: np.ndarray, by: Any, counts: np.ndarray
) -> tuple[np.ndarray, pd.Index]:
    """Each row's subgroup, or -1 if it has no label or does not count, and the labels."""
    labels = _labels(gp, table, X, by)
    codes, found = pd.factorize(labels.where(counts), sort=True)
    name = "subgroup" if labels.name in (None, 0) else labels.name
    if len(found) > _MOST_SUBGROUPS:
        raise ValueError(
            f"by= gives {len(found):,} subgroups, and effect takes up to {_MOST_SUBGROUPS}. Put a "
            "number into bands first, as in by=pandas.cut(X['age'], [0, 60, 120])."
        )
    rows, used = gp.own_rows(), codes >= 0
    for c, (x, column) in enumerate(zip(X.T, gp.schema.columns, strict=True)):
        is_known = not column.group or rows is None or np.isin(x, rows.X[:, c]).any()
        is_label = bool(column.labels) or column.group
        if len(found) and is_known and _decides(x[used], codes[used], is_label):
            return codes, pd.Index(found, name=name)
    raise ValueError(
        f"The model cannot tell the subgroups of {name!r} apart. by= takes an input, or unbroken "
        "bands of one. Make anything else an input of its own. An ensemble knows no labels of "
        "groups, so make those an ordinary input of its modules."
    )


def _labels(gp: SparseGP, table: Any, X: np.ndarray, by: Any) -> pd.Series:
    if not np.isscalar(by):
        if table is None or (isinstance(by, list | tuple) and len(by) != len(X)):
            raise ValueError("by= takes the name of one input, or a label for each row of X.")
        require_same_rows({"X": table, "by": by})
        return as_column(by, "by")
    if table is not None and isinstance(by, str) and by in (frame := as_frame(table, "X")):
        return as_column(frame[by], "by")
    (c,) = gp.schema.positions([by], "by")
    column, x = gp.schema.columns[c], pd.Series(X[:, c])
    has_none = column.group and (is_unlabelled(X[:, [c]]) | is_made_up(X[:, [c]]))
    values = np.unique(x[x >= 0] if column.labels else x[~(x.isna() | has_none)])
    codes = pd.Index(values).get_indexer(x)
    return pd.Series(pd.Categorical.from_codes(codes, column.decode(values)), name=column.name)


def _decides(x: np.ndarray, subgroup: np.ndarray, is_label: bool) -> bool:
    """Whether the subgroups are sets of an input's labels, or bands of its numbers."""
    pairs = np.unique(np.c_[x, subgroup][~np.isnan(x)], axis=0)
    count = subgroup.max() + 1
    is_function = len(np.unique(pairs[:, 0])) == len(pairs) and len(np.unique(pairs[:, 1])) == count
    return is_function and (is_label or np.count_nonzero(np.diff(pairs[:, 1])) <= count)


def _warn_of_absent_groups(gp: SparseGP, X: np.ndarray) -> None:
    if gp.schema.group_positions and not groupings_of(gp.levels):
        warn(
            "This model keeps only the variance between its groups. For an input that is the same "
            "in all of a group's rows, such as a treatment, the interval is too narrow.",
            FitWarning,
        )
    for grouping in groupings_of(gp.levels if gp.own_rows() is None else ()):
        groups, known = (np.ravel(each) for each in grouping.locate(tf.constant(gp.filled(X))))
        if 2 * (present := len(set(groups[known > 0]))) < grouping.count:
            warn(
                f"X holds only {present:,} of the model's {grouping.count:,} groups, so the "
                "interval may be too narrow. Pass the training rows.",
                UsageWarning,
            )

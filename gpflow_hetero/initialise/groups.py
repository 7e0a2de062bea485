"""Reading `groups=`, and building a level for each kind of group."""

import logging
from collections.abc import Mapping
from typing import Any

import gpflow
import numpy as np

from ..core.groups import GroupLevel
from ..core.points import input_scales
from ..tables import InputSchema
from ..tables.columns import listed_names
from .cells import place_points
from .residuals import Residuals

logger = logging.getLogger(__name__)

# The columns that hold a group's label, and those that its curve runs over.
Groups = dict[tuple[int, ...], tuple[int, ...]]

_MOST_GLOBAL_LABELS = 30
_FEWEST_POINTS, _MOST_POINTS, _ROWS_PER_POINT = 6, 32, 4


def read_groups(groups: Any, schema: InputSchema, automatic: bool) -> Groups:
    """:param automatic: whether an input with many labels becomes a group without being named."""
    if groups is False:
        return {}
    if not isinstance(groups, Mapping):
        groups = dict.fromkeys(listed_names(groups), ())
    found = {
        schema.positions(listed_names(key), "groups"): schema.positions(
            listed_names(over), "groups"
        )
        for key, over in groups.items()
    }
    named = {d for key in found for d in key}
    for key, over in found.items():
        for d in (d for d in over if d in named or d in schema.category_positions):
            raise ValueError(
                f"groups asks for a curve over {schema.names[d]!r}, which holds labels. A curve "
                "runs over numbers or dates. For groups within groups, give a tuple of names, as "
                f"in groups=[({schema.names[key[0]]!r}, {schema.names[d]!r})]."
            )
    for d, column in enumerate(schema.columns):
        if automatic and d not in named and len(column.labels) > _MOST_GLOBAL_LABELS:
            logger.info("%r has %d labels, so it becomes a group.", column.name, len(column.labels))
            found[d,] = ()
    return found


def group_labels(
    X: np.ndarray, schema: InputSchema, key: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The labels [C, len(key)] in lexical order, with any that a category lists, and each row's."""
    given = X[:, key]
    listed = np.arange(len(schema.columns[key[0]].labels) * (len(key) == 1))
    labels, cells = np.unique(
        np.vstack([given, np.resize(listed, (len(listed), len(key)))]), axis=0, return_inverse=True
    )
    if len(np.unique(labels.astype(gpflow.default_float()), axis=0)) < len(labels) or (
        np.abs(labels).max() > 2**53
    ):
        raise ValueError(
            f"The labels of {schema.names[key[0]]!r} are numbers with too many digits to tell "
            "apart as floats. Convert the column with .astype('category')."
        )
    return labels, cells[: len(X)]


def count_points(X: np.ndarray, cells: np.ndarray, over: tuple[int, ...]) -> int:
    """The inducing points of each group: more where groups have many rows."""
    if not over:
        return 1
    sizes = np.bincount(np.unique(np.column_stack([cells, X[:, over]]), axis=0)[:, 0].astype(int))
    wanted = np.clip(np.median(sizes[cells]) / _ROWS_PER_POINT, _FEWEST_POINTS, _MOST_POINTS)
    return int(min(wanted, sizes.max()))


def take_out_groups(residuals: Residuals, cells: np.ndarray) -> tuple[Residuals, np.ndarray]:
    """The residuals less their groups' shrunken means, and the spread [T] of those means."""
    values, spreads = residuals.values.copy(), []
    for y, seen in zip(values.T, residuals.seen.T, strict=True):
        sizes, sums = np.bincount(cells, seen), np.bincount(cells, y)
        # The mean product of two rows in one group, with every group counting alike.
        pairs = (np.square(sums) - np.bincount(cells, y * y)) / np.maximum(sizes * (sizes - 1), 1)
        total = np.square(y).sum() / sizes.sum() + 1e-12
        between = np.clip(pairs.sum() / max(np.sum(sizes > 1), 1), 0, 0.999 * total)
        y -= (between * sums / (between * sizes + total - between))[cells] * seen
        spreads.append(np.sqrt(between))
    return residuals._replace(values=values), np.array(spreads)


def group_level(
    X: np.ndarray,
    key: tuple[int, ...],
    over: tuple[int, ...],
    labels: np.ndarray,
    cells: np.ndarray,
    W: np.ndarray,
    seed: int,
) -> GroupLevel:
    Z, scales = np.zeros((len(labels), 1, 0)), np.zeros(0)
    if over:
        present, own = np.unique(cells, return_inverse=True)
        scales, rng = input_scales(X[:, over]), np.random.default_rng(seed)
        placed = scales * place_points(X[:, over] / scales, own, count_points(X, cells, over), rng)
        # A listed label that has no rows yet borrows the points of the largest group.
        Z = np.repeat(placed[[np.bincount(own).argmax()]], len(labels), axis=0)
        Z[present] = placed
        ranges = np.ptp(placed, axis=1)[own].mean(axis=0)
        scales = np.where(ranges > 0, ranges, scales)
    return GroupLevel(key, labels, over, Z, scales, W)

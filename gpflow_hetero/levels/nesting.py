"""Building the levels of groups, with starting values from the residuals."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import gpflow
import numpy as np
import pandas as pd

from ..core.points import input_scales, winsorised
from ..initialise.residuals import Residuals, centred
from ..initialise.tiling import place_points
from ..memory import has_room, require_room
from ..tables import InputSchema
from ..tables.groups import Groups
from ..tables.inputs import WITHHELD
from .grouping import Grouping
from .groups import GroupLevel

logger = logging.getLogger(__name__)

_FEWEST_POINTS, _MOST_POINTS, _ROWS_PER_POINT = 6, 32, 4
MATRICES_IN_TRAINING = 8
# Nested groups share a cell while it has at most this many values, and a pass at most this work.
_WIDEST_CELL, _MOST_WORK = 256, 3e9
# A curve is found over at most this many inputs, each this many standard errors from chance.
_MOST_CURVE_INPUTS, _DEVIATIONS = 2, 4.0


class Kind(NamedTuple):
    """One kind of group in a table.

    :ivar groups: the position of each row's label, [N].
    :ivar points: the inducing points of each group.
    :ivar spreads: the standard deviation between groups in each column of the residuals.
    """

    key: tuple[int, ...]
    over: tuple[int, ...]
    labels: np.ndarray
    groups: np.ndarray
    points: int
    spreads: np.ndarray


def survey_groups(
    X: np.ndarray, schema: InputSchema, groups: Groups, residuals: Residuals, numeric: Sequence[int]
) -> tuple[list[Kind], Residuals]:
    """Each kind of group, those with the fewest labels first, and what their means leave."""
    kinds, labelled = [], {key: labels_of(X, schema, key) for key in groups}
    for key in sorted(groups, key=lambda key: len(labelled[key][0])):
        (labels, own), over = labelled[key], groups[key]
        residuals, spreads = take_out(residuals, own)
        if over is None:
            over = _curve_inputs(X, own, residuals, numeric)
            names = [schema.names[d] for d in over] or "no input"
            logger.info("Each label of %r gets a curve over %s.", schema.names[key[0]], names)
        kinds.append(Kind(key, over, labels, own, _count_points(X, own, over), spreads))
    return kinds, residuals


def group_levels(
    X: np.ndarray,
    kinds: list[Kind],
    loadings: Callable[[np.ndarray], np.ndarray],
    num_latents: int,
    seed: int,
) -> Iterator[GroupLevel]:
    """:param loadings: gives W from the spreads that a level explains."""
    families: list[list[tuple[Kind, np.ndarray]]] = []
    for kind in kinds:
        require_room(
            f"Training {len(kind.labels):,} groups of {num_latents} latent(s) and "
            f"{kind.points} points",
            MATRICES_IN_TRAINING * len(kind.labels) * num_latents * kind.points**2,
            "Lower num_latent_gps, or give these groups no curve.",
        )
        for family in families:
            parents, cells = _parents(kind, family[-1][0]), family[-1][1]
            if parents is not None and _fits([*family, (kind, cells[parents])], num_latents):
                family.append((kind, cells[parents]))
                break
        else:
            families.append([(kind, np.arange(len(kind.labels)))])

    for family in families:
        spreads = np.array([kind.spreads for kind, _ in family])
        shares = np.maximum(np.linalg.norm(spreads, axis=1, keepdims=True), 0.1)
        balance = np.tile(shares / np.linalg.norm(shares), num_latents) if family[1:] else None
        groupings = [_grouping(X, kind, cells, seed) for kind, cells in family]
        yield GroupLevel(groupings, loadings(np.linalg.norm(spreads, axis=0)), balance)


def _parents(inner: Kind, outer: Kind) -> np.ndarray | None:
    """The outer group that holds each inner one, or None unless there is exactly one for each."""
    parents = np.full(len(inner.labels), -1)
    parents[inner.groups] = outer.groups
    return parents if parents.min() >= 0 and (parents[inner.groups] == outer.groups).all() else None


def _fits(family: list[tuple[Kind, np.ndarray]], num_latents: int) -> bool:
    outer = family[0][0]
    width = sum(kind.points * int(np.bincount(cells).max()) for kind, cells in family)
    work = num_latents * width**2 * (len(outer.groups) + len(outer.labels) * width / 3)
    numbers = MATRICES_IN_TRAINING * len(outer.labels) * num_latents * width**2
    return width <= _WIDEST_CELL and work <= _MOST_WORK and has_room(numbers)


def _grouping(X: np.ndarray, kind: Kind, cells: np.ndarray, seed: int) -> Grouping:
    Z, scales = np.zeros((len(kind.labels), 1, 0)), np.zeros(0)
    moments = np.zeros((2, 0))
    if kind.over:
        present, own = np.unique(kind.groups, return_inverse=True)
        scales, rng = input_scales(X[:, kind.over]), np.random.default_rng(seed)
        moments = np.stack([winsorised(X[:, kind.over]).mean(axis=0), scales])
        placed = scales * place_points(X[:, kind.over] / scales, own, kind.points, rng)
        # A listed label that has no rows yet borrows the points of the largest group.
        Z = np.repeat(placed[[np.bincount(own).argmax()]], len(kind.labels), axis=0)
        Z[present] = placed
        ranges = np.ptp(placed, axis=1)[own].mean(axis=0)
        scales = np.where(ranges > 0, ranges, scales)
    return Grouping(kind.key, kind.labels, kind.over, Z, scales, cells, moments)


def _curve_inputs(
    X: np.ndarray, groups: np.ndarray, residuals: Residuals, inputs: Sequence[int]
) -> tuple[int, ...]:
    """The inputs whose effect clearly differs between the groups, the clearest first."""
    scores = {}
    for d in inputs:
        ranks = pd.Series(X[:, d]).rank(pct=True).to_numpy()
        waves = centred(np.cos(np.pi * np.outer(ranks, (1, 2, 3))), groups)
        shared = np.linalg.lstsq(waves, residuals.values, rcond=None)[0]
        own = (residuals.values - waves @ shared) * residuals.seen
        # Over the pairs of rows in a group, the sum of these products has a mean of zero by chance.
        terms = [wave * y for wave in waves.T for y in own.T]
        sums, squares, fourths = ([np.bincount(groups, t**n) for t in terms] for n in (1, 2, 4))
        errors = np.sqrt(2 * np.sum(np.square(squares) - fourths, axis=1).clip(0))
        scores[d] = np.max(np.sum(np.square(sums) - squares, axis=1) / (errors + 1e-9))
    best = sorted(inputs, key=lambda d: -scores[d])[:_MOST_CURVE_INPUTS]
    return tuple(d for d in best if scores[d] > _DEVIATIONS)


def labels_of(
    X: np.ndarray, schema: InputSchema, key: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The labels [C, len(key)] in lexical order, with any that a category lists, and each row's."""
    given = X[:, key]
    names = schema.columns[key[0]].labels if len(key) == 1 else ()
    listed = np.flatnonzero([name != WITHHELD for name in names])
    both = np.vstack([given, np.resize(listed, (len(listed), len(key)))])
    labels, groups = np.unique(both, axis=0, return_inverse=True)
    as_floats = np.unique(labels.astype(gpflow.default_float()), axis=0)
    if len(as_floats) < len(labels) or np.abs(labels).max() > 2**53:
        raise ValueError(
            f"The labels of {schema.names[key[0]]!r} are numbers with too many digits to tell "
            "apart as floats. Convert the column with .astype('category')."
        )
    return labels, groups[: len(X)]


def _count_points(X: np.ndarray, groups: np.ndarray, over: tuple[int, ...]) -> int:
    """The inducing points of each group: more where groups have many rows."""
    if not over:
        return 1
    sizes = np.bincount(np.unique(np.column_stack([groups, X[:, over]]), axis=0)[:, 0].astype(int))
    wanted = np.clip(np.median(sizes[groups]) / _ROWS_PER_POINT, _FEWEST_POINTS, _MOST_POINTS)
    return int(min(wanted, sizes.max()))


def take_out(residuals: Residuals, groups: np.ndarray) -> tuple[Residuals, np.ndarray]:
    """The residuals less their groups' shrunken means, and the spread [T] of those means."""
    values, spreads = residuals.values.copy(), []
    for y, seen in zip(values.T, residuals.seen.T, strict=True):
        sizes, sums = np.bincount(groups, seen), np.bincount(groups, y)
        # The mean product of two rows in one group, with every group counting alike.
        pairs = (np.square(sums) - np.bincount(groups, y * y)) / np.maximum(sizes * (sizes - 1), 1)
        total = np.square(y).sum() / sizes.sum() + 1e-12
        between = np.clip(pairs.sum() / max(np.sum(sizes > 1), 1), 0, 0.999 * total)
        y -= (between * sums / (between * sizes + total - between))[groups] * seen
        spreads.append(np.sqrt(between))
    return residuals._replace(values=values), np.array(spreads)

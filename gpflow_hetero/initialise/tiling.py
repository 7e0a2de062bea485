"""Dividing a space into cells, and placing each cell's inducing points."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

# A cell's weight ends at this many radii from its centre. Saved models depend on it.
REACH = 3.0
_ROWS_PER_POINT, _LLOYD_STEPS = 12, 4
_CELLS_AT_ONCE = 512
_SHARED = 1.15  # A point serves a second cell too, if that is at most this many times as far.


class Cells(NamedTuple):
    """C cells, and a k-d tree that finds those near a point, with TensorFlow's operations alone.

    :ivar centres: [C, d].
    :ivar radii: [C], within which each cell's own rows lie.
    :ivar splits: each node's axis, threshold, and lower and upper child, [nodes, 4]. The leaves
        come first, and are their own children. The root is last.
    :ivar candidates: the cells that reach into each leaf, padded with -1, [leaves, K].
    """

    centres: np.ndarray
    radii: np.ndarray
    splits: np.ndarray
    candidates: np.ndarray
    depth: int


def make_cells(points: np.ndarray, size: float) -> tuple[Cells, np.ndarray, np.ndarray]:
    """Cells of about `size` of the distinct `points` [N, d], and each pair of a point and its cell.

    The leaves of a k-d tree have equal counts, and a few steps of k-means make them round.
    """
    splits, depth, homes = _grow_tree(points, size)
    for _ in range(_LLOYD_STEPS):
        counts = np.bincount(homes)
        sums = np.column_stack([np.bincount(homes, along) for along in points.T])
        centres = sums[counts > 0] / counts[counts > 0, None]
        homes = KDTree(centres).query(points)[1]
    centres = centres[np.unique(homes)]
    gaps, nearest = KDTree(centres).query(points, 2)
    rows, ranks = np.nonzero(gaps <= _SHARED * gaps[:, :1])
    members, radii = nearest[rows, ranks], np.zeros(len(centres))
    np.maximum.at(radii, members, gaps[rows, ranks])
    radii = np.where(radii > 0, radii, np.median(radii) or 1.0)
    reach = REACH * radii[:, None]
    reaching, leaves = _overlaps(splits, centres - reach, centres + reach)
    candidates = _padded(leaves, reaching, (len(splits) + 1) // 2)
    return Cells(centres, radii, splits, candidates, depth), rows, members


def _grow_tree(points: np.ndarray, size: float) -> tuple[np.ndarray, int, np.ndarray]:
    """Halve the points across their widest axis: the splits, the depth and each point's leaf."""
    leaves: list[np.ndarray] = []
    inner: list[list[float]] = []

    def grow(rows: np.ndarray) -> tuple[int, int]:
        """The number of a leaf, or minus the count of inner nodes so far, and the depth below."""
        if len(rows) < np.sqrt(2) * size:
            leaves.append(rows)
            return len(leaves) - 1, 0
        ordered, tail = np.sort(points[rows], axis=0), len(rows) // 10
        # Outliers count for little, but an axis that has any spread has some width.
        axis = np.argmax(ordered[-1 - tail] - ordered[tail] + 1e-3 * (ordered[-1] - ordered[0]))
        gaps = np.flatnonzero(np.diff(ordered[:, axis]))
        last = gaps[np.abs(gaps + 1 - len(rows) / 2).argmin()]
        lower = points[rows, axis] <= ordered[last, axis]
        below, above = grow(rows[lower]), grow(rows[~lower])
        inner.append([int(axis), ordered[last : last + 2, axis].mean(), below[0], above[0]])
        return -len(inner), 1 + max(below[1], above[1])

    depth, homes = grow(np.arange(len(points)))[1], np.empty(len(points), int)
    for leaf, rows in enumerate(leaves):
        homes[rows] = leaf
    splits = np.array([[0, 0, leaf, leaf] for leaf in range(len(leaves))] + inner, float)
    splits[:, 2:] = np.where(splits[:, 2:] < 0, len(leaves) - 1 - splits[:, 2:], splits[:, 2:])
    return splits, depth, homes


def _overlaps(splits: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each pair of a box [low, high] and a leaf that it overlaps."""
    C = (len(splits) + 1) // 2
    boxes, nodes, found = np.arange(len(low)), np.full(len(low), len(splits) - 1), []
    while len(boxes):
        found.append((boxes[nodes < C], nodes[nodes < C]))
        boxes, nodes = boxes[nodes >= C], nodes[nodes >= C]
        axis, _, lower, upper = splits[nodes].T.astype(int)
        down, up = low[boxes, axis] < splits[nodes, 1], high[boxes, axis] >= splits[nodes, 1]
        boxes, nodes = np.r_[boxes[down], boxes[up]], np.r_[lower[down], upper[up]]
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _padded(leaves: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """A row of the values of each leaf, padded with -1."""
    places = pd.Series(leaves).groupby(leaves).cumcount().to_numpy()
    table = np.full((count, places.max() + 1), -1)
    table[leaves, places] = values
    return table


def _sample_cells(cells: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """For each of the cells 0, 1, ..., the positions of `size` of its rows. Few rows repeat."""
    order = rng.permutation(len(cells))
    order, counts = order[np.argsort(cells[order], kind="stable")], np.bincount(cells)
    return order[(np.cumsum(counts) - counts)[:, None] + np.arange(size) % counts[:, None]]


def place_points(
    points: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The k-means centres [C, count, d] of each cell's points."""
    size = min(_ROWS_PER_POINT * count, np.bincount(cells).max())
    samples = _sample_cells(cells, size, rng)
    parts = np.array_split(samples, -(-len(samples) // _CELLS_AT_ONCE))
    return np.concatenate([centres_of(points[part], count) for part in parts])


def centres_of(points: np.ndarray, count: int) -> np.ndarray:
    """k-means on each set of points [C, n, d], started from points that are far apart."""
    middle, each = points.mean(axis=1, keepdims=True), np.arange(len(points))
    points, chosen = points - middle, []
    gaps = np.square(points).sum(-1)
    for number in range(count):
        chosen.append(points[each, gaps.argmax(1)])
        new = np.square(points - chosen[-1][:, None]).sum(-1)
        gaps = np.minimum(gaps, new) if number else new
    centres = np.stack(chosen, 1)
    for _ in range(_LLOYD_STEPS):
        nearness = points @ centres.swapaxes(1, 2) - 0.5 * np.square(centres).sum(-1)[:, None]
        owned = (nearness.argmax(-1)[:, None] == np.arange(count)[:, None]).astype(float)
        sizes = owned.sum(-1, keepdims=True)
        centres = np.where(sizes > 0, owned @ points / np.maximum(sizes, 1), centres)
    return centres + middle


def distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between the points [C, S, d] and [C, T, d] of each cell, as [C, S, T]."""
    pairs = zip(np.moveaxis(left, -1, 0), np.moveaxis(right, -1, 0), strict=True)
    return np.sqrt(sum(np.square(a[:, :, None] - b[:, None]) for a, b in pairs))


def spacing_of(Z: np.ndarray) -> np.ndarray:
    """The mean distance from each of a cell's points to the nearest other one, [C]."""
    gaps = distances(Z, Z)
    apart = gaps > 1e-9 * gaps.max(axis=(1, 2), keepdims=True)
    nearest = np.where(apart, gaps, np.inf).min(axis=-1).mean(axis=-1)
    # A cell whose points all coincide takes the usual spacing.
    finite = nearest[np.isfinite(nearest)]
    return np.where(np.isfinite(nearest), nearest, np.median(finite) if len(finite) else 1.0)

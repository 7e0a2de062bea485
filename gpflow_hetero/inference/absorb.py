"""Folding rows into one output's site, which has a fixed number of slots for points.

While there are free slots, a row goes to a point at its own input, and nothing is approximated.
When they run out, the points that matter least are interpolated onto the rest. A point that stays
is never interpolated, since that would compound the jitter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from .compress import Interpolator, RowSites, gather_rows
from .inducing import spread_rows

# Thinning leaves this share of the slots free, so that small batches seldom need it.
_HEADROOM = 0.15
_TRACE = 1e-12


class Footprint(NamedTuple):
    """A site on K functions at the S points in use, and how many rows each point stands for."""

    points: np.ndarray  # [S, D]
    mass: np.ndarray  # [S]
    centre: np.ndarray  # [K, S]
    slope: np.ndarray  # [K, S]
    precision: np.ndarray  # [K, S, K, S]
    height: float  # log t at the centre


def append_rows(site: Footprint, X: np.ndarray, rows: RowSites, slots: int) -> Footprint | None:
    """Add each row's own site at its input, or return None if the slots are too few."""
    slot_of = {point.tobytes(): slot for slot, point in enumerate(site.points)}
    used = len(site.points)
    newcomers: list[int] = []
    for row, point in enumerate(X):
        if point.tobytes() not in slot_of:
            if used + len(newcomers) == slots:
                return None
            slot_of[point.tobytes()] = used + len(newcomers)
            newcomers.append(row)
    slot = np.array([slot_of[point.tobytes()] for point in X])

    no, extra = (0, 0), (0, len(newcomers))
    centre = np.hstack([site.centre, rows.mean[newcomers].T])
    slope, mass = np.pad(site.slope, (no, extra)), np.pad(site.mass, extra)
    precision = np.pad(site.precision, (no, extra, no, extra))
    # Each row's site is about its own mean, and moves to the centre that its point has.
    move = centre[:, slot].T - rows.mean
    pull = np.einsum("nkl,nl->nk", rows.precision, move)
    np.add.at(slope.T, slot, rows.slope - pull)
    np.add.at(precision.transpose(1, 3, 0, 2), (slot, slot), rows.precision)
    np.add.at(mass, slot, 1.0)
    height = site.height + np.sum(move * (rows.slope - 0.5 * pull))
    return Footprint(np.vstack([site.points, X[newcomers]]), mass, centre, slope, precision, height)


def merge_rows(
    site: Footprint,
    X: np.ndarray,
    rows: RowSites,
    slots: int,
    anchors: np.ndarray,
    space: Callable[[np.ndarray], np.ndarray],
    interpolator: Callable[[np.ndarray], Interpolator],
    mean: Callable[[np.ndarray], np.ndarray],
) -> Footprint:
    """Choose points that span the site and the rows, and interpolate both onto them.

    :param anchors: inputs [A, D] that must be among the points.
    :param space: unit-free coordinates for a set of inputs.
    :param mean: q's mean [N, K] of the functions at some inputs.
    """
    everything = np.vstack([anchors, site.points, X])
    old, new = len(anchors), len(anchors) + len(site.points)
    coordinates = space(everything)
    delegates = new + spread_rows(coordinates[new:], slots, np.random.default_rng(0))
    counts = np.bincount(vq(coordinates[new:], coordinates[delegates])[0], minlength=len(delegates))
    pool = np.concatenate([np.arange(new), delegates])
    mass = np.concatenate([np.full(old, _TRACE), site.mass, counts + _TRACE])
    size = slots - (round(_HEADROOM * slots) if len(X) < _HEADROOM * slots else 0)
    kept, mass = _thin(coordinates[pool], mass, max(size, old), protected=old)
    points = everything[pool[kept]]

    weights, (K, S) = interpolator(points), site.slope.shape
    transfer = weights(site.points)
    stays = cdist(points, site.points, "chebyshev") == 0
    transfer = np.where(stays.any(axis=0), stays & (stays.cumsum(axis=0) == 1), transfer)
    move = mean(site.points).T - site.centre
    pull = (site.precision.reshape(K * S, K * S) @ move.ravel()).reshape(K, S)
    slope, precision = gather_rows(weights, X, rows)
    slope += (site.slope - pull) @ transfer.T
    precision += np.einsum("as,kslt,bt->kalb", transfer, site.precision, transfer, optimize=True)
    height = site.height + np.sum(move * (site.slope - 0.5 * pull))
    return Footprint(points, mass, mean(points).T, slope, precision, height)


def _thin(
    points: np.ndarray, mass: np.ndarray, size: int, protected: int
) -> tuple[np.ndarray, np.ndarray]:
    """Hand the point of least mass · distance² to its nearest neighbour until `size` are left."""
    distance = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(distance, np.inf)
    nearest, every = distance.argmin(axis=1), np.arange(len(points))
    alive, mass = np.ones(len(points), bool), mass.copy()
    for _ in range(len(points) - size):
        cost = np.where(alive & (every >= protected), mass * distance[every, nearest], np.inf)
        gone = cost.argmin()
        mass[nearest[gone]] += mass[gone]
        alive[gone], distance[:, gone] = False, np.inf
        bereft = np.flatnonzero(alive & (nearest == gone))
        nearest[bereft] = distance[bereft].argmin(axis=1)
    return np.flatnonzero(alive), mass[alive]

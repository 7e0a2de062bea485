"""Folding rows into one output's site, which has a fixed number of slots for points.

While there are free slots, a row goes to a point at its own input, and nothing is approximated.
When they run out, the points that matter least are interpolated onto the rest. A point that stays
is never interpolated, since that would compound the jitter.
"""

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from ..core.marginals import mean_at
from ..core.points import spread_rows
from ..core.prior import inducing_sets
from ..core.sites import Sites
from ..core.view import SparseGP
from ..memory import slices
from ..sites.from_rows import in_kept_form
from ..sites.moving import Interpolator, add_onto
from ..sites.sketch import HEADROOM
from .view import StreamGP

_TINY_MASS = 1e-12


# The new site, the rows that each point stands for, and the rise in its log at the centre.
Absorbed = tuple[Sites, np.ndarray, float]


def fold_rows(
    gp: StreamGP, p: int, rows: Sites, weight: np.ndarray, slots: int | None = None
) -> None:
    """Add some rows' own sites to that of the output at `p`.

    :param weight: of each row, which its site already has.
    :param slots: how many of the site's to use, if not all.
    """
    output, store = gp.outputs_and_sites()[p]
    rows, log_values = in_kept_form(rows, weight, output, gp.noises()[p])
    arguments = store.in_use(), store.locations()[1], rows, weight, slots or store.slots
    site, mass, log_value = append_rows(*arguments) or merge_rows(gp, *arguments)
    store.replace(site, mass, log_value + log_values.sum())


def append_rows(
    site: Sites, mass: np.ndarray, rows: Sites, weight: np.ndarray, slots: int
) -> Absorbed | None:
    """Add each row's own site at its input, or return None if the slots are too few."""
    X, used = rows.points[:, 0], len(mass)
    slot_of = {point.tobytes(): slot for slot, point in enumerate(site.points[0])}
    newcomers: list[int] = []
    for row, point in enumerate(X):
        if point.tobytes() not in slot_of:
            if used + len(newcomers) == slots:
                return None
            slot_of[point.tobytes()] = used + len(newcomers)
            newcomers.append(row)
    slot = np.array([slot_of[point.tobytes()] for point in X])

    points = np.vstack([site.points[0], X[newcomers]])
    total = Sites.blank(points[None], site.mixing)
    _, _, centre, slope, precision = (array[0] for array in total)
    centre[:] = np.hstack([site.centre[0], rows.centre[newcomers, :, 0].T])
    slope[:, :used], precision[:, :used, :, :used] = site.slope[0], site.precision[0]
    rows, log_value = rows.recentred(centre.T[slot, :, None])
    np.add.at(slope.T, slot, rows.slope[..., 0])
    np.add.at(precision.transpose(1, 3, 0, 2), (slot, slot), rows.precision[:, :, 0, :, 0])
    mass = np.pad(mass, (0, len(newcomers))) + np.bincount(slot, weight, len(points))
    return total, mass, log_value


def merge_rows(
    gp: SparseGP, site: Sites, mass: np.ndarray, rows: Sites, weight: np.ndarray, slots: int
) -> Absorbed:
    """Choose points that span the site and the rows, and interpolate both onto them."""
    old = site.points[0]
    points, mass = _choose_points(gp, old, mass, rows.points[:, 0], weight, slots)
    prior, functions = gp.prior(), site.mixing[0].argmax(axis=1)
    mean = mean_at(prior, gp.q(prior), np.vstack([old, points]))
    old_centre, centre = np.split(mean[:, functions].T, [len(old)], axis=1)

    weights = Interpolator(gp, prior, functions, points)
    stays = cdist(points, old, "chebyshev") == 0
    transfer = np.where(stays.any(axis=0), stays & (stays.cumsum(axis=0) == 1), weights(old))
    site, log_value = site.recentred(old_centre[None])
    total = Sites.blank(points[None], site.mixing)._replace(centre=centre[None])
    add_onto(total, site, transfer)
    for chunk in map(rows.take, slices(len(rows.points))):
        add_onto(total, chunk, weights(chunk.points[:, 0]))
    return total, mass, log_value


def _choose_points(
    gp: SparseGP, old: np.ndarray, mass: np.ndarray, X: np.ndarray, weight: np.ndarray, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    # Frozen inducing points are the only places where the site will be evaluated, so they stay.
    frozen = [s.Z.numpy() for s in inducing_sets(gp.model.inducing_variable) if not s.Z.trainable]
    anchors = np.unique(np.vstack([X[:0], *frozen]), axis=0)
    anchors = anchors if len(anchors) <= slots else anchors[:0]

    everything, first_row = np.vstack([anchors, old, X]), len(anchors) + len(old)
    space = gp.kernel_space(everything)
    centres = first_row + spread_rows(space[first_row:], slots, np.random.default_rng(0))
    counts = np.bincount(vq(space[first_row:], space[centres])[0], weight, len(centres))
    pool = np.concatenate([np.arange(first_row), centres])
    mass = np.concatenate([np.full(len(anchors), _TINY_MASS), mass, counts + _TINY_MASS])
    size = slots - (round(HEADROOM * slots) if len(X) < HEADROOM * slots else 0)
    kept, mass = _thin(space[pool], mass, max(size, len(anchors)), protected=len(anchors))
    return everything[pool[kept]], mass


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
        orphans = np.flatnonzero(alive & (nearest == gone))
        nearest[orphans] = distance[orphans].argmin(axis=1)
    return np.flatnonzero(alive), mass[alive]

"""Dividing rows into small sets of neighbours."""

import heapq

import numpy as np

_POWER_STEPS = 6


def neighbourhoods(points: np.ndarray, mass: np.ndarray, most: int, least: float) -> np.ndarray:
    """The set [N] of each of the points [N, D]. There are at most `most` sets.

    The set that gains most is cut in two, across its widest direction, until none can be cut.

    :param mass: the rows [N] that each point stands for.
    :param least: the mass that a cut must leave on either side.
    """
    owner, cuts = np.zeros(len(points), int), list[tuple[float, int, np.ndarray, np.ndarray]]()

    def consider(label: int, members: np.ndarray) -> None:
        if (cut := _best_cut(points[members], mass[members], least)) is not None:
            gain, beyond = cut
            heapq.heappush(cuts, (-gain, label, members[~beyond], members[beyond]))

    consider(0, np.arange(len(points)))
    for new in range(1, most):
        if not cuts:
            break
        _, old, staying, leaving = heapq.heappop(cuts)
        owner[leaving] = new
        consider(old, staying)
        consider(new, leaving)
    return owner


def totals(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The sum of the values [N, ...] in each set."""
    found = np.zeros((owner.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(found, owner, values)
    return found


def _best_cut(
    points: np.ndarray, mass: np.ndarray, least: float
) -> tuple[float, np.ndarray] | None:
    """The sum of squares that it removes, and which points lie beyond it."""
    total, least = mass.sum(), least * (1 - 1e-9)
    if total < 2 * least or not np.ptp(points, axis=0).any():
        return None
    centred = points - mass @ points / total
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        direction = centred.T @ (mass * (centred @ direction))
        direction /= np.linalg.norm(direction) or 1.0
    along = centred @ direction
    order = np.argsort(along, kind="stable")
    below, sums = mass[order].cumsum(), (mass * along)[order].cumsum()
    (allowed,) = np.nonzero((below >= least) & (total - below >= least))
    if not len(allowed):
        return None
    gains = total * np.square(sums[allowed]) / (below[allowed] * (total - below[allowed]))
    beyond = np.ones(len(points), bool)
    beyond[order[: allowed[gains.argmax()] + 1]] = False
    return gains.max(), beyond

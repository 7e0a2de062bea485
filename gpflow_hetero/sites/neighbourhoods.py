"""Dividing rows into small sets of neighbours."""

import heapq

import numpy as np


def neighbourhoods(points: np.ndarray, most: int, fewest: float, mass: np.ndarray) -> np.ndarray:
    """The set [N] of each of some weighted points [N, D]. There are at most `most` sets.

    The set that gains most is cut in two, across its widest direction, until none can be cut.

    :param fewest: the least mass that a cut may leave on either side.
    """
    owner, cuts = np.zeros(len(points), int), list[tuple[float, int, np.ndarray, np.ndarray]]()

    def consider(label: int, members: np.ndarray) -> None:
        if (cut := _best_cut(points[members], mass[members], fewest)) is not None:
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


def _best_cut(
    points: np.ndarray, mass: np.ndarray, fewest: float
) -> tuple[float, np.ndarray] | None:
    """The sum of squares that it removes, and which points lie beyond it."""
    total = mass.sum()
    if total < 2 * fewest:
        return None
    centred = points - mass @ points / total
    along = centred @ np.linalg.eigh((centred.T * mass) @ centred)[1][:, -1]
    order = np.argsort(along, kind="stable")
    below, moment = mass[order].cumsum()[:-1], (mass * along)[order].cumsum()[:-1]
    allowed = np.flatnonzero((below >= fewest) & (total - below >= fewest))
    gains = (total * np.square(moment[allowed]) / below[allowed]) / (total - below[allowed])
    if not gains.any():
        return None
    beyond = np.ones(len(points), bool)
    beyond[order[: allowed[gains.argmax()] + 1]] = False
    return gains.max(), beyond

"""Dividing rows into small sets of neighbours."""

import heapq

import numpy as np

_POWER_STEPS = 6


def neighbourhoods(points: np.ndarray, most: int, fewest: int) -> np.ndarray:
    """The set [N] of each of the points [N, D]. There are at most `most` sets.

    The set that gains most is cut in two, across its widest direction, until none can be cut.

    :param fewest: the points that a cut must leave on either side.
    """
    owner, cuts = np.zeros(len(points), int), list[tuple[float, int, np.ndarray, np.ndarray]]()

    def consider(label: int, members: np.ndarray) -> None:
        if (cut := _best_cut(points[members], fewest)) is not None:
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


def _best_cut(points: np.ndarray, fewest: int) -> tuple[float, np.ndarray] | None:
    """The sum of squares that it removes, and which points lie beyond it."""
    N, centred = len(points), points - points.mean(axis=0)
    if N < 2 * fewest or not np.ptp(points, axis=0).any():
        return None
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction)
    along = centred @ direction
    order, sizes = np.argsort(along, kind="stable"), np.arange(fewest, N - fewest + 1)
    gains = N * np.square(along[order].cumsum()[sizes - 1]) / (sizes * (N - sizes))
    beyond = np.ones(N, bool)
    beyond[order[: sizes[gains.argmax()]]] = False
    return gains.max(), beyond

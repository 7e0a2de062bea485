"""Dividing rows into small sets of neighbours."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

MOST_POOLED = 20_000  # A sample of this many rows stands for more.
APART = 30.0  # Beside an input's spread of one, this keeps a set to one class or code.
_POWER_STEPS = 6
_POWER_OF_DISTANCE = 0.5


class People(NamedTuple):
    """Whose each of some rows is [N], and the fewest people that anything may be told of."""

    ids: np.ndarray
    fewest: int

    @property
    def number(self) -> int:
        return len(np.unique(self.ids))

    @property
    def are_enough(self) -> bool:
        return self.number >= self.fewest

    def take(self, rows: np.ndarray) -> "People":
        return self._replace(ids=self.ids[rows])

    def are_common(self, flags: np.ndarray) -> np.ndarray:
        """Which of the columns [N, C] are true for enough people."""
        return np.array([self.take(rows).are_enough for rows in flags.T], bool)

    def pools(self, points: np.ndarray, most: int) -> np.ndarray:
        """The `neighbourhoods` of their rows, each of which has enough people."""
        return neighbourhoods(points, np.ones(len(points)), most, self.fewest, self)


def neighbourhoods(
    points: np.ndarray, mass: np.ndarray, most: int, least: float, people: People | None = None
) -> np.ndarray:
    """The set [N] of each of the points [N, D]. There are at most `most` sets.

    The set that gains most is cut in two, across its widest direction, until none can be cut.

    :param mass: the rows [N] that each point stands for.
    :param least: the mass that a cut must leave on either side.
    """
    owner, cuts = np.zeros(len(points), int), list[tuple[float, int, np.ndarray, np.ndarray]]()

    def consider(label: int, members: np.ndarray) -> None:
        own = people and people.take(members)
        if (cut := _best_cut(points[members], mass[members], least, own)) is not None:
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


def merged_neighbours(
    points: np.ndarray, mass: np.ndarray, kinds: np.ndarray, most: int, least: np.ndarray
) -> np.ndarray:
    """As `neighbourhoods`, but by joining nearest pairs, which leaves the other points alone.

    :param kinds: [N]. Only points of one kind are joined, so more than `most` sets may be left.
    :param least: [N], the mass below which a point joins another, though there is room for it.
    """
    owner, apart = np.arange(len(points)), 2 * np.linalg.norm(np.ptp(points, axis=0)) + 1
    while len(mass) > 1 and ((light := mass < least * (1 - 1e-9)).any() or len(mass) > most):
        places, every = np.column_stack([points, apart * kinds]), np.arange(len(mass))
        distances, nearest = KDTree(places, balanced_tree=False).query(places, 2)
        nearest = np.where(nearest[:, 0] == every, nearest[:, 1], nearest[:, 0])
        # Dense regions have finer structure, so sets of equal mass beat sets of equal width.
        costs = (mass + mass[nearest]) * distances[:, 1] ** _POWER_OF_DISTANCE
        able = kinds == kinds[nearest]
        if (able & light).any():
            able &= light
            wanted = len(mass)
        else:
            wanted = min(len(mass) - most, 1 + len(mass) // 5)
        joined = _pairs(every[able][np.argsort(costs[able], kind="stable")], nearest, wanted)
        if len(sums := totals(mass, joined)) == len(mass):
            break
        least, points = means(least, joined), means(points, joined, mass)
        owner, mass, kinds = joined[owner], sums, kinds[np.unique(joined, return_index=True)[1]]
    return owner


def _pairs(order: np.ndarray, nearest: np.ndarray, wanted: int) -> np.ndarray:
    """Each point's set, after some have joined their nearest in turn, if both were still alone."""
    owner, taken = np.arange(len(nearest)), set[int]()
    for first, second in zip(order.tolist(), nearest[order].tolist(), strict=True):
        if len(taken) >= 2 * wanted:
            break
        if first not in taken and second not in taken:
            owner[first] = second
            taken |= {first, second}
    return np.unique(owner, return_inverse=True)[1]


def sample(rows: int, most: int) -> np.ndarray:
    """The positions of a fixed random choice of the rows, in their order."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def totals(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The sum of the values [N, ...] in each set."""
    found = np.zeros((owner.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(found, owner, values)
    return found


def means(values: np.ndarray, owner: np.ndarray, mass: np.ndarray | None = None) -> np.ndarray:
    """Their mean in each set, weighted by any mass [N]."""
    weights = np.ones(len(owner)) if mass is None else mass
    weights = weights.reshape(-1, *[1] * (values.ndim - 1))
    return totals(weights * values, owner) / totals(weights, owner)


def coarsened(
    mean: np.ndarray, spread: np.ndarray, mass: np.ndarray, inwards: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The means and spreads [S, D] of some sets, rounded to about a third of each spread.

    Otherwise two sets that differ in one row would give that row away, as would a set whose other
    rows are all zero.

    :param inwards: whether means move towards the overall one, and so stay within the data's range.
        Otherwise they are unbiased.
    """
    centre = np.average(mean, 0, mass)
    unit = np.sqrt(np.average(np.square(mean - centre) + np.square(spread), 0, mass))
    unit = 2 ** (np.round(4 * np.log2(np.where(unit > 0, unit, 1.0))) / 4)
    centre = np.ceil(12 * centre / unit) * unit / 12
    varies = spread > 1e-12 * np.abs(mean)
    logs = np.log2(np.where(varies, spread, 1.0) / unit)
    spread = varies * unit * 2 ** (np.round(4 * logs) / 4)
    step = np.where(varies, spread / 3, 1.0)
    steps = (np.trunc if inwards else np.round)((mean - centre) / step)
    return np.where(varies, centre + step * steps, mean), spread


def _best_cut(
    points: np.ndarray, mass: np.ndarray, least: float, people: People | None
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
    is_allowed = (below >= least) & (total - below >= least)
    if people is not None:
        ids, fewest = people.take(order)
        firsts, lasts = (np.sort(np.unique(each, True)[1]) for each in (ids, ids[::-1]))
        if len(firsts) < fewest:
            return None
        is_allowed[: firsts[fewest - 1]] = is_allowed[len(ids) - 1 - lasts[fewest - 1] :] = False
    (allowed,) = np.nonzero(is_allowed)
    if not len(allowed):
        return None
    gains = total * np.square(sums[allowed]) / (below[allowed] * (total - below[allowed]))
    beyond = np.ones(len(points), bool)
    beyond[order[: allowed[gains.argmax()] + 1]] = False
    return gains.max(), beyond

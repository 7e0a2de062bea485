"""The terms that get a wide prior when the effect of one input, the treatment, is estimated.

A prior that shrinks an input leaves its confounding in the treatment (Hahn, Carvalho, Puelz and He,
2018). So every input gets a free line, and so does what the other inputs predict of the treatment.
The treatment gets a free curve, and another for each population that the effect is averaged over.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..core.points import first_and_repeats, input_scales, kernel_columns, matern32
from ..core.view import SparseGP
from ..initialise.evidence import best_ridge
from ..initialise.residuals import centred
from ..sites.gradients import ENDS, HALF_WAVES, curve_features
from ..tables import InputColumn

# Prior standard deviations, in those of the output for one of the input. Shorter waves than the
# longest are smaller in proportion.
_WIDE, _BEND = 2.5, 0.4
_SUBGROUP = 0.5  # The share of those by which a subgroup may depart.
_CENTRES, _MOST_PAIRED = 150, 20
_CHANCE = 1e-3
# With less of the treatment's variance within groups, the effect must come from comparing them.
_WITHIN = 0.25


class Terms(NamedTuple):
    """Columns [N + G n, F] whose weights are N(0, 1), at the N rows and then at the points.

    :ivar is_wave: [F], which of them bend the treatment's curve.
    """

    columns: np.ndarray
    is_wave: np.ndarray


def free_terms(
    gp: SparseGP,
    rows: np.ndarray,
    weight: np.ndarray,
    points: np.ndarray,
    d: int,
    populations: Sequence[tuple[np.ndarray, np.ndarray]],
) -> Terms:
    """:param points: [G, n, D], which differ only in the treatment `d`.

    :param populations: the rows of each, and their weights.
    """
    (G, n, _), N, inputs = points.shape, len(rows), kernel_columns(gp.schema, gp.likelihood)
    others, both = [c for c in inputs if c != d], np.vstack([rows, points[0]]).astype(float)
    spread = np.r_[np.arange(N), N + np.tile(np.arange(n), G)]
    parts = {c: _standard_curve(gp.schema.columns[c], both[:, c], both[:N, c]) for c in others}
    lines = np.hstack([both[:, :0], *(line for line, _ in parts.values())])
    ones = np.ones((len(spread), 1))
    wide, waves = [ones, lines[spread] / np.sqrt(max(len(others), 1))], [ones[:, :0]]
    # An exposure acts through the likelihood alone.
    if d in inputs:
        x = np.r_[rows[:, d], points[..., d].ravel()].astype(float)
        line, bends = _standard_curve(gp.schema.columns[d], x, x[:N])
        curves = np.hstack([both[:, :0], *(own for _, own in parts.values())])
        groups = [both[:, c] for c in gp.schema.group_positions]
        scores = _propensities(line[:N], lines, curves, groups, weight)[spread]
        ratios = [_density_ratio(gp, both, weight, others, *each)[spread] for each in populations]
        for ratio in (ones, *(_SUBGROUP * each for each in ratios if each.std() > 1e-6)):
            wide += [ratio, ratio * line, ratio * scores]
            waves.append(ratio * bends)
    columns = np.hstack([_WIDE * np.hstack(wide), _BEND * np.hstack(waves)])
    return Terms(columns, np.arange(columns.shape[1]) >= sum(each.shape[1] for each in wide))


def _standard_curve(
    column: InputColumn, x: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An input's line or indicators, and its waves, all centred over its `known` values."""
    ends = np.quantile(known, ENDS)
    features = curve_features(column, x, ends) - curve_features(column, known, ends).mean(axis=0)
    if column.labels:
        return features[:, 1:], features[:, :0]
    waves = features[:, 2:] * HALF_WAVES[0] / HALF_WAVES
    is_pair = len(np.unique(known)) <= 2
    return features[:, 1:2] / input_scales(known[:, None]), waves[:, :0] if is_pair else waves


def _propensities(
    treatment: np.ndarray,
    lines: np.ndarray,
    curves: np.ndarray,
    groups: Sequence[np.ndarray],
    weight: np.ndarray,
) -> np.ndarray:
    """What lines, curves, interactions and groups each add to the prediction of `treatment`."""
    N, found, known = len(treatment), [], np.c_[np.ones(len(lines)), lines]
    first, equal = first_and_repeats(known[:N])
    owners = [np.unique(labels, return_inverse=True)[1] for labels in groups]
    # A treatment that equal rows or a group's rows share is only as much evidence as one row.
    repeats = [
        1 + _between_groups(treatment, own[:N]) * (np.bincount(own[:N])[own[:N]] - 1)
        for own in (equal, *owners)
    ]
    counts, left = weight / weight.mean() / np.max(repeats, axis=0), treatment

    centres = known[np.random.default_rng(0).permutation(first)[:_CENTRES]]
    smooth = matern32(cdist(known, centres) / np.sqrt(max(lines.shape[1], 1)))
    strongest = np.argsort(-np.square(treatment.T @ lines[:N]).sum(axis=0))[:_MOST_PAIRED]
    one, other = (lines[:, strongest[each]] for each in np.triu_indices(len(strongest)))
    for features in lines, one * other, curves, smooth:
        found.append(_ridge(features, known[:, :1] if features is lines else known, left, counts))
        left = left - found[-1][:N]
    # Mundlak's term, which keeps the differences between groups out of the effect.
    for own in owners:
        if (share := _between_groups(treatment, own[:N])) < 1 - _WITHIN:
            sizes = np.bincount(own[:N], minlength=own.max() + 1)[own, None]
            sums = np.transpose([np.bincount(own[:N], t, own.max() + 1) for t in left.T])[own]
            found.append(share * sums / (1 + share * (sizes - 1)))
    return np.hstack(found)


def _between_groups(values: np.ndarray, owner: np.ndarray) -> float:
    """The share of the variance of some columns that lies between the groups."""
    spare, total = len(values) - len(np.unique(owner)), values.var(axis=0).sum() * len(values)
    if not (spare and total):
        return 0.0
    within = np.square(centred(values, owner)).sum() / spare
    return max(1 - within * (len(values) - 1) / total, 0.0)


def _ridge(
    features: np.ndarray, known: np.ndarray, y: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """What the features add to the `known` columns' fit of y, with the penalty of best evidence.

    y has the first rows, each of which is worth `counts` values.
    """
    N, roots = len(y), np.sqrt(counts)[:, None]
    slopes = np.linalg.lstsq(roots * known[:N], roots * np.c_[y, features[:N]], rcond=1e-8)[0]
    of_y, of_features = np.split(slopes, [y.shape[1]], axis=1)
    y, left = roots * (y - known[:N] @ of_y), features - known @ of_features
    spare = max(counts.sum() - known.shape[1], 0)
    return np.asarray(left @ best_ridge(roots * left[:N], y, spare)[0])


def _density_ratio(
    gp: SparseGP,
    X: np.ndarray,
    weight: np.ndarray,
    others: Sequence[int],
    population: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """How much commoner each row of X is in a population than in X's first rows, less one.

    It is the least-squares fit of lines, and of the limits that the population clearly keeps to.
    """
    N, n, both = len(weight), len(population), np.vstack([X, population])
    parts = [_standard_curve(gp.schema.columns[c], both[:, c], X[:N, c])[0] for c in others]
    for c in (*others, *gp.schema.group_positions):
        x, own, column = both[:, c], population[:, c], gp.schema.columns[c]
        inside = np.isin(x, own) if column.group else (own.min() <= x) & (x <= own.max())
        if not column.labels or column.group:
            share = inside[:N].mean()
            parts += [inside[:, None]] if share > 0 and n * share ** (n - 1) < _CHANCE else []
    features = np.hstack([both[:, :0], *parts])
    features = features - np.average(features[:N], 0, weight)
    gram = features[:N].T @ (weight[:, None] * features[:N]) / weight.sum()
    wanted = np.average(features[len(X) :], 0, shares)
    ratio = features[: len(X)] @ np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), wanted)
    # It rises by about one inside the population, however small that is.
    return np.asarray(ratio[:, None] / (1 + ratio[:N].var()))

"""From an output's values to its scores and back, under its predictive distribution."""

import numpy as np
from scipy import interpolate, special

from ..likelihoods import OutputLikelihood, Predictive
from ..likelihoods.cumulative import from_real_line, to_real_line
from ..memory import chunks
from .estimate import Classes, Observed
from .intervals import Intervals
from .normal import to_levels, to_scores

# A predictive cdf is precise up to this score. Beyond it, quantiles are extended along a line.
_LARGEST_INVERTED, _TANGENT = 4.5, 0.25
_TABLE_SIZE, _NUMBERS_IN_A_SEARCH = 24, 64


def count_scores(likelihood: OutputLikelihood) -> int:
    if likelihood.kind == "categorical":
        return likelihood.moment_dim
    return int(likelihood.has_cdf and not likelihood.censoring_times)


def has_classes(predictive: Predictive) -> bool:
    return predictive.kind not in ("continuous", "count")


def class_edges(probabilities: np.ndarray) -> np.ndarray:
    """The scores [N, K + 1] that bound ordered classes."""
    inner = to_scores(probabilities.cumsum(axis=1)[:, :-1])
    return np.pad(inner, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))


def classes_at(probabilities: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The position of the ordered class that each of the scores [..., N] falls in."""
    return np.asarray(np.sum(scores[..., None] > class_edges(probabilities)[:, 1:-1], axis=-1))


def observed(predictive: Predictive, y: np.ndarray, sides: np.ndarray) -> Observed:
    """What the encoded values [N], or NaN, say about an output's scores.

    :param sides: −1 where a value is an upper limit, and +1 where it is a lower one.
    """
    rows, ends = np.flatnonzero(~np.isnan(y)), np.full((2, len(y)), np.nan)
    if predictive.kind == "categorical":
        classes = np.where(np.isnan(y), -1, class_positions(predictive, y))
        return Classes(classes, predictive.probabilities())
    ends[:, rows] = score_interval(predictive, rows, y[rows], sides[rows])
    return Intervals.between(*ends)


def score_interval(
    predictive: Predictive, rows: np.ndarray, y: np.ndarray, sides: np.ndarray | int
) -> np.ndarray:
    """The ends [2, R] of the scores that give these values of an ordered output."""
    if has_classes(predictive):
        edges, classes = class_edges(predictive.probabilities()), class_positions(predictive, y)
        ends = edges[rows, [classes, classes + 1]]
    else:
        ends = np.tile(to_scores(predictive.cdf_at(rows, y)), (2, 1))
        at_top = y >= predictive.likelihood.support[1]
        wide = at_top | (predictive.kind == "count")
        ends[0, wide] = to_scores(predictive.cdf_below(rows[wide], y[wide]))
        ends[1, at_top] = np.inf
        ends[0, y <= predictive.likelihood.support[0]] = -np.inf
    return np.array([np.where(sides < 0, -np.inf, ends[0]), np.where(sides > 0, np.inf, ends[1])])


def class_positions(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The position of each encoded value [N] among the classes."""
    return np.asarray(np.argmax(y[:, None] == predictive.codes, axis=1))


def values_at(predictive: Predictive, scores: np.ndarray) -> np.ndarray:
    """The encoded values of an ordered output that have these scores [K, N]."""
    if has_classes(predictive):
        return np.asarray(predictive.codes[classes_at(predictive.probabilities(), scores)])
    is_dense = predictive.kind == "continuous" and len(scores) > _TABLE_SIZE
    has_top = predictive.likelihood.support[1] in predictive.likelihood.atoms
    find = _interpolated if is_dense and not has_top else _searched
    values = np.empty(scores.shape)
    for rows in chunks(len(predictive), _NUMBERS_IN_A_SEARCH * min(len(scores), _TABLE_SIZE)):
        values[:, rows] = find(predictive.take(rows), scores[:, rows])
    return values


def _searched(predictive: Predictive, scores: np.ndarray) -> np.ndarray:
    shape, scores = scores.shape, scores.ravel()
    rows = np.tile(np.arange(len(predictive)), shape[0])
    inner = np.clip(scores, -_LARGEST_INVERTED, _LARGEST_INVERTED)
    values = predictive.quantile_at(rows, to_levels(inner))
    if predictive.kind == "continuous":
        far = np.flatnonzero((scores != inner) & ~np.isin(values, predictive.likelihood.atoms))
        ends, nearer = predictive.likelihood.support, inner[far] - np.copysign(_TANGENT, inner[far])
        before = to_real_line(predictive.quantile_at(rows[far], to_levels(nearer)), *ends)
        edge = to_real_line(values[far], *ends)
        steps = np.abs(scores - inner)[far] / _TANGENT
        values[far] = from_real_line(edge + steps * (edge - before), *ends)
    return values.reshape(shape)


def _interpolated(predictive: Predictive, scores: np.ndarray) -> np.ndarray:
    """Many values at each row, from a few quantiles of the part above any point mass."""
    ends, has_atom = predictive.likelihood.support, bool(predictive.likelihood.atoms)
    mass = predictive.cdf(ends[0]) if has_atom else np.zeros(len(predictive))
    at_atom = special.ndtr(scores) <= mass
    with np.errstate(divide="ignore", invalid="ignore"):
        rest = np.where(at_atom, 0.0, -to_scores(special.ndtr(-scores) / (1 - mass)))
    low, span = rest.min(axis=0), np.maximum(np.ptp(rest, axis=0), 1e-6)
    knots = np.linspace(0.0, 1.0, _TABLE_SIZE)
    grid = -to_scores((1 - mass) * special.ndtr(-low - span * knots[:, None]))
    table = to_real_line(_searched(predictive, grid), *ends)
    pieces = interpolate.PchipInterpolator(knots, np.nan_to_num(table)).c
    place = (rest - low) / span
    piece = np.minimum(place * (_TABLE_SIZE - 1), _TABLE_SIZE - 2).astype(int)
    curve = np.polyval(pieces[:, piece, np.arange(len(predictive))], place - knots[piece])
    return np.where(at_atom, ends[0], from_real_line(curve, *ends))

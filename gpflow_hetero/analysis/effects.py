"""The average effect of an input on each output."""

from numbers import Real
from typing import Any, NamedTuple

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse, stats

from ..core.correlation import names_with_classes
from ..core.sources import view_of
from ..core.view import SparseGP
from ..likelihoods import OutputLikelihood
from ..threads import one_blas_thread
from .adjustment import Estimate, adjusted, as_predicted
from .confounding import free_terms
from .evidence import Evidence, evidence_of
from .grid import values_to_try
from .means import require_means
from .populations import Population, population_of
from .scales import NEEDS, Scale, log_hazard, log_odds, require_scale, suits

# The points at which the functions are estimated, and the rows that may stand in for the data.
_MOST_POINTS, _FEWEST_ROWS, _MOST_ROWS = 10_000, 4, 50_000
_GOLDEN = (5**0.5 - 1) / 2
_COLUMNS = ["mean", "effect", "lower", "upper", "contrast", "contrast_lower", "contrast_upper"]


def effect(
    model: gpflow.models.GPModel,
    X: Any,
    input: str | int,
    *,
    values: Any = None,
    reference: Any = None,
    by: Any = None,
    scale: Scale = "difference",
    weights: Any = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """How each output changes with one input, on average over the rows of X.

    The input is set to each value in turn, in every row, and the other inputs stay as they are.
    The estimate is adjusted for all of them, and is not shrunk as predictions are. The result has
    a row for each value, and for each output these columns:

    - `mean`: the output's mean, averaged over the rows. For a yes/no, that is a probability.
    - `effect`: the change from the reference value, on the `scale`.
    - `lower`, `upper`: an interval for the effect. It leaves out the noise of a new observation.

    So `effects["price"]` is the table of one output. A `Categorical` has one for each class, called
    "species=Adelie" and so on.

    :param X: the rows to average over, or None for those that the model has learnt from.
    :param input: its name or position.
    :param values: by default the labels that X holds, or up to 25 numbers that span its values, and
        more for an input that has seasons.
    :param reference: by default the first label, the lower of two numbers, or else the median.
    :param by: an input, or bands of one as a column of X or a label for each row. The result
        then has a row for each subgroup and value. `contrast`, `contrast_lower` and
        `contrast_upper` compare each subgroup's effect with the first's, on the same scale.
    :param scale: "difference" or "ratio" of the means. "odds" and "hazard" are exp of the average
        change in the log odds or the log hazard. Outputs that have no such scale are left out.
    :param weights: of the rows in the average, as a column of X or a number for each row.
    :param level: the probability inside the interval.
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be a probability, such as 0.9, not {level!r}.")
    require_scale(scale)
    gp = view_of(model)
    require_means(gp.likelihood, "effect")
    (d,) = gp.schema.positions([input], "effect")
    population = population_of(gp, X, by, weights)
    grid, base = values_to_try(gp, population.X[:, d], d, values, reference)
    population = population._replace(X=gp.filled(population.X))
    averages = Averages.of(population, d, grid, base)
    points = np.concatenate(averages.points)

    found, evidence = {}, None
    with one_blas_thread():
        if gp.uses_shrinkage and not gp.has_own_predictions():
            evidence = evidence_of(gp, population.X[:_MOST_ROWS])
            subgroups = [
                (population.X[own], population.weight[own]) for own in population.members()
            ]
            terms = free_terms(gp, evidence.X, evidence.weight, averages.points, d, subgroups)
            estimates = adjusted(gp, evidence, points, averages.rows, terms)
        else:
            estimates = as_predicted(gp, points)
        names = iter(names_with_classes(gp.likelihood))
        for p, (output, estimate) in enumerate(zip(gp.outputs, estimates, strict=True)):
            own = [next(names) for _ in range(output.moment_dim)]
            if suits(scale, output):
                times = _event_times(gp, p, evidence) if scale == "hazard" else None
                columns = _columns(output, estimate, averages, scale, times, level)
                found |= dict(zip(own, columns, strict=False))
    if not found:
        raise ValueError(f"scale={scale!r} is for outputs {NEEDS[scale]}, and the model has none.")

    column, index = gp.schema.columns[d], gp.schema.columns[d].decode(grid)
    index = pd.CategoricalIndex(index, index) if column.kind == "category" else index
    if population.labels is not None:
        index = pd.MultiIndex.from_product([population.labels, index])
    wanted = slice(4 if by is None else None)
    table = pd.concat({n: own.set_axis(index).iloc[:, wanted] for n, own in found.items()}, axis=1)
    outputs = gp.likelihood.outputs.items()
    positives = {name: o.labels[1] for name, o in outputs if o.kind == "binary" and o.labels}
    table.attrs = {"level": level, "scale": scale, "probability of": positives}
    return table


class Averages(NamedTuple):
    """Some `rows` of each of S subgroups, and the `points` [G, n, D] that give them each value.

    :ivar shares: [S, n], of the rows in each subgroup's average.
    :ivar left_out: [S], one over the rows that it takes less one over those that it has.
    :ivar base: the position of the reference among the values.
    """

    rows: np.ndarray
    points: np.ndarray
    shares: np.ndarray
    left_out: np.ndarray
    base: int

    @classmethod
    def of(cls, population: Population, d: int, grid: np.ndarray, base: int) -> "Averages":
        members, weight = population.members(), population.weight
        most = max(_MOST_POINTS // (len(grid) * len(members)), _FEWEST_ROWS)
        chosen = np.concatenate([own[:most] for own in members])
        shares = weight[chosen] * (population.subgroup[chosen] == np.arange(len(members))[:, None])
        shares /= shares.sum(axis=1, keepdims=True)
        wholes = [np.square(weight[own] / weight[own].sum()).sum() for own in members]
        points = np.tile(population.X[chosen], (len(grid), 1, 1))
        points[..., d] = grid[:, None]
        left_out = (np.square(shares).sum(axis=1) - wholes).clip(0)
        return cls(population.X[chosen], points, shares, left_out, base)


def _columns(
    output: OutputLikelihood,
    estimate: Estimate,
    averages: Averages,
    scale: Scale,
    times: np.ndarray | None,
    level: float,
) -> list[pd.DataFrame]:
    """A table for each of the output's means, or none if they cannot have a ratio."""
    (G, n, _), X, shares = averages.points.shape, np.concatenate(averages.points), averages.shares
    F = tf.constant(estimate.mean.astype(X.dtype))
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(F)
        values = means = output.predictive_moments(X, F, estimate.cov)[0]
        if scale == "odds":
            values = log_odds(output, X, F, estimate.scatter)
        elif scale == "hazard":
            times = np.mean(means, axis=0) if times is None else times
            turns = (len(times) * ((0.5 + np.arange(n) * _GOLDEN) % 1)).astype(int)
            values = log_hazard(output, X, F, estimate.scatter, np.tile(times[turns], G))
        by_class = tf.unstack(values, axis=1)

    S, found = len(shares), []
    # Each value's effect in each subgroup, and then each of those less the first subgroup's.
    against_first = np.eye(S) - np.eye(S)[0]
    changes = np.eye(G) - np.eye(G)[averages.base]
    contrasts = sparse.kron(np.vstack([np.eye(S), against_first]), changes, "csr")
    averaging = sparse.vstack([sparse.kron(sparse.identity(G), own[None]) for own in shares])
    for own, mean in zip(by_class, np.asarray(means, float).T, strict=True):
        rows = own.numpy().astype(float)
        totals, slopes = averaging @ rows, np.ones(S * G)
        if scale == "ratio":
            if np.any(totals <= 0):
                return []
            totals, slopes = np.log(totals), 1 / totals
        linear = contrasts @ sparse.diags(slopes) @ averaging
        gradient = tf.convert_to_tensor(tape.gradient(own, F, unconnected_gradients="zero")).numpy()
        variance = estimate.variance([linear @ sparse.diags(each) for each in gradient.T])
        # The rows that were left out of an average might have moved it.
        by_row = changes @ (slopes.reshape(S, G, 1) * rows.reshape(G, n))
        spreads = (np.square(by_row - by_row @ shares[..., None]) @ shares[..., None])[..., 0]
        sampled = averages.left_out[:, None] * spreads
        variance += np.vstack([sampled, np.square(against_first) @ sampled]).ravel()

        reach = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance.clip(0))
        ends = contrasts @ totals + np.outer([0, -1, 1], reach)
        effects, between = np.split(ends if scale == "difference" else np.exp(ends), 2, axis=1)
        columns = np.vstack([averaging @ mean, effects, between]).T
        found.append(pd.DataFrame(columns, columns=_COLUMNS))
    return found


def _event_times(gp: SparseGP, p: int, evidence: Evidence | None) -> np.ndarray | None:
    """In order. A hazard ratio that changes with time is averaged over them, as Cox's is."""
    if evidence is None or evidence.Y is None:
        return None
    y = evidence.Y[:, p][gp.likelihood.censoring(evidence.Y)[:, p] == 0]
    return np.sort(y[~np.isnan(y)]) if np.isfinite(y).any() else None

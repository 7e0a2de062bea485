"""Scores of a model's predictions on held-out data."""

import functools
from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from .core.batch import Batch
from .core.dependence import predict_given
from .core.sources import view_for_predictions
from .core.view import SparseGP
from .likelihoods import Predictive
from .tables.weights import counted_rows

_COLUMNS = ["n", "nlpd", "rmse", "mae", "coverage90", "accuracy"]


def evaluate(
    model: gpflow.models.GPModel, data: Any, *, given: bool = False, weights: Any = None
) -> pd.DataFrame:
    """Score each output on the rows of `data = (X, Y)` that observe it.

    The result has a row for each output. A score that does not suit its type is NaN, and so is one
    that needs a mean or quantiles which its likelihood lacks.

    - `n`: the number of observed values.
    - `nlpd`: the mean negative log predictive density, in nats. Lower is better.
    - `rmse`, `mae`: the errors of the predictive mean, for all but unordered classes.
    - `coverage90`: the share of values inside the central 90% interval, for continuous values
      and counts. The ends count as inside, so small counts are covered more often than 90%.
    - `accuracy`: the share of labels that were the most probable one.

    A censored value counts in `nlpd` by the probability of its side of the limit. The other scores
    need exact values, and those alone are a biased sample, so they are NaN if any is censored, or
    if the output has `entry` or `since`.

    :param given: predict each cell from the other cells of its row, as well as from its inputs.
    :param weights: of the rows in every mean, as a column of X or Y or a number for each row.
    """
    if not isinstance(given, bool | np.bool_):
        raise TypeError("given must be True or False. The cells come from the Y in `data`.")
    return scores_with_weight(model, data, weights, given).drop(columns="weight")


def scores_with_weight(model: Any, data: Any, weights: Any, given: bool = False) -> pd.DataFrame:
    """`evaluate`, with the total weight of each output's values."""
    gp, (data, weight) = view_for_predictions(model), counted_rows(data, weights)
    rows = Batch.of(*gp.encode(data, fill=False), 1.0 if weight is None else weight.to_numpy())
    index = pd.Index(gp.output_names, name="output")
    table = pd.DataFrame(score_outputs(gp, rows, given=given).values(), index, _COLUMNS)
    return table.assign(weight=rows.weight @ ~np.isnan(gp.likelihood.values(rows.Y)))


def score_outputs(
    gp: SparseGP, rows: Batch, coverage: bool = True, given: bool = False
) -> dict[str, dict[str, Any]]:
    """The scores that suit each output, from encoded rows."""
    scores: dict[str, dict[str, Any]] = {}
    (X, Y), sides = rows.rows, gp.likelihood.censoring(rows.Y)
    predictives = predict_given(gp, X, Y) if given else gp.predictives(tf.constant(X))
    for p, (name, predictive) in enumerate(zip(gp.output_names, predictives, strict=True)):
        seen, output = ~np.isnan(Y[:, p]), gp.outputs[p]
        scores[name] = {"n": int(seen.sum())}
        if not seen.any():
            continue
        mean = functools.partial(np.average, weights=rows.weight[seen])
        if output.censoring_times:
            observed = Y[seen][:, gp.likelihood.columns[p]].T
            block = (np.asarray(each)[seen] for each in gp.predict_blocks(tf.constant(X))[p])
            densities = output.predictive_log_prob(gp.filled(X)[seen], *block, *observed)
            scores[name]["nlpd"] = -mean(densities)
        else:
            scores[name] |= _score(
                predictive.take(seen), Y[seen, p], sides[seen, p], coverage, mean
            )
    return scores


def _score(
    predictive: Predictive, y: np.ndarray, sides: np.ndarray, coverage: bool, mean: Callable
) -> dict[str, Any]:
    scores = {"nlpd": -mean(predictive.log_prob(y, sides))}
    if sides.any():
        return scores
    if predictive.kind != "categorical" and predictive.has_mean:
        errors = y - predictive.mean()
        scores |= {"rmse": np.sqrt(mean(errors**2)), "mae": mean(np.abs(errors))}
    if predictive.kind not in ("continuous", "count"):
        scores["accuracy"] = mean(predictive.mode() == y)
    elif coverage and predictive.has_cdf:
        inside = (predictive.quantile(0.05) <= y) & (y <= predictive.quantile(0.95))
        scores["coverage90"] = mean(inside)
    return scores

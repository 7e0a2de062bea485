"""Scores of a model's predictions on held-out data."""

from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from .core.dependence import predict_given
from .core.sources import view_for_predictions
from .core.view import SparseGP
from .likelihoods import Predictive

_COLUMNS = ["n", "nlpd", "rmse", "mae", "coverage90", "accuracy"]


def evaluate(model: gpflow.models.GPModel, data: Any, *, given: bool = False) -> pd.DataFrame:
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
    need exact values, and those alone are a biased sample, so they are NaN if any is censored.

    :param given: predict each cell from the other cells of its row, as well as from its inputs.
    """
    if not isinstance(given, bool | np.bool_):
        raise TypeError("given must be True or False. The cells come from the Y in `data`.")
    gp = view_for_predictions(model)
    scores = score_outputs(gp, *gp.encode(data, fill=False), given=given)
    index = pd.Index(gp.output_names, name="output")
    return pd.DataFrame(scores.values(), index=index, columns=_COLUMNS)


def score_outputs(
    gp: SparseGP, X: np.ndarray, Y: np.ndarray, coverage: bool = True, given: bool = False
) -> dict[str, dict[str, Any]]:
    """The scores that suit each output, from encoded rows."""
    scores, sides = {}, gp.likelihood.censoring(Y)
    predictives = predict_given(gp, X, Y) if given else gp.predictives(tf.constant(X))
    for p, (name, predictive) in enumerate(zip(gp.output_names, predictives, strict=True)):
        seen = ~np.isnan(Y[:, p])
        cells = Y[seen, p], sides[seen, p]
        own = _score(predictive.take(seen), *cells, coverage) if seen.any() else {}
        scores[name] = {"n": int(seen.sum()), **own}
    return scores


def _score(
    predictive: Predictive, y: np.ndarray, sides: np.ndarray, coverage: bool
) -> dict[str, Any]:
    scores = {"nlpd": -np.mean(predictive.log_prob(y, sides))}
    if sides.any():
        return scores
    if predictive.kind != "categorical" and predictive.has_mean:
        errors = y - predictive.mean()
        scores |= {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(np.abs(errors))}
    if predictive.kind not in ("continuous", "count"):
        scores["accuracy"] = np.mean(predictive.mode() == y)
    elif coverage and predictive.has_cdf:
        inside = (predictive.quantile(0.05) <= y) & (y <= predictive.quantile(0.95))
        scores["coverage90"] = np.mean(inside)
    return scores

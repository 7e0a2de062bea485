"""The scales on which an effect is reported."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import tensorflow as tf

from ..likelihoods import OutputLikelihood
from ..likelihoods.quadrature import prediction_rule

Scale = Literal["difference", "ratio", "odds", "hazard"]

NEEDS = {
    "ratio": "whose means are positive",
    "odds": "of classes, or of successes in trials",
    "hazard": "of times to an event, such as a Weibull",
}


def require_scale(scale: str) -> None:
    if scale not in get_args(Scale):
        raise ValueError(f"scale must be one of {get_args(Scale)}, not {scale!r}.")


def suits(scale: Scale, output: OutputLikelihood) -> bool:
    if scale == "odds":
        return output.kind not in ("continuous", "count") or output.link == "logit"
    if scale == "hazard":
        is_time = output.kind == "continuous" and output.support == (0, np.inf)
        return is_time and not len(output.atoms) and output.has_tails
    return True


def log_odds(
    output: OutputLikelihood, X: np.ndarray, F: tf.Tensor, scatter: np.ndarray
) -> tf.Tensor:
    """[N, C]. For ordered classes, the mean over the cuts of the log odds of lying above.

    :param scatter: the variances [K] of the functions among rows that have the same inputs.
    """
    if output.kind in ("binary", "ordinal"):
        codes = np.asarray(getattr(output, "codes", (0, 1)), float)[:, None] + np.zeros(len(X))
        tail = partial(_log_mean, output.log_tail, X, F, scatter)
        cuts = [tail(above, True) - tail(below, False) for below, above in pairwise(codes)]
        return tf.reduce_mean(cuts, 0)[:, None]
    p = output.predictive_moments(X, F, np.tile(np.diag(scatter), (len(X), 1, 1)))[0]
    p /= np.maximum(output.largest_value(X), 1)[:, None] if output.kind == "count" else 1.0
    p = tf.clip_by_value(p, 1e-15, 1 - np.finfo(X.dtype).eps)
    return tf.math.log(p) - tf.math.log1p(-p)


def log_hazard(
    output: OutputLikelihood, X: np.ndarray, F: tf.Tensor, scatter: np.ndarray, t: np.ndarray
) -> tf.Tensor:
    """[N, 1], at each row's time. See `log_odds`."""
    density = _log_mean(output.conditional_log_prob, X, F, scatter, t)
    return (density - _log_mean(output.log_tail, X, F, scatter, t, True))[:, None]


def _log_mean(
    log_p: Callable[..., tf.Tensor], X: np.ndarray, F: tf.Tensor, scatter: np.ndarray, *more: Any
) -> tf.Tensor:
    """Logistic and Cox regression compare all the rows that have the same inputs, so we do too."""
    nodes, weights = prediction_rule(len(scatter))
    moves = np.asarray(nodes * np.sqrt(scatter), X.dtype)[:, None]
    return tf.reduce_logsumexp(log_p(X, F + moves, *more) + np.log(weights)[:, None], 0)

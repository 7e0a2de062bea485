"""An output's scores when its functions are known, so that only its noise is left."""

import numpy as np
from scipy import special

from ..likelihoods import OutputLikelihood, Predictive
from .matrices import diagonal
from .normal import to_scores
from .scores import class_edges, classes_at, has_classes, values_at

_STEP = 0.01  # In deviations of a function.
_GUMBEL_DEVIATION = np.pi / np.sqrt(6)


def values_given(
    likelihood: OutputLikelihood, X: np.ndarray, F: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """The encoded values [R] at F [R, J] that have these scores [R, K], which are independent."""
    known = _known(likelihood, X, F)
    if not has_classes(known):
        return np.asarray(values_at(known, scores.T)[0])
    log_masses = _log_masses(known)
    if known.kind == "categorical":
        # The largest sum of a log probability and Gumbel noise is a draw from the softmax.
        classes = np.argmax(log_masses - np.log(-special.log_ndtr(scores)), axis=1)
    else:
        classes = classes_at(np.exp(log_masses), scores[:, 0])
    return np.asarray(known.codes[classes])


def score_slopes(predictive: Predictive) -> np.ndarray:
    """How far each function moves each score [N, K, J], in deviations of the noise."""
    X, mean, cov = predictive.functions
    (N, J), likelihood = mean.shape, predictive.likelihood
    steps = np.where(diagonal(cov) > 0, _STEP * np.sqrt(np.abs(diagonal(cov))), 1.0)
    F = mean + np.eye(J + 1, J, -1)[:, None] * steps
    known = _known(likelihood, np.tile(X, (J + 1, 1)), F.reshape(-1, J))
    if predictive.kind == "categorical":
        log_masses = _log_masses(known)
        positions = (log_masses - log_masses.mean(axis=1, keepdims=True)) / _GUMBEL_DEVIATION
    elif has_classes(predictive):
        edges = class_edges(np.exp(_log_masses(known)))
        central = np.tile(np.abs(edges[:N]).argmin(axis=1), J + 1)
        positions = -edges[np.arange(len(edges)), central]
    else:
        median = values_given(likelihood, X, mean, np.zeros((N, 1)))
        # At the largest value the cdf is one, whatever the functions are.
        median = np.minimum(median, np.nextafter(likelihood.largest_value(X), -np.inf))
        positions = -to_scores(known.cdf(np.tile(median, J + 1)))
    positions = positions.reshape(J + 1, N, -1).transpose(1, 2, 0).astype(float)
    slopes = (positions[..., 1:] - positions[..., :1]) / steps[:, None]
    return np.nan_to_num(slopes, posinf=0, neginf=0)


def _known(likelihood: OutputLikelihood, X: np.ndarray, F: np.ndarray) -> Predictive:
    return Predictive(likelihood, X, F, np.zeros((*F.shape, F.shape[1])))


def _log_masses(known: Predictive) -> np.ndarray:
    X, F, _ = known.functions
    log_prob = known.likelihood.conditional_log_prob
    masses = [log_prob(X, F, np.full(len(X), code)) for code in known.codes]
    return np.asarray(special.log_softmax(np.transpose(masses), axis=1))

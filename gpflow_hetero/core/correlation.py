"""The correlation between outputs that a mixing matrix implies."""

import numpy as np
import pandas as pd
import tensorflow as tf

from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from .predict import Predictor
from .view import SparseGP

_STEP, _MOST_POINTS = 1e-3, 100


def output_correlation(gp: SparseGP) -> pd.DataFrame:
    """The prior correlation of E[y | f], linearised about the mean of f.

    W's rows alone would mislead: a Gamma's mean, say, falls as its second function rises. An output
    that is flat has no direction, so it gets NaN.
    """
    prior, likelihood, predictor = gp.prior(), gp.likelihood, gp.predictor()
    points, loadings = prior.Z[0], predictor.W.numpy()
    deviations = np.ones(loadings.shape[1])
    deviations[: prior.W.shape[1]] = np.sqrt(prior.mean_variances(points))
    centre = np.mean(prior.mean_function(points), axis=0) + np.zeros(len(loadings))

    # Central differences along each latent, short enough to be linear in any units.
    F = centre + _STEP * np.stack([(loadings * deviations).T, -(loadings * deviations).T])
    F = tf.constant(F.reshape(-1, len(loadings)), points.dtype)
    X = tf.constant(np.tile(np.mean(points, axis=0), (len(F), 1)))  # For a typical exposure.
    above, below = np.split(likelihood.conditional_mean(X, F).numpy(), 2)
    effects = (above - below).T / (2 * _STEP)

    spreads = _spreads(predictor, points) / np.where(deviations > 0, deviations, 1.0)
    signal = np.square(effects * spreads).sum(axis=1)
    varies = _stands_out(gp, signal, likelihood.conditional_variance(X[:1], F[:1]).numpy()[0])
    directions = effects / np.where(varies, np.linalg.norm(effects, axis=1), np.nan)[:, None]
    correlation = np.clip(directions @ directions.T, -1.0, 1.0)
    np.fill_diagonal(correlation, np.where(varies, 1.0, np.nan))
    names = names_with_classes(likelihood)
    return pd.DataFrame(correlation, index=names, columns=names)


def names_with_classes(likelihood: HeterogeneousLikelihood) -> list[str]:
    """The outputs' names, with "name=label" for each class of a categorical one."""
    names = []
    for name, output in likelihood.outputs.items():
        labels = output.labels or range(output.moment_dim)
        names += [name] if output.moment_dim == 1 else [f"{name}={label}" for label in labels]
    return names


def _spreads(predictor: Predictor, points: tf.Tensor) -> np.ndarray:
    """How far each latent is expected to stray from its own average, over some inputs."""
    points = points[:: -(-len(points) // _MOST_POINTS)]
    mean, cov = (part.numpy() for part in predictor.joint_latents(points))
    uncertain = np.einsum("qnn->q", cov) / len(points) - cov.mean(axis=(1, 2))
    return np.sqrt(mean.var(axis=1) + np.maximum(uncertain, 0.0))


def _stands_out(gp: SparseGP, signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Whether a variation would earn the cost that BIC puts on a loading and a lengthscale."""
    widths = [output.moment_dim for output in gp.outputs]
    rows = np.repeat([count or np.nan for count in gp.counts()], widths)
    needed = 2 * np.log(rows) * noise / rows
    # Without a count or a finite variance, only an output that is exactly flat is known to be.
    return signal > np.where(np.isfinite(needed), needed, 0.0)

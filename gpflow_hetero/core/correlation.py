"""The correlation between outputs that a mixing matrix implies."""

import numpy as np
import pandas as pd
import tensorflow as tf

from .view import SparseGP


def output_correlation(gp: SparseGP) -> pd.DataFrame:
    """The prior correlation of E[y | f], linearised about the mean of f.

    W's rows alone would mislead: a Gamma's mean, say, falls as its second function rises.
    """
    prior, likelihood = gp.prior(), gp.likelihood
    points = prior.Z[0]
    loadings = gp.predictor().W.numpy()
    loadings[:, : prior.W.shape[1]] *= np.sqrt(prior.mean_variances(points))
    centre = np.mean(prior.mean_function(points), axis=0) + np.zeros(len(loadings))

    # Central differences along each latent, short enough to be linear in any units.
    F = centre + 1e-3 * np.stack([loadings.T, -loadings.T])
    F = tf.constant(F.reshape(-1, len(loadings)), points.dtype)
    X = tf.repeat(points[:1], len(F), axis=0)
    above, below = np.split(likelihood.conditional_mean(X, F).numpy(), 2)
    effects = (above - below).T

    lengths = np.linalg.norm(effects, axis=1, keepdims=True)
    directions = np.divide(effects, lengths, out=np.zeros_like(effects), where=lengths > 0)
    correlation = np.clip(directions @ directions.T, -1.0, 1.0)
    np.fill_diagonal(correlation, 1.0)
    names = []
    for name, output in likelihood.outputs.items():
        labels = output.labels or range(output.moment_dim)
        names += [name] if output.moment_dim == 1 else [f"{name}={label}" for label in labels]
    return pd.DataFrame(correlation, index=names, columns=names)

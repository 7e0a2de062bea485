"""The priors on a default model's hyperparameters, which matter when the rows are few.

A variance that the data cannot tell from zero has its posterior mode at zero, and a model at that
mode is sure that the term is absent. On the log scale the mode lies near the posterior median
instead (Chung et al., 2013). So each variance has a prior density on that scale.
"""

import math
from typing import Any

import tensorflow as tf

from ..core.view import SparseGP
from ..kernels.table import TableKernel, table_kernels, usual_season_lengthscales
from ..transforms import value_of
from .scales import is_free

# The power of a variance that its density on the log scale starts with. A half is the half-Cauchy
# prior on its root, and for shares it is Jeffreys's. Noise gets more, as too little costs most.
_SIGNAL, _NOISE = 0.5, 1.5
_POOLING = 5.0
_USUAL_SQUARE = 2.0  # Of a lengthscale, in standard deviations, for each input that there is.


def default_log_prior(gp: SparseGP, function_scales: tf.Tensor) -> Any:
    """Zero for a model that has no default kernel.

    :param function_scales: the spread [J] that the data suggests for each function.
    """
    kernels = table_kernels(gp.model.kernel)
    if not kernels:
        return 0.0
    total, squares = sum(map(_kernel_log_prior, kernels)), tf.square(function_scales)
    if is_free(W := getattr(gp.model.kernel, "W", None)):
        total += _SIGNAL * _log_bump(tf.reduce_sum(tf.square(value_of(W)), 1) / squares)
    for output, indices in zip(
        gp.likelihood.outputs.values(), gp.likelihood.function_indices, strict=True
    ):
        noise = output.noise_in_function_units()
        if noise is not None and all(p.prior is None for p in output.parameters):
            total += _NOISE * _log_bump(noise / squares[indices[0]])
    return total


def _kernel_log_prior(kernel: TableKernel) -> Any:
    total, features = 0.0, kernel.features
    if is_free(kernel.weights):
        total += _SIGNAL * tf.reduce_sum(tf.math.log(kernel.shares))
    if is_free(kernel.lengthscales):
        # Each lengthscale is drawn towards all the others, and towards one usual value.
        logs = tf.math.log(value_of(kernel.lengthscales) / features.scales)
        logs = tf.concat([logs, [0.5 * math.log(_USUAL_SQUARE * len(features.labels))]], 0)
        total += _POOLING * _log_cauchy(logs[:, None] - logs) / (2 * logs.shape[0])
    if is_free(kernel.season_lengthscales):
        ratios = value_of(kernel.season_lengthscales) / usual_season_lengthscales(features)
        total += _log_cauchy(tf.math.log(ratios))
    if is_free(kernel.growth):
        total -= tf.square(value_of(kernel.growth))
    return total


def _log_bump(ratios: tf.Tensor) -> tf.Tensor:
    """log(r / (1 + r)²), which is highest at one, and falls slowly on both sides."""
    return tf.reduce_sum(tf.math.log(ratios + 1e-30) - 2.0 * tf.math.log1p(ratios))


def _log_cauchy(values: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(tf.math.log1p(tf.square(values)))

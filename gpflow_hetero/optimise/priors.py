"""The priors on a default model's hyperparameters, which matter when the rows are few.

A variance that the data cannot tell from zero has its posterior mode at zero, and a model at that
mode is sure that the term is absent. On the log scale the mode lies near the posterior median
instead (Chung et al., 2013). So each variance has a prior density on that scale.
"""

from typing import Any

import tensorflow as tf

from ..core.view import SparseGP
from ..kernels.table import table_kernels
from ..transforms import is_free, value_of

# The power of a variance that its density on the log scale starts with. A half is the half-Cauchy
# prior on its root. Noise gets more, as too little costs most.
_SIGNAL, _NOISE = 0.5, 1.5


def default_log_prior(gp: SparseGP, function_scales: tf.Tensor) -> Any:
    """Zero for a model that has no default kernel.

    :param function_scales: the spread [J] that the data suggests for each function.
    """
    kernels = table_kernels(gp.model.kernel)
    if not kernels:
        return 0.0
    total = sum(kernel.default_log_prior() for kernel in kernels)
    squares = tf.square(function_scales)
    if is_free(W := getattr(gp.model.kernel, "W", None)):
        total += _SIGNAL * _log_bump(tf.reduce_sum(tf.square(value_of(W)), 1) / squares)
    for output, indices in gp.outputs_and_functions():
        noise = output.noise_in_function_units()
        if noise is not None and all(p.prior is None for p in output.parameters):
            total += _NOISE * _log_bump(noise / squares[indices[0]])
    return total


def _log_bump(ratios: tf.Tensor) -> tf.Tensor:
    """log(r / (1 + r)²), which is highest at one, and falls slowly on both sides."""
    return tf.reduce_sum(tf.math.log(ratios + 1e-30) - 2.0 * tf.math.log1p(ratios))

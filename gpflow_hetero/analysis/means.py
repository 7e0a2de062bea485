"""The outputs' means as functions of f. A categorical output has a mean for each class."""

import numpy as np
import tensorflow as tf

from ..core.view import SparseGP
from ..likelihoods.heterogeneous import HeterogeneousLikelihood


def directions_of_means(gp: SparseGP, X: np.ndarray, F: np.ndarray) -> np.ndarray:
    """For each of C means, the mixture [C, J] of the functions that moves it most.

    That is its gradient in f, averaged over the rows, so a mixture is in the units of its output.
    """
    f, means = tf.constant(F), []
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(f)
        for output, own in gp.outputs_and_functions():
            means += tf.unstack(output.conditional_mean(X, tf.gather(f, own, axis=1)), axis=1)
    gradients = (tape.gradient(mean, f, unconnected_gradients="zero") for mean in means)
    return np.stack(list(map(tf.convert_to_tensor, gradients))).mean(axis=1)


def require_means(likelihood: HeterogeneousLikelihood, purpose: str) -> None:
    for name, output in likelihood.outputs.items():
        if not output.has_mean:
            raise ValueError(
                f"{purpose} needs each output's mean, but the likelihood of {name!r}, "
                f"{output.family_name}, defines none. Define its _moments."
            )

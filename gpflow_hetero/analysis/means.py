"""The outputs' means as functions of f. A categorical output has a mean for each class."""

import numpy as np
import tensorflow as tf

from ..core.view import SparseGP
from ..likelihoods.heterogeneous import HeterogeneousLikelihood


def linearised(gp: SparseGP, X: np.ndarray, F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of C means, to first order in the one mixture of the J functions that moves it most.

    The directions [C, J] are the means' gradients in f, averaged over the rows, so a mixture is in
    the units of its output. The slopes [N, C] are how fast each row's mean changes with its
    mixture. They average one.
    """
    f, means = tf.constant(F), []
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(f)
        for output, own in gp.outputs_and_functions():
            means += tf.unstack(output.conditional_mean(X, tf.gather(f, own, axis=1)), axis=1)
    gradients = np.stack(
        [tf.convert_to_tensor(tape.gradient(m, f, unconnected_gradients="zero")) for m in means]
    )
    directions = gradients.mean(axis=1)
    lengths = np.square(directions).sum(axis=1)
    slopes = np.einsum("cnj,cj->nc", gradients, directions) / np.where(lengths > 0, lengths, 1.0)
    return directions, slopes


def require_means(likelihood: HeterogeneousLikelihood, purpose: str) -> None:
    for name, output in likelihood.outputs.items():
        if not output.has_mean:
            raise ValueError(
                f"{purpose} needs each output's mean, but the likelihood of {name!r}, "
                f"{output.family_name}, defines none. Define its _moments."
            )

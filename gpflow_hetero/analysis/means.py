"""The outputs' means as functions of f. A categorical output has a mean for each class."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..likelihoods.heterogeneous import HeterogeneousLikelihood


class Linearised(NamedTuple):
    """Each of C means, to first order in the one mixture of the J functions that moves it most.

    :ivar directions: [C, J], the mean's gradient in f, averaged over the rows. So a mixture is in
        the units of its output.
    :ivar slopes: [N, C], how fast each row's mean changes with the mixture. They average one.
    """

    directions: np.ndarray
    slopes: np.ndarray


def linearised(likelihood: HeterogeneousLikelihood, X: np.ndarray, F: np.ndarray) -> Linearised:
    f = tf.constant(F)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(f)
        means = [
            mean
            for output, own in zip(
                likelihood.outputs.values(), likelihood.function_indices, strict=True
            )
            for mean in tf.unstack(output.conditional_mean(X, tf.gather(f, own, axis=1)), axis=1)
        ]
    gradients = np.stack(
        [tf.convert_to_tensor(tape.gradient(m, f, unconnected_gradients="zero")) for m in means]
    )
    directions = gradients.mean(axis=1)
    lengths = np.square(directions).sum(axis=1)
    slopes = np.einsum("cnj,cj->nc", gradients, directions) / np.where(lengths > 0, lengths, 1.0)
    return Linearised(directions, slopes)


def require_means(likelihood: HeterogeneousLikelihood, purpose: str) -> None:
    for name, output in likelihood.outputs.items():
        if not output.has_mean:
            raise ValueError(
                f"{purpose} needs each output's mean, but the likelihood of {name!r}, "
                f"{output.family_name}, defines none. Define its _moments."
            )

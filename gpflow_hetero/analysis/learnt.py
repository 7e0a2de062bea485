"""What the default kernel has learnt of each input."""

from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..core.view import SparseGP
from ..kernels.features import Coordinates
from ..kernels.table import table_kernels


class LearntInput(NamedTuple):
    """:ivar relevance: its spread in lengthscales, as the root mean square over the latents.
    :ivar warp: [2, N], a number's values in order, and where the kernel sees them.
    """

    relevance: float
    warp: np.ndarray | None


def learnt_inputs(gp: SparseGP, X: np.ndarray) -> dict[str, LearntInput]:
    """By name, over some complete rows. There are none without the default kernel."""
    kernels, found = table_kernels(gp.model.kernel), {}
    if not kernels:
        return {}
    features, columns = kernels[0].features, np.arange(X.shape[1])[kernels[0].active_dims]
    smooth = Coordinates(features, tf.constant(X[:, columns], gpflow.default_float()), None).smooth
    rates = np.mean([np.square(features.scales / k.lengthscales) for k in kernels], axis=0) ** 0.5
    for k in np.unique(features.smooth_owners):
        own, x = rates[k] * smooth.numpy()[:, features.smooth_owners == k], X[:, columns[k]]
        warp = np.array([x, own[:, 0] - own.mean()])[:, x.argsort()]
        found[gp.schema.names[columns[k]]] = LearntInput(
            float(own.var(axis=0).sum() ** 0.5), None if features.labels[k] else warp
        )
    return found

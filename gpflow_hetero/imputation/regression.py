"""A quick sparse GP regression in NumPy, whose few hyperparameters come from a grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..core.points import matern32
from ..initialise.evidence import Evidence

_POINTS, _NOISE_RATIOS = 200, np.geomspace(1e-2, 1e3, 16)
_EVIDENCE = 3.0  # The nats by which it must beat a function that is zero.


class Regression(NamedTuple):
    """f(x) = k(x, centres) · weights, where the weights [M, K] have the covariance root rootᵀ."""

    metric: np.ndarray
    centres: np.ndarray
    weights: np.ndarray
    root: np.ndarray

    @classmethod
    def fit(
        cls, X: np.ndarray, Y: np.ndarray, precision: np.ndarray, metrics: Sequence[np.ndarray]
    ) -> "Regression":
        """The likeliest one, or zero if none is clearly likelier than that.

        :param X: rows [N, D] in a random order, as the first ones become the centres.
        :param precision: of each row's noise [N], up to a common factor.
        :param metrics: the inverse lengthscales [D] to try.
        """
        (N, K), scale = Y.shape, np.sqrt(precision)[:, None]
        total = np.square(scale * Y).sum()
        best, most = cls(metrics[0], X[:0], Y[:0], np.empty((0, 0))), _EVIDENCE
        if not total:
            return best
        for metric in metrics:
            across = cdist(X[:_POINTS] * metric, X * metric)
            evidence = Evidence(across[:, :_POINTS], across, _NOISE_RATIOS, scale.T)
            left = evidence.unexplained(scale * Y).sum(axis=1, keepdims=True)
            # With this scale, a function that is zero has a log evidence of zero.
            gains = K * evidence.log_evidence(N * left / total, N)[:, 0]
            if gains[k := gains.argmax()] > most:
                axes, most = evidence.whitening.T @ evidence.basis, gains[k]
                shrunk = evidence.spectrum + _NOISE_RATIOS[k]
                weights = axes / shrunk @ evidence.projected(scale * Y)
                best = cls(metric, X[:_POINTS], weights, axes * np.sqrt(left[k] / (N * K) / shrunk))
        return best

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self._kernel(X) @ self.weights)

    def variance(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(self._kernel(X) @ self.root).sum(axis=1))

    def drawn(self, rng: np.random.Generator) -> "Regression":
        """One function from the posterior."""
        return self._replace(weights=self.weights + self.root @ rng.normal(size=self.weights.shape))

    def _kernel(self, X: np.ndarray) -> np.ndarray:
        return matern32(cdist(X * self.metric, self.centres * self.metric))

"""Sites from data at hand: each row's own site, interpolated onto a few points."""

from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from .bound import Bound, Rows
from .conditional import Whitened, marginals
from .inducing import input_scales
from .lengthscales import matern32
from .natural import positive_part
from .prior import LatentPrior
from .sites import Sites

_ROWS_AT_ONCE = 4096
_ROUGH_SHARE, _CONSTANT_SHARE = 1e-2, 1e2


def row_sites(
    bound: Bound, prior: LatentPrior, q: Whitened, X: np.ndarray, Y: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each output, every row's slope ∂E/∂μ [N, K] and precision -2 ∂E/∂Σ [N, K, K]."""
    chunks = []
    for start in range(0, len(X), _ROWS_AT_ONCE):
        data = (tf.constant(part[start : start + _ROWS_AT_ONCE]) for part in (X, Y))
        rows = Rows.under(prior, *data)
        blocks = bound.blocks(rows.marginals(q))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(blocks)
            value = bound.expected_log_likelihood(rows.X, blocks, rows.Y)
        slopes = tape.gradient(value, blocks, unconnected_gradients="zero")
        chunks.append([(by_mean, positive_part(-2.0 * by_cov)) for by_mean, by_cov in slopes])
    return [
        tuple(np.concatenate(parts) for parts in zip(*output, strict=True))
        for output in zip(*chunks, strict=True)
    ]


class Interpolator:
    """Weights that give some functions anywhere from their values at `points`, by their kernel.

    It interpolates how far the functions are from q's mean, so it is exact at that mean. What is
    still to be learnt must get through: a trainable mean adds a constant to the kernel, and a
    trainable kernel adds a rough part, in case it has mistaken a small region for a flat one.
    """

    def __init__(
        self,
        prior: LatentPrior,
        functions: Sequence[int],
        points: np.ndarray,
        categories: Sequence[int],
    ) -> None:
        self.points = points
        self._prior = prior
        variances = np.mean(prior.kernels.diagonal(tf.constant(points)), axis=1)
        squares = np.square(prior.W.numpy()[list(functions)])
        totals = (squares @ variances)[:, None]
        self._shares = np.mean(squares / np.where(totals > 0, totals, 1.0), axis=0)
        learnt = any(kernel.trainable_variables for kernel in prior.kernels.kernels)
        self._rough = _ROUGH_SHARE * learnt
        self._constant = _CONSTANT_SHARE * bool(prior.mean_function.trainable_variables)
        self._scales = input_scales(points, categories) * np.sqrt(points.shape[1])
        jitter = gpflow.default_jitter() * self._shares.sum() or 1e-9
        self._factor = cho_factor(self._kernel(points) + jitter * np.eye(len(points)))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The weights [S, N]."""
        return cho_solve(self._factor, self._kernel(X))

    def _kernel(self, X: np.ndarray) -> np.ndarray:
        K = self._prior.kernels.matrix(tf.constant(self.points[None]), tf.constant(X))
        total = np.tensordot(self._shares, K.numpy().astype(float), 1) + self._constant
        if self._rough:
            total += self._rough * matern32(cdist(self.points / self._scales, X / self._scales))
        return total


def gather_rows(
    weights: Interpolator, X: np.ndarray, slopes: np.ndarray, precisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slope [K, S] and precision [K, S, K, S] of all the rows together."""
    K, S = slopes.shape[1], len(weights.points)
    slope, precision = np.zeros((K, S)), np.zeros((K, S, K, S))
    for start in range(0, len(X), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        A = weights(X[rows])
        slope += slopes[rows].T @ A.T
        for k, other in zip(*np.triu_indices(K), strict=True):
            precision[k, :, other] += (A * precisions[rows, k, other]) @ A.T
            precision[other, :, k] = precision[k, :, other]
    return slope, precision


def site_at(
    prior: LatentPrior,
    q: Whitened,
    functions: Sequence[int],
    points: np.ndarray,
    slope: np.ndarray,
    precision: np.ndarray,
) -> Sites:
    """One site on some of the functions, centred on q's mean."""
    mixing = np.eye(prior.W.shape[0])[list(functions)]
    centre = mixing @ marginals(prior, q, tf.constant(points)).mean.numpy().T
    return Sites(points[None], mixing[None], centre[None], slope[None], precision[None])

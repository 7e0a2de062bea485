"""Sites from data at hand: each row's own site, interpolated onto a few points."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


class RowSites(NamedTuple):
    """One output's site at each row: q's mean [N, K], ∂E/∂mean, and -2 ∂E/∂cov [N, K, K]."""

    mean: Any
    slope: Any
    precision: Any


def row_statistics(bound: Bound, rows: Rows, q: Whitened) -> tuple[tf.Tensor, list[RowSites]]:
    """The rows' expected log likelihood E, and each output's sites."""
    blocks = bound.blocks(rows.marginals(q))
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(blocks)
        value = tf.reduce_sum(bound.expected_log_likelihood(rows.X, blocks, rows.Y))
    slopes = tape.gradient(value, blocks, unconnected_gradients="zero")
    return value, [
        RowSites(mean, by_mean, positive_part(-2.0 * by_cov))
        for (mean, _), (by_mean, by_cov) in zip(blocks, slopes, strict=True)
    ]


def row_sites(
    of_chunk: Callable[[tf.Tensor, tf.Tensor], list[RowSites]], X: np.ndarray, Y: np.ndarray
) -> list[RowSites]:
    """Each output's sites, as arrays, for any number of rows."""
    chunks = [
        of_chunk(*(tf.constant(part[start : start + _ROWS_AT_ONCE]) for part in (X, Y)))
        for start in range(0, len(X), _ROWS_AT_ONCE)
    ]
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *chunks)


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
        jitter = max(gpflow.default_jitter() * self._shares.sum(), 1e-9)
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
    weights: Interpolator, X: np.ndarray, sites: RowSites
) -> tuple[np.ndarray, np.ndarray]:
    """The slope [K, S] and precision [K, S, K, S] of all the rows together."""
    _, slopes, precisions = sites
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

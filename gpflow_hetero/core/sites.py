"""Gaussian sites: what some data said about the functions f, without the data.

A site has K channels g = mixing · f, each seen at its S points. With d = g - centre,

    log t(f) = slopeᵀ d - ½ dᵀ precision d.

Expanding about a centre near the truth keeps large means from cancelling in floating point.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..storage import NUMERIC, saved
from .prior import LatentPrior
from .variational import Whitened


@saved(points=NUMERIC, mixing=NUMERIC, centre=NUMERIC, slope=NUMERIC, precision=NUMERIC)
class Sites(NamedTuple):
    """B sites of one shape, as arrays or tensors. A row's own site has S = 1."""

    points: Any  # [B, S, D]
    mixing: Any  # [B, K, J]
    centre: Any  # [B, K, S]
    slope: Any  # [B, K, S]
    precision: Any  # [B, K, S, K, S]

    @classmethod
    def blank(cls, points: np.ndarray, mixing: np.ndarray) -> "Sites":
        """Sites that say nothing."""
        (B, S, _), K = points.shape, mixing.shape[1]
        centre, slope = np.zeros((2, B, K, S))
        return cls(points, mixing, centre, slope, np.zeros((B, K, S, K, S)))

    @classmethod
    def concatenate(cls, batches: Sequence["Sites"]) -> "Sites":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def numpy(self) -> "Sites":
        """The same sites as arrays, which may share memory with the tensors."""
        return Sites(*map(np.asarray, self))

    def take(self, which: Any) -> "Sites":
        """Some of the B sites."""
        return Sites(*(array[which] for array in self))

    def tempered(self, power: Any) -> "Sites":
        """The sites raised to a power, as if there had been that many times the data."""
        return self._replace(slope=self.slope * power, precision=self.precision * power)

    def first(self, size: Any) -> "Sites":
        """The sites on their first `size` points."""
        points, mixing, centre, slope, precision = self
        precision = precision[:, :, :size, :, :size]
        return Sites(points[:, :size], mixing, centre[..., :size], slope[..., :size], precision)

    def resized(self, size: int) -> "Sites":
        """As `first`, but padded if need be, with points that say nothing."""
        points, mixing, centre, slope, precision = self
        if size <= points.shape[1]:
            return self.first(size)
        no, extra = (0, 0), (0, size - points.shape[1])
        points = np.pad(points, (no, extra, no), mode="edge")
        centre, slope = np.pad(centre, (no, no, extra)), np.pad(slope, (no, no, extra))
        return Sites(points, mixing, centre, slope, np.pad(precision, (no, no, extra, no, extra)))

    def recentred(self, centre: np.ndarray) -> tuple["Sites", float]:
        """The same quadratics about another centre, and their total log value there."""
        move = centre - self.centre
        pull = np.einsum("bkslt,blt->bks", self.precision, move)
        log_value = np.sum(move * (self.slope - 0.5 * pull))
        return self._replace(centre=centre, slope=self.slope - pull), log_value


class SiteTerm:
    """E_q[Σ log t(f)] under a prior, which is quadratic in q's mean and linear in its covariance.

    :ivar added_precision: what the sites add to the precision of each whitened latent, [Q, M, M].
    """

    def __init__(self, prior: LatentPrior, batches: Sequence[Sites], constant: Any = 0.0) -> None:
        self._parts = [_Projected(prior, sites) for sites in batches]
        self._zero = tf.zeros((), prior.Z.dtype)
        self.added_precision = sum((part.added_precision for part in self._parts), self._zero)
        self._prior_spread = sum(part.prior_spread for part in self._parts)
        self._constant = constant - 0.5 * self._prior_spread

    def approximation_cost(self) -> tf.Tensor:
        """What the bound loses because the inducing points do not determine f at the sites."""
        return 0.5 * (self._prior_spread - tf.reduce_sum(tf.linalg.trace(self.added_precision)))

    def value(self, q: Whitened) -> Any:
        if not self._parts:
            return self._constant
        at_mean = sum(part.log_value(q.mean) for part in self._parts)
        return self._constant + at_mean - 0.5 * tf.reduce_sum(self.added_precision * q.excess())

    def slope(self, mean: tf.Tensor) -> tf.Tensor:
        """The gradient in q's mean [Q, M]."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(mean)
            value = sum((part.log_value(mean) for part in self._parts), self._zero)
        return tape.gradient(value, mean, unconnected_gradients="zero")

    def curvature(self) -> tf.Tensor:
        """The precision [Q, M, Q, M] that the sites add to all the latents jointly."""
        return sum((part.curvature() for part in self._parts), self._zero)


class _Projected:
    """One batch of sites, as a function of the whitened latents."""

    def __init__(self, prior: LatentPrior, sites: Sites) -> None:
        points, mixing, centre, self.slope, precision = (tf.cast(a, prior.Z.dtype) for a in sites)
        (B, K, _), S = centre.shape, _size(centre)
        (J, Q), M = prior.W.shape, prior.Z.shape[1]
        flat = tf.reshape(points, [B * S, points.shape[-1]])
        self.precision = tf.reshape(precision, [B, K * S, K * S])
        self.A = tf.linalg.matrix_transpose(prior.project(flat))  # [Q, BS, M]
        self.loadings = tf.reshape(tf.matmul(tf.reshape(mixing, [-1, J]), prior.W), [B, K, Q])
        mean = tf.reshape(prior.mean_function(flat) + tf.zeros(J, flat.dtype), [B, 1, S, J])
        self.offset = tf.reduce_sum(mixing[:, :, None, :] * mean, -1) - centre

        # Each latent's share of the precision, Σₖₗ loadingₖ loadingₗ precisionₖₗ [Q, B, S, S].
        pairs = tf.reshape(self.loadings[:, :, None] * self.loadings[:, None], [B, K * K, Q])
        blocks = tf.reshape(tf.transpose(precision, [0, 1, 3, 2, 4]), [B, K * K, S * S])
        shares = _product(tf.linalg.matrix_transpose(pairs), blocks)
        shares = tf.reshape(tf.transpose(shares, [1, 0, 2]), [Q, B, S, S])
        weighted = _product(shares, tf.reshape(self.A, [Q, B, S, M]))
        weighted = tf.reshape(weighted, [Q, B * S, M])
        self.added_precision = tf.matmul(self.A, weighted, transpose_a=True)
        self.prior_spread = tf.reduce_sum(shares * prior.kernels.blocks(points))

    def log_value(self, mean: tf.Tensor) -> tf.Tensor:
        (B, K, Q), S = self.loadings.shape, _size(self.offset)
        latents = tf.reshape(tf.transpose(tf.linalg.matvec(self.A, mean)), [B, 1, S, Q])
        d = self.offset + tf.reduce_sum(self.loadings[:, :, None, :] * latents, -1)
        pull = tf.reduce_sum(self.precision * tf.reshape(d, [B, 1, K * S]), -1)
        return tf.reduce_sum(d * (self.slope - 0.5 * tf.reshape(pull, [B, K, S])))

    def curvature(self) -> tf.Tensor:
        (B, K, Q), S, M = self.loadings.shape, _size(self.offset), self.A.shape[-1]
        if Q == 1:
            return self.added_precision[:, :, None, :]
        A = tf.reshape(tf.transpose(self.A, [1, 0, 2]), [B, 1, S, Q, M])
        features = tf.reshape(self.loadings[:, :, None, :, None] * A, [B, K * S, Q * M])
        weighted = tf.reshape(_product(self.precision, features), [-1, Q * M])
        total = tf.matmul(tf.reshape(features, [-1, Q * M]), weighted, transpose_a=True)
        return tf.reshape(total, [Q, M, Q, M])


def _size(values: tf.Tensor) -> Any:
    """The length of the last axis, which a stream's graph knows only when it runs."""
    return values.shape[-1] or tf.shape(values)[-1]


def _product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """A batched matrix product, which is slow on thousands of 1 x 1 matrices unless broadcast."""
    return left * right if left.shape[-1] == 1 else tf.matmul(left, right)

"""Covariance matrices of several latent kernels at once."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from gpflow import kernels as gk

from ..autograph import map_fn
from ..kernels import CategoryMatern32
from ..structure import structure
from ..transforms import value_of

_Profile = tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]


# Each profile maps the squared distance s to a correlation. Their slopes reuse the exponential,
# which halves the work of automatic differentiation and needs no care at s = 0.
@tf.custom_gradient
def _squared_exponential(s: tf.Tensor) -> _Profile:
    value = tf.exp(-s)
    return value, lambda upstream: -upstream * value


@tf.custom_gradient
def matern32_profile(s: tf.Tensor) -> _Profile:
    r = tf.sqrt(tf.nn.relu(s))
    decay = tf.exp(-r)
    return (1.0 + r) * decay, lambda upstream: -0.5 * upstream * decay


@tf.custom_gradient
def _matern52(s: tf.Tensor) -> _Profile:
    r = tf.sqrt(tf.nn.relu(s))
    decay = tf.exp(-r)
    first_terms = (1.0 + r) * decay
    return first_terms + s * decay / 3.0, lambda upstream: upstream * first_terms / -6.0


# Kernel type -> its profile, and the factor that turns ‖(x - x') / ℓ‖² into s.
_PROFILES = {
    gk.SquaredExponential: (_squared_exponential, 0.5),
    gk.Matern32: (matern32_profile, 3.0),
    CategoryMatern32: (matern32_profile, 3.0),
    gk.Matern52: (_matern52, 5.0),
}

# These depend on x - x' alone. A subclass may not, so only the exact types count.
_STATIONARY = (
    *_PROFILES,
    gk.Cosine,
    gk.Exponential,
    gk.Matern12,
    gk.Periodic,
    gk.RationalQuadratic,
)


class KernelBank:
    """Q kernels, evaluated together: in one batch if they are of one common type, else in turn.

    Stationary kernels expand the squared distance, which cancels badly far from zero, as with
    timestamps. So they see their inputs less `origin` [D], any point near the data.
    """

    def __init__(self, kernels: Sequence[gk.Kernel], origin: tf.Tensor) -> None:
        self.kernels = list(kernels)
        self.origin = tf.stop_gradient(origin)
        self.batched = type(kernels[0]) in _PROFILES and len({_form(k) for k in kernels}) == 1
        if self.batched:
            self._profile, factor = _PROFILES[type(kernels[0])]
            self._columns = np.arange(origin.shape[-1])[kernels[0].active_dims]
            ones = tf.ones(len(self._columns), origin.dtype)
            variances = [tf.reshape(value_of(k.variance), []) for k in kernels]
            lengthscales = [value_of(k.lengthscales) * ones for k in kernels]
            self._variance = tf.stack(variances)[:, None]
            self._weights = factor**0.5 / tf.stack(lengthscales)

    def subset(self, latents: Sequence[int]) -> "KernelBank":
        return KernelBank([self.kernels[latent] for latent in latents], self.origin)

    def diagonal(self, X: tf.Tensor) -> tf.Tensor:
        """k(x, x) for X [N, D], as [Q, N]."""
        if self.batched:
            return self._variance * tf.ones(tf.shape(X)[:1], X.dtype)
        return tf.stack([kernel(X, full_cov=False) for kernel in self.kernels])

    def matrix(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> tf.Tensor:
        """K(Z, X) [Q, M, N] for Z [Q or 1, M, D] and X [N, D]. Without X, K(Z, Z)."""
        if self.batched:
            return self._variance[..., None] * self._profile(self._distances(Z, X))
        points = tf.unstack(Z, num=Z.shape[0]) * (len(self.kernels) // Z.shape[0])
        return tf.stack(
            [_evaluate(k, z, X, self.origin) for k, z in zip(self.kernels, points, strict=True)]
        )

    def scaled_matrix(self, Z: tf.Tensor, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A scale [Q, 1, 1] and a matrix [Q, M, N] whose product is K(Z, X)."""
        if self.batched:
            return self._variance[..., None], self._profile(self._distances(Z, X))
        return tf.ones([len(self.kernels), 1, 1], Z.dtype), self.matrix(Z, X)

    def blocks(self, points: tf.Tensor) -> tf.Tensor:
        """K(P, P) [Q, B, S, S] for each of B sets of points [B, S, D]."""
        if self.batched:
            return self._variance[..., None, None] * self._profile(self._distances(points[None]))
        if points.shape[1] == 1:
            return self.diagonal(points[:, 0])[..., None, None]
        if not structure(self.kernels).has_user_code:
            return tf.stack([_evaluate(k, points, None, self.origin) for k in self.kernels])
        # A user's kernel need not broadcast over leading axes.
        each = map_fn(lambda own: self.matrix(own[None]), points)
        return tf.transpose(each, [1, 0, 2, 3])

    def _distances(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> tf.Tensor:
        left = self._active(Z)
        right = left if X is None else self._active(X[None])
        categories = list(getattr(self.kernels[0], "categories", ()))
        weights = tf.reshape(self._weights, [len(self.kernels), *[1] * (len(Z.shape) - 2), -1])
        numeric = weights
        if categories:
            numeric = weights * ~np.isin(np.arange(len(self._columns)), categories)

        # |z|² + |x|² - 2 z·x as one product, which saves three passes over [Q, M, N].
        z, x = left * numeric, right * numeric
        z2, x2 = (tf.reduce_sum(tf.square(a), -1, keepdims=True) for a in (z, x))
        distances = tf.matmul(
            tf.concat([-2.0 * z, z2, tf.ones_like(z2)], -1),
            tf.concat([x, tf.ones_like(x2), x2], -1),
            transpose_b=True,
        )
        for column in categories:
            differ = tf.not_equal(left[..., :, None, column], right[..., None, :, column])
            distances += tf.cast(differ, Z.dtype) * tf.square(weights[..., column, None])
        return distances

    def _active(self, X: tf.Tensor) -> tf.Tensor:
        X = X - self.origin
        if np.array_equal(self._columns, np.arange(X.shape[-1])):
            return X
        return tf.gather(X, self._columns, axis=-1)


def is_stationary(kernel: gk.Kernel) -> bool:
    """Whether a kernel is known to depend on x - x' alone."""
    if type(kernel) in (gk.Sum, gk.Product):
        return all(map(is_stationary, kernel.kernels))
    return type(kernel) in _STATIONARY


def _form(kernel: gk.Kernel) -> tuple[object, ...]:
    dims = kernel.active_dims
    columns = repr(dims) if isinstance(dims, slice) else tuple(dims)
    return type(kernel), columns, tuple(getattr(kernel, "categories", ()))


def _evaluate(kernel: gk.Kernel, Z: tf.Tensor, X: tf.Tensor | None, origin: tf.Tensor) -> tf.Tensor:
    if type(kernel) in (gk.Sum, gk.Product):
        parts = [_evaluate(part, Z, X, origin) for part in kernel.kernels]
        return functools.reduce(tf.add if type(kernel) is gk.Sum else tf.multiply, parts)
    if type(kernel) in _STATIONARY:
        return kernel(Z - origin, None if X is None else X - origin)
    return kernel(Z, X)

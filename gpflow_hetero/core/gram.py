"""Covariance matrices of several latent kernels at once."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from gpflow import kernels as gk

from ..autograph import map_fn
from ..kernels import CategoryMatern32, TableKernel
from ..kernels.profiles import (
    matern32_profile,
    matern52_profile,
    squared_distances,
    squared_exponential_profile,
)
from ..kernels.table import TableStack
from ..structure import is_library_code, structure
from ..transforms import value_of

# Kernel type -> its profile, and the factor that turns ‖(x - x') / ℓ‖² into s.
_PROFILES = {
    gk.SquaredExponential: (squared_exponential_profile, 0.5),
    gk.Matern32: (matern32_profile, 3.0),
    CategoryMatern32: (matern32_profile, 3.0),
    gk.Matern52: (matern52_profile, 5.0),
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
    """Q kernels, evaluated in turn. `KernelBank.of` gives a faster bank if they are of one form.

    Stationary kernels expand the squared distance, which cancels badly far from zero, as with
    timestamps. So they see their inputs less `origin` [D], any point near the data.
    """

    def __init__(self, kernels: Sequence[gk.Kernel], origin: tf.Tensor) -> None:
        self.kernels = list(kernels)
        self.origin = tf.stop_gradient(origin)

    @staticmethod
    def of(kernels: Sequence[gk.Kernel], origin: tf.Tensor) -> "KernelBank":
        if len({_form(kernel) for kernel in kernels}) == 1:
            if type(kernels[0]) is TableKernel:
                return TableBank(kernels, origin)
            if type(kernels[0]) in _PROFILES:
                return StationaryBank(kernels, origin)
        return KernelBank(kernels, origin)

    def subset(self, latents: Sequence[int]) -> "KernelBank":
        return self.of([self.kernels[latent] for latent in latents], self.origin)

    def diagonal(self, X: tf.Tensor) -> tf.Tensor:
        """k(x, x) for X [N, D], as [Q, N]."""
        return tf.stack([kernel(X, full_cov=False) for kernel in self.kernels])

    def matrix(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> tf.Tensor:
        """K(Z, X) [Q, M, N] for Z [Q or 1, M, D] and X [N, D]. Without X, K(Z, Z)."""
        points = tf.unstack(Z, num=Z.shape[0]) * (len(self.kernels) // Z.shape[0])
        pairs = zip(self.kernels, points, strict=True)
        return tf.stack([_evaluate(kernel, z, X, self.origin) for kernel, z in pairs])

    def scaled_matrix(self, Z: tf.Tensor, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A scale [Q, 1, 1] and a matrix [Q, M, N] whose product is K(Z, X)."""
        return tf.ones([len(self.kernels), 1, 1], Z.dtype), self.matrix(Z, X)

    def blocks(self, points: tf.Tensor) -> tf.Tensor:
        """K(P, P) [Q, B, S, S] for each of B sets of points [B, S, D]."""
        if points.shape[1] == 1:
            return self.diagonal(points[:, 0])[..., None, None]
        if not structure(self.kernels).has_user_code:
            return tf.stack([_evaluate(k, points, None, self.origin) for k in self.kernels])
        # A user's kernel need not broadcast over leading axes.
        each = map_fn(lambda own: self.matrix(own[None]), points)
        return tf.transpose(each, [1, 0, 2, 3])

    def between(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """K [Q, B, L, S] between B pairs of sets of points, [B, L, D] and [Q or 1, B, S, D]."""
        rows, sets = tf.shape(left)[1], tf.unstack(right) * (len(self.kernels) // right.shape[0])
        found = [self.subset([q]).blocks(tf.concat([left, own], 1)) for q, own in enumerate(sets)]
        return tf.concat(found, 0)[..., :rows, rows:]

    def _active(self, X: tf.Tensor) -> tf.Tensor:
        """The columns that the first kernel reads."""
        columns = np.arange(self.origin.shape[-1])[self.kernels[0].active_dims]
        if np.array_equal(columns, np.arange(X.shape[-1])):
            return X
        return tf.gather(X, columns, axis=-1)


class StationaryBank(KernelBank):
    """Kernels of one type that has a profile, in one batch."""

    def __init__(self, kernels: Sequence[gk.Kernel], origin: tf.Tensor) -> None:
        super().__init__(kernels, origin)
        self._profile, factor = _PROFILES[type(kernels[0])]
        ones = tf.ones_like(self._active(self.origin))
        self._variance = tf.stack([tf.reshape(value_of(k.variance), [1]) for k in kernels])
        self._weights = factor**0.5 / tf.stack([value_of(k.lengthscales) * ones for k in kernels])

    def diagonal(self, X: tf.Tensor) -> tf.Tensor:
        return self._variance * tf.ones(tf.shape(X)[:1], X.dtype)

    def matrix(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> tf.Tensor:
        return self._variance[..., None] * self._profile(self._distances(Z, X))

    def scaled_matrix(self, Z: tf.Tensor, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._variance[..., None], self._profile(self._distances(Z, X))

    def blocks(self, points: tf.Tensor) -> tf.Tensor:
        return self._variance[..., None, None] * self._profile(self._distances(points[None]))

    def _distances(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> tf.Tensor:
        left = self._active(Z - self.origin)
        right = left if X is None else self._active(X[None] - self.origin)
        categories = list(getattr(self.kernels[0], "categories", ()))
        weights = tf.reshape(self._weights, [len(self.kernels), *[1] * (len(Z.shape) - 2), -1])
        numeric = (
            weights * ~np.isin(range(weights.shape[-1]), categories) if categories else weights
        )
        distances = squared_distances(left * numeric, right * numeric)
        for column in categories:
            differ = tf.not_equal(left[..., :, None, column], right[..., None, :, column])
            distances += tf.cast(differ, Z.dtype) * tf.square(weights[..., column, None])
        return distances


class TableBank(KernelBank):
    """Default kernels that share their features, in one batch."""

    def diagonal(self, X: tf.Tensor) -> tf.Tensor:
        return self._total(self._by_term(TableStack.diagonals, X[None]))

    def matrix(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> tf.Tensor:
        return self._total(self.matrices(Z, X))

    def matrices(self, Z: tf.Tensor, X: tf.Tensor | None = None) -> list[tf.Tensor]:
        """As `matrix`, for each of the kernels' terms. One kernel that all share comes once."""
        return self._by_term(TableStack.matrices, Z, *([] if X is None else [X[None]]))

    def blocks(self, points: tf.Tensor) -> tf.Tensor:
        return self._of_blocks(points[None])

    def between(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return self._of_blocks(left[None], right)

    def places(self, X: tf.Tensor) -> list[tf.Tensor]:
        """See `TableStack.places`."""
        return self._by_term(TableStack.places, X[None])

    def _of_blocks(self, *given: tf.Tensor) -> tf.Tensor:
        """For points [Q or 1, B, S, D].

        oneDNN, which multiplies float32, overruns its memory when it broadcasts over batch axes
        [Q, 1]. A spare block keeps B above one.
        """
        if given[0].dtype == tf.float64:
            return self._total(self._by_term(TableStack.matrices, *given))
        padded = (tf.concat([each[:, :1], each], 1) for each in given)
        return self._total(self._by_term(TableStack.matrices, *padded))[:, 1:]

    def _total(self, terms: list[tf.Tensor]) -> tf.Tensor:
        total, Q = tf.add_n(terms), len(self.kernels)
        return total if total.shape[0] == Q else tf.concat([total] * Q, 0)

    def _by_term(
        self, method: Callable[..., list[tf.Tensor]], *given: tf.Tensor
    ) -> list[tf.Tensor]:
        inputs = list(map(self._active, given))
        first, Q = self.kernels[0], len(self.kernels)
        if Q > 1 and all(k is first for k in self.kernels) and all(X.shape[0] == 1 for X in inputs):
            return method(TableStack([first]), *inputs)
        if all(is_library_code(type(term)) for term in self.kernels[0].terms):
            return method(TableStack(self.kernels), *inputs)
        # A user's term need not broadcast over the latents.
        by_latent = [
            method(TableStack([kernel]), *(X[q % X.shape[0]][None] for X in inputs))
            for q, kernel in enumerate(self.kernels)
        ]
        return [tf.concat(parts, 0) for parts in zip(*by_latent, strict=True)]


def is_stationary(kernel: gk.Kernel) -> bool:
    """Whether a kernel is known to depend on x - x' alone."""
    if type(kernel) in (gk.Sum, gk.Product):
        return all(map(is_stationary, kernel.kernels))
    return type(kernel) in _STATIONARY


def _form(kernel: gk.Kernel) -> tuple[object, ...]:
    dims = kernel.active_dims
    columns = repr(dims) if isinstance(dims, slice) else tuple(dims)
    features = None
    if isinstance(kernel, TableKernel):
        features = id(kernel.features), *((type(term), *term.columns) for term in kernel.terms)
    return type(kernel), columns, tuple(getattr(kernel, "categories", ())), features


def _evaluate(kernel: gk.Kernel, Z: tf.Tensor, X: tf.Tensor | None, origin: tf.Tensor) -> tf.Tensor:
    if type(kernel) in (gk.Sum, gk.Product):
        parts = [_evaluate(part, Z, X, origin) for part in kernel.kernels]
        return functools.reduce(tf.add if type(kernel) is gk.Sum else tf.multiply, parts)
    if type(kernel) in _STATIONARY:
        return kernel(Z - origin, None if X is None else X - origin)
    return kernel(Z, X)

"""The default kernel: a smooth term, a linear one, and any trends and seasons."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType
from gpflow.utilities import positive

from ..storage import NUMERIC, OPTIONAL, saved
from ..transforms import value_of
from .category import CategoryMatern32
from .features import Coordinates, Features, TimeAxis
from .profiles import matern32_profile, squared_distances

# Saved models depend on this: the lengthscale of a trend, in standard deviations of its input.
# That is about the length of the record.
_RECORD = 3.5
# How far apart rows are, at first, before a season changes. Its own circle has a radius of one.
_OWN_CIRCLE, _OTHER_INPUTS = 1.0, 10.0


class Term(NamedTuple):
    """One of the kernel's terms. Those of time have a `column`, and a season has a `period`."""

    kind: str
    column: int | None = None
    period: float | None = None


@saved(features=Features, weights=NUMERIC, season_lengthscales=OPTIONAL, growth=OPTIONAL)
class TableKernel(CategoryMatern32):
    """A sum of `terms`, each of which has about unit variance over the data before its share.

    - "smooth" is a Matérn 3/2 kernel on all the inputs, with the `lengthscales`.
    - "linear" is a ridge regression on the standardised inputs.
    - A trend has three: a constant "slope", a "bend" that changes the slope slowly, and a "walk"
      that shifts the level.
    - A "season" is a Matérn 3/2 kernel on a circle. Its row of `season_lengthscales` says how it
      changes with each input, then with each season, and last with any weekend.

    With a trend, `growth` is how fast all but the linear term and the slope grow along it.

    :param weights: one for each term, in proportion to its share of the variance.
    """

    def __init__(
        self,
        features: Features,
        lengthscales: TensorType,
        weights: TensorType | None = None,
        variance: TensorType = 1.0,
        **kwargs: Any,
    ) -> None:
        categories = np.flatnonzero(features.labels).tolist()
        super().__init__(categories, lengthscales, variance, **kwargs)
        self.features = features
        weights = np.ones(len(self.terms)) if weights is None else weights
        self.weights = gpflow.Parameter(weights, transform=positive())
        self.season_lengthscales = self.growth = None
        if features.seasons:
            usual = usual_season_lengthscales(features)
            self.season_lengthscales = gpflow.Parameter(usual, transform=positive())
        if features.trends:
            self.growth = gpflow.Parameter(0.0)

    @property
    def terms(self) -> list[Term]:
        return terms_of(self.features)

    @property
    def shares(self) -> tf.Tensor:
        """Each term's share of the variance."""
        weights = value_of(self.weights)
        return weights / tf.reduce_sum(weights)

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        X, stack = tf.convert_to_tensor(X), TableStack([self])
        if X2 is None:
            return stack.matrix(X[None])[0]
        left, right = (tf.reshape(each, [1, -1, len(self.features.labels)]) for each in (X, X2))
        shape = tf.concat([tf.shape(X)[:-1], tf.shape(X2)[:-1]], 0)
        return tf.reshape(stack.matrix(left, right), shape)

    def K_diag(self, X: TensorType) -> tf.Tensor:
        return TableStack([self]).diagonal(tf.convert_to_tensor(X)[None])[0]


def table_kernels(kernel: gpflow.kernels.Kernel) -> list[TableKernel]:
    """The distinct default kernels among a kernel's latents."""
    every = getattr(kernel, "latent_kernels", [kernel])
    return list({id(each): each for each in every if isinstance(each, TableKernel)}.values())


def time_axes(kernel: gpflow.kernels.Kernel, width: int) -> dict[int, TimeAxis]:
    """The axes of the first default kernel, by their positions among X's `width` columns."""
    return {
        int(np.arange(width)[each.active_dims][axis.column]): axis
        for each in table_kernels(kernel)[:1]
        for axis in each.features.axes
    }


def terms_of(features: Features) -> list[Term]:
    found = [Term("smooth")] + [Term("linear")] * bool(features.linear)
    found += [Term(kind, d) for d in features.trends for kind in ("slope", "bend", "walk")]
    return found + [Term("season", *season) for season in features.seasons]


def usual_season_lengthscales(features: Features) -> np.ndarray:
    """Those of seasons that hardly change. They have no units."""
    S, D = len(features.seasons), len(features.labels)
    lengthscales = np.full((S, features.seasonal_owners.max() + 1), _OTHER_INPUTS * math.sqrt(D))
    lengthscales[np.arange(S), D + np.arange(S)] = _OWN_CIRCLE
    return lengthscales


class TableStack:
    """Q kernels that share their features, evaluated together.

    Inputs are [Q or 1, ..., N, D], and hold the active columns alone.
    """

    def __init__(self, kernels: Sequence[TableKernel]) -> None:
        self._kernels, self._features = kernels, kernels[0].features

    def matrix(self, left: tf.Tensor, right: tf.Tensor | None = None) -> tf.Tensor:
        return tf.add_n(self.matrices(left, right))

    def matrices(self, left: tf.Tensor, right: tf.Tensor | None = None) -> list[tf.Tensor]:
        """Each term's covariance [Q, ..., M, N]."""
        features, rank = self._features, left.shape.rank
        a = features(left)
        b = a if right is None else features(right)
        variances = iter(tf.unstack(self._variances(rank)[..., None], axis=-2))

        def matern(u: tf.Tensor, v: tf.Tensor, inverse: tf.Tensor) -> tf.Tensor:
            return matern32_profile(squared_distances(u * inverse, v * inverse))

        inverse = math.sqrt(3) * features.scales / self._stacked("lengthscales", rank)
        inverse = tf.gather(inverse, features.smooth_owners, axis=-1)
        size = self._size(a) * tf.linalg.matrix_transpose(self._size(b))
        found = [next(variances) * size * matern(a.smooth, b.smooth, inverse)]
        if features.linear:
            found.append(tf.matmul(next(variances) * a.linear, b.linear, transpose_b=True))
        for k in range(len(features.trends)):
            s, t = a.times[..., :, None, k], b.times[..., None, :, k]
            gap = tf.abs(s - t) / _RECORD
            trend = s * t, size * matern32_profile(3.0 * tf.square(gap)), size * tf.exp(-gap)
            found += [next(variances) * each for each in trend]
        if features.seasons:
            inverses = math.sqrt(3) / self._stacked("season_lengthscales", rank + 1)
            for inverse in tf.unstack(
                tf.gather(inverses, features.seasonal_owners, axis=-1), axis=-2
            ):
                found.append(next(variances) * size * matern(a.seasonal, b.seasonal, inverse))
        return found

    def diagonal(self, X: tf.Tensor) -> tf.Tensor:
        """k(x, x), as [Q, ..., N]."""
        return tf.add_n(self.diagonals(X))

    def diagonals(self, X: tf.Tensor) -> list[tf.Tensor]:
        features, at = self._features, self._features(X)
        square = tf.square(self._size(at)[..., 0]) * tf.ones_like(X[..., 0])
        found = [square] + [tf.reduce_sum(tf.square(at.linear), -1)] * bool(features.linear)
        for k in range(len(features.trends)):
            found += [tf.square(at.times[..., k]), square, square]
        found += [square] * len(features.seasons)
        variances = tf.unstack(self._variances(X.shape.rank), axis=-1)
        return [variance * each for variance, each in zip(variances, found, strict=True)]

    def _variances(self, rank: int) -> tf.Tensor:
        weights = self._stacked("weights", rank)
        return self._stacked("variance", rank) * weights / tf.reduce_sum(weights, -1, keepdims=True)

    def _size(self, at: Coordinates) -> tf.Tensor:
        """[Q, ..., N, 1]. It is one in mid record, and grows no faster than a line."""
        if self._kernels[0].growth is None:
            return tf.ones([1] * at.times.shape.rank, at.times.dtype)
        growth = self._stacked("growth", at.times.shape.rank)
        return tf.nn.softplus(math.log(math.e - 1) + growth * at.times[..., :1])

    def _stacked(self, name: str, rank: int) -> tf.Tensor:
        """A parameter of every kernel, with axes of length one after the first, up to `rank`."""
        values = tf.stack([value_of(getattr(kernel, name)) for kernel in self._kernels])
        return tf.reshape(
            values, [values.shape[0], *[1] * (rank - values.shape.rank), *values.shape[1:]]
        )

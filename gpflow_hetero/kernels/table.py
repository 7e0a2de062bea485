"""The default kernel, which is a sum of terms."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType
from gpflow.utilities import positive

from ..deviations import Deviations
from ..storage import NUMERIC, OPTIONAL, saved
from ..structure import is_library_code
from ..transforms import is_free, value_of
from .category import CategoryMatern32
from .features import Coordinates, Features, TimeAxis
from .linear import Linear
from .profiles import log_cauchy
from .season import Season
from .smooth import Smooth
from .term import EventTerm, Term
from .trend import Bend, Slope, Walk

_POOLING = 5.0
_USUAL_SQUARE = 2.0  # Of a lengthscale, in standard deviations, for each input that there is.


@saved(features=Features, terms=[Term], weights=NUMERIC, growth=OPTIONAL)
class TableKernel(CategoryMatern32):
    """A sum of `terms`, each of which has about unit variance over the data before its share.

    With a trend, `growth` is how fast all but the linear term and the slope grow along it.

    :param weights: one for each term, in proportion to its share of the variance.
    :param terms: by default a smooth term, and those that the features have coordinates for.
    """

    def __init__(
        self,
        features: Features,
        lengthscales: TensorType,
        weights: TensorType | None = None,
        variance: TensorType = 1.0,
        terms: Sequence[Term] | None = None,
        **kwargs: Any,
    ) -> None:
        categories = np.flatnonzero(features.labels).tolist()
        super().__init__(categories, lengthscales, variance, **kwargs)
        self.features = features
        self.terms = list(terms or usual_terms(features.axes, bool(features.linear)))
        for term in self.terms:
            term.start(features)
        weights = np.ones(len(self.terms)) if weights is None else weights
        self.weights = gpflow.Parameter(weights, transform=positive())
        self.growth = gpflow.Parameter(0.0) if features.trends else None

    @property
    def shares(self) -> tf.Tensor:
        """Each term's share of the variance."""
        weights = value_of(self.weights)
        return weights / tf.reduce_sum(weights)

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        X, stack = tf.convert_to_tensor(X), TableStack([self])
        if X2 is None:
            return tf.add_n(stack.matrices(X[None]))[0]
        left, right = (tf.reshape(each, [1, -1, len(self.features.labels)]) for each in (X, X2))
        shape = tf.concat([tf.shape(X)[:-1], tf.shape(X2)[:-1]], 0)
        return tf.reshape(tf.add_n(stack.matrices(left, right)), shape)

    def K_diag(self, X: TensorType) -> tf.Tensor:
        return tf.add_n(TableStack([self]).diagonals(tf.convert_to_tensor(X)[None]))[0]

    def rows_of_events(self, X: np.ndarray) -> np.ndarray:
        """The last of the rows X that each of the terms' events touches.

        :meta private:
        """
        terms = [term for term in self.terms if isinstance(term, EventTerm) and term.events]
        found = [np.zeros(0, int)]
        for term in terms:
            own: np.ndarray = X[:, self.active_dims].astype(gpflow.default_float())
            latest = np.unique(-own[:, term.columns[0]], return_index=True)[1]
            effects = term.effects(Coordinates(self.features, tf.constant(own[latest]), None))
            found.append(latest[np.argmax(effects, axis=0)])
        return np.concatenate(found)

    def check_terms(self, row: np.ndarray) -> None:
        """Try the user's terms on copies of one row, in the active columns.

        :meta private:
        """
        inputs = (tf.constant(np.tile(row, (1, n, 1)), self.weights.dtype) for n in (3, 5))
        left, right = (Coordinates(self.features, X, self.lengthscales) for X in inputs)
        for term in (term for term in self.terms if not is_library_code(type(term))):
            wanted = f"{type(term).__name__}.covariance must give [..., left rows, right rows]"
            try:
                shape = term.covariance(term.coordinates(left), term.coordinates(right)).shape
            except (ValueError, tf.errors.InvalidArgumentError) as error:
                raise ValueError(f"{wanted}, but it raised: {error}") from error
            if shape != (1, 3, 5):
                raise ValueError(f"{wanted}. For [1, 3, K] and [1, 5, K], it gave {list(shape)}.")

    def deviations(self) -> list[Deviations]:
        """:meta private:"""
        features = self.features
        found = [each for term in self.terms for each in term.deviations(features)]
        if features.learnt is None:
            return found
        usual = tf.math.log(features.scales * math.sqrt(_USUAL_SQUARE * len(features.labels)))
        return [Deviations(self.lengthscales, usual), *found, *features.learnt.deviations()]

    def default_log_prior(self) -> Any:
        """That of the parameters which are trained, and have no prior of their own.

        :meta private:
        """
        features = self.features
        total = sum(term.log_prior(features) for term in self.terms)
        if is_free(self.weights):
            kept = tf.gather(self.shares, np.flatnonzero([not t.may_vanish for t in self.terms]))
            total += 0.5 * tf.reduce_sum(tf.math.log(kept))  # Jeffreys's, on the log scale.
        if is_free(self.lengthscales) and features.learnt is None:
            # Each lengthscale is drawn towards all the others, and towards one usual value.
            logs = tf.math.log(value_of(self.lengthscales) / features.scales)
            logs = tf.concat([logs, [0.5 * math.log(_USUAL_SQUARE * len(features.labels))]], 0)
            total += _POOLING * log_cauchy(logs[:, None] - logs) / (2 * logs.shape[0])
        if is_free(self.growth):
            total -= tf.square(value_of(self.growth))
        return total


def usual_terms(axes: Sequence[TimeAxis], linear: bool) -> list[Term]:
    terms: list[Term] = [Smooth(), Linear()] if linear else [Smooth()]
    return terms + time_terms(axes)


def time_terms(axes: Sequence[TimeAxis]) -> list[Term]:
    terms: list[Term] = [
        kind(axis.column) for axis in axes if axis.trend for kind in (Slope, Bend, Walk)
    ]
    return terms + [Season(axis.column, period) for axis in axes for period in axis.periods]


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


class TableStack:
    """Q kernels that share their features, evaluated together.

    Inputs are [Q or 1, ..., N, D], and hold the active columns alone. For Q above one, the terms
    must broadcast over a leading axis of their parameters, as this package's do.
    """

    def __init__(self, kernels: Sequence[TableKernel]) -> None:
        self._kernels, self._features = kernels, kernels[0].features

    def matrices(self, left: tf.Tensor, right: tf.Tensor | None = None) -> list[tf.Tensor]:
        """Each term's covariance [Q, ..., M, N]."""
        a = self._coordinates(left)
        b = a if right is None else self._coordinates(right)
        size, found = self._size(a) * tf.linalg.matrix_transpose(self._size(b)), []
        for term, variance in self._terms(left.shape.rank):
            scale, points = variance[..., None], term.coordinates(a)
            others = points if right is None else term.coordinates(b)
            found.append(
                term.scaled_covariance(scale * size if term.grows else scale, points, others)
            )
        return found

    def diagonals(self, X: tf.Tensor) -> list[tf.Tensor]:
        """Each term's k(x, x), as [Q, ..., N]."""
        rows, ones = self._coordinates(X), tf.ones_like(X[..., 0])
        square = tf.square(self._size(rows)[..., 0]) * ones
        return [
            variance * (square if term.grows else ones) * term.variance(term.coordinates(rows))
            for term, variance in self._terms(X.shape.rank)
        ]

    def places(self, X: tf.Tensor) -> list[tf.Tensor]:
        """The coordinates [Q, ..., N, K] of each local term, weighed by its variance."""
        rows, terms = self._coordinates(X), self._terms(X.shape.rank)
        return [
            tf.sqrt(v[..., None]) * term.coordinates(rows) for term, v in terms if term.is_local
        ]

    def _coordinates(self, X: tf.Tensor) -> Coordinates:
        return Coordinates(self._features, X, _stacked(self._kernels, "lengthscales", X.shape.rank))

    def _terms(self, rank: int) -> Iterator[tuple[Term, tf.Tensor]]:
        """Each term with the parameters of all Q kernels, and its variance [Q, ..., 1]."""
        weights, total = (_stacked(self._kernels, name, rank) for name in ("weights", "variance"))
        variances = tf.unstack(total * weights / tf.reduce_sum(weights, -1, keepdims=True), axis=-1)
        for variance, term, *others in zip(
            variances, *(k.terms for k in self._kernels), strict=True
        ):
            if others:
                own = [name for name, value in vars(term).items() if tf.is_tensor(value)]
                stacks = {name: _stacked([term, *others], name, rank) for name in own}
                term = copy.copy(term)
                vars(term).update(stacks)
            yield term, variance

    def _size(self, rows: Coordinates) -> tf.Tensor:
        """[Q, ..., N, 1]. It is one in mid record, and grows no faster than a line."""
        rank = rows.X.shape.rank
        if self._kernels[0].growth is None:
            return tf.ones([1] * rank, rows.X.dtype)
        time = rows.elapsed(self._features.trends[0])
        return tf.nn.softplus(math.log(math.e - 1) + _stacked(self._kernels, "growth", rank) * time)


def _stacked(owners: Sequence[Any], name: str, rank: int) -> tf.Tensor:
    """A parameter of each owner, with axes of length one after the first, up to `rank`."""
    values = tf.stack([value_of(getattr(owner, name)) for owner in owners])
    return tf.reshape(values, [len(owners), *[1] * (rank - values.shape.rank), *values.shape[1:]])

"""Predictions at rows that have missing inputs, as a mixture over ways of filling them in."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gpflow.base import MeanAndVariance

from ..memory import require_room_for_draws
from .gaps import FILLINGS, InputDistribution
from .marginals import Marginals
from .points import first_and_repeats
from .predict import Predictor
from .tensors import complete


def has_gaps(X: Any) -> bool:
    """The values of a traced tensor are not known, so it counts as complete."""
    values = tf.get_static_value(X)
    return values is not None and bool(np.isnan(values).any())


def typical_rows(X: tf.Tensor, inputs: InputDistribution, labels: Sequence[int]) -> tf.Tensor:
    """X [N, D], with the mean of each gap's fillings, or their mode in the columns `labels`."""
    rows, fillings = _fillings(X, inputs)
    own = tf.gather(fillings, tf.constant(labels, tf.int32), axis=2)
    votes = tf.reduce_sum(tf.cast(own[:, None] == own, X.dtype), 1)
    modes = tf.reduce_max(tf.where(votes == tf.reduce_max(votes, 0), own, own.dtype.min), 0)
    order = np.arange(X.shape[1])
    order[list(labels)] = X.shape[1] + np.arange(len(labels))
    found = tf.gather(tf.concat([tf.reduce_mean(fillings, 0), modes], 1), order, axis=1)
    return tf.where(tf.math.is_nan(X), _with_rows(X, rows, found), X)


class MixturePredictor:
    """A `Predictor` for an X that may hold NaN. Each row's mixture is matched by a Gaussian."""

    def __init__(self, predictor: Predictor, inputs: InputDistribution) -> None:
        self._predictor, self._inputs = predictor, inputs

    def marginals(self, X: tf.Tensor) -> Marginals:
        rows, fillings = _fillings(X, self._inputs)
        N, (flat, repeats) = tf.shape(X)[0], _distinct(fillings)
        f = self._predictor.marginals(tf.concat([_with_rows(X, rows, fillings[0]), flat], 0))
        J, Q = f.W.shape
        means = tf.gather(f.mean, N + repeats)
        variance = tf.reduce_mean(tf.gather(f.latent_variance, N + repeats), 0)
        mean = tf.reduce_mean(means, 0)
        spread = tf.transpose(means - mean, [1, 2, 0]) / FILLINGS**0.5
        return Marginals(
            tf.ensure_shape(_with_rows(f.mean[:N], rows, mean), [X.shape[0], J]),
            tf.ensure_shape(_with_rows(f.latent_variance[:N], rows, variance), [X.shape[0], Q]),
            f.W,
            tf.scatter_nd(rows[:, None], spread, [N, J, FILLINGS]),
        )

    def moments(self, X: tf.Tensor, full_cov: bool, full_output_cov: bool) -> MeanAndVariance:
        if X.shape.rank == 2 and not full_cov:
            return self.marginals(X).moments(full_output_cov)
        if not has_gaps(X):
            return self._predictor.moments(complete(X), full_cov, full_output_cov)
        if X.shape.rank > 2:
            parts = [self.moments(rows, full_cov, full_output_cov) for rows in _unstacked(X)]
            return tuple(map(tf.stack, zip(*parts, strict=True)))

        f, (rows, fillings) = self.marginals(X), _fillings(X, self._inputs)
        shuffled = np.random.default_rng(0).random(fillings.shape[:2])
        cov = sum(
            self._predictor.moments(_with_rows(X, rows, filling), True, full_output_cov)[1]
            / FILLINGS
            for filling in _in_order_of(shuffled, fillings)
        )
        between = tf.matmul(f.spread, f.spread, transpose_b=True)
        axes = "njk,nm->njmk" if full_output_cov else "njj,nm->jnm"
        return f.mean, cov + tf.einsum(axes, between, tf.eye(len(X), dtype=X.dtype))

    def sample(
        self, X: tf.Tensor, count: int, normal: Callable[[list[Any]], tf.Tensor], joint_rows: bool
    ) -> tf.Tensor:
        if not has_gaps(X):
            return self._predictor.sample(complete(X), count, normal, joint_rows)
        if X.shape.rank > 2:
            parts = [self.sample(rows, count, normal, joint_rows) for rows in _unstacked(X)]
            return tf.stack(parts)
        require_room_for_draws(count, len(X), self._predictor.W.shape[0])
        rows, fillings = _fillings(X, self._inputs)
        chosen = _in_order_of(normal(list(fillings.shape[:2])), fillings)[: max(count, 1)]
        share, filled = -(-count // len(chosen)), (_with_rows(X, rows, each) for each in chosen)
        draws = [self._predictor.sample(each, share, normal, joint_rows) for each in filled]
        return tf.reshape(tf.stack(draws, 1), [-1, *draws[0].shape[1:]])[:count]


def _fillings(X: tf.Tensor, inputs: InputDistribution) -> tuple[tf.Tensor, tf.Tensor]:
    """The positions [R] of the rows that have gaps, and their fillings [FILLINGS, R, D]."""
    # Known values give known shapes, even in a graph.
    values = tf.get_static_value(X)
    if values is not None:
        rows = tf.constant(np.flatnonzero(np.isnan(values).any(axis=1)), tf.int32)
        return rows, tf.ensure_shape(
            inputs.fillings(tf.gather(X, rows)), [FILLINGS, *rows.shape, X.shape[1]]
        )
    rows = tf.cast(tf.where(tf.reduce_any(tf.math.is_nan(X), 1))[:, 0], tf.int32)
    own = tf.gather(X, rows)
    fillings = tf.cond(
        tf.size(rows) > 0,
        lambda: inputs.fillings(own),
        lambda: tf.tile(own[None], [FILLINGS, 1, 1]),
    )
    return rows, tf.ensure_shape(fillings, [FILLINGS, None, X.shape[1]])


def _distinct(fillings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The fillings as a matrix, and the place [FILLINGS, R] of each in that.

    A missing label has few different fillings, so known values are predicted only once for a row.
    """
    flat, shape = tf.reshape(fillings, [-1, fillings.shape[-1]]), tf.shape(fillings)[:2]
    if not tf.executing_eagerly():
        return flat, tf.reshape(tf.range(tf.shape(flat)[0]), shape)
    owners = np.tile(np.arange(fillings.shape[1]), FILLINGS)
    first, repeats = first_and_repeats(np.column_stack([flat, owners]))
    return tf.gather(flat, first), tf.reshape(repeats.astype(np.int32), shape)


def _with_rows(whole: tf.Tensor, rows: tf.Tensor, values: Any) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(whole, rows[:, None], values)


def _unstacked(X: tf.Tensor) -> list[tf.Tensor]:
    return list(map(tf.constant, tf.get_static_value(X)))


def _in_order_of(keys: Any, fillings: tf.Tensor) -> list[tf.Tensor]:
    """Each row's fillings in an order of its own, since the rows' gaps are independent."""
    order = tf.argsort(tf.transpose(keys), axis=1)
    return tf.unstack(tf.gather(tf.transpose(fillings, [1, 0, 2]), order, batch_dims=1), axis=1)

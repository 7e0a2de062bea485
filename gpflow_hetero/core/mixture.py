"""Predictions at rows that have missing inputs, as a mixture over ways of filling them in."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from gpflow.base import MeanAndVariance

from ..memory import require_room_for_draws
from .gaps import FILLINGS, InputDistribution
from .marginals import Marginals
from .points import first_and_repeats
from .predict import Predictor


def has_gaps(X: Any) -> bool:
    """The values of a traced tensor are not known, so it counts as complete."""
    values = tf.get_static_value(X)
    return values is not None and bool(np.isnan(values).any())


class MixturePredictor:
    """A `Predictor` for an X that holds NaN. Each row's mixture is matched by a Gaussian."""

    def __init__(self, predictor: Predictor, inputs: InputDistribution) -> None:
        self._predictor, self._inputs = predictor, inputs

    def marginals(self, X: tf.Tensor) -> Marginals:
        rows, fillings = self._fillings(X)
        f = self._predictor.marginals(_with_rows(X, rows, fillings[0]))
        # A missing label has only a few different fillings.
        flat = np.concatenate(fillings)
        first, repeats = first_and_repeats(flat)
        each = self._predictor.marginals(tf.constant(flat[first]))
        means, variances = (tf.gather(part, repeats.reshape(FILLINGS, -1)) for part in each[:2])
        mean = tf.reduce_mean(means, 0)
        spread = tf.transpose(means - mean, [1, 2, 0]) / FILLINGS**0.5
        return Marginals(
            _with_rows(f.mean, rows, mean),
            _with_rows(f.latent_variance, rows, tf.reduce_mean(variances, 0)),
            f.W,
            tf.scatter_nd(rows[:, None], spread, [X.shape[0], f.W.shape[0], FILLINGS]),
        )

    def moments(self, X: tf.Tensor, full_cov: bool, full_output_cov: bool) -> MeanAndVariance:
        if X.shape.rank > 2:
            parts = [self.moments(rows, full_cov, full_output_cov) for rows in _unstacked(X)]
            return tuple(map(tf.stack, zip(*parts, strict=True)))
        if not has_gaps(X):
            return self._predictor.moments(X, full_cov, full_output_cov)
        f = self.marginals(X)
        if not full_cov:
            return f.moments(full_output_cov)

        rows, fillings = self._fillings(X)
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
        if X.shape.rank > 2:
            parts = [self.sample(rows, count, normal, joint_rows) for rows in _unstacked(X)]
            return tf.stack(parts)
        if not has_gaps(X):
            return self._predictor.sample(X, count, normal, joint_rows)
        require_room_for_draws(count, len(X), self._predictor.W.shape[0])
        rows, fillings = self._fillings(X)
        chosen = _in_order_of(normal(list(fillings.shape[:2])), fillings)[: max(count, 1)]
        share, filled = -(-count // len(chosen)), (_with_rows(X, rows, each) for each in chosen)
        draws = [self._predictor.sample(each, share, normal, joint_rows) for each in filled]
        return tf.reshape(tf.stack(draws, 1), [-1, *draws[0].shape[1:]])[:count]

    def _fillings(self, X: tf.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The positions [R] of the rows that have gaps, and their fillings [FILLINGS, R, D]."""
        values = tf.get_static_value(X)
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        return rows, self._inputs.spread(values[rows])


def _with_rows(whole: tf.Tensor, rows: np.ndarray, values: Any) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(whole, rows[:, None], values)


def _unstacked(X: tf.Tensor) -> list[tf.Tensor]:
    return list(map(tf.constant, tf.get_static_value(X)))


def _in_order_of(keys: Any, fillings: np.ndarray) -> list[tf.Tensor]:
    """Each row's fillings in an order of its own, since the rows' gaps are independent."""
    order = tf.argsort(tf.transpose(keys), axis=1)
    return tf.unstack(tf.gather(fillings.transpose(1, 0, 2), order, batch_dims=1), axis=1)

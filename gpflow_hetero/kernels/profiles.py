"""Stationary kernels as functions of the squared distance, for several latents at once."""

from collections.abc import Callable

import tensorflow as tf

_Profile = tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]


# Each profile maps the squared distance s to a correlation. Their slopes reuse the exponential,
# which halves the work of automatic differentiation and needs no care at s = 0.
@tf.custom_gradient
def squared_exponential_profile(s: tf.Tensor) -> _Profile:
    value = tf.exp(-s)
    return value, lambda upstream: -upstream * value


@tf.custom_gradient
def matern32_profile(s: tf.Tensor) -> _Profile:
    r = tf.sqrt(tf.nn.relu(s))
    decay = tf.exp(-r)
    return (1.0 + r) * decay, lambda upstream: -0.5 * upstream * decay


@tf.custom_gradient
def matern52_profile(s: tf.Tensor) -> _Profile:
    r = tf.sqrt(tf.nn.relu(s))
    decay = tf.exp(-r)
    first_terms = (1.0 + r) * decay
    return first_terms + s * decay / 3.0, lambda upstream: upstream * first_terms / -6.0


def squared_distances(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Between points [..., M, D] and [..., N, D], as [..., M, N].

    This is |z|² + |x|² - 2 z·x as one product, which saves three passes over the result.
    """
    z2, x2 = (tf.reduce_sum(tf.square(each), -1, keepdims=True) for each in (left, right))
    return tf.matmul(
        tf.concat([-2.0 * left, z2, tf.ones_like(z2)], -1),
        tf.concat([right, tf.ones_like(x2), x2], -1),
        transpose_b=True,
    )


def log_cauchy(values: tf.Tensor) -> tf.Tensor:
    """The summed log density of standard Cauchy values, up to a constant."""
    return -tf.reduce_sum(tf.math.log1p(tf.square(values)))


def matern12_between(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """A walk's correlation [..., M, N] at times [..., M, 1] and [..., N, 1], in lengthscales."""
    return tf.exp(-tf.abs(left - tf.linalg.matrix_transpose(right)))

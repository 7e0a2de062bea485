"""The logarithms of tail probabilities, differentiable, and finite however far out they lie.

A tail includes its end: it is P(Y ≥ y) if `upper`, and otherwise P(Y ≤ y).
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from .arrays import as_tensor

# Below this, TensorFlow's functions near underflow, and a few terms of a fraction are exact.
_SMALLEST, _TERMS = 1e-250, 8
_STEP = 1e-4  # Of the central differences in the logarithm of a shape.


def normal(z: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of the standard normal."""
    return tfp.distributions.Normal(as_tensor(0.0), as_tensor(1.0)).log_cdf(-z if upper else z)


def student(t: tf.Tensor, df: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of Student's t."""
    t = -t if upper else t
    size = tf.where(t < 0.0, -t, t)
    size += tf.stop_gradient(tf.maximum(1e-12 - size, 0.0))
    logit = tf.math.log(df) - 2.0 * tf.math.log(size)
    outer = beta(0.5 * df, as_tensor(0.5), logit, upper=False) - np.log(2.0)
    return tf.where(t < 0.0, outer, tf.math.log1p(-tf.exp(outer)))


def exponential(log_x: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of the standard exponential at x."""
    if upper:
        return -bounded_exp(log_x)
    # Further down, log(1 − exp(−x)) is log x to within rounding.
    near = tf.maximum(log_x, -40.0)
    return tf.math.log(-tf.math.expm1(-bounded_exp(near))) + (log_x - near)


def gamma(shape: tf.Tensor, log_x: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail at x of the Gamma distribution whose rate is one."""

    def log_density(a: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        return a * u - tf.exp(u) - tf.math.lgamma(a)

    def log_tail(a: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        x = tf.exp(u)
        if upper:
            direct, fraction = tf.math.igammac(a, x), _upper_gamma_fraction(a, x)
        else:
            direct, fraction = tf.math.igamma(a, x), _lower_fraction(a, 0.0 * x, x, x)
        return _log_of(direct, log_density(a, u) - tf.math.log(fraction))

    return _differentiable(log_tail, log_density, [shape], log_x, upper)


def beta(a: tf.Tensor, b: tf.Tensor, logit: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of Beta(a, b) at sigmoid(`logit`)."""
    if upper:
        return beta(b, a, -logit, upper=False)

    def log_density(a: tf.Tensor, b: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        normaliser = tf.math.lgamma(a + b) - tf.math.lgamma(a) - tf.math.lgamma(b)
        return normaliser - a * tf.nn.softplus(-u) - b * tf.nn.softplus(u)

    def log_tail(a: tf.Tensor, b: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        x = tf.sigmoid(u)
        fraction = _lower_fraction(a, x, (a + b) * x, b * x)
        return _log_of(tf.math.betainc(a, b, x), log_density(a, b, u) - tf.math.log(fraction))

    return _differentiable(log_tail, log_density, [a, b], logit, upper=False)


def poisson(y: tf.Tensor, log_rate: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of Poisson counts."""
    if upper:
        return _certain_at_zero(y, lambda y: gamma(y, log_rate, upper=False))
    return gamma(y + 1.0, log_rate, upper=True)


def negative_binomial(y: tf.Tensor, size: tf.Tensor, logit: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of the successes before `size` failures, where `logit` is that of a success."""
    if upper:
        return _certain_at_zero(y, lambda y: beta(y, size, logit, upper=False))
    return beta(y + 1.0, size, logit, upper=True)


def binomial(y: tf.Tensor, trials: tf.Tensor, logit: tf.Tensor, upper: bool) -> tf.Tensor:
    """A tail of the successes in some trials, of which there are at least y."""
    if not upper:
        return binomial(trials - y, trials, -logit, upper=True)
    return _certain_at_zero(y, lambda k: beta(k, trials - y + 1.0, logit, upper=False))


def bounded_exp(x: tf.Tensor) -> tf.Tensor:
    """exp x, continued along its tangent where it would come near overflow."""
    limit = 0.5 * float(np.log(x.dtype.max))
    return tf.exp(tf.minimum(x, limit)) * (1.0 + tf.nn.relu(x - limit))


def log_add_exp(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """log(exp a + exp b), where b may be hugely negative."""
    return a + tf.nn.softplus(b - a)


def _certain_at_zero(y: tf.Tensor, at_least: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    return tf.where(y > 0.0, at_least(tf.maximum(y, 1.0)), as_tensor(0.0))


def _log_of(direct: tf.Tensor, far: tf.Tensor) -> tf.Tensor:
    return tf.where(direct > _SMALLEST, tf.math.log(direct), far)


def _differentiable(
    log_tail: Callable[..., tf.Tensor],
    log_density: Callable[..., tf.Tensor],
    shapes: Sequence[tf.Tensor],
    point: tf.Tensor,
    upper: bool,
) -> tf.Tensor:
    """`log_tail(*shapes, point)` in double precision, with gradients that TensorFlow lacks.

    That by the point is the density over the tail. Those by the shapes are central differences.
    """

    @tf.custom_gradient
    def evaluate(*arguments: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        value = log_tail(*arguments)

        def by_shape(k: int) -> tf.Tensor:
            above, below = (
                log_tail(*arguments[:k], arguments[k] * np.exp(step), *arguments[k + 1 :])
                for step in (_STEP, -_STEP)
            )
            return (above - below) / (2 * _STEP * arguments[k])

        def gradients(upstream: tf.Tensor) -> list[tf.Tensor]:
            hazard = tf.exp(log_density(*arguments) - value)
            slopes = [*map(by_shape, range(len(shapes))), -hazard if upper else hazard]
            return [tf.math.multiply_no_nan(slope, upstream) for slope in slopes]

        return value, gradients

    arguments = [tf.cast(each, tf.float64) for each in (*shapes, point)]
    zeros = tf.zeros_like(sum(arguments))
    return tf.cast(evaluate(*(each + zeros for each in arguments)), point.dtype)


def _upper_gamma_fraction(a: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """xᵃ exp(−x) / Γ(a, x), by Legendre's continued fraction."""
    rest = tf.zeros_like(x)
    for k in range(_TERMS, 0, -1):
        rest = k * (k - a) / (x - a + (2 * k + 1) - rest)
    return x - a + 1.0 - rest


def _lower_fraction(a: tf.Tensor, x: tf.Tensor, odd: tf.Tensor, even: tf.Tensor) -> tf.Tensor:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), times a.

    `odd` is (a + b) x and `even` is b x. The gamma function's is its limit as b grows.
    """
    rest = tf.zeros_like(a)
    for k in range(_TERMS // 2, -1, -1):
        rest = -(a + k) * (odd + k * x) / ((a + 2 * k) * (a + 2 * k + 1) * (1.0 + rest))
        if k:
            rest = k * (even - k * x) / ((a + 2 * k - 1) * (a + 2 * k) * (1.0 + rest))
    return a * (1.0 + rest)

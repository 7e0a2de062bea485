"""Predictive densities log E p(y|f), by rules that go to where the integrand has its mass."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ..memory import in_chunks
from .arrays import as_tensor
from .quadrature import (
    Integrand,
    covariance_root,
    hermite_rule,
    padded,
    place_nodes,
    sobol_rule,
    training_rule,
    weighted_sum,
)

LOG_2PI = math.log(2 * math.pi)

Misfit = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
"""Gives y less its expected value, and the variance of that, on any scale that is near linear."""

_DROP = 18.0  # The integrand is ignored where its logarithm is this far below its peak.
_SEARCH_NODES = 15
_AGREEMENT = 1e-5


def normal_log_density(residual: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """log N(residual | 0, variance)."""
    return -0.5 * (LOG_2PI + tf.math.log(variance) + tf.square(residual) / variance)


def log_integral(
    log_g: Integrand, like: tf.Tensor, count: int, half_width: tf.Tensor = 8.0
) -> tf.Tensor:
    """log ∫ g(z) dz for a batch of integrands shaped as `like`, each with one hump.

    A coarse grid on ±`half_width` widens or zooms in until it frames the hump, and `count` even
    nodes then cover it. `log_g` takes and returns `[S, batch...]`. It needs no derivatives.
    """
    steps = _unit_grid(_SEARCH_NODES, like)
    resolution = 1e3 * np.finfo(like.dtype.as_numpy_dtype).eps

    def evaluate(z: tf.Tensor) -> tf.Tensor:
        values = log_g(z)  # Far-out nodes may overflow.
        return tf.where(tf.math.is_finite(values), values, as_tensor(-np.inf))

    def reframe(
        low: tf.Tensor, high: tf.Tensor, peak: tf.Tensor, done: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        width = high - low
        values = tf.stop_gradient(evaluate(low + width * steps))
        peak = tf.maximum(peak, tf.reduce_max(values, 0))
        inside = values >= tf.minimum(peak - _DROP, tf.reduce_max(values, 0))
        cell = 1 / (_SEARCH_NODES - 1)
        first = tf.reduce_min(tf.where(inside, steps, as_tensor(1.0)), 0) - cell
        last = tf.reduce_max(tf.where(inside, steps, as_tensor(0.0)), 0) + cell
        new_low = low + width * tf.where(inside[0], as_tensor(-2.0), first)
        new_high = low + width * tf.where(inside[-1], as_tensor(3.0), last)
        framed = ~inside[0] & ~inside[-1] & (last - first > 0.6)
        framed |= new_high - new_low < resolution * tf.abs(low)
        return tf.where(done, low, new_low), tf.where(done, high, new_high), peak, done | framed

    zero = tf.zeros_like(like)
    start = (zero - half_width, zero + half_width, zero - np.inf, zero > 0.0)
    low, high, _, _ = tf.while_loop(
        lambda low, high, peak, done: ~tf.reduce_all(done),
        reframe,
        start,
        shape_invariants=(tf.TensorShape([None] * len(like.shape)),) * 4,
        maximum_iterations=20,
    )
    low, width = tf.stop_gradient(low), tf.stop_gradient(high - low)
    values = evaluate(low + width * _unit_grid(count, like))
    return tf.reduce_logsumexp(values, 0) + tf.math.log(width / (count - 1))


def log_expect_standard(log_g: Integrand, like: tf.Tensor, count: int) -> tf.Tensor:
    """log E g(z) for z ~ N(0, 1), with the arguments of `log_integral`."""
    return log_integral(lambda z: log_g(z) - 0.5 * (LOG_2PI + tf.square(z)), like, count)


def log_expect_spike(log_g: Integrand, misfit: Misfit, like: tf.Tensor, count: int) -> tf.Tensor:
    """As `log_expect_standard`, for a g with a spike where the residual of `misfit(z)` vanishes.

    If the noise changes with z too, a coarse grid could settle where it is large and miss the
    spike. So Gauss-Newton steps locate it, and the nodes crowd around it.
    """
    centre = tf.zeros_like(like)
    offsets = as_tensor(np.reshape([-0.1, 0.0, 0.1], [3] + [1] * len(like.shape)))
    # The first steps go to the residual's root whatever the noise, which may be small only there.
    for caution in (1e-12, 1e-12, 1.0, 1.0):
        residual, variance = misfit(centre + offsets)
        slope = (residual[0] - residual[2]) / 0.2
        total = tf.square(slope) + caution * variance[1]
        centre = tf.clip_by_value(slope * (residual[1] + slope * centre) / total, -10.0, 10.0)
    width = tf.sqrt(variance[1] / total)
    found = tf.math.is_finite(centre) & (width > 0.0)
    centre = tf.stop_gradient(tf.where(found, centre, as_tensor(0.0)))
    width = tf.stop_gradient(tf.where(found, width, as_tensor(1.0)))

    def stretched(t: tf.Tensor) -> tf.Tensor:
        # Steps grow from the spike's width to 1 and no further, since a second hump may lie there.
        offset = tf.asinh(width * tf.sinh(t))
        z, slope = centre + offset, width * tf.cosh(t) / tf.cosh(offset)
        return log_g(z) - 0.5 * (LOG_2PI + tf.square(z)) + tf.math.log(slope)

    return log_integral(stretched, like, count, 8.0 + tf.abs(centre) - tf.math.log(width))


def log_expect_humps(log_g: Integrand, divide: tf.Tensor, count: int) -> tf.Tensor:
    """As `log_expect_standard`, for a g that may have a hump on each side of `divide`."""
    sides = as_tensor(np.reshape([-1.0, 1.0], [2] + [1] * len(divide.shape)))
    divide = tf.stop_gradient(tf.clip_by_value(divide, -7.0, 7.0))

    def one_side(t: tf.Tensor) -> tf.Tensor:
        # This maps the line onto a half line, and its slope dies away quickly at the end.
        u = t - tf.exp(-t)
        z = divide + sides * tf.nn.softplus(u)
        log_slope = tf.nn.softplus(-t) - tf.nn.softplus(-u)
        return log_g(z) - 0.5 * (LOG_2PI + tf.square(z)) + log_slope

    return tf.reduce_logsumexp(log_integral(one_side, sides * divide, count), 0)


def log_expect(log_g: Integrand, misfit: Misfit, mean: tf.Tensor, cov: tf.Tensor) -> tf.Tensor:
    """log E g(f) for f ~ N(mean `[N, J]`, cov), where `log_g` and `misfit` take `[..., N, J]`.

    Up to two functions are integrated adaptively. Of more, only the first is.
    """
    dim = cov.shape[-1]
    # Reversed, so that the first column moves the first function alone.
    root = covariance_root(cov[:, ::-1, ::-1])[:, ::-1, ::-1]

    def plausible(F: tf.Tensor) -> tf.Tensor:
        values = log_g(F)  # No density exceeds the largest float, but rounding errors do.
        return tf.where(values < 750.0, values, as_tensor(-np.inf))

    def along_first(origin: tf.Tensor, count: int) -> tf.Tensor:
        return log_expect_standard(
            lambda z: plausible(origin + z[..., None] * root[..., 0]), origin[..., 0], count
        )

    def second(z: tf.Tensor) -> tf.Tensor:
        return mean + z[..., None] * root[..., 1]

    def blurred_misfit(z: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        residual, variance = misfit(second(z))
        return residual, variance + tf.square(misfit(second(z) + root[..., 0])[0] - residual)

    if dim == 1:
        return along_first(mean, 128)
    if dim == 2:
        return log_expect_spike(
            lambda z: along_first(second(z), 28), blurred_misfit, mean[:, 0], 48
        )
    nodes, weights = sobol_rule(dim - 1, 256)
    origins = mean + tf.einsum("sk,njk->snj", as_tensor(nodes), root[..., 1:])
    return tf.reduce_logsumexp(along_first(origins, 28), 0) - math.log(len(weights))


def log_expect_step(log_g: Integrand, misfit: Misfit, mean: tf.Tensor, cov: tf.Tensor) -> tf.Tensor:
    """As `log_expect`, for a g that steps between 0 and 1 where the residual of `misfit` vanishes.

    The direction that crosses the step is integrated adaptively, and the others by a fixed rule.
    """
    dim, root = cov.shape[-1], covariance_root(cov)
    moves = 0.1 * tf.transpose(root, [2, 0, 1])
    slopes = tf.stop_gradient(tf.transpose(misfit(mean + moves)[0] - misfit(mean - moves)[0]))
    slopes = tf.math.divide_no_nan(slopes, tf.norm(slopes, axis=1, keepdims=True))
    slopes = tf.where(tf.math.is_finite(slopes), slopes, as_tensor(0.0))
    # A reflection turns the first axis onto that direction.
    mirror = tf.where(slopes[:, :1] < 0.0, -slopes, slopes) + as_tensor(np.eye(dim)[0])
    mirror = tf.math.l2_normalize(mirror, 1)
    root -= 2.0 * tf.linalg.matvec(root, mirror)[:, :, None] * mirror[:, None, :]

    nodes, weights = training_rule(dim - 1) if dim > 1 else (np.zeros((1, 1)), np.ones(1))
    origins = place_nodes(np.pad(nodes, ((0, 0), (1, 0)))[:, :dim], mean, root)

    def along(z: tf.Tensor) -> tf.Tensor:
        return origins + z[..., None] * root[..., 0]

    values = log_expect_spike(
        lambda z: log_g(along(z)), lambda z: misfit(along(z)), origins[..., 0], 64
    )
    peak = tf.stop_gradient(tf.maximum(tf.reduce_max(values, 0), values.dtype.min))
    return peak + tf.math.log(weighted_sum(weights, tf.exp(values - peak)))


def log_expect_if_easy(
    log_density: Callable[..., tf.Tensor], otherwise: Callable[..., tf.Tensor], *rows: tf.Tensor
) -> tf.Tensor:
    """log E p(y|f) for `rows` = X, mean, cov, y: by fixed rules wherever two of them agree."""

    def by_two_rules(X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        root, estimates = covariance_root(cov), []
        for nodes, weights in (hermite_rule(2, 9), hermite_rule(2, 12)):
            terms = log_density(X, place_nodes(nodes, mean, root), y)
            estimates.append(tf.reduce_logsumexp(terms + as_tensor(np.log(weights)[:, None]), 0))
        return tf.stack(estimates, 1)

    rough, fine = tf.unstack(in_chunks(by_two_rules, 1024, *rows), 2, axis=1)
    hard = tf.where(~(tf.abs(rough - fine) < _AGREEMENT))
    if not len(hard):
        return fine
    careful = otherwise(*(tf.gather_nd(r, hard) for r in rows))
    return tf.tensor_scatter_nd_update(fine, hard, careful)


def log_poisson_normal(k: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, count: int) -> tf.Tensor:
    """log E exp(k f − exp f) for f ~ N(mean, variance), the core of Poisson and Gamma densities.

    The peak and the extent of this integrand can be computed, so it needs no search.
    """
    variance = padded(variance)
    deviation, log_variance = tf.sqrt(variance), tf.math.log(variance)
    # At the peak, u = f + log(variance) solves exp(u) + u = target.
    target = log_variance + mean + variance * k
    u = tf.where(target < 1.0, target, tf.math.log(tf.maximum(target, 1.0)))
    for _ in range(5):
        curvature = tf.exp(u)
        u -= (curvature + u - target) / (curvature + 1.0)
    peak, curvature = u - log_variance, tf.exp(u)
    rate = tf.exp(peak)

    # At t deviations from the peak, the logarithm has dropped by t²/2 + rate (eˢ − 1 − s), with
    # s = deviation · t. Bounds on that bracket give the two ends.
    ratio = _DROP / tf.maximum(rate, 1e-30)
    right = tf.minimum(
        tf.sqrt(2 * _DROP / (1.0 + curvature)),
        tf.math.log1p(ratio + tf.sqrt(2.0 * ratio)) / deviation,
    )
    left = math.sqrt(2 * _DROP)
    for _ in range(4):
        left = tf.sqrt(_DROP / (0.5 + curvature / (2.0 + deviation * left)))
    left, width = tf.stop_gradient(left), tf.stop_gradient(left + right)
    t = width * _unit_grid(count, width) - left
    s = deviation * t
    mass = tf.reduce_sum(tf.exp(-0.5 * tf.square(t) - rate * (tf.math.expm1(s) - s)), 0)
    # Two forms of the peak's distance from the mean, each stable where the other is not.
    shift = tf.where(curvature > 1.0, (peak - mean) / deviation, deviation * (k - rate))
    height = k * peak - rate - 0.5 * (tf.square(shift) + LOG_2PI)
    return height + tf.math.log(mass * width / (count - 1))


def log_student_normal(residual: tf.Tensor, variance: tf.Tensor, df: tf.Tensor) -> tf.Tensor:
    """The log density of a standard Student-t plus N(0, variance), at `residual`.

    The t is a normal whose precision is Gamma(df/2, df/2). Over the log precision the integrand
    is wide, whereas over f it has a narrow hump at y and another at the mean.
    """
    half = 0.5 * df

    def log_g(u: tf.Tensor) -> tf.Tensor:
        return half * (u - tf.math.expm1(u)) + normal_log_density(residual, variance + tf.exp(-u))

    normaliser = half * (tf.math.log(half) - 1.0) - tf.math.lgamma(half)
    return normaliser + log_integral(log_g, residual, 96)


def _unit_grid(count: int, like: tf.Tensor) -> tf.Tensor:
    return as_tensor(np.linspace(0.0, 1.0, count).reshape(-1, *[1] * len(like.shape)))

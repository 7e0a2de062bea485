"""Fixed rules for expectations under a Gaussian, which may be singular.

Nodes run along the first axis, so that anything of shape `[N]` broadcasts against them.
"""

import itertools
from collections.abc import Callable
from functools import cache

import numpy as np
import tensorflow as tf
from scipy import special, stats

from .arrays import Array, as_tensor

Integrand = Callable[[tf.Tensor], tf.Tensor]
Rule = tuple[Array, Array]
"""Nodes `[S, J]` and weights `[S]` for a standard normal."""


@cache
def grid_rule(dim: int, count: int, step: float) -> Rule:
    """Evenly spaced nodes in a ball. On sigmoids they beat as many Gauss-Hermite nodes."""
    line = step * (np.arange(count) - (count - 1) / 2)
    nodes = np.array(list(itertools.product(line, repeat=dim)))
    nodes = nodes[np.linalg.norm(nodes, axis=1) < line[-1] + step / 2]
    return _standardise(nodes, np.exp(-0.5 * np.sum(nodes**2, axis=1)))


@cache
def hermite_rule(dim: int, order: int) -> Rule:
    """A product of Gauss-Hermite rules, without its negligible corners."""
    line, line_weights = special.roots_hermitenorm(order)
    index = np.array(list(itertools.product(range(order), repeat=dim)))
    weights = np.prod(line_weights[index], axis=1)
    keep = weights > 1e-8 * weights.max()
    return _standardise(line[index][keep], weights[keep])


def sobol_normals(dim: int, count: int) -> Array:
    """Quasi-random standard normal points `[count, dim]`, each at the middle of its stratum."""
    points = stats.qmc.Sobol(dim, seed=0).random(count)
    return np.asarray(special.ndtri((np.floor(points * count) + 0.5) / count))


@cache
def sobol_rule(dim: int, count: int) -> Rule:
    """Quasi-random nodes in opposite pairs, the same on every call."""
    nodes = sobol_normals(dim, count // 2)
    return _standardise(np.concatenate([nodes, -nodes]), np.ones(count))


@cache
def quintic_rule(dim: int) -> Rule:
    """2 dim² + 1 nodes that are exact for polynomials of degree five."""
    axes = np.sqrt(3.0) * np.concatenate([np.eye(dim), -np.eye(dim)])
    pairs = [a + b for a, b in itertools.combinations(axes, 2) if a @ b == 0]
    weights = np.concatenate([np.full(2 * dim, (4 - dim) / 18), np.full(len(pairs), 1 / 36)])
    return np.vstack([np.zeros(dim), axes, pairs]), np.append(1 - weights.sum(), weights)


def training_rule(dim: int) -> Rule:
    """A small rule that is symmetric in each axis, as gradients at a singular covariance need."""
    if dim == 1:
        return grid_rule(1, 24, 0.5)
    if dim <= 5:
        return hermite_rule(dim, {2: 12, 3: 6, 4: 4, 5: 3}[dim])
    return quintic_rule(dim)


def prediction_rule(dim: int) -> Rule:
    """A larger rule, with positive weights."""
    if dim == 1:
        return grid_rule(1, 161, 0.1)
    return grid_rule(2, 41, 0.3) if dim == 2 else sobol_rule(dim, 2048)


def padded(variance: tf.Tensor) -> tf.Tensor:
    """`variance` made just positive, with a gradient of one, so that its root is differentiable."""
    tiny = 1e-14 if variance.dtype == tf.float64 else 1e-6
    return variance + tf.stop_gradient(tf.maximum(tiny - variance, 0.0))


def covariance_root(cov: tf.Tensor) -> tf.Tensor:
    """A Cholesky factor of `cov [N, J, J]` whose pivots are kept positive, so it cannot fail."""
    dim = cov.shape[-1]
    relative = 1e-10 if cov.dtype == tf.float64 else 1e-5
    columns, rest = [], cov
    for j in range(dim):
        pivot = rest[:, j, j : j + 1]
        if j > 0:  # A pivot below the rounding error of its diagonal entry is noise.
            pivot += tf.stop_gradient(tf.maximum(relative * cov[:, j, j : j + 1] - pivot, 0.0))
        pivot = padded(pivot)
        column = tf.concat([tf.zeros_like(cov[:, 0, :j]), pivot, rest[:, j + 1 :, j]], axis=1)
        columns.append(column * tf.math.rsqrt(pivot))
        if j + 1 < dim:
            rest -= columns[j][:, :, None] * columns[j][:, None, :]
    return tf.stack(columns, axis=-1)


def place_nodes(nodes: Array, mean: tf.Tensor, root: tf.Tensor) -> tf.Tensor:
    """The function values `[S, N, J]` at standard normal `nodes [S, J]`."""
    return mean + tf.einsum("sk,njk->snj", as_tensor(nodes), root)


def weighted_sum(weights: Array, values: tf.Tensor) -> tf.Tensor:
    """The sum of `values [S, ...]` over its first axis."""
    return tf.reduce_sum(as_tensor(weights.reshape(-1, *[1] * (len(values.shape) - 1))) * values, 0)


def expect_scalar(
    g: Integrand, mean: tf.Tensor, variance: tf.Tensor, rule: Rule | None = None
) -> tf.Tensor:
    """E g(f) for f ~ N(mean, variance), elementwise. f must be free of units."""
    nodes, weights = rule or training_rule(1)
    z = as_tensor(nodes.reshape(-1, *[1] * len(mean.shape)))
    return weighted_sum(weights, g(mean + tf.sqrt(padded(variance)) * z))


def expect(g: Integrand, mean: tf.Tensor, cov: tf.Tensor) -> tf.Tensor:
    """E g(f) for f ~ N(mean `[N, J]`, cov `[N, J, J]`), where g takes `[S, N, J]`."""
    nodes, weights = training_rule(cov.shape[-1])
    # The factor reads one triangle only. Averaging keeps the gradient symmetric.
    root = covariance_root(0.5 * (cov + tf.linalg.matrix_transpose(cov)))
    return weighted_sum(weights, g(place_nodes(nodes, mean, root)))


def expected_exp(mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """E exp(f) for f ~ N(mean, variance)."""
    return tf.exp(mean + 0.5 * variance)


def expected_sigmoid(mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """E sigmoid(f) for f ~ N(mean, variance), by the rule for predictions."""
    return expect_scalar(tf.sigmoid, mean, variance, prediction_rule(1))


def mix_moments(
    weights: Array, means: tf.Tensor, variances: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and variance of a mixture, from those `[S, ...]` of its parts."""
    overall = weighted_sum(weights, means)
    return overall, weighted_sum(weights, variances + tf.square(means - overall))


def cross_covariance(cov: tf.Tensor) -> tf.Tensor:
    """cov(f₁, f₂), read from both triangles so that its gradient is symmetric."""
    return 0.5 * (cov[:, 0, 1] + cov[:, 1, 0])


def _standardise(nodes: Array, weights: Array) -> Rule:
    """Make a symmetric rule exact for all polynomials of degree three."""
    weights = weights / weights.sum()
    values, vectors = np.linalg.eigh(nodes.T @ (weights[:, None] * nodes))
    return nodes @ (vectors / np.sqrt(values)) @ vectors.T, weights

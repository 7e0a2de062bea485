"""The rows' expected log likelihood as a quadratic in f, and Newton steps of all latents on it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .natural import positive_part

FunctionIndices = Sequence[Sequence[int]]
Vectors = list[tf.Tensor]


class Expansion(NamedTuple):
    """Each row's slope [N, J] at f = `centre`, and its curvature in each output's functions.

    :ivar curvature: the entries of each output's block in turn, [N, pairs].
    :ivar positive: the same, without the negative eigenvalues.
    """

    centre: tf.Tensor
    slope: tf.Tensor
    curvature: tf.Tensor
    positive: tf.Tensor

    @classmethod
    def of(cls, centre: tf.Tensor, slope: tf.Tensor, by_covariances: Vectors) -> "Expansion":
        """By Price's theorem, -2 ∂E/∂Σ is also the curvature of E in the mean."""

        def flat(blocks: Any) -> tf.Tensor:
            return tf.concat([tf.reshape(b, [-1, b.shape[-1] ** 2]) for b in blocks], 1)

        blocks = [-2.0 * each for each in by_covariances]
        return cls(centre, slope, flat(blocks), flat(map(positive_part, blocks)))

    def pull(self, function_indices: FunctionIndices, move: tf.Tensor) -> tf.Tensor:
        """By how much a move [N, J] of f lowers the slope."""
        left, right = (tf.constant(side, move.dtype) for side in _pairs(tuple(function_indices)))
        return tf.matmul(self.positive * tf.matmul(move, right, transpose_b=True), left)

    def latent_curvature(self, function_indices: FunctionIndices, W: tf.Tensor) -> tf.Tensor:
        """The curvature [N, Q] along each column of W, or zero where it is negative."""
        left, right = (
            tf.matmul(tf.constant(side, W.dtype), W) for side in _pairs(tuple(function_indices))
        )
        return tf.nn.relu(tf.matmul(self.curvature, left * right))


def curvature_product(
    conditionals: Sequence[Any],
    expansion: Expansion,
    function_indices: FunctionIndices,
    moves: Vectors,
) -> Vectors:
    """The rows' curvature in the whitened values of all the levels jointly, times `moves`."""
    total = tf.add_n([each.linear(move) for each, move in zip(conditionals, moves, strict=True)])
    pull = expansion.pull(function_indices, total)
    return [each.adjoint(pull) for each in conditionals]


def conjugate_gradients(
    product: Callable[[Vectors], Vectors],
    roots: Vectors,
    slopes: Vectors,
    tolerance: Any,
    max_iterations: int,
) -> Vectors:
    """The move that maximises slopesᵀ move - ½ moveᵀ product(move).

    Levels that explain the same rows would overshoot if each moved as if the others stood still.

    :param roots: of each level's covariance, which is its own block of the product's inverse.
    :param tolerance: the search ends once separate moves would gain fewer nats than this.
    """

    def dot(left: Vectors, right: Vectors) -> tf.Tensor:
        return tf.add_n([tf.reduce_sum(a * b) for a, b in zip(left, right, strict=True)])

    def plus(left: Vectors, factor: tf.Tensor, right: Vectors) -> Vectors:
        return [a + factor * b for a, b in zip(left, right, strict=True)]

    def separately(slopes: Vectors) -> Vectors:
        pairs = zip(roots, slopes, strict=True)
        return [tf.linalg.matvec(L, tf.linalg.matvec(L, g, transpose_a=True)) for L, g in pairs]

    def advance(move: Vectors, slopes: Vectors, direction: Vectors, norm: tf.Tensor) -> Any:
        pull = product(direction)
        size = tf.math.divide_no_nan(norm, dot(direction, pull))
        slopes = plus(slopes, -size, pull)
        steps = separately(slopes)
        new_norm = dot(slopes, steps)
        turned = plus(steps, tf.math.divide_no_nan(new_norm, norm), direction)
        return plus(move, size, direction), slopes, turned, new_norm

    steps = separately(slopes)
    start = [tf.zeros_like(slope) for slope in slopes], slopes, steps, dot(slopes, steps)
    return tf.while_loop(  # type: ignore[no-any-return]
        lambda *state: state[-1] > 2 * tolerance, advance, start, maximum_iterations=max_iterations
    )[0]


@functools.cache
def _pairs(function_indices: tuple[Sequence[int], ...]) -> tuple[np.ndarray, np.ndarray]:
    """Matrices [pairs, J] that pick the first and the second function of each entry."""
    pairs = np.array([(j, k) for indices in function_indices for j in indices for k in indices])
    identity = np.eye(pairs.max() + 1)
    return identity[pairs[:, 0]], identity[pairs[:, 1]]

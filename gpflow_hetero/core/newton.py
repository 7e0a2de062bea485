"""The Newton step for q, on the rows' expected log likelihood as a quadratic in f.

The means of all the latents move jointly, since latents that explain the same rows would overshoot
if each moved as if the others stood still. The global latents alone are few enough to solve for
directly. With levels, conjugate gradients find the move.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .natural import padded_cholesky, positive_part
from .variational import Whitened

FunctionIndices = Sequence[Sequence[int]]
# Whitened values, or gradients in them: those of the global latents, and then of each level.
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

    def stiffened(self, trust: float, indices: FunctionIndices, logs: Sequence[int]) -> "Expansion":
        """With a curvature for the means that shortens their steps, if `trust` is below one.

        Under a log link, a rate far below its value has a vast slope and little curvature. The
        slope then takes the curvature's place, so that f moves by trust / (1 - trust) at most.

        :param logs: the functions under a log link.
        """
        left, right = _pairs(tuple(indices))
        own_entries = (left * right * np.isin(range(left.shape[1]), logs)).T
        slopes = tf.abs(self.slope) @ tf.constant(own_entries, self.slope.dtype)
        brake = tf.where(slopes > 0, tf.maximum(self.positive, slopes), self.positive)
        return self._replace(positive=self.positive + (1 / trust - 1) * brake)


@dataclass(frozen=True)
class Quadratic:
    """An expansion, as a function of the whitened values of some `conditionals`."""

    rows: Expansion
    function_indices: FunctionIndices
    conditionals: Sequence[Any]

    def function(self, values: Vectors) -> tf.Tensor:
        """What whitened values add to f, [N, J]."""
        pairs = zip(self.conditionals, values, strict=True)
        return tf.add_n([conditional.linear(own) for conditional, own in pairs])

    def pull(self, move: tf.Tensor) -> tf.Tensor:
        """By how much a move [N, J] of f lowers the rows' slope."""
        left, right = self._sides(move.dtype)
        return tf.matmul(self.rows.positive * tf.matmul(move, right, transpose_b=True), left)

    def slopes(self, slope: tf.Tensor) -> Vectors:
        """A slope [N, J] in f, as slopes in the whitened values."""
        return [conditional.adjoint(slope) for conditional in self.conditionals]

    def times(self, moves: Vectors) -> Vectors:
        """The joint curvature in the whitened values, times `moves`."""
        return self.slopes(self.pull(self.function(moves)))

    def latent_curvature(self, conditional: Any) -> tf.Tensor:
        """Each row's curvature [N, Q] along each of its latents, which may be negative."""
        left, right = (tf.matmul(side, conditional.W) for side in self._sides(conditional.W.dtype))
        return tf.matmul(self.rows.curvature, left * right)

    def precision(self, conditional: Any) -> tf.Tensor:
        """What the rows of positive curvature add to the precision of each of its latents."""
        return conditional.gram(tf.nn.relu(self.latent_curvature(conditional)))

    def matrix(self) -> tf.Tensor:
        """The joint curvature [Q, M, Q, M] of a model that has only global latents."""
        (shared,) = self.conditionals
        A, (Q, M) = shared.A, shared.A.shape[:2]
        left, right = (tf.matmul(side, shared.W) for side in self._sides(A.dtype))
        pairs = tf.reshape(left[:, :, None] * right[:, None], [-1, Q * Q])
        by_row = tf.reshape(tf.matmul(self.rows.positive, pairs), [-1, Q, Q])
        weighted = tf.transpose(by_row, [1, 2, 0])[:, :, None, :] * A
        weighted = tf.reshape(weighted, [Q, Q * M, tf.shape(A)[-1]])
        return tf.reshape(tf.matmul(A, weighted, transpose_b=True), [Q, M, Q, M])

    def _sides(self, dtype: tf.DType) -> list[tf.Tensor]:
        return [tf.constant(side, dtype) for side in _pairs(tuple(self.function_indices))]


def direct_move(slope: tf.Tensor, curvature: tf.Tensor) -> tf.Tensor:
    """(I + curvature)⁻¹ slope [Q, M], for a curvature [Q, M, Q, M]."""
    size = slope.shape[0] * slope.shape[1]
    precision = tf.eye(size, dtype=slope.dtype) + tf.reshape(curvature, [size, size])
    move = tf.linalg.cholesky_solve(padded_cholesky(precision), tf.reshape(slope, [size, 1]))
    return tf.reshape(move, slope.shape)


def newton_step(
    qs: Sequence[Whitened],
    slopes: Vectors,
    curvature: Callable[[Vectors], Vectors],
    roots: Vectors,
    tolerance: float,
    max_iterations: int,
    sizes: Vectors | None = None,
) -> tuple[Whitened, ...]:
    """Each q with its new root, and with its mean moved by (I + curvature)⁻¹ slopes.

    :param slopes: the bound's gradients in the means.
    :param curvature: multiplies moves by that of the data, as `Quadratic.times` does.
    :param sizes: below one, they hold each q near its old mean. One q alone then takes a natural
        step of that size.
    """

    def product(moves: Vectors) -> Vectors:
        pulls = list(map(tf.add, curvature(moves), moves))
        for k, size in enumerate(sizes or ()):
            pulls[k] += (1.0 / size - 1.0) * qs[k].precision_times(moves[k])
        return pulls

    scaled = roots if sizes is None else list(map(tf.multiply, roots, map(tf.sqrt, sizes)))
    moves = conjugate_gradients(product, scaled, slopes, tolerance, max_iterations)
    return tuple(Whitened(q.mean + m, root) for q, m, root in zip(qs, moves, roots, strict=True))


def conjugate_gradients(
    product: Callable[[Vectors], Vectors],
    roots: Vectors,
    slopes: Vectors,
    tolerance: Any,
    max_iterations: int,
) -> Vectors:
    """The move that maximises slopesᵀ move - ½ moveᵀ product(move).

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
    return tf.while_loop(
        lambda *state: state[-1] > 2 * tolerance, advance, start, maximum_iterations=max_iterations
    )[0]


@functools.cache
def _pairs(function_indices: tuple[Sequence[int], ...]) -> tuple[np.ndarray, np.ndarray]:
    """Matrices [pairs, J] that pick the first and the second function of each entry."""
    pairs = np.array([(j, k) for indices in function_indices for j in indices for k in indices])
    identity = np.eye(pairs.max() + 1)
    return identity[pairs[:, 0]], identity[pairs[:, 1]]

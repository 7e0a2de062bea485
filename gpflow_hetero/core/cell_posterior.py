"""What exact cells add to the predictions and to the bound.

A latent is u(x) = A(x)ᵀv + r(x), where v holds its whitened inducing values. In the prior, r has
the covariance R = K - AᵀA within a cell, and none between cells. That is the PIC prior of Snelson
and Ghahramani (2007). Given v, r has the posterior that a Gaussian site on u at each of the cell's
points would give it. With q(v), that makes a q whose bound is the exact evidence at its best.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..internals import is_under_xla
from ..memory import NUMBERS_AT_ONCE, in_chunks
from .level import root_of_weights
from .marginals import Conditional
from .members import Members
from .partition import NEIGHBOURS, nearest_cells
from .prior import LatentPrior


class Residual(NamedTuple):
    """At some rows of each of B cells: Aᵀ [Q, B, rows, M], and R and K with its S points."""

    A: tf.Tensor
    R: tf.Tensor
    K: tf.Tensor


@dataclass(frozen=True)
class CellPosterior:
    """The arrays of `ExactCells`, as tensors, since a branch that read them has no gradient.

    :ivar are_laid_out: whether that is known as a graph is traced.
    """

    basis: Callable[[tf.Tensor], tf.Tensor]
    points: tf.Tensor
    precisions: tf.Tensor
    targets: tf.Tensor
    projection: tf.Tensor
    planes: tf.Tensor
    are_laid_out: bool = field(default=False, kw_only=True)

    def any(self) -> tf.Tensor:
        """Whether they have been laid out."""
        return tf.reduce_any(self.precisions > 0)

    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """See `nearest_cells`."""
        return nearest_cells(self.planes, tf.matmul(self.basis(X), self.projection))

    def if_any(
        self, with_cells: Callable[["CellPosterior"], Any], without: Callable[[], Any]
    ) -> Any:
        """A graph asks as it runs, so one that was traced before a fit is right after it."""
        if self.are_laid_out:
            # TensorFlow cannot differentiate our branches from an enclosing tf.function.
            return with_cells(self)
        return tf.cond(self.any(), lambda: with_cells(self), without)

    def conditional(self, prior: LatentPrior, X: tf.Tensor, joint: bool = False) -> "Blend":
        """p(u(X) | v, the sites).

        :param joint: whether the covariance between the rows will be needed.
        """
        cells, weights = self.locate(X)
        members = _packed(cells, weights, tf.shape(self.points)[0])
        # A row has a slot for each of its neighbours.
        own = tf.gather(cells, members.rows) == members.cells[:, None, None]
        own = tf.cast(own, X.dtype) * tf.gather(weights, members.rows)
        slots = NEIGHBOURS * members.rows + tf.argmax(own, -1, tf.int32)

        def of_chunks(rows: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
            return self._factors(prior, cells, rows).at_rows(joint)

        chunks = tf.gather(X, members.rows), members.cells
        found = in_chunks(of_chunks, self._at_once(prior, tf.shape(slots)[1]), *chunks)
        slots = tf.where(members.weights > 0, slots, -1)
        found = tf.math.unsorted_segment_sum(found, slots, NEIGHBOURS * tf.shape(X)[0])
        Q, M = self.targets.shape[1], prior.Z.shape[1]
        found = tf.reshape(found, [tf.shape(X)[0], NEIGHBOURS, Q, tf.shape(found)[-1]])
        gaps, means, explained, kept = tf.unstack(found[..., :4], 4, axis=-1)

        # A training row belongs to its own cell alone, as it does in the prior.
        variances = tf.transpose(prior.kernels.diagonal(X))
        gaps = 1.0 + tf.reduce_sum(gaps, 2) / tf.reduce_sum(variances, 1, keepdims=True)
        weights /= tf.nn.relu(gaps) + 100 * np.finfo(X.dtype.as_numpy_dtype).eps
        weights /= tf.reduce_sum(weights, 1, keepdims=True)

        def blended(values: tf.Tensor) -> tf.Tensor:
            return tf.einsum("nk,nkq...->q...n", weights, values)

        A = tf.ensure_shape(blended(found[..., 4 : 4 + M]), [Q, M, None])
        rest = tf.transpose(variances) - blended(explained + kept)
        return Blend(A, blended(means), rest, cells, weights, found[..., 4 + M :])

    def kl(self, prior: LatentPrior, mean: tf.Tensor, covariance: tf.Tensor) -> tf.Tensor:
        """The KL divergence of r from its prior, averaged over v ~ N(mean, covariance)."""

        def of_cells(cells: tf.Tensor) -> tf.Tensor:
            own = self._factors(prior, tf.cast(cells, tf.int32), None)
            identity = tf.eye(tf.shape(own.chol)[-1], dtype=mean.dtype)
            inverse = tf.linalg.triangular_solve(own.chol, identity)

            def quadratic(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
                both = tf.matmul(inverse, left, transpose_a=True)
                return left * right - both * tf.matmul(inverse, right, transpose_a=True)

            misfit = own.targets - tf.matmul(own.features, mean[:, None, :, None])
            spread = tf.matmul(own.features, covariance[:, None])
            terms = quadratic(misfit, misfit), quadratic(own.features, spread), tf.square(inverse)
            logs = 2.0 * tf.math.log(tf.linalg.diag_part(own.chol))[..., None] - 1.0
            return 0.5 * tf.add_n([tf.reduce_sum(each, [0, 2, 3]) for each in (*terms, logs)])

        every = tf.cast(tf.range(tf.shape(self.points)[0]), mean.dtype)
        return tf.reduce_sum(in_chunks(of_cells, self._at_once(prior, 0), every))

    def _at_once(self, prior: LatentPrior, rows: Any) -> tf.Tensor:
        """How many cells to take together, if each is asked about this many rows."""
        S = tf.shape(self.points)[1]
        each = self.targets.shape[1] * (S + rows) * (S + prior.Z.shape[1])
        return 1 + NUMBERS_AT_ONCE // tf.maximum(each, 1)

    def _factors(self, prior: LatentPrior, cells: tf.Tensor, X: tf.Tensor | None) -> "_Factors":
        points = tf.gather(self.points, cells)
        S, every = tf.shape(points)[1], residual_prior(prior, points, X)
        A, R = every.A[..., :S, :], every.R[..., :S, :]
        precisions, targets = (
            tf.transpose(tf.gather(each, cells), [1, 0, 2])[..., None]
            for each in (self.precisions, self.targets)
        )
        roots = tf.sqrt(precisions)
        B = R * roots * tf.linalg.matrix_transpose(roots)
        chol = tf.linalg.cholesky(tf.linalg.set_diag(B, tf.linalg.diag_part(B) + 1.0))
        both = tf.linalg.triangular_solve(chol, roots * tf.concat([targets, A], -1))
        return _Factors(every, roots, chol, both[..., :1], both[..., 1:])


@dataclass(frozen=True)
class Blend:
    """The latents at N rows are Aᵀv + `means` [Q, N], plus independent parts of variance `rest`.

    :ivar weights: [N, K], of each row in its `cells`.
    :ivar roots: [N, K, Q, S], of what the sites of each of those cells take from r's covariance.
    """

    A: tf.Tensor
    means: tf.Tensor
    rest: tf.Tensor
    cells: tf.Tensor
    weights: tf.Tensor
    roots: tf.Tensor

    def given_v(self, prior: LatentPrior, X: tf.Tensor) -> Conditional:
        variance = self.rest + tf.reduce_sum(tf.square(self.A), 1)
        return Conditional(self.A, variance, prior.W, prior.mean_function(X), self.means)

    def rest_covariance(self, prior: LatentPrior, X: tf.Tensor) -> tf.Tensor:
        """[Q, N, N], whose diagonal is `rest`."""
        A, weights = prior.project(X), root_of_weights(self.weights)
        R = prior.kernels.matrix(X[None]) - tf.matmul(A, A, transpose_a=True)
        parts = (tf.unstack(each, NEIGHBOURS, axis=1) for each in (self.cells, weights, self.roots))
        slots, total = list(zip(*parts, strict=True)), tf.zeros_like(R)
        for cells, weight, roots in slots:
            for other_cells, other_weight, other_roots in slots:
                shared = tf.cast(cells[:, None] == other_cells, X.dtype)
                taken = tf.einsum("nqs,mqs->qnm", roots, other_roots)
                total += shared * weight[:, None] * other_weight * (R - taken)
        return total


@dataclass(frozen=True)
class _Factors:
    """B cells, with arrays of shape [Q, B, S, ...].

    :ivar roots: of the sites' precisions.
    :ivar chol: that of I + roots R roots, which has whitened the `targets`, and A into `features`.
    """

    prior: Residual
    roots: tf.Tensor
    chol: tf.Tensor
    targets: tf.Tensor
    features: tf.Tensor

    def at_rows(self, joint: bool) -> tf.Tensor:
        """What `conditional` needs at each cell's L other rows, side by side: [B, L, Q, ...]."""
        S = tf.shape(self.chol)[-1]
        A, R, K = (each[..., S:, :] for each in self.prior)
        roots = tf.linalg.triangular_solve(self.chol, self.roots * tf.linalg.matrix_transpose(R))
        roots = tf.linalg.matrix_transpose(roots)
        variances = tf.linalg.diag_part(self.prior.K[..., :S, :])
        gaps = tf.reduce_min(variances[..., None, :] - 2.0 * K, -1, keepdims=True)
        squares = [tf.reduce_sum(tf.square(each), -1, keepdims=True) for each in (A, roots)]
        parts = [
            gaps,
            tf.matmul(roots, self.targets),
            *squares,
            A - tf.matmul(roots, self.features),
        ]
        return tf.transpose(tf.concat([*parts, roots] if joint else parts, -1), [1, 2, 0, 3])


def residual_prior(prior: LatentPrior, points: tf.Tensor, X: tf.Tensor | None = None) -> Residual:
    """At the points [B, S, D] of some cells, and then at any other rows [B, L, D]."""
    rows, (sets, M, _) = points if X is None else tf.concat([points, X], 1), prior.Z.shape
    B, S = tf.shape(points)[0], tf.shape(points)[1]
    others = [tf.tile(prior.Z[:, None], [1, B, 1, 1]), tf.tile(points[None], [sets, 1, 1, 1])]
    K = prior.kernels.between(rows, tf.concat(others, 2))
    Q, K, with_Z = K.shape[0], K[..., M:], K[..., :M]
    A = tf.linalg.triangular_solve(
        prior.chol, tf.linalg.matrix_transpose(tf.reshape(with_Z, [Q, -1, M]))
    )
    A = tf.reshape(tf.linalg.matrix_transpose(A), [Q, B, tf.shape(rows)[1], M])
    return Residual(A, K - tf.matmul(A, A[..., :S, :], transpose_b=True), K)


def _packed(cells: tf.Tensor, weights: tf.Tensor, count: tf.Tensor) -> Members:
    """Each chunk factorises its cell, so most cells should need only one."""
    if is_under_xla():
        every = tf.reduce_sum(tf.one_hot(cells, count, dtype=weights.dtype) * weights[..., None], 1)
        rows = tf.tile(tf.range(tf.shape(cells)[0])[None], [count, 1])
        return Members(tf.range(count), rows, tf.transpose(every))
    sizes = tf.unique_with_counts(tf.boolean_mask(cells, weights > 0))[2]
    typical = tf.reduce_sum(sizes * sizes) // tf.maximum(tf.reduce_sum(sizes), 1)
    return Members.of(cells, weights, length=tf.maximum(typical, 1))

"""Local latents: a level of them is independent between cells, so its cost is linear in the rows.

A level adds W u(x) to the functions. Each of its C cells has Q latents of unit variance, M inducing
points and a q of its own. With ū_c(x) the part of a cell's latent that its inducing values fix, and
r_c(x) the rest,

    u(x) = Σ_c w_c(x) ū_c(x) + √w_c(x) r_c(x).

Near the data a row's weights w sum to one, and all but a few are zero. So there u is an average of
its cells, and far away it has unit variance. A group is a cell that holds the rows of one label.
"""

import abc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import gpflow
import numpy as np
import tensorflow as tf

from ..kernels.profiles import matern32_profile
from ..storage import NUMERIC, saved_base
from ..structure import copied
from ..tables import InputSchema
from ..transforms import assign, value_of
from .marginals import Marginals, Moments, not_negative
from .members import Members
from .prior import jittered_cholesky
from .variational import Whitened

L = TypeVar("L", bound="Level")


@saved_base(W=NUMERIC, q_mu=NUMERIC, q_sqrt=NUMERIC)
class Level(gpflow.Module, abc.ABC):
    """Local latents, which are independent between cells.

    A subclass defines `locate`, `project` and `prior_covariance`, for latents of unit variance. The
    other methods have defaults. `q_mu` and `q_sqrt` are whitened, in GPflow's shapes.

    :param num_inducing: the values of each latent in each cell. One gives a cell an offset.
    :param W: the loadings [J, Q], or only their diagonal [J] for independent functions.
    :cvar kind: what a summary calls it.
    :ivar columns: the columns of X that it varies over.
    :ivar groupings: the kinds of group that it holds. An effect is the population's, without them.
    :ivar sample: None, or rows of X that are like the data. A level that has them is carried by
        modules, as detail. Any other passes into a module only as a variance.
    """

    kind = "local"
    columns: Sequence[int] = ()
    groupings: Sequence[Any] = ()
    sample: Any = None

    def __init__(self, num_cells: int, num_inducing: int, W: np.ndarray) -> None:
        super().__init__()
        self.W = gpflow.Parameter(W)
        self.q_mu = gpflow.Parameter(np.zeros((num_inducing, num_cells * W.shape[-1])))
        identity = np.tile(np.eye(num_inducing), (num_cells * W.shape[-1], 1, 1))
        self.q_sqrt = gpflow.Parameter(identity, transform=gpflow.utilities.triangular())

    @property
    def num_cells(self) -> int:
        return int(self.q_mu.shape[1] // self.W.shape[-1])

    @property
    def num_inducing(self) -> int:
        """In each cell."""
        return int(self.q_mu.shape[0])

    @property
    def detail_columns(self) -> tuple[int, ...]:
        """The columns in which it resolves detail that modules carry, if any."""
        return () if self.sample is None else tuple(self.columns)

    # The prior.

    @abc.abstractmethod
    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Some cells [N, K] for each row and its weights in them, the largest first."""

    @abc.abstractmethod
    def project(self, X: tf.Tensor, members: Members) -> tf.Tensor:
        """A = weight K(x, Z) L⁻ᵀ [B, S, M], which maps a cell's whitened values to its rows."""

    @abc.abstractmethod
    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        """Σ_c √w_c(x) k_c(x, x') √w_c(x'), as [N, N], or [Q, N, N] if the latents differ."""

    def kernel_parameters(self) -> list[gpflow.Parameter]:
        """Those that `project` depends on. While all are frozen, a fit projects its rows once."""
        own = self.W, self.q_mu, self.q_sqrt
        return [p for p in self.parameters if all(p is not each for each in own)]

    def prior_variance(self, X: tf.Tensor) -> tf.Tensor:
        """Of each latent, broadcastable to [N, Q]. It is one on average over the data."""
        return tf.ones([], X.dtype)

    def value_scales(self) -> tf.Tensor | None:
        """Any factors [Q, M] by which each latent scales the columns of A."""
        return None

    def check(self, X: tf.Tensor) -> None:
        """Refuse a subclass whose methods do not describe one prior, at these rows.

        :meta private:
        """
        cells, weights = map(np.asarray, self.locate(X))
        name = type(self).__name__
        if cells.shape != weights.shape or cells.shape[:-1] != (len(X),):
            raise ValueError(f"{name}.locate must give cells and weights that are both [rows, K].")
        if cells.min() < 0 or cells.max() >= self.num_cells:
            raise ValueError(
                f"{name}.locate gave a cell that is not from 0 to {self.num_cells - 1}."
            )
        if weights.min() < 0 or weights.sum(axis=1).max() > 1.001:
            raise ValueError(f"{name}.locate must give weights from 0 that sum to at most one.")
        # With the inducing values known, what is left of the prior must still be a covariance.
        q = self.q()
        q = q._replace(root=0.0 * q.root)
        left, variance = self.joint_latents(q, X)[1], self.conditional(X).latents(q)[1]
        agree = np.allclose(tf.linalg.diag_part(left), variance, atol=1e-3)
        if not (agree and np.linalg.eigvalsh(left).min() > -1e-3 * len(X)):
            raise ValueError(
                f"{name}.prior_covariance does not agree with locate and project. It must be the "
                "sum over the cells of √w(x) k(x, x') √w(x'), where k has unit variance."
            )

    # What it tells the user.

    def titles(self, names: Sequence[str]) -> list[str]:
        """How a summary lists it, given the names of X's columns."""
        inputs = " and ".join(names[d] for d in self.columns)
        return [f"{self.kind} in {inputs}" if inputs else self.kind]

    def variances(
        self, X: tf.Tensor, loadings: np.ndarray, names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """By title, what it adds to the variance over X of mixtures [C, Q] of its latents."""
        mean, variance = map(np.asarray, self.conditional(X).latents(self.q()))
        spread = (loadings @ mean).var(axis=1) + np.square(loadings) @ variance.mean(axis=1)
        return {self.titles(names)[0]: spread}

    def stray_warnings(self, X: tf.Tensor, names: Sequence[str]) -> Iterator[str]:
        """About training rows that it has no latents for."""
        yield from ()

    # What modules and streams ask of it.

    def coordinates(self, X: tf.Tensor) -> tf.Tensor:
        """[N, d], in which near rows have much the same detail."""
        return tf.gather(X, self.columns, axis=1)

    def typical_rows(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Inputs that stand for the rows, and the share that each stands for, if it can tell.

        :param known: some valid rows of X.
        """
        if self.sample is None:
            return None
        return self.sample.numpy(), np.full(self.sample.shape[0], 1 / self.sample.shape[0])

    def suits_a_stream(self) -> bool:
        return True

    @classmethod
    def for_stream(
        cls: type[L], levels: Sequence[L], max_groups: int, num_pseudo_rows: int, keep: bool
    ) -> list[L]:
        """Copies of a model's levels of this kind, with room for what a stream may bring.

        :param keep: whether they must predict as they do now. Otherwise they only saw a sample.
        """
        return copied(list(levels))

    def admit(self, X: np.ndarray, schema: InputSchema) -> None:
        """Give cells to what is new in a stream's batch."""

    @classmethod
    def lay_out(cls: type[L], levels: Sequence[L], table: Any) -> None:
        """Arrange the cells of a stream's detail for a `Table` of all its rows."""

    def restart(self, X: np.ndarray) -> None:
        """Take new starting values from all of a stream's inputs, as its first may have misled."""

    def follow(self, everything: np.ndarray, batch: np.ndarray) -> None:
        """Move the inducing points of a batch's cells to all the inputs that they now have."""

    # q, and what it says at some rows.

    def loadings(self) -> tf.Tensor:
        """W as a matrix [J, Q]."""
        W = value_of(self.W)
        return W if W.shape.rank == 2 else tf.linalg.diag(W)

    def q(self) -> Whitened:
        """The mean [C, Q, M] and root [C, Q, M, M]."""
        shape = [self.num_cells, self.W.shape[-1], self.num_inducing]
        mean = tf.reshape(tf.transpose(value_of(self.q_mu)), shape)
        return Whitened(mean, tf.reshape(value_of(self.q_sqrt), [*shape, shape[-1]]))

    def assign_q(self, q: Whitened) -> None:
        assign(self.q_mu, tf.transpose(tf.reshape(q.mean, self.q_mu.shape[::-1])))
        assign(self.q_sqrt, tf.reshape(q.root, [-1, *q.root.shape[2:]]))

    def members(self, X: tf.Tensor) -> Members:
        return Members.of(*self.locate(X), length=None)

    def conditional(
        self, X: tf.Tensor, members: Members | None = None, A: tf.Tensor | None = None
    ) -> "LocalConditional":
        """:param members: those of X, if they are known, and likewise their projection A."""
        members = self.members(X) if members is None else members
        A, W = self.project(X, members) if A is None else A, self.loadings()
        scales, variance = self.value_scales(), self.prior_variance(X)
        return LocalConditional(A, members, W, scales, variance, tf.shape(X)[0], self.num_cells)

    def joint_latents(self, q: Whitened, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each latent's mean [Q, N] and covariance [Q, N, N]."""
        members = Members.of(*self.locate(X))
        at = self.conditional(X, members)
        A = at.A if at.scales is None else at.A * at.scales
        spread = tf.matmul(A[:, :, None], tf.gather(q.root, members.cells))[:, :, 0]
        fixed = A / root_of_weights(members.weights)[..., None]
        kept, explained = (tf.einsum("bqm,cqm->qbc", each, each) for each in (spread, fixed))
        cov = self.prior_covariance(X) + members.over_pairs(kept - explained, X)
        return tf.transpose(at.latent_mean(q.mean)), cov


@dataclass(frozen=True)
class LocalConditional:
    """A level's p(W u(X) | inducing values) at some rows. It does what `Conditional` does."""

    A: tf.Tensor
    members: Members
    W: tf.Tensor
    scales: tf.Tensor | None
    prior_variance: tf.Tensor
    num_rows: tf.Tensor
    num_cells: int

    def __call__(self, q: Whitened) -> Marginals:
        return Marginals(self.linear(q.mean), self.latent_variance(q.root), self.W)

    def latents(self, q: Whitened) -> Moments:
        return tf.transpose(self.latent_mean(q.mean)), tf.transpose(self.latent_variance(q.root))

    def latent_mean(self, mean: tf.Tensor) -> tf.Tensor:
        """u [N, Q] for whitened values [C, Q, M]."""
        own = self._scaled(tf.gather(mean, self.members.cells))
        return self._by_row(tf.matmul(self.A, own, transpose_b=True))

    def linear(self, mean: tf.Tensor) -> tf.Tensor:
        """W u [N, J] for whitened values [C, Q, M]."""
        return tf.matmul(self.latent_mean(mean), self.W, transpose_b=True)

    def adjoint(self, slope: tf.Tensor) -> tf.Tensor:
        """The transpose of `linear`."""
        return self.latent_adjoint(tf.matmul(slope, self.W))

    def latent_adjoint(self, slope: tf.Tensor) -> tf.Tensor:
        """The transpose of `latent_mean`."""
        own = tf.gather(slope, self.members.rows)
        return self._scaled(self._by_cell(tf.matmul(own, self.A, transpose_a=True)))

    def gram(self, weights: tf.Tensor) -> tf.Tensor:
        """Aᵀ diag(weights) A [C, Q, M, M] for weights [N, Q]."""
        return self._by_cell(self._chunk_grams(weights))

    def gram_of_members(self, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The cells that have any of these rows, and `gram` for those alone."""
        cells, places = tf.unique(self.members.cells)
        grams = self._chunk_grams(weights)
        return cells, tf.math.unsorted_segment_sum(grams, places, tf.size(cells))

    def _chunk_grams(self, weights: tf.Tensor) -> tf.Tensor:
        own = tf.linalg.matrix_transpose(tf.gather(weights, self.members.rows))
        A = self._by_latent()
        return tf.matmul(A * own[..., None], A, transpose_a=True)

    def latent_variance(self, root: tf.Tensor) -> tf.Tensor:
        A, weights = self._by_latent(), self.members.weights[:, None]
        kept = tf.reduce_sum(tf.square(tf.matmul(A, tf.gather(root, self.members.cells))), -1)
        explained = tf.math.divide_no_nan(tf.reduce_sum(tf.square(A), -1), weights)
        change = self._by_row(tf.linalg.matrix_transpose(kept - explained))
        return not_negative(self.prior_variance + change)

    def _by_latent(self) -> tf.Tensor:
        """A as [B, Q or 1, S, M]."""
        return self.A[:, None] if self.scales is None else self.A[:, None] * self.scales[:, None]

    def _scaled(self, values: tf.Tensor) -> tf.Tensor:
        return values if self.scales is None else values * self.scales

    def _by_row(self, values: tf.Tensor) -> tf.Tensor:
        total = tf.math.unsorted_segment_sum(values, self.members.rows, self.num_rows)
        return tf.ensure_shape(total, [None, self.W.shape[1]])

    def _by_cell(self, values: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, self.members.cells, self.num_cells)


def grouped(levels: Sequence[L], key: Callable[[L], Any]) -> list[list[L]]:
    """The levels that share each value of `key`, in their order."""
    found: dict[Any, list[L]] = {}
    for level in levels:
        found.setdefault(key(level), []).append(level)
    return list(found.values())


def groupings_of(levels: Sequence[Level]) -> list[Any]:
    return [grouping for level in levels for grouping in level.groupings]


def padded_q(q: Whitened, cells: int, points: int | None = None) -> Whitened:
    """A level's q, with more cells or points, which are at the prior."""
    C, Q, M = q.mean.shape
    mean = np.zeros((cells, Q, points or M), q.mean.dtype.as_numpy_dtype)
    root = np.eye(points or M, dtype=mean.dtype) + 0 * mean[..., None]
    mean[:C, :, :M], root[:C, :, :M, :M] = q
    return Whitened(tf.constant(mean), tf.constant(root))


def whitened_features(
    kernel: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], Z: tf.Tensor, points: tf.Tensor
) -> tf.Tensor:
    """K(points, Z) L⁻ᵀ [B, S, M] for each of B sets of inducing points."""
    chol = jittered_cholesky(kernel(Z, Z))
    return tf.linalg.matrix_transpose(tf.linalg.triangular_solve(chol, kernel(Z, points)))


def matern32_between(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """The Matérn 3/2 correlation [..., S, T] of points [..., S, d] and [..., T, d]."""
    return matern32_profile(3.0 * squared_lengths(left[..., :, None, :], right[..., None, :, :]))


def squared_lengths(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """|left - right|² over the last axis, which is too short for a fast reduction."""
    pairs = zip(tf.unstack(left, axis=-1), tf.unstack(right, axis=-1), strict=True)
    return tf.add_n([tf.math.squared_difference(a, b) for a, b in pairs])


def root_of_weights(weights: tf.Tensor) -> tf.Tensor:
    """The square root, with a finite gradient where a weight is zero."""
    return tf.sqrt(tf.maximum(weights, 1e-30))

"""Local latents: a level of them is independent between cells, so its cost is linear in the rows.

A level adds W u(x) to the functions. Each of its C cells has Q latents of unit variance, M inducing
points and a q of its own. With ū_c(x) the part of a cell's latent that its inducing values fix, and
r_c(x) the rest,

    u(x) = Σ_c w_c(x) ū_c(x) + √w_c(x) r_c(x).

Near the data a row's weights w sum to one, and all but a few are zero. So there u is an average of
its cells, and far away it has unit variance. A group is a cell that holds the rows of one label.
"""

import abc
from dataclasses import dataclass
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved_base
from ..transforms import assign, value_of
from .gram import matern32_profile
from .marginals import Marginals, Moments, not_negative
from .prior import jittered_cholesky
from .variational import Whitened

_LONGEST_CHUNK = 64


class Members(NamedTuple):
    """The rows of each cell, in B chunks of one length S. The padding has a weight of zero."""

    cells: tf.Tensor  # [B]
    rows: tf.Tensor  # [B, S]
    weights: tf.Tensor  # [B, S]


@saved_base(columns=[INTEGER], Z=NUMERIC, W=NUMERIC, q_mu=NUMERIC, q_sqrt=NUMERIC)
class Level(gpflow.Module, abc.ABC):
    """The parameters of one level. `q_mu` and `q_sqrt` are whitened, in GPflow's shapes.

    :param columns: the inputs that the latents vary over.
    :param Z: each cell's inducing points [C, M, d], in the level's `coordinates`.
    :param W: the loadings [J, Q], or only their diagonal [J] for independent functions.
    """

    def __init__(self, columns: tuple[int, ...], Z: np.ndarray, W: np.ndarray) -> None:
        super().__init__()
        (C, M, _), Q = Z.shape, W.shape[-1]
        self.columns = columns
        self.Z = state_variable(Z)
        self.W = gpflow.Parameter(W)
        self.q_mu = gpflow.Parameter(np.zeros((M, C * Q)))
        identity = np.tile(np.eye(M), (C * Q, 1, 1))
        self.q_sqrt = gpflow.Parameter(identity, transform=gpflow.utilities.triangular())

    @abc.abstractmethod
    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Some cells [N, K] for each row and its weights in them, the largest first."""

    @abc.abstractmethod
    def coordinates(self, X: tf.Tensor) -> tf.Tensor:
        """The rows in the space of Z, [N, d]."""

    @abc.abstractmethod
    def covariance(self, cells: tf.Tensor, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """Each of B cells' prior covariance [B, S, T] between points [B, S, d] and [B, T, d]."""

    @abc.abstractmethod
    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        """Σ_c √w_c(x) k_c(x, x') √w_c(x'), [N, N]."""

    def loadings(self) -> tf.Tensor:
        """W as a matrix [J, Q]."""
        W = value_of(self.W)
        return W if W.shape.rank == 2 else tf.linalg.diag(W)

    def q(self) -> Whitened:
        """The mean [C, Q, M] and root [C, Q, M, M]."""
        shape = [self.Z.shape[0], self.W.shape[-1], self.Z.shape[1]]
        mean = tf.reshape(tf.transpose(value_of(self.q_mu)), shape)
        return Whitened(mean, tf.reshape(value_of(self.q_sqrt), [*shape, shape[-1]]))

    def assign_q(self, q: Whitened) -> None:
        assign(self.q_mu, tf.transpose(tf.reshape(q.mean, self.q_mu.shape[::-1])))
        assign(self.q_sqrt, tf.reshape(q.root, [-1, *q.root.shape[2:]]))

    def kernel_parameters(self) -> list[gpflow.Parameter]:
        own = {id(parameter) for parameter in (self.W, self.q_mu, self.q_sqrt)}
        return [parameter for parameter in self.parameters if id(parameter) not in own]

    def memberships(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The cell, the row and the weight of each weight that is not zero."""
        cells, weights = self.locate(X)
        if _under_xla():
            rows = tf.repeat(tf.range(tf.shape(X)[0]), cells.shape[1])
            return tf.reshape(cells, [-1]), rows, tf.reshape(weights, [-1])
        where = tf.cast(tf.where(weights > 0), tf.int32)
        return tf.gather_nd(cells, where), where[:, 0], tf.gather_nd(weights, where)

    def members(self, X: tf.Tensor, density: Any = None) -> Members:
        """:param density: the usual number of these rows in a cell that has any."""
        density = tf.shape(X)[0] // self.Z.shape[0] if density is None else density
        length = tf.clip_by_value(density // 3, 1, _LONGEST_CHUNK)
        memberships = cells, rows, weights = self.memberships(X)
        if _under_xla():
            return Members(cells, rows[:, None], weights[:, None])
        order = tf.argsort(memberships[0], stable=True)
        cells, rows, weights = (tf.gather(part, order) for part in memberships)
        first, end = (tf.searchsorted(cells, cells, side) for side in ("left", "right"))
        starts = tf.cast(tf.where((tf.range(tf.size(cells)) - first) % length == 0), tf.int32)
        slots = starts + tf.range(length)
        inside = slots < tf.gather(end, starts)
        slots = tf.where(inside, slots, starts)
        weights = tf.gather(weights, slots) * tf.cast(inside, weights.dtype)
        return Members(tf.gather(cells, starts[:, 0]), tf.gather(rows, slots), weights)

    def project(self, X: tf.Tensor, members: Members) -> tf.Tensor:
        """A = weight K(x, Z) L⁻ᵀ [B, S, M], which maps a cell's whitened values to its rows."""
        cells, Z = members.cells, tf.gather(self.Z, members.cells)
        chol = jittered_cholesky(self.covariance(cells, Z, Z))
        Kuf = self.covariance(cells, Z, tf.gather(self.coordinates(X), members.rows))
        A = tf.linalg.matrix_transpose(tf.linalg.triangular_solve(chol, Kuf))
        return A * members.weights[..., None]

    def conditional(
        self, X: tf.Tensor, members: Members | None = None, A: tf.Tensor | None = None
    ) -> "LocalConditional":
        """:param members: those of X, if they are known, and likewise their projection A."""
        members = self.members(X) if members is None else members
        A = self.project(X, members) if A is None else A
        return LocalConditional(A, members, self.loadings(), tf.shape(X)[0], self.Z.shape[0])

    def joint_latents(self, q: Whitened, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each latent's mean [Q, N] and covariance [Q, N, N]."""
        cells, rows, weights = self.memberships(X)
        conditional = self.conditional(X, Members(cells, rows[:, None], weights[:, None]))
        A, root = conditional.A[:, 0], tf.gather(q.root, cells)
        spread = tf.einsum("bm,bqmk->qbk", A, root)
        A = tf.math.divide_no_nan(A, root_of_weights(weights)[:, None])
        change = tf.matmul(spread, spread, transpose_b=True) - tf.matmul(A, A, transpose_b=True)
        change = over_rows(change * tf.cast(cells[:, None] == cells, A.dtype), rows, X)
        return tf.transpose(conditional.latent_mean(q.mean)), self.prior_covariance(X) + change


@dataclass(frozen=True)
class LocalConditional:
    """A level's p(W u(X) | inducing values) at some rows. It does what `Conditional` does."""

    A: tf.Tensor
    members: Members
    W: tf.Tensor
    num_rows: tf.Tensor
    num_cells: int

    def __call__(self, q: Whitened) -> Marginals:
        return Marginals(self.linear(q.mean), self._latent_variance(q.root), self.W)

    def latents(self, q: Whitened) -> Moments:
        return tf.transpose(self.latent_mean(q.mean)), tf.transpose(self._latent_variance(q.root))

    def latent_mean(self, mean: tf.Tensor) -> tf.Tensor:
        """u [N, Q] for whitened values [C, Q, M]."""
        own = tf.gather(mean, self.members.cells)
        return self._by_row(tf.matmul(self.A, own, transpose_b=True))

    def linear(self, mean: tf.Tensor) -> tf.Tensor:
        """W u [N, J] for whitened values [C, Q, M]."""
        return tf.matmul(self.latent_mean(mean), self.W, transpose_b=True)

    def adjoint(self, slope: tf.Tensor) -> tf.Tensor:
        """The transpose of `linear`."""
        own = tf.gather(tf.matmul(slope, self.W), self.members.rows)
        return self._by_cell(tf.matmul(own, self.A, transpose_a=True))

    def gram(self, weights: tf.Tensor) -> tf.Tensor:
        """Aᵀ diag(weights) A [C, Q, M, M] for weights [N, Q]."""
        own = tf.linalg.matrix_transpose(tf.gather(weights, self.members.rows))
        A = self.A[:, None]
        return self._by_cell(tf.matmul(A * own[..., None], A, transpose_a=True))

    def _latent_variance(self, root: tf.Tensor) -> tf.Tensor:
        spread = tf.matmul(self.A[:, None], tf.gather(root, self.members.cells))
        kept = tf.linalg.matrix_transpose(tf.reduce_sum(tf.square(spread), -1))
        explained = tf.math.divide_no_nan(
            tf.reduce_sum(tf.square(self.A), -1), self.members.weights
        )
        return not_negative(1.0 + self._by_row(kept - explained[..., None]))

    def _by_row(self, values: tf.Tensor) -> tf.Tensor:
        total = tf.math.unsorted_segment_sum(values, self.members.rows, self.num_rows)
        return tf.ensure_shape(total, [None, self.W.shape[1]])

    def _by_cell(self, values: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, self.members.cells, self.num_cells)


def _under_xla() -> bool:
    """XLA needs shapes that do not depend on values, so there the weights of zero are kept."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def matern32_between(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """The Matérn 3/2 correlation [..., S, T] of points [..., S, d] and [..., T, d]."""
    pairs = zip(tf.unstack(left, axis=-1), tf.unstack(right, axis=-1), strict=True)
    squares = [tf.math.squared_difference(a[..., :, None], b[..., None, :]) for a, b in pairs]
    return matern32_profile(3.0 * tf.add_n(squares))


def root_of_weights(weights: tf.Tensor) -> tf.Tensor:
    """The square root, with a finite gradient where a weight is zero."""
    return tf.sqrt(tf.maximum(weights, 1e-30))


def over_rows(pairs: tf.Tensor, rows: tf.Tensor, X: tf.Tensor) -> tf.Tensor:
    """Values [..., B, B] for pairs of memberships, summed into [..., N, N] for pairs of rows."""
    for _ in range(2):
        by_row = tf.math.unsorted_segment_sum(tf.transpose(pairs), rows, tf.shape(X)[0])
        pairs = tf.linalg.matrix_transpose(tf.transpose(by_row))
    return pairs

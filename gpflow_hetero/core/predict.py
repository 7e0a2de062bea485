"""Predictions and draws of the parameter functions, in GPflow's shapes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gpflow.base import MeanAndVariance

from ..autograph import map_fn
from ..memory import in_chunks, require_room, require_room_for_draws
from .cell_posterior import CellPosterior
from .level import Level
from .marginals import Conditional, Marginals, Moments, Precomputed, joint_latents
from .prior import LatentPrior, jittered_cholesky
from .variational import Whitened

_ROWS_AT_ONCE = 2048


class Predictor:
    """q(f) at any inputs.

    :param qs: the global q, and that of each of the `levels`.
    :param nugget: the loadings of latents that are independent between rows.
    :param cells: the exact cells of the global latents.
    :param precomputed: makes marginals faster, when the same q predicts many times.
    """

    def __init__(
        self,
        prior: LatentPrior,
        levels: Sequence[Level],
        qs: Sequence[Whitened],
        nugget: tf.Tensor | None = None,
        cells: CellPosterior | None = None,
        precomputed: Precomputed | None = None,
    ) -> None:
        # Factorise now, since a tensor made inside a loop could not be used after it.
        prior.chol = tf.identity(prior.chol)
        self._prior, self._q, self._precomputed = prior, qs[0], precomputed
        self._cells = cells
        self._local = list(zip(levels, qs[1:], strict=True))
        self._nugget = [] if nugget is None else [tf.convert_to_tensor(nugget)]
        self.W = tf.concat([prior.W, *(level.loadings() for level in levels), *self._nugget], 1)

    def marginals(self, X: tf.Tensor, in_parts: bool = True) -> Marginals:
        """Each row's q(f). In parts, K(Z, X) is never held for more than a few thousand rows."""

        def by_row(rows: tf.Tensor) -> tf.Tensor:
            return tf.transpose(self._latents(rows))

        is_long = (X.shape[0] or 0) > _ROWS_AT_ONCE and tf.executing_eagerly()
        if is_long and self._cells is not None and len(self._cells.points) > 1:
            # Each part factorises its rows' cells, so they should be few.
            order = tf.argsort(self._cells.locate(X)[0][:, 0])
            both = in_chunks(by_row, _ROWS_AT_ONCE, tf.gather(X, order))
            both = tf.gather(both, tf.math.invert_permutation(order))
        else:
            both = in_chunks(by_row, _ROWS_AT_ONCE, X) if in_parts else by_row(X)
        latents = tf.unstack(tf.transpose(both), 2)
        return Marginals.mix(self.W, self._prior.mean_function(X), latents)

    def unresolved(self, X: tf.Tensor) -> Marginals:
        """`marginals`, with only the variance that known inducing values would leave."""
        levels, qs = [level for level, _ in self._local], [self._q, *(q for _, q in self._local)]
        certain = [q._replace(root=0.0 * q.root) for q in qs]
        f = Predictor(self._prior, levels, certain, *self._nugget).marginals(X)
        if self._cells is None or not self._cells.any():
            return f
        # Cells leave nothing of the global latents at their own rows.
        is_local = np.arange(self.W.shape[1]) >= self._prior.W.shape[1]
        return f._replace(latent_variance=f.latent_variance * is_local)

    def moments(self, X: tf.Tensor, full_cov: bool, full_output_cov: bool) -> MeanAndVariance:
        """The mean [..., N, J] of f at X [..., N, D], and its covariance in the form asked for."""
        if X.shape.rank > 2:
            return map_fn(
                lambda rows: self.moments(rows, full_cov, full_output_cov),
                X,
                fn_output_signature=(X.dtype, X.dtype),
            )
        W = self.W
        if not full_cov:
            return self.marginals(X).moments(full_output_cov)

        results = W.shape[0] ** (2 if full_output_cov else 1)
        require_joint_room(X, max(self.joint_matrices(), results))
        mean, cov = self.joint_latents(X)
        mean = tf.einsum("jq,qn->nj", W, mean) + self._prior.mean_function(X)
        if full_output_cov:
            return mean, tf.einsum("jkq,qnm->njmk", W[:, None] * W, cov)
        return mean, tf.einsum("jq,qnm->jnm", tf.square(W), cov)

    def sample(
        self, X: tf.Tensor, count: int, normal: Callable[[list[Any]], tf.Tensor], joint_rows: bool
    ) -> tf.Tensor:
        """Draws of f(X) [..., count, N, J], given a source of standard normal noise of any shape.

        The latents are drawn first and then mixed, which keeps the functions coupled.
        """
        if X.shape.rank > 2:
            return map_fn(lambda rows: self.sample(rows, count, normal, joint_rows), X)
        W, rows = self.W, X.shape[0]
        if joint_rows:
            require_joint_room(X, self.joint_matrices())
        if rows is not None and not tf.is_tensor(count):
            require_room_for_draws(count, rows, max(W.shape))

        noise = normal([count, W.shape[1], tf.shape(X)[0] if rows is None else rows])
        if joint_rows:
            mean, cov = self.joint_latents(X)
            spread = tf.einsum("qnm,sqm->sqn", jittered_cholesky(cov), noise)
            return tf.einsum("jq,sqn->snj", W, mean + spread) + self._prior.mean_function(X)
        f = self.marginals(X)
        deviation = tf.sqrt(tf.transpose(f.latent_variance))
        return f.mean + tf.einsum("jq,sqn->snj", W, deviation * noise)

    def _latents(self, X: tf.Tensor) -> tf.Tensor:
        """The mean and the variance of every latent, [2, Q, N]."""
        prior, q, cells = self._prior, self._q, self._cells

        def sparse() -> tf.Tensor:
            if self._precomputed is None:
                return tf.stack(Conditional.at(prior, X).latents(q))
            return tf.stack(self._precomputed.latents(prior, X))

        def exact(cells: CellPosterior) -> tf.Tensor:
            return tf.stack(cells.conditional(prior, X).given_v(prior, X).latents(q))

        shared = sparse() if cells is None else cells.if_any(exact, sparse)
        local = [level.conditional(X).latents(q) for level, q in self._local]
        ones = [tf.ones([W.shape[1], tf.shape(X)[0]], X.dtype) for W in self._nugget]
        local += [(0.0 * each, each) for each in ones]
        return tf.concat([tf.stack(moments) for moments in (shared, *local)], 1)

    def joint_matrices(self) -> int:
        """A level's covariances are first made for its members, about two for each row."""
        return int(self.W.shape[1] + 4 * sum(q.mean.shape[1] for _, q in self._local))

    def joint_latents(self, X: tf.Tensor) -> list[tf.Tensor]:
        """The mean [Q, N] and the covariance [Q, N, N] of every latent."""
        local = [level.joint_latents(q, X) for level, q in self._local]
        rows = tf.shape(X)[0]
        eyes = [tf.eye(rows, batch_shape=W.shape[1:], dtype=X.dtype) for W in self._nugget]
        local += [(tf.zeros_like(tf.linalg.diag_part(each)), each) for each in eyes]
        prior, q, cells = self._prior, self._q, self._cells

        def sparse() -> Moments:
            return joint_latents(prior, q, X)

        def exact(cells: CellPosterior) -> Moments:
            blend = cells.conditional(prior, X, joint=True)
            spread = tf.matmul(q.root, blend.A, transpose_a=True)
            cov = blend.rest_covariance(prior, X) + tf.matmul(spread, spread, transpose_a=True)
            return tf.matmul(q.mean[:, None], blend.A)[:, 0] + blend.means, cov

        shared = sparse() if cells is None else cells.if_any(exact, sparse)
        parts = zip(shared, *local, strict=True)
        return [tf.concat(each, 0) for each in parts]


def require_joint_room(X: tf.Tensor, matrices: int) -> None:
    """Refuse to build `matrices` covariances over the rows of X, if they would be vast."""
    rows = X.shape[0] or 0
    require_room(
        f"The joint covariance of {rows:,} rows",
        rows**2 * matrices,
        "Ask for fewer rows, or for each row's own distribution, as predict_outputs gives.",
    )

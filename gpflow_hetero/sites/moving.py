"""Moving sites onto other points, which are usually fewer."""

from collections.abc import Callable, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from ..core.marginals import Conditional, mean_at
from ..core.points import input_scales, matern32, spread_rows
from ..core.prior import LatentPrior
from ..core.sites import Sites
from ..core.view import SparseGP
from ..memory import slices
from ..structure import structure

_ROUGH_SHARE, _STRAIGHT_SHARE, _CONSTANT_SHARE = 1e-2, 3.0, 1e2


class Interpolator:
    """Weights that give some functions anywhere from their values at `points`, by their kernel.

    It interpolates how far the functions are from q's mean, so it is exact at that mean. It must
    also pass on what training may still change. So a trainable mean adds a constant to the kernel,
    and a trainable kernel adds a rough part, in case it has taken a small region for a flat one.

    :param straight: whether it must pass on straight effects and those of labels, even of inputs
        that the kernel has learnt to ignore. Few points would otherwise lose them.
    """

    def __init__(
        self,
        gp: SparseGP,
        prior: LatentPrior,
        functions: Sequence[int],
        points: np.ndarray,
        straight: bool = False,
    ) -> None:
        self.points, self._prior, self._schema = points, prior, gp.schema
        squares = np.square(prior.W.numpy()[list(functions)])
        totals = (squares @ prior.mean_variances(points))[:, None]
        self._shares = np.mean(squares / np.where(totals > 0, totals, 1.0), axis=0)
        may_change = _is_trainable(prior.kernels.kernels)
        self._rough, self._straight = _ROUGH_SHARE * may_change, straight and may_change
        self._constant = _CONSTANT_SHARE * _is_trainable(prior.mean_function)
        self._scales = input_scales(points, gp.schema.category_positions) * np.sqrt(points.shape[1])
        K = self._kernel(points)
        rounding = 4 * np.finfo(points.dtype).eps * np.trace(K - self._constant)
        jitter = max(gpflow.default_jitter() * self._shares.sum(), rounding, 1e-9)
        self._factor = cho_factor(K + jitter * np.eye(len(points)))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The weights [S, N]."""
        return cho_solve(self._factor, self._kernel(X))

    def _kernel(self, X: np.ndarray) -> np.ndarray:
        K = self._prior.kernels.matrix(tf.constant(self.points[None]), tf.constant(X))
        total = np.tensordot(self._shares, K.numpy().astype(float), 1) + self._constant
        if self._rough:
            total += self._rough * matern32(cdist(self.points / self._scales, X / self._scales))
        if self._straight:
            own, others = (self.lines(each) for each in (self.points, X))
            total += _STRAIGHT_SHARE * own @ others.T
        return total

    def lines(self, X: np.ndarray) -> np.ndarray:
        """The numbers without their units, and an indicator for each label and for one more."""
        counts = self._schema.label_counts
        varies = np.ptp(self.points, axis=0) > 0
        numbers = (X - self.points.mean(axis=0)) / self._scales * varies
        flags = (X[:, [d]] == np.arange(count + bool(count)) for d, count in enumerate(counts))
        return np.hstack([numbers[:, np.equal(counts, 0)], *flags]).astype(float)


def add_onto(total: Sites, sites: Sites, A: np.ndarray) -> None:
    """Multiply one site by others of its mixing, in place. All must be centred on the same fit.

    :param A: the weights [T, BS] of its points, for each of theirs.
    """
    B, K, S = sites.centre.shape
    weights = A.T.reshape(B, S, len(A))
    total.slope[0] += _by_point(sites.slope) @ A.T
    for k, other in zip(*np.triu_indices(K), strict=True):
        half = sites.precision[:, k, :, other] @ weights
        total.precision[0, k, :, other] += A @ half.reshape(B * S, len(A))
        total.precision[0, other, :, k] = total.precision[0, k, :, other].T


def moved_onto(
    gp: SparseGP,
    sites: Sequence[Sites],
    points: np.ndarray,
    blurred: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Sites:
    """The product of sites that have one mixing, as one site at some points [T, D].

    It says how far the functions are from the fit. But the fit may vary faster than the points can
    follow, so its values there are shifted to have the straight effects that it has at the rows.

    :param blurred: gives inputs the labels that the points have for them.
    """
    prior, mixing = gp.prior(), sites[0].mixing[0].copy()
    functions = np.flatnonzero(mixing.any(axis=0)).tolist()
    weights = Interpolator(gp, prior, functions, points, straight=True)
    q, K, total = gp.q(prior), len(mixing), Sites.blank(points[None], mixing[None])
    centre, missed = mixing @ mean_at(prior, q, points).T, np.zeros((K, len(points)))
    for batch in (each.take(part) for each in sites for part in slices(len(each.points))):
        B, S, D = batch.points.shape
        X = batch.points.reshape(B * S, D)
        A, fit = weights(blurred(X)), mixing @ mean_at(prior, q, X).T
        fit, gaps = (each.reshape(K, B, S).swapaxes(0, 1) for each in (fit, fit - centre @ A))
        add_onto(total, batch.recentred(fit)[0], A)
        missed += _by_point(np.einsum("bkslt,blt->bks", batch.precision, gaps)) @ A.T
    # The less sure the fit is at the points, the further it may be shifted.
    f = Conditional.at(prior, tf.constant(points))(q)
    variances = np.square(mixing) @ np.mean(f.variance(), axis=0)
    lines = np.c_[np.ones(len(points)), weights.lines(points)]
    lines = np.kron(np.diag(np.sqrt(variances / lines.shape[1])), lines)
    gram = lines.T @ total.precision.reshape(len(lines), -1) @ lines
    shift = lines @ np.linalg.solve(gram + np.eye(len(gram)), lines.T @ missed.ravel())
    return total._replace(centre=(centre + shift.reshape(K, -1))[None])


def on_own_points(gp: SparseGP, sites: Sites, most: int) -> Sites:
    """The product of sites that have one mixing, at up to `most` of their points."""
    X = sites.points.reshape(-1, sites.points.shape[-1])
    chosen = spread_rows(gp.kernel_space(X), most, np.random.default_rng(0))
    return moved_onto(gp, [sites], X[chosen])


def _by_point(values: np.ndarray) -> np.ndarray:
    """[K, BS] from [B, K, S]."""
    return values.swapaxes(0, 1).reshape(values.shape[1], -1)


def _is_trainable(part: Any) -> bool:
    return any(leaf.trainable for leaf in structure(part).leaves)

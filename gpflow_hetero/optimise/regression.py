"""Latent GPs given a quadratic at each row, in NumPy.

Each latent has a q of its own, and takes each row's curvature along it as the precision of a site.
Their means are found jointly, by conjugate gradients.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
from scipy.linalg import LinAlgError, lapack

from ..core.level import LocalConditional
from ..core.natural import root_of_inverse
from ..core.variational import Whitened

# Of a site, times the prior's variance. Beyond these, rounding would swallow the site or the prior.
_LEAST_PRECISION, _ROUNDING = 1e-7, 1e3
_MOST_ITERATIONS = 40


class Move(NamedTuple):
    """A change of some latents' means in their own coordinates, and K⁻¹ times that."""

    values: np.ndarray
    weights: np.ndarray


class Latents(Protocol):
    """Q latents at N rows.

    :ivar offset: [N, Q], their prior mean.
    :ivar unresolved: [N, Q], the variance that no site can lower.
    """

    offset: np.ndarray
    unresolved: np.ndarray

    def condition(self, precisions: np.ndarray) -> tuple[np.ndarray, float]:
        """Take sites of these precisions [N, Q], and give the variances and their KL."""

    def step(self, slopes: np.ndarray) -> Move:
        """The posterior covariance times a gradient in their own coordinates."""

    def at_rows(self, values: np.ndarray) -> np.ndarray:
        """[N, Q]."""

    def gathered(self, slopes: np.ndarray) -> np.ndarray:
        """The transpose of `at_rows`."""

    def after(self, move: Move) -> "Belief":
        """What is known of their inducing values, once the mean has made this move."""


class Posterior(NamedTuple):
    """:ivar mean: [N, Q] of all the latents side by side, like the next two."""

    mean: np.ndarray
    variance: np.ndarray
    unresolved: np.ndarray
    moves: list[Move]
    kl: float


def regress(
    parts: Sequence[Latents], pull: np.ndarray, curvature: np.ndarray, tolerance: float
) -> Posterior:
    """The best q, if each row adds uᵀ pull - ½ uᵀ curvature u. They are [N, Q] and [N, Q, Q].

    :param tolerance: in nats, for the means.
    """
    ends = np.cumsum([part.offset.shape[1] for part in parts])[:-1]

    def each(array: np.ndarray) -> Any:
        return zip(parts, np.split(array, ends, axis=1), strict=True)

    def at_rows(moves: list[Move]) -> np.ndarray:
        return np.hstack([p.at_rows(move.values) for p, move in zip(parts, moves, strict=True)])

    def gathered(slopes: np.ndarray) -> list[np.ndarray]:
        return [part.gathered(own) for part, own in each(slopes)]

    precisions = np.einsum("nqq->nq", curvature)
    variances, kls = zip(*(part.condition(own) for part, own in each(precisions)), strict=True)
    offset = np.hstack([part.offset for part in parts])
    slopes = gathered(pull - _times(curvature, offset))
    moves = direction = [Move(0 * each, 0 * each) for each in slopes]
    norm = np.inf
    for _ in range(_MOST_ITERATIONS):
        steps = [part.step(own) for part, own in zip(parts, slopes, strict=True)]
        new_norm = _dot(steps, slopes)
        if not new_norm > (2 * tolerance if norm < np.inf else 0.0):
            break
        direction, norm = _plus(steps, new_norm / norm, direction), new_norm
        pairs = zip(gathered(_times(curvature, at_rows(direction))), direction, strict=True)
        pulls = [by_rows + move.weights for by_rows, move in pairs]
        size = norm / _dot(direction, pulls)
        moves = _plus(moves, size, direction)
        slopes = [a - size * b for a, b in zip(slopes, pulls, strict=True)]
    kl = sum(kls) + 0.5 * _dot(moves, [move.weights for move in moves])
    unresolved = np.hstack([part.unresolved for part in parts])
    return Posterior(offset + at_rows(moves), np.hstack(variances), unresolved, moves, kl)


class Belief(NamedTuple):
    """A Gaussian over whitened inducing values: its mean, and what rows add to its precision."""

    mean: np.ndarray
    added: np.ndarray

    @classmethod
    def prior(cls, *shape: int) -> "Belief":
        return cls(np.zeros(shape), np.zeros((*shape, shape[-1])))

    @classmethod
    def of(cls, q: Whitened) -> "Belief":
        inverse = np.linalg.inv(np.asarray(q.root, float))
        added = inverse.swapaxes(-1, -2) @ inverse - np.eye(inverse.shape[-1])
        return cls(np.asarray(q.mean, float), added)

    def q(self, dtype: Any) -> Whitened:
        root = root_of_inverse(tf.constant(self.added))
        return Whitened(tf.cast(self.mean, dtype), tf.cast(root, dtype))


class ExactLatents:
    """Latents with the covariance A Aᵀ + R at C cells of S points. Their coordinates are u there.

    :param R: [Q, C, S, S].
    :param A: [Q, C, S, M], or None if there are no inducing points.
    :param before: what other rows have said of the inducing values.
    :param owners: the point [N] of each row, if the rows are not the points in their order.
    :ivar inverses: of R plus the sites' variances.
    """

    def __init__(
        self,
        R: np.ndarray,
        A: np.ndarray | None = None,
        before: Belief | None = None,
        owners: np.ndarray | None = None,
    ) -> None:
        (Q, C, S, _), rounding = R.shape, _ROUNDING * np.finfo(R.dtype).eps
        self._R, self._A = R.astype(float, copy=False), np.zeros((Q, C, S, 0)) if A is None else A
        self._flat = self._A.reshape(Q, C * S, self._A.shape[-1]).astype(float, copy=False)
        self._before = before or Belief.prior(Q, self._A.shape[-1])
        self._owners = np.arange(C * S) if owners is None else owners
        sizes = np.einsum("qcss->qcs", R).reshape(Q, -1) + np.square(self._flat).sum(axis=2)
        sizes = sizes.mean(axis=1, keepdims=True).astype(float) + 1e-300
        self._limits = _LEAST_PRECISION / sizes, 1 / (rounding * sizes)
        self._prior_mean = _times(self._flat, self._before.mean)
        self.offset = self.at_rows(self._prior_mean)
        self.unresolved = 0 * self.offset
        self.inverses = np.empty(R.shape)

    def condition(self, precisions: np.ndarray) -> tuple[np.ndarray, float]:
        (Q, C, S, _), M = self._R.shape, self._flat.shape[-1]
        self.precisions = precisions = np.clip(self.gathered(precisions), *self._limits)
        noises, logs = 1 / precisions.reshape(Q, C, S), np.log(precisions).sum()
        for at in np.ndindex(Q, C):
            logs += _invert(self._R[at], noises[at], self.inverses[at])
        diagonal = np.einsum("qcss->qcs", self.inverses).reshape(Q, -1)
        if M:
            self._weighted = (self.inverses @ self._flat.reshape(Q, C, S, M)).reshape(Q, -1, M)
            self._added = self._before.added + self._flat.swapaxes(1, 2) @ self._weighted
            self._covariance = np.empty_like(self._added)
            for added, before, into in zip(
                self._added, self._before.added, self._covariance, strict=True
            ):
                logs -= _invert(before, np.ones(M), into) if before.any() else 0.0
                logs += _invert(added, np.ones(M), into)
            shared = np.einsum("qnm,qnm->qn", self._weighted @ self._covariance, self._weighted)
            diagonal = diagonal - shared
        leverages = np.clip(1 - diagonal / precisions, 0.0, 1.0)
        return self.at_rows(leverages / precisions), 0.5 * (logs - leverages.sum())

    def step(self, slopes: np.ndarray) -> Move:
        weights = self._solve(slopes / self.precisions)
        return Move((slopes - weights) / self.precisions, weights)

    def at_rows(self, values: np.ndarray) -> np.ndarray:
        return values.T[self._owners]

    def gathered(self, slopes: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self._owners, each, self._flat.shape[1]) for each in slopes.T])

    def sites(self, move: Move) -> np.ndarray:
        """The precisions and the targets [2, C, Q, S] that give the latents this mean."""
        targets = self._prior_mean + move.values + move.weights / self.precisions
        return np.reshape([self.precisions, targets], (2, *self._R.shape[:3])).swapaxes(1, 2)

    def after(self, move: Move) -> Belief:
        pull = _times(self._flat.swapaxes(1, 2), move.weights)
        precision = self._before.added + np.eye(pull.shape[1])
        shift = np.linalg.solve(precision, pull[..., None])[..., 0]
        return Belief(self._before.mean + shift, self._added)

    def _solve(self, values: np.ndarray) -> np.ndarray:
        """The inverse of the covariance plus the sites' variances, times values [Q, C S]."""
        found = _times(self.inverses, values.reshape(self._R.shape[:3])).reshape(values.shape)
        if self._flat.shape[-1]:
            pull = _times(self._weighted.swapaxes(1, 2), values)
            found -= _times(self._weighted, _times(self._covariance, pull))
        return found


class LevelLatents:
    """Those of a level, whose coordinates are its whitened inducing values [C, Q, M]."""

    def __init__(self, at: LocalConditional, before: Belief) -> None:
        self._at, self._before, self._dtype = at, before, at.A.dtype
        self.offset = self.at_rows(before.mean)
        self.unresolved = self._variance(tf.zeros(before.added.shape, self._dtype))

    def condition(self, precisions: np.ndarray) -> tuple[np.ndarray, float]:
        added = self._at.gram(tf.constant(precisions, self._dtype)).numpy()
        self._added = self._before.added + added
        old, new = (
            root_of_inverse(tf.constant(a)).numpy() for a in (self._before.added, self._added)
        )
        self._covariance = new @ new.swapaxes(-1, -2)
        logs = np.log(np.einsum("...mm->...m", old) / np.einsum("...mm->...m", new)).sum()
        kl = logs - 0.5 * np.vdot(added, self._covariance)
        return self._variance(tf.constant(new, self._dtype)), kl

    def step(self, slopes: np.ndarray) -> Move:
        values = _times(self._covariance, slopes)
        return Move(values, values + _times(self._before.added, values))

    def at_rows(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._at.latent_mean(tf.constant(values, self._dtype)), float)

    def gathered(self, slopes: np.ndarray) -> np.ndarray:
        return np.asarray(self._at.latent_adjoint(tf.constant(slopes, self._dtype)), float)

    def after(self, move: Move) -> Belief:
        return Belief(self._before.mean + move.values, self._added)

    def _variance(self, root: tf.Tensor) -> np.ndarray:
        return np.asarray(self._at.latent_variance(root), float)


def _invert(matrix: np.ndarray, diagonal: np.ndarray, into: np.ndarray) -> float:
    """Write the inverse of a symmetric matrix plus a diagonal, and give its log determinant."""
    into[:] = matrix
    np.einsum("ss->s", into)[:] += diagonal
    # The transpose is in LAPACK's order, so nothing is copied.
    factor, failed = lapack.dpotrf(into.T, lower=True, overwrite_a=True)
    if failed:
        raise LinAlgError("A covariance is not positive definite.")
    logs = 2 * np.log(factor.diagonal()).sum()
    half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    np.einsum("ss->s", half)[:] /= 2
    into[:] = half + half.T
    return float(logs)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _dot(moves: list[Move], slopes: list[np.ndarray]) -> float:
    return float(sum(np.vdot(move.values, own) for move, own in zip(moves, slopes, strict=True)))


def _plus(left: list[Move], factor: float, right: list[Move]) -> list[Move]:
    pairs = zip(left, right, strict=True)
    return [Move(a.values + factor * b.values, a.weights + factor * b.weights) for a, b in pairs]

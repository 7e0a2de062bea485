"""Each output's functions at some points, estimated for a claim and not for a prediction.

A model that is made to predict holds a weak effect near zero, and is then sure of that. And its q
knows a treatment's effect as well as if each patient's own level were certain. So each output gets
a regression of its own, on the model's kernel, its local latents and some free terms, with one
joint precision. It takes one Newton step from the fit. The results with no, faint and clear waves
in the treatment's curve are averaged, each by its evidence.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import linalg, sparse, special
from scipy.sparse.linalg import splu

from ..core.level import Level, groupings_of
from ..core.view import SparseGP
from ..likelihoods import OutputLikelihood
from ..memory import slices
from .confounding import Terms
from .evidence import Evidence

_SIZES_OF_WAVES = 0.0, 0.4, 1.0
_FEWEST_PIVOTS, _MOST_PIVOTS, _NUMBERS_HELD = 64, 512, 5e7
_CANDIDATES = 800


class Estimate(NamedTuple):
    """One output's K functions at R points.

    :ivar mean: [R, K], and `cov` [R, K, K] how a single row's functions stray from that.
    :ivar scatter: [K], the variance that a new row's inputs and groups leave in its functions.
    :ivar variance: gives that of T weighted sums, from each function's weights [T, R].
    """

    mean: np.ndarray
    cov: np.ndarray
    scatter: np.ndarray
    variance: Callable[[Sequence[sparse.spmatrix]], np.ndarray]


class Function(NamedTuple):
    """One function's prior at some rows, as columns whose weights are N(0, 1).

    :ivar rest: the variance of what they miss, which counts as noise.
    """

    dense: np.ndarray
    local: sparse.csr_matrix
    rest: np.ndarray

    def take(self, rows: slice) -> "Function":
        return Function(*(each[rows] for each in self))


def adjusted(
    gp: SparseGP, evidence: Evidence, points: np.ndarray, factual: np.ndarray, terms: Terms
) -> Iterator[Estimate]:
    """For each output in turn.

    :param points: [R, D], which are the `factual` rows over and over, with other treatments.
    """
    X, N, prior = np.vstack([evidence.X, points]), len(evidence.X), gp.prior()
    copies = len(points) // len(factual)
    # An effect is the population's, so a group keeps its own curve whatever the treatment. But
    # the label of a panel's series may be the treatment itself.
    labels = [d for each in groupings_of(gp.levels) for d in each.key]
    as_given = np.vstack([evidence.X, np.tile(factual, (copies, 1))])
    as_given = np.where(np.isin(range(X.shape[1]), labels), X, as_given)
    local = [_local_prior(level, as_given if level.groupings else X) for level in gp.levels]
    W = np.square(prior.W.numpy(), dtype=float)
    among, across, variances = _kernel_columns(gp, X, N)
    is_whole = evidence.Y is not None
    start = prior.mean_function(tf.constant(X)) if is_whole else gp.mean_at(X)
    start = np.broadcast_to(start, (len(X), len(W))).astype(float)
    f = gp.predictor().marginals(tf.constant(factual))

    for p, (output, own) in enumerate(gp.outputs_and_functions()):
        curvature, fit, functions = evidence.curvatures[p], evidence.fit[:, own], []
        information = np.einsum("nkk->k", curvature) / evidence.weight.sum()
        # An output that no row has told of has only the scale of its prior.
        noises = W[own] @ variances.mean(axis=1)
        np.divide(1, information, out=noises, where=information > 0)
        spreads = np.sqrt(fit.var(axis=0) + noises) * _moves_the_mean(output)
        for j, spread in zip(own, spreads, strict=True):
            features = _features(np.tensordot(W[j], among, 1), np.tensordot(W[j], across, 1))
            rest = (W[j] @ variances - np.square(features).sum(axis=1)).clip(0)
            designs = [sparse.csr_matrix((len(X), 1))]
            for level, (design, unresolved) in zip(gp.levels, local, strict=True):
                loadings = level.loadings().numpy()[j]
                designs.append(design @ sparse.diags(_deviations(level, loadings)))
                rest = rest + unresolved @ np.square(loadings)
            dense = np.hstack([features, spread * terms.columns])
            functions.append(Function(dense, sparse.hstack(designs, "csr"), rest))
        pull = evidence.slopes[p] + np.einsum("nkl,nl->nk", curvature, fit - start[:N, own])
        regression = _Regression(functions, curvature, pull, terms.is_wave, is_whole)
        # A row's own value has narrowed its variance, which a new row's would not.
        narrowed = is_whole * evidence.variance[:, own] * np.einsum("nkk->nk", curvature)
        scatter = np.median(evidence.variance[:, own] / (1 - narrowed.clip(0, 0.9)), axis=0)
        cov = np.tile(f.block(own)[1], (copies, 1, 1))
        yield Estimate(start[N:, own] + regression.at_points(), cov, scatter, regression.variance)


def _moves_the_mean(output: OutputLikelihood) -> np.ndarray:
    """Which functions get free terms. A spread's would run wild on a few rows."""
    free, inner = np.ones(output.latent_dim, bool), output.nested_likelihoods[-1]
    if inner.latent_dim == 2 and (inner.starts_with_location or inner.spread_needs_both):
        free[1 if inner.starts_with_location else 0] = False
    return free


class _Regression:
    """Of K functions on the first N of their rows. The others are the points.

    Each row adds fᵀ pull - ½ fᵀ curvature f to the log density.

    :param is_wave: for the free terms, which are the last of each function's dense columns.
    :param is_whole: whether f is all of the function. Otherwise it is a change from a fit, where
        the pull on all but the free terms is balanced by their prior.
    """

    def __init__(
        self,
        functions: Sequence[Function],
        curvature: np.ndarray,
        pull: np.ndarray,
        is_wave: np.ndarray,
        is_whole: bool,
    ) -> None:
        N, K = pull.shape
        rows = [each.take(slice(N)) for each in functions]
        self._points = [each.take(slice(N, None)) for each in functions]
        rest = np.column_stack([each.rest for each in rows])
        kept = np.linalg.inv(np.eye(K) + curvature * rest[:, None])
        curvature = kept @ curvature
        pull = np.einsum("nkl,nl->nk", kept, pull) if is_whole else pull
        dense, local = [each.dense for each in rows], [each.local for each in rows]

        def gram(left: Sequence[Any], right: Sequence[Any]) -> list[list[Any]]:
            return [
                [a.T @ (sparse.diags(curvature[:, k, m]) @ b) for m, b in enumerate(right)]
                for k, a in enumerate(left)
            ]

        kernel = [np.zeros(each.shape[1] - len(is_wave), bool) for each in dense]
        is_free = np.concatenate([np.r_[each, np.ones_like(is_wave)] for each in kernel])
        is_wave = np.concatenate([np.r_[each, is_wave] for each in kernel])
        by_dense = np.concatenate([a.T @ own for a, own in zip(dense, pull.T, strict=True)])
        by_local = np.concatenate([a.T @ own for a, own in zip(local, pull.T, strict=True)])
        if not is_whole:
            by_dense, by_local = by_dense * is_free, 0 * by_local

        # The local latents are eliminated first, since their precision is sparse.
        precision = sparse.bmat(gram(local, local)) + sparse.identity(len(by_local))
        self._solve_local = splu(precision.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve
        cross = np.block(gram(local, dense))
        self._response = self._solve_local(cross)
        joint = np.block(gram(dense, dense)) - cross.T @ self._response
        by_dense = by_dense - self._response.T @ by_local

        evidences, self._factors, means = [], [], []
        for size in _SIZES_OF_WAVES if is_wave.any() else [1.0]:
            scales = np.where(is_wave, size, 1.0)
            factor = linalg.lu_factor(np.outer(scales, scales) * joint + np.eye(len(joint)))
            means.append(scales * linalg.lu_solve(factor, scales * by_dense))
            log_determinant = np.log(np.abs(factor[0].diagonal())).sum()
            evidences.append((by_dense @ means[-1] - log_determinant) / 2)
            self._factors.append((scales, factor))
        self._shares = special.softmax(evidences)
        self._dense_mean = self._shares @ means
        self._departures = np.array(means) - self._dense_mean
        self._local_mean = self._solve_local(by_local) - self._response @ self._dense_mean

    def at_points(self) -> np.ndarray:
        """The posterior mean [R, K]."""
        ends = np.cumsum([each.dense.shape[1] for each in self._points])[:-1]
        weights = np.split(self._dense_mean, ends), np.split(self._local_mean, len(self._points))
        each = zip(self._points, *weights, strict=True)
        return np.column_stack([own.dense @ a + own.local @ b for own, a, b in each])

    def variance(self, gradients: Sequence[sparse.spmatrix]) -> np.ndarray:
        pairs = list(zip(gradients, self._points, strict=True))
        by_local = sparse.hstack([weights @ own.local for weights, own in pairs]).toarray().T
        by_dense = np.hstack([weights @ own.dense for weights, own in pairs]).T
        by_dense = by_dense - self._response.T @ by_local
        found = np.square(self._departures @ by_dense)
        for total, (scales, factor) in zip(found, self._factors, strict=True):
            scaled = scales[:, None] * by_dense
            total += np.sum(scaled * linalg.lu_solve(factor, scaled), axis=0)
        return np.asarray(self._shares @ found + np.sum(by_local * self._solve_local(by_local), 0))


def as_predicted(gp: SparseGP, points: np.ndarray) -> Iterator[Estimate]:
    """For each output of a model whose priors are all its owner's."""
    predictor, M = gp.predictor(), min(_MOST_PIVOTS, len(points))
    pivots = np.random.default_rng(0).permutation(points)[:M]
    chunks = (np.vstack([pivots, points[rows]]) for rows in slices(len(points), M))
    found = [predictor.joint_latents(tf.constant(X))[1].numpy()[:, :M] for X in chunks]
    across = np.concatenate([each[..., M:] for each in found], axis=-1)
    latents = list(map(_features, found[0][..., :M], across))
    blocks = gp.predict_blocks(tf.constant(points))
    for own, block in zip(gp.function_indices, blocks, strict=True):
        variance = functools.partial(_variance, predictor.W.numpy()[list(own)], latents)
        yield Estimate(np.asarray(block[0]), np.asarray(block[1]), np.zeros(len(own)), variance)


def _variance(
    W: np.ndarray, latents: Sequence[np.ndarray], gradients: Sequence[sparse.spmatrix]
) -> np.ndarray:
    """:param latents: a root of each one's covariance, which W [K, Q] mixes."""
    by_latent = (sum(w * each for w, each in zip(own, gradients, strict=True)) for own in W.T)
    pairs = zip(by_latent, latents, strict=True)
    return np.sum([np.square(weights @ root).sum(axis=1) for weights, root in pairs], axis=0)


def _kernel_columns(gp: SparseGP, X: np.ndarray, N: int) -> tuple[np.ndarray, ...]:
    """Each latent's kernel among M pivots [Q, M, M], from them to X [Q, M, rows], and on X.

    The pivots are those of a Cholesky factor at some of the first N rows and some of the rest.
    """
    prior, rng = gp.prior(), np.random.default_rng(0)
    kernels, Q = prior.kernels, prior.W.shape[1]
    candidates = np.vstack([rng.permutation(each)[:_CANDIDATES] for each in (X[:N], X[N:])])
    most = min(_NUMBERS_HELD / (Q * len(X)), _MOST_PIVOTS / max(map(len, gp.function_indices)))
    K, W = kernels.matrix(tf.constant(candidates[None])).numpy(), np.square(prior.W.numpy())
    shares = W / np.maximum(W @ np.einsum("qnn->q", K), 1e-300)[:, None]
    _, order, rank, _ = linalg.lapack.dpstrf(np.tensordot(shares.sum(axis=0), K, 1))
    pivots = order[: max(min(rank, max(int(most), _FEWEST_PIVOTS)), 1)] - 1
    Z = tf.constant(candidates[None, pivots])
    chunks = [tf.constant(X[rows]) for rows in slices(len(X))]
    across = np.concatenate([kernels.matrix(Z, each) for each in chunks], axis=-1)
    return K[:, pivots][..., pivots], across, np.hstack(list(map(kernels.diagonal, chunks)))


def _features(among: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Nyström's columns [rows, M or fewer], from a covariance among M pivots and to the rows."""
    values, vectors = np.linalg.eigh(among.astype(float))
    kept = values > 10 * len(values) * np.finfo(among.dtype).eps * values[-1]
    return np.asarray(across.T @ (vectors[:, kept] / np.sqrt(values[kept])))


def _local_prior(level: Level, X: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The map [N, C M] from a latent's whitened values, and the variances [N, Q] it misses."""
    at, M = level.conditional(tf.constant(X)), level.num_inducing
    A, values = at.A.numpy(), M * at.members.cells.numpy()[:, None, None] + np.arange(M)
    places = at.members.rows.numpy()[..., None], values
    rows, columns = (np.broadcast_to(each, A.shape).ravel() for each in places)
    design = sparse.csr_matrix((A.ravel(), (rows, columns)), (len(X), level.num_cells * M), float)
    return design, at.latent_variance(0.0 * level.q().root).numpy()


def _deviations(level: Level, loadings: np.ndarray) -> np.ndarray:
    """For each column of the design, the prior's standard deviation in one function."""
    scales = level.value_scales()
    scales = np.ones((len(loadings), level.num_inducing)) if scales is None else scales.numpy()
    return np.tile(np.sqrt(np.square(loadings) @ np.square(scales)), level.num_cells)

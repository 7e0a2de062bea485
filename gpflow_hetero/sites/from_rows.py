"""Sites from data at hand: each row's own site, which is then interpolated onto a few points."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from ..core.batch import Batch
from ..core.marginals import Marginals, mean_at
from ..core.natural import positive_part
from ..core.points import input_scales, matern32, spread_rows
from ..core.prior import LatentPrior
from ..core.sites import Sites
from ..core.view import SparseGP
from ..likelihoods import OutputLikelihood
from ..structure import structure
from .subsets import slices

# A compiled `row_sites` for one model.
RowSites = Callable[[Batch], list[Sites]]

_ROUGH_SHARE, _STRAIGHT_SHARE, _CONSTANT_SHARE = 1e-2, 3.0, 1e2
# A site with slope g and precision λ rises g² / 2λ nats to its peak, and a floor on λ caps that.
# The cap is (df + 1) / 2 with df = 4: the rise of a Student's t's Gaussian bound at a far outlier.
_MOST_GAIN = 2.5


def row_sites(gp: SparseGP, batch: Batch, f: Marginals | None = None) -> list[Sites]:
    """For each output, a site at each row: the expansion of E_q[log p(y | f)] about q's mean.

    :param f: the marginals at the rows, if they are known.
    """
    X, likelihood = batch.X, gp.likelihood
    function_indices = likelihood.function_indices
    blocks = (f or gp.marginals(X)).blocks(function_indices)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(blocks)
        expected = batch.weight[:, None] * gp.expected_log_probs(X, blocks, batch.Y)
    slopes = tape.gradient(expected, blocks, unconnected_gradients="zero")
    sites = []
    for indices, (mean, _), (by_mean, by_cov) in zip(function_indices, blocks, slopes, strict=True):
        mixing = tf.one_hot([indices], likelihood.latent_dim, dtype=X.dtype)
        mixing = tf.tile(mixing, [tf.shape(X)[0], 1, 1])
        precision = positive_part(-2.0 * by_cov)[:, :, None, :, None]
        sites.append(Sites(X[:, None], mixing, mean[..., None], by_mean[..., None], precision))
    return sites


def observed_row_sites(
    gp: SparseGP, batch: Batch, compiled: RowSites | None = None, f: Marginals | None = None
) -> list[Sites]:
    """`row_sites` for any number of rows, as arrays, less the rows that miss each output.

    :param f: the marginals at the rows, if they are known.
    """
    of_chunk = compiled or functools.partial(row_sites, gp)
    chunks = [
        of_chunk(batch.tensors(rows))
        if f is None
        else row_sites(gp, batch.tensors(rows), f.take(rows))
        for rows in slices(len(batch.X))
    ]
    whole = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *chunks)
    return [sites.take(~np.isnan(batch.Y[:, p])) for p, sites in enumerate(whole)]


def in_kept_form(
    rows: Sites, weight: np.ndarray, output: OutputLikelihood, noise: tf.Tensor | None
) -> tuple[Sites, np.ndarray]:
    """Rows' own sites as they are kept while training goes on, and the log of each at its centre.

    :param weight: of each row, which its site already has.
    :param noise: that of a Gaussian output whose sites are kept at a noise of one.
    """
    if noise is not None:
        rows = rows.tempered(float(noise))
        return rows, -0.5 * np.square(rows.slope.ravel()) / weight
    if output.latent_dim == 1:
        # An outlier has a slope but no curvature, so its site would reward W for growing for ever.
        floor = (np.square(rows.slope.T) / (2 * _MOST_GAIN * weight)).T[..., None, None]
        flat = output.heavy_tailed | (rows.precision <= 0)
        rows = rows._replace(precision=np.maximum(rows.precision, floor * flat))
    return rows, np.zeros(len(rows.points))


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


def interpolate(rows: Sites, weights: Interpolator, centre: np.ndarray) -> Sites:
    """The product of the rows' sites, as one site at the interpolator's points.

    :param centre: q's mean [K, S] at those points. The rows' sites must be about the same q.
    """
    K, S = centre.shape
    slope, precision = np.zeros((K, S)), np.zeros((K, S, K, S))
    for chunk in map(rows.take, slices(len(rows.points))):
        A = weights(chunk.points[:, 0])
        slope += chunk.slope[..., 0].T @ A.T
        for k, other in zip(*np.triu_indices(K), strict=True):
            precision[k, :, other] += (A * chunk.precision[:, k, 0, other, 0]) @ A.T
            precision[other, :, k] = precision[k, :, other]
    mixing = rows.mixing[:1].copy()
    return Sites(weights.points[None], mixing, centre[None], slope[None], precision[None])


def site_of_rows(gp: SparseGP, prior: LatentPrior, rows: Sites, chosen: np.ndarray) -> Sites:
    """The product of one output's row sites, at the inputs of the `chosen` ones."""
    kept, functions = rows.take(chosen), rows.mixing[0].argmax(axis=1)
    weights = Interpolator(gp, prior, functions, kept.points[:, 0])
    return interpolate(rows, weights, kept.centre[..., 0].T)


def on_fewer_points(gp: SparseGP, sites: Sites, size: int) -> list[Sites]:
    """Each of the sites, interpolated onto `size` of its points if it has more."""
    if sites.points.shape[1] <= size:
        return [sites]
    prior, found = gp.prior(), []
    for site in (sites.take([b]) for b in range(len(sites.points))):
        X, mixing = site.points[0], site.mixing[0]
        fit = mean_at(prior, gp.q(prior), X) @ mixing.T
        _, _, centre, slope, precision = site.recentred(fit.T[None])[0]
        kept = spread_rows(gp.kernel_space(X), size, np.random.default_rng(0))
        functions = np.flatnonzero(mixing.any(axis=0)).tolist()
        A = Interpolator(gp, prior, functions, X[kept])(X)
        precision = np.einsum("as,bkslt,ct->bkalc", A, precision, A, optimize=True)
        found.append(Sites(X[None, kept], site.mixing, centre[..., kept], slope @ A.T, precision))
    return found


def _is_trainable(part: Any) -> bool:
    return any(leaf.trainable for leaf in structure(part).leaves)

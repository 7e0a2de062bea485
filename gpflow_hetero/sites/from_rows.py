"""Sites from data at hand: each row's own site."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.marginals import Marginals
from ..core.natural import positive_part
from ..core.sites import Sites
from ..core.view import SparseGP
from ..likelihoods import OutputLikelihood
from ..memory import slices

# A compiled `row_sites` for one model.
RowSites = Callable[[Batch], list[Sites]]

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

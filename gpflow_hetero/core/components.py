"""Splitting a function of time into its trend, its seasons and the rest."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import ndimage

from ..kernels.table import Term, table_kernels
from ..memory import in_chunks
from .gram import TableBank
from .view import SparseGP

_ROWS_AT_ONCE = 1024


class Components(NamedTuple):
    """The posterior mean of a function is the sum of these. The seasons are by period."""

    trend: np.ndarray
    seasons: dict[float, np.ndarray]
    rest: np.ndarray


def components(gp: SparseGP, output: int, column: int, X: np.ndarray) -> Components:
    """Split the location of an output over rows X whose times, in `column`, are evenly spaced.

    The kernel's seasons have a level of their own, which the data cannot tell from the trend's. So
    each passes its running average on to the next. The trend is the average over the longest
    period of all else that the global latents hold, and is only right half a period from the ends.
    """
    axis, step = gp.time_axes()[column], X[1, column] - X[0, column]
    inputs = tf.constant(X, axis.clock.dtype)
    f, group = gp.predictor().marginals(inputs).mean.numpy(), list(gp.likelihood.groups[output])
    likelihood, mixing = gp.likelihood.outputs[gp.output_names[output]], np.zeros(f.shape[1])
    mixing[group] = likelihood.location_weights(X, f[:, group]).mean(axis=0)
    terms = _term_means(gp, mixing, inputs)
    level, seasons = np.zeros(len(X)), {}
    for period in axis.periods:
        own = terms.pop(Term("season", axis.column, period)) + level
        level = _running_average(own, period / step)
        seasons[period] = own - level

    offset = np.broadcast_to(gp.prior().mean_function(inputs), (len(X), gp.likelihood.latent_dim))
    others = offset @ mixing + sum(terms.values())
    trend = level + _running_average(others, max(axis.periods, default=step) / step)
    return Components(trend, seasons, f @ mixing - trend - sum(seasons.values()))


def _term_means(gp: SparseGP, mixing: np.ndarray, X: tf.Tensor) -> dict[Term, np.ndarray]:
    prior = gp.prior()
    bank = prior.kernels
    if not isinstance(bank, TableBank):
        raise ValueError("Only the default kernel, on every latent, can be split into components.")
    weights = tf.linalg.triangular_solve(prior.chol, gp.q(prior).mean[..., None], adjoint=True)
    weights = prior.masked(weights) * (mixing @ prior.W.numpy())[:, None, None]

    def by_row(rows: tf.Tensor) -> tf.Tensor:
        return tf.stack(
            [tf.reduce_sum(weights * K, [0, 1]) for K in bank.matrices(prior.Z, rows)], 1
        )

    means = in_chunks(by_row, _ROWS_AT_ONCE, X).numpy().T
    return dict(zip(table_kernels(gp.model.kernel)[0].terms, means, strict=True))


def _running_average(values: np.ndarray, width: float) -> np.ndarray:
    """Over a centred window of `width` steps, which need not be whole."""
    reach = np.arange(-np.ceil(width / 2), np.ceil(width / 2) + 1)
    window = np.clip((width + 1) / 2 - np.abs(reach), 0.0, 1.0)
    return np.asarray(ndimage.convolve1d(values, window / window.sum(), mode="nearest"))

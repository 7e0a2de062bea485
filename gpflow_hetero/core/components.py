"""Splitting a function of time into its trend, its seasons and the rest."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import ndimage

from ..kernels import Season, Shocks, SpecialDays, Term, WorkingDays
from ..kernels.features import TimeAxis
from ..kernels.table import table_kernels
from ..memory import in_chunks
from .gram import TableBank
from .predict import Predictor
from .view import SparseGP

_ROWS_AT_ONCE = 1024
_STEPS_PER_PERIOD, _FEWEST_STEPS, _MOST_STEPS = 48, 400, 100_000


class Components(NamedTuple):
    """The posterior means [N, C] are the sum of these. The seasons are by period."""

    trend: np.ndarray
    seasons: dict[float, np.ndarray]
    calendar: np.ndarray | None
    rest: np.ndarray


def has_components(gp: SparseGP) -> bool:
    return isinstance(gp.prior().kernels, TableBank)


def fine_times(axis: TimeAxis, first: float, last: float) -> np.ndarray:
    """Times that resolve the seasons, with margins for the running averages."""
    margin = sum(axis.periods) / 2
    steps = _STEPS_PER_PERIOD * (last - first + 2 * margin) / min(axis.periods, default=np.inf)
    steps = max(steps, axis.dated * (last - first + 2 * margin))  # A special day must show.
    count = int(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS))
    return np.linspace(first - margin, last + margin, count)


def components(
    gp: SparseGP, predictor: Predictor, mixing: np.ndarray, column: int, X: np.ndarray
) -> Components:
    """Split mixtures [C, J] of the functions, over rows X that hold `fine_times` in `column`.

    The kernel's seasons have a level of their own, which the data cannot tell from the trend's. So
    each passes its running average on to the next. The trend is the average over the longest
    period of all else that the global latents hold, and is only right half a period from the ends.
    Steps and bursts join it as they are.
    """
    if not has_components(gp):
        raise ValueError("Only the default kernel, on every latent, can be split into components.")
    axis, step = gp.time_axes()[column], (X[-1, column] - X[0, column]) / (len(X) - 1)
    inputs = tf.constant(X, axis.clock.dtype)
    whole, terms = predictor.marginals(inputs).mean.numpy() @ mixing.T, _terms(gp, mixing, inputs)
    level, seasons = 0.0 * whole, {}
    for period in axis.periods:
        (term,) = (t for t in terms if isinstance(t, Season) and t.is_of(axis, period))
        own = terms.pop(term) + level
        level = _running_average(own, period / step)
        seasons[period] = own - level

    own_terms = [term for term in terms if term.columns == (axis.column,)]
    days = [terms.pop(t) for t in own_terms if isinstance(t, SpecialDays | WorkingDays)]
    level += sum(terms.pop(term) for term in own_terms if isinstance(term, Shocks))
    offset = np.broadcast_to(gp.prior().mean_function(inputs), (len(X), gp.likelihood.latent_dim))
    others = offset @ mixing.T + sum(terms.values())
    trend = level + _running_average(others, max(axis.periods, default=step) / step)
    rest = whole - trend - sum(seasons.values()) - sum(days)
    return Components(trend, seasons, np.sum(days, axis=0) if days else None, rest)


def _terms(gp: SparseGP, mixing: np.ndarray, X: tf.Tensor) -> dict[Term, np.ndarray]:
    """The posterior mean [N, C] of each of the kernel's terms."""
    prior = gp.prior()
    bank = prior.kernels
    assert isinstance(bank, TableBank)
    weights = tf.linalg.triangular_solve(prior.chol, gp.q(prior).mean[..., None], adjoint=True)

    def by_row(rows: tf.Tensor) -> tf.Tensor:
        masked = prior.masked(weights)
        latents = [tf.reduce_sum(masked * K, 1) for K in bank.matrices(prior.Z, rows)]
        return tf.transpose(latents, [2, 0, 1])

    means = in_chunks(by_row, _ROWS_AT_ONCE, X).numpy() @ (mixing @ prior.W.numpy()).T
    return dict(zip(table_kernels(gp.model.kernel)[0].terms, means.swapaxes(0, 1), strict=True))


def _running_average(values: np.ndarray, width: float) -> np.ndarray:
    """Down each column, over a centred window of `width` steps, which need not be whole."""
    reach = np.arange(-np.ceil(width / 2), np.ceil(width / 2) + 1)
    window = np.clip((width + 1) / 2 - np.abs(reach), 0.0, 1.0)
    return np.asarray(ndimage.convolve1d(values, window / window.sum(), 0, mode="nearest"))

"""How a noise varies between rows, and how heavy its tails are."""

import itertools
from collections.abc import Mapping, Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..memory import in_chunks
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved
from ..transforms import is_free, value_of

_RAMPS, _PEAKS = 6, 7  # A week has a peak for each day.
_ROWS_AT_ONCE = 20_000
_ENDS = 0.01, 0.99  # The quantiles of a number beyond which g is level.
_LEVELS = np.array([0.0, 2.0, 4.0, 6.0])
# The prior of the wider levels' log odds. A wider level adds less variance in all.
_USUAL_ODDS, _SPREAD_OF_ODDS = -2.0 * _LEVELS[1:], 2.0
_SPREAD_OF_SKEW = 0.5
_ARRAYS = "starts", "widths", "periods", "means", "rises", "levels", "odds", "skew"


@saved(counts=[INTEGER], **dict.fromkeys(_ARRAYS, NUMERIC))
class NoiseProfile(gpflow.Module):
    """Multiplies a noise variance by exp(g(x) + one of a few levels).

    g is a sum of ramps, each in one input. A ramp rises from its start over its width, and then
    stays level. One of width zero is raised at its start alone, which suits a label. One that has
    a period is a peak at its start, which falls to zero a width away and comes back in every cycle.

    :param X: rows, at whose quantiles the ramps go.
    :param labels: for each column its number of labels, zero for a number, or None to leave it out.
    :param seasons: the periods of any columns.
    :ivar counts: the number of ramps in each column.
    :ivar odds: the log odds of each level against the first.
    :ivar skew: how far a level's centre moves as its standard deviation grows by one.
    """

    def __init__(
        self,
        X: np.ndarray,
        labels: Sequence[int | None],
        seasons: Mapping[int, Sequence[float]] = {},
    ) -> None:
        super().__init__()
        ramps = [_ramps_of(x, labels[d], seasons.get(d, ())) for d, x in enumerate(X.T)]
        self.counts = tuple(map(len, ramps))
        self.starts, self.widths, self.periods = map(state_variable, np.vstack(ramps).T)
        self.means = state_variable(np.mean(self._ramps(tf.constant(X, self.starts.dtype)), 0))
        self.rises = gpflow.Parameter(np.zeros(sum(self.counts)))
        self.levels, self.odds = state_variable(_LEVELS), gpflow.Parameter(_USUAL_ODDS)
        self.skew = gpflow.Parameter(0.0)

    @property
    def columns(self) -> np.ndarray:
        """The column of each ramp."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def log_chances(self) -> tf.Tensor:
        return tf.nn.log_softmax(tf.pad(value_of(self.odds), [[1, 0]]))

    def log_factors(self, X: tf.Tensor) -> tf.Tensor:
        """[N, levels]."""
        rises = self._rises()

        def g(rows: tf.Tensor) -> tf.Tensor:
            return tf.linalg.matvec(self._ramps(rows) - self.means, rises)

        whole = (X.shape[0] or 0) <= _ROWS_AT_ONCE
        return (g(X) if whole else in_chunks(g, _ROWS_AT_ONCE, X))[..., None] + self.levels

    def parts(self, X: np.ndarray) -> np.ndarray:
        """What each column adds to g, [N, D]."""
        terms = (self._ramps(tf.constant(X)) * self._rises()).numpy()
        return np.asarray(terms @ (self.columns[:, None] == np.arange(len(self.counts))))

    def widening(self) -> float:
        """The factor by which the wider levels raise the variance."""
        return float(np.exp(self.log_chances()) @ np.exp(self.levels - np.min(self.levels)))

    def is_learnt(self) -> bool:
        return bool(
            np.any(self.rises) or not np.allclose(self.odds, _USUAL_ODDS[: self.odds.shape[0]])
        )

    def switch_off(self) -> None:
        """Leave the variance as it is, for good."""
        self.levels.assign(0 * self.levels)
        gpflow.set_trainable(self, False)

    def default_log_prior(self) -> tf.Tensor | float:
        usual = _USUAL_ODDS[: self.odds.shape[0]]
        pairs = (self.odds, usual, _SPREAD_OF_ODDS), (self.skew, 0.0, _SPREAD_OF_SKEW)
        scores = [(value_of(each) - mean) / spread for each, mean, spread in pairs if is_free(each)]
        return -0.5 * sum(tf.reduce_sum(tf.square(each)) for each in scores)

    def _rises(self) -> tf.Tensor:
        """Rises of about one give g a spread of about one, however many inputs there are."""
        return value_of(self.rises) / max(np.count_nonzero(self.counts), 1) ** 0.5

    def _ramps(self, X: tf.Tensor) -> tf.Tensor:
        """[N, F], from 0 to 1."""
        offsets = tf.gather(X, self.columns, axis=-1) - self.starts
        ramps = tf.clip_by_value(tf.math.divide_no_nan(offsets, self.widths), 0.0, 1.0)
        ramps = tf.where(self.widths > 0.0, ramps, tf.cast(offsets == 0.0, X.dtype))
        offsets -= self.periods * tf.round(tf.math.divide_no_nan(offsets, self.periods))
        peaks = tf.nn.relu(1.0 - tf.math.divide_no_nan(tf.abs(offsets), self.widths))
        return tf.where(self.periods > 0.0, peaks, ramps)


def _ramps_of(x: np.ndarray, labels: int | None, periods: Sequence[float]) -> np.ndarray:
    """The start, the width and the period of each of a column's ramps, [F, 3]."""
    ramps = [(float(label), 0.0, 0.0) for label in range(labels or 0)]
    if labels == 0:
        knots = np.quantile(x, np.linspace(*_ENDS, _RAMPS + 1))
        ramps = [(start, end - start, 0.0) for start, end in itertools.pairwise(knots)]
    for period in periods:
        width = period / _PEAKS
        ramps += [(k * width, width, period) for k in range(_PEAKS)]
    return np.reshape(ramps, (-1, 3))

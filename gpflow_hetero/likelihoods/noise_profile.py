"""How a Gaussian's noise varies between rows, and how heavy its tails are."""

from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..memory import in_chunks
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved

_ROWS_AT_ONCE = 20_000
_ROUNDING = 1e-5
_ARRAYS = "starts", "widths", "rises", "chances", "levels", "ceiling", "variance"


@saved(counts=[INTEGER], **dict.fromkeys(_ARRAYS, NUMERIC))
class NoiseProfile(gpflow.Module):
    """Multiplies a noise variance by exp(g(x) + one of two levels).

    g is a sum of ramps, each in one input. A ramp rises from its start over its width, and then
    stays level. One of width zero is raised at its start alone, which suits a label.

    :param counts: the number of ramps in each column of X.
    :ivar chances: of the usual level and of the wide one.
    :ivar ceiling: the most that g and a level may add up to.
    :ivar variance: the noise variance that it was learnt for, or zero.
    """

    def __init__(self, counts: Sequence[int]) -> None:
        super().__init__()
        self.counts = tuple(map(int, counts))
        self.starts, self.widths, self.rises = map(state_variable, np.zeros((3, sum(counts))))
        self.chances, self.levels = state_variable([1.0, 0.0]), state_variable([0.0, 0.0])
        self.ceiling, self.variance = state_variable(0.0), state_variable(0.0)

    @property
    def columns(self) -> np.ndarray:
        """The column of each ramp."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def applies_to(self, variance: tf.Tensor) -> tf.Tensor:
        """A variance that has since been learnt from quiet rows must not be lowered again."""
        return tf.abs(variance - self.variance) < _ROUNDING * self.variance

    def ramps(self, X: tf.Tensor) -> tf.Tensor:
        """[N, F], from 0 to 1."""
        offsets = tf.gather(X, self.columns, axis=-1) - self.starts
        ramps = tf.clip_by_value(tf.math.divide_no_nan(offsets, self.widths), 0.0, 1.0)
        return tf.where(self.widths > 0.0, ramps, tf.cast(offsets == 0.0, X.dtype))

    def factors(self, X: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        """[N, 2], at the usual level and at the wide one. They are one unless it applies."""
        g = in_chunks(lambda X: tf.linalg.matvec(self.ramps(X), self.rises), _ROWS_AT_ONCE, X)
        logs = tf.minimum(g[..., None] + self.levels, self.ceiling)
        return tf.exp(logs * tf.cast(self.applies_to(variance), logs.dtype))

    def parts(self, X: np.ndarray) -> np.ndarray:
        """What each column adds to g, [N, D]."""
        terms = (self.ramps(tf.constant(X)) * self.rises).numpy()
        return np.asarray(terms @ (self.columns[:, None] == np.arange(len(self.counts))))

    def excess_kurtosis(self) -> float:
        """Of the noise at any one row that is below the ceiling."""
        chances, variances = self.chances.numpy(), np.exp(self.levels - tf.reduce_max(self.levels))
        return float(3 * chances @ np.square(variances) / (chances @ variances) ** 2 - 3)

"""Pseudo-rows: the summed sites of a few neighbouring rows, at their centroid.

Nothing couples one to another, so to local latents they are rows with a Gaussian likelihood. That
is how detail and groups reach an ensemble, and how a stream remembers them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import NUMERIC, saved


@saved(**dict.fromkeys(["mass", "log_value", "slope", "precision", "centre"], NUMERIC))
class Quadratics(NamedTuple):
    """For R pseudo-rows, log t = log_value + slopeᵀ d - ½ dᵀ precision d, at d = f - centre.

    :ivar mass: how many values of the output each one stands for.
    """

    mass: Any  # [R]
    log_value: Any  # [R]
    slope: Any  # [R, K]
    precision: Any  # [R, K, K]
    centre: Any  # [R, K]

    @classmethod
    def blank(cls, rows: int, functions: int) -> "Quadratics":
        shapes = (), (), (functions,), (functions, functions), (functions,)
        return cls(*(np.zeros((rows, *shape)) for shape in shapes))

    def expected(self, mean: tf.Tensor, cov: tf.Tensor, noise: tf.Tensor | None) -> tf.Tensor:
        """E[log t], as [R].

        :param noise: the variance of a Gaussian output whose sites are kept at a noise of one.
        """
        d = mean - self.centre
        squares = tf.reduce_sum(self.precision * (cov + d[:, :, None] * d[:, None]), [1, 2])
        value = self.log_value + tf.reduce_sum(self.slope * d, 1) - 0.5 * squares
        if noise is None:
            return value
        return value / noise - 0.5 * self.mass * tf.math.log(2 * math.pi * noise)

    def recentred(self, centre: np.ndarray) -> "Quadratics":
        move = centre - self.centre
        pull = np.einsum("rkl,rl->rk", self.precision, move)
        log_value = self.log_value + np.sum(move * (self.slope - 0.5 * pull), axis=1)
        return self._replace(log_value=log_value, slope=self.slope - pull, centre=centre)

    def tempered(self, power: float) -> "Quadratics":
        """Raised to a power, for the same values."""
        return self.summed(lambda array: power * array, self.centre)._replace(mass=self.mass)

    def summed(self, total: Callable[[np.ndarray], np.ndarray], centre: np.ndarray) -> "Quadratics":
        """With a linear map of the rows applied to all that adds up."""
        return Quadratics(*map(total, self[:4]), centre)  # type: ignore[call-arg]


@saved(X=NUMERIC, outputs=[Quadratics])
class PseudoRows(NamedTuple):
    X: Any
    outputs: Sequence[Quadratics]

    @classmethod
    def blank(cls, X: np.ndarray, function_indices: Sequence[Sequence[int]]) -> "PseudoRows":
        return cls(X, [Quadratics.blank(len(X), len(indices)) for indices in function_indices])

    @classmethod
    def concatenate(cls, several: Sequence["PseudoRows"]) -> "PseudoRows":
        parts = (each._replace(outputs=list(each.outputs)) for each in several)
        return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)

    @property
    def mass(self) -> Any:
        """About how many rows each one stands for."""
        return np.max([each.mass for each in self.outputs], axis=0)

    def map(self, function: Callable[[Any], Any]) -> "PseudoRows":
        outputs = [Quadratics(*map(function, each)) for each in self.outputs]
        return PseudoRows(function(self.X), outputs)

    def take(self, which: np.ndarray) -> "PseudoRows":
        return self.map(lambda array: array[which])

    def weighted(self, factors: Any) -> "PseudoRows":
        """As if each had stood for that many times its rows."""
        outputs = [each.summed(lambda a: (factors * a.T).T, each.centre) for each in self.outputs]
        return self._replace(outputs=outputs)


@saved(arrays=[NUMERIC], solved=NUMERIC)
class PseudoRowStore(gpflow.Module):
    """A fixed number of slots in a model's Variables. Those in use come first.

    :ivar solved: the rows that they stood for when all of q was last fitted to them.
    """

    def __init__(self, slots: PseudoRows) -> None:
        super().__init__()
        self.arrays = list(map(state_variable, tf.nest.flatten(slots)))
        self.solved = state_variable(0.0)

    @property
    def slots(self) -> int:
        return int(self.arrays[0].shape[0])

    def read(self) -> PseudoRows:
        (X, *arrays), size = map(tf.convert_to_tensor, self.arrays), len(Quadratics._fields)
        starts = range(0, len(arrays), size)
        return PseudoRows(X, [Quadratics(*arrays[k : k + size]) for k in starts])

    def in_use(self) -> PseudoRows:
        rows = self.read().map(np.asarray)
        return rows.take(rows.mass > 0)

    def write(self, rows: PseudoRows) -> None:
        if len(rows.X) > self.slots:
            raise ValueError(
                f"The rows have {len(rows.X):,} combinations of labels, and each needs one of the "
                f"stream's {self.slots:,} pseudo-rows. Raise num_pseudo_rows."
            )
        for variable, array in zip(self.arrays, tf.nest.flatten(rows), strict=True):
            padded = np.zeros(variable.shape, variable.dtype.as_numpy_dtype)
            # An unused slot has no site, but valid inputs.
            padded[:] = variable.numpy()[0] if variable is self.arrays[0] else 0.0
            padded[: len(array)] = array
            variable.assign(padded)

    def fade(self, factor: float) -> None:
        self.write(self.in_use().weighted(factor))
        self.solved.assign(factor * self.solved)

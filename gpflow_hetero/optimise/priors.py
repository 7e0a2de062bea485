"""The priors on a default model's hyperparameters, which matter when the rows are few.

A variance that the data cannot tell from zero has its posterior mode at zero, and a model at that
mode is sure that the term is absent. On the log scale the mode lies near the posterior median
instead (Chung et al., 2013). So each variance has a prior density on that scale.
"""

import math
from dataclasses import dataclass
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..core.view import SparseGP
from ..deviations import Deviations, free
from ..kernels import TableKernel
from ..kernels.table import table_kernels
from ..storage import INTEGER, NUMERIC, saved
from ..tables.data import sample_rows
from ..transforms import is_free, value_of
from .coordinates import Scales, concatenated, flattened
from .scales import Units, is_unconstrained, parameter_scales, with_lengthscales

# The power of a variance that its density on the log scale starts with. A half is the half-Cauchy
# prior on its root. Noise gets more, as too little costs most.
_SIGNAL, _NOISE = 0.5, 1.5
# The prior's widths, for a loading and for an inverse lengthscale whose typical size is one.
_SMALL_LOADING, _SMALL_RELEVANCE = 0.1, 0.05
# On fewer rows the whole prior would outweigh even a clear signal.
_ROWS_FOR_FULL_WEIGHT = 20
_ROWS_FOR_SCALES = 50_000


@saved(strength=NUMERIC, units=Units, rows=INTEGER)
@dataclass(frozen=True, eq=False)
class DefaultPriors:
    """What they take from the data, so that a model's `training_loss` can have them too.

    :ivar strength: `fit`'s `shrinkage`.
    """

    strength: float
    units: Units
    rows: int

    @classmethod
    def of(cls, gp: SparseGP, X: np.ndarray, Y: np.ndarray, strength: float) -> "DefaultPriors":
        X, function_scales = gp.extent(*sample_rows(X, Y, _ROWS_FOR_SCALES))
        return cls(float(strength), Units.of(gp, X, function_scales), len(X))

    def log_density(self, gp: SparseGP) -> tf.Tensor:
        shrinkage, scales = Shrinkage(gp.model.kernel), parameter_scales(gp, self.units)
        spreads = tf.constant(self.units.functions, gpflow.default_float())
        constants = shrinkage.constants(scales, self.strength, self.rows)
        return shrinkage.log_density(constants) + self.strength * default_log_prior(gp, spreads)


def default_log_prior(gp: SparseGP, function_scales: tf.Tensor) -> Any:
    """A model that has no default kernel has only those of its outputs.

    :param function_scales: the spread [J] that the data suggests for each function.
    """
    kernels = table_kernels(gp.model.kernel)
    total = sum(output.default_log_prior() for output in gp.outputs)
    if not kernels:
        return total
    total += sum(kernel.default_log_prior() for kernel in kernels)
    squares = tf.square(function_scales)
    W = getattr(gp.model.kernel, "W", None)
    if is_free(W):
        total += _SIGNAL * _log_bump(tf.reduce_sum(tf.square(value_of(W)), 1) / squares)
    for output, indices in gp.outputs_and_functions():
        noise = output.noise_in_function_units()
        if noise is not None and all(p.prior is None for p in output.parameters):
            total += _NOISE * _log_bump(noise / squares[indices[0]])
    return total


def deviations_of(gp: SparseGP) -> list[Deviations]:
    """Those of the default kernels and of the outputs. A stock SVGP has no default priors."""
    owners = [*table_kernels(gp.model.kernel), *gp.outputs] if gp.uses_shrinkage else []
    return free(each for owner in owners for each in owner.deviations())


def deviations_log_prior(gp: SparseGP) -> Any:
    return sum(each.log_prior() for each in deviations_of(gp))


def _log_bump(ratios: tf.Tensor) -> tf.Tensor:
    """log(r / (1 + r)²), which is highest at one, and falls slowly on both sides."""
    return tf.reduce_sum(tf.math.log(ratios + 1e-30) - 2.0 * tf.math.log1p(ratios))


class Shrinkage:
    """The prior that drops weak links between outputs, and inputs that hardly matter.

    log p = -Σ weight · log(1 + (u / width)²), where u is a loading or an inverse lengthscale.
    So each link that the model uses costs a few nats, and a strong one hardly more than a weak one.
    A parameter that is frozen, or has a prior of its own, is left out.

    :param kernel: None for a model that has no shrinkage.
    """

    def __init__(self, kernel: Any) -> None:
        mixes = isinstance(kernel, gpflow.kernels.LinearCoregionalization)
        self._loadings = _free([kernel.W] if mixes and is_unconstrained(kernel.W) else [])
        self._lengthscales = _free(
            [k.lengthscales for k in with_lengthscales(kernel) if not isinstance(k, TableKernel)]
        )

    def constants(self, scales: Scales, strength: float, rows: int) -> tf.Tensor:
        """The width and the weight of each element, [2, elements]."""
        strength *= min(1.0, rows / _ROWS_FOR_FULL_WEIGHT)

        def each(parameter: gpflow.Parameter) -> np.ndarray:
            return np.broadcast_to(scales[parameter.unconstrained_variable.ref()], parameter.shape)

        def weight(parameter: gpflow.Parameter, share: float) -> np.ndarray:
            # The prior is for picking among many, so a lone value has none.
            count = math.prod(parameter.shape)
            return np.full(count, share * strength * (1 - 1 / count))

        widths = [_SMALL_LOADING * each(p) for p in self._loadings]
        widths += [_SMALL_RELEVANCE / each(p) for p in self._lengthscales]
        # Half the weight over a wide range, or many long lengthscales would fit noise for free.
        weights = [weight(p, 1.0) for p in self._loadings]
        weights += [weight(p, 0.5) for p in self._lengthscales]
        both = np.stack([concatenated(widths), concatenated(weights)])
        return tf.constant(both, gpflow.default_float())

    def log_density(self, constants: tf.Tensor) -> tf.Tensor:
        widths, weights = tf.unstack(constants, 2)
        u = tf.concat([flattened(self._loadings), 1.0 / flattened(self._lengthscales)], 0)
        return -tf.reduce_sum(weights * tf.math.log1p(tf.square(u / widths)))


def _free(parameters: list[gpflow.Parameter]) -> list[gpflow.Parameter]:
    return list({id(p): p for p in parameters if is_free(p)}.values())

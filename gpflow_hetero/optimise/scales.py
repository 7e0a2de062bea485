"""The typical size of each parameter that has units."""

from dataclasses import dataclass
from typing import Any

import gpflow
import numpy as np
from gpflow import functions as gf

from ..core.points import input_scales
from ..core.prior import inducing_sets, latent_spreads
from ..core.view import SparseGP
from ..storage import NUMERIC, saved
from .coordinates import Scales, is_softplus

LOCAL_SHARE = 0.3  # Of a function's spread, that one level typically explains.
_SHARE_OF_PERIOD = 0.05


@saved(functions=NUMERIC, inputs=NUMERIC, latents=NUMERIC)
@dataclass(frozen=True, eq=False)
class Units:
    """The spread of each function, of each input, and of each latent over the inputs."""

    functions: np.ndarray
    inputs: np.ndarray
    latents: np.ndarray

    @classmethod
    def of(cls, gp: SparseGP, X: np.ndarray, functions: np.ndarray) -> "Units":
        kernel, latents = gp.model.kernel, np.ones(1)
        if isinstance(kernel, gpflow.kernels.LinearCoregionalization):
            latents = latent_spreads(kernel.kernels, X[:: 1 + len(X) // 100])[0]
        return cls(functions, input_scales(X), latents)


def parameter_scales(gp: SparseGP, units: Units) -> Scales:
    """Scales for Z, W, lengthscales and the mean."""
    kernel, mean = gp.model.kernel, gp.model.mean_function
    function_scales, inputs = units.functions, units.inputs
    additive: list[tuple[Any, np.ndarray]] = []
    try:
        sets = inducing_sets(gp.model.inducing_variable)
    except TypeError:
        sets = []
    # Steps are short beside a season, and for crowded points, or they would trade places.
    longest = np.full(len(inputs), np.inf)
    for d, axis in gp.time_axes().items():
        longest[d] = min(axis.periods, default=np.inf) * _SHARE_OF_PERIOD
    for points in sets:
        spacing = points.Z.shape[0] ** (-1 / len(inputs))
        additive.append((points.Z, np.minimum(inputs * min(1.0, 2.0 * spacing), longest)))
    if isinstance(kernel, gpflow.kernels.LinearCoregionalization):
        additive.append((kernel.W, function_scales[:, None] / units.latents))
    for level in gp.levels:
        additive.append((level.W, (LOCAL_SHARE * function_scales * np.ones(level.W.shape).T).T))
    if type(mean) is gf.Constant:
        additive.append((mean.c, function_scales))
    elif type(mean) is gf.Linear:
        additive += [(mean.A, function_scales / inputs[:, None]), (mean.b, function_scales)]

    scales = [(parameter, scale) for parameter, scale in additive if is_unconstrained(parameter)]
    scales += [(each.lengthscales, inputs[each.active_dims]) for each in with_lengthscales(kernel)]
    return {p.unconstrained_variable.ref(): _fitted_to(p, scale) for p, scale in scales}


def with_lengthscales(kernel: gpflow.kernels.Kernel) -> list[Any]:
    """The latent kernels whose lengthscales are an ordinary positive Parameter."""
    return [
        each
        for each in getattr(kernel, "latent_kernels", [kernel])
        if is_softplus(getattr(getattr(each, "lengthscales", None), "transform", None))
    ]


def is_unconstrained(parameter: Any) -> bool:
    return isinstance(parameter, gpflow.Parameter) and parameter.bijector.name == "identity"


def _fitted_to(parameter: gpflow.Parameter, scale: np.ndarray) -> np.ndarray:
    """A parameter that several functions share takes the shortest of their steps."""
    if scale.size == np.prod(parameter.shape):
        return scale.reshape(parameter.shape)
    return scale if scale.shape == tuple(parameter.shape[-1:]) else scale.min()

"""The typical size of a change in each parameter that has units."""

import math

import gpflow
import numpy as np
from gpflow import functions as gf

from ..inference.inducing import input_scales
from ..inference.prior import inducing_sets, latent_spreads
from .coordinates import Scale, Scales, is_softplus

_ROWS_FOR_FULL_SHRINKAGE = 20


def step_scales(
    model: gpflow.models.SVGP, X: np.ndarray, function_scales: np.ndarray, shrinkage: float = 0.0
) -> Scales:
    """Scales for Z, W and the mean function, from the inputs and each function's spread [J].

    :param shrinkage: the weight of the penalty on W and on lengthscales that differ by input.
    """
    inputs = input_scales(X)
    # On a handful of rows the whole penalty would outweigh even a clear signal.
    shrinkage *= min(1.0, len(X) / _ROWS_FOR_FULL_SHRINKAGE)
    scales: list[tuple[gpflow.Parameter, np.ndarray]] = []

    try:
        sets = inducing_sets(model.inducing_variable)
    except TypeError:
        sets = []
    for points in sets:
        # Crowded points take shorter steps, or they would trade places.
        spacing = points.Z.shape[0] ** (-1 / X.shape[1])
        scales.append((points.Z, inputs * min(1.0, 2.0 * spacing)))

    if isinstance(model.kernel, gpflow.kernels.LinearCoregionalization):
        spreads = latent_spreads(model.kernel.kernels, X[:: 1 + len(X) // 100])[0]
        scales.append((model.kernel.W, function_scales[:, None] / spreads))

    mean = model.mean_function
    if type(mean) is gf.Constant:
        scales.append((mean.c, function_scales))
    elif type(mean) is gf.Linear:
        scales += [(mean.A, function_scales / inputs[:, None]), (mean.b, function_scales)]

    W = getattr(model.kernel, "W", None)
    return _relevance_scales(model.kernel, inputs, shrinkage) | {
        parameter.unconstrained_variable.ref(): Scale(
            _fitted_to(parameter, scale), _weight(parameter, shrinkage * (parameter is W))
        )
        for parameter, scale in scales
        if isinstance(parameter, gpflow.Parameter) and _is_plain(parameter)
    }


def _relevance_scales(
    kernel: gpflow.kernels.Kernel, inputs: np.ndarray, shrinkage: float
) -> dict[object, Scale]:
    scales: dict[object, Scale] = {}
    for each in getattr(kernel, "latent_kernels", [kernel]) if shrinkage else ():
        lengthscales = getattr(each, "lengthscales", None)
        if isinstance(lengthscales, gpflow.Parameter) and is_softplus(lengthscales.transform):
            size = _fitted_to(lengthscales, inputs[each.active_dims])
            # Half the weight over a wide range, or many long lengthscales would fit noise for free.
            weight = _weight(lengthscales, shrinkage / 2)
            scales[lengthscales.unconstrained_variable.ref()] = Scale(size, weight)
    return scales


def _weight(parameter: gpflow.Parameter, shrinkage: float) -> float:
    """The penalty is for picking among many, so a lone value has none. A prior replaces it."""
    return 0.0 if parameter.prior is not None else shrinkage * (1 - 1 / math.prod(parameter.shape))


def _is_plain(parameter: gpflow.Parameter) -> bool:
    return parameter.transform is None or parameter.transform.name == "identity"


def _fitted_to(parameter: gpflow.Parameter, scale: np.ndarray) -> np.ndarray:
    """A parameter that several functions share takes the shortest of their steps."""
    if scale.size == np.prod(parameter.shape):
        return scale.reshape(parameter.shape)
    return scale if scale.shape == tuple(parameter.shape[-1:]) else scale.min()

"""The typical size of a change in each parameter that has units."""

import gpflow
import numpy as np
from gpflow import functions as gf

from ..inference.inducing import input_scales
from ..inference.prior import inducing_sets, latent_spreads
from .coordinates import Scales


def step_scales(model: gpflow.models.SVGP, X: np.ndarray, function_scales: np.ndarray) -> Scales:
    """Scales for Z, W and the mean function, from the inputs and each function's spread [J]."""
    inputs = input_scales(X)
    scales: list[tuple[gpflow.Parameter, np.ndarray]] = []

    try:
        sets = inducing_sets(model.inducing_variable)
    except TypeError:
        sets = []
    for points in sets:
        # Crowded points take shorter steps, or they would trade places.
        spacing = points.Z.shape[0] ** (-1 / X.shape[1])
        scales.append((points.Z, inputs * min(1.0, 4.0 * spacing)))

    if isinstance(model.kernel, gpflow.kernels.LinearCoregionalization):
        spreads = latent_spreads(model.kernel.kernels, X[:: 1 + len(X) // 100])[0]
        scales.append((model.kernel.W, function_scales[:, None] / spreads))

    mean = model.mean_function
    if type(mean) is gf.Constant:
        scales.append((mean.c, function_scales))
    elif type(mean) is gf.Linear:
        scales += [(mean.A, function_scales / inputs[:, None]), (mean.b, function_scales)]

    return {
        parameter.unconstrained_variable.ref(): _fitted_to(parameter, scale)
        for parameter, scale in scales
        if isinstance(parameter, gpflow.Parameter) and _is_plain(parameter)
    }


def _is_plain(parameter: gpflow.Parameter) -> bool:
    return parameter.transform is None or parameter.transform.name == "identity"


def _fitted_to(parameter: gpflow.Parameter, scale: np.ndarray) -> np.ndarray:
    """A parameter that several functions share takes the shortest of their steps."""
    if scale.size == np.prod(parameter.shape):
        return scale.reshape(parameter.shape)
    return scale if scale.shape == tuple(parameter.shape[-1:]) else scale.min()

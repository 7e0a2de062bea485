"""Seeing GPflow's own models as ours, so that one piece of code can summarise any of them."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow import models as stock

from ..inference.bound import Rows
from ..inference.conditional import assign_q, whitened_q
from ..inference.inducing import embed, spread_rows
from ..inference.settle import settle
from ..likelihoods import Gaussian
from .heterogeneous import HeterogeneousSVGP

_MOST_POINTS_FOR_GPR = 500


def as_sparse(model: Any, every_row: bool) -> HeterogeneousSVGP:
    """A model of ours with the same posterior. It shares every parameter that it can.

    :param every_row: whether a large GPR gets an inducing point at every row, or at a few hundred.
    """
    if isinstance(model, HeterogeneousSVGP):
        return model
    if not isinstance(model, stock.SVGP | stock.SGPR | stock.GPR | stock.VGP):
        raise TypeError(
            "This works from an SVGP, SGPR, VGP or GPR, or from one of this package's models, but "
            f"not from a {type(model).__name__}."
        )
    likelihood = portable(model.likelihood)
    options: dict[str, Any] = {
        "mean_function": model.mean_function,
        "num_latent_gps": model.num_latent_gps,
    }
    if isinstance(model, stock.SVGP | stock.VGP):
        options |= {"q_mu": model.q_mu.numpy(), "q_sqrt": model.q_sqrt.numpy()}
    if isinstance(model, stock.SVGP):
        options |= {"q_diag": len(model.q_sqrt.shape) == 2, "whiten": model.whiten}
        options |= {"num_data": model.num_data}
        view = HeterogeneousSVGP(model.kernel, likelihood, model.inducing_variable, **options)
        view.q_mu, view.q_sqrt = model.q_mu, model.q_sqrt
        return view

    X, Y = held_data(model)
    Z = model.inducing_variable if isinstance(model, stock.SGPR) else X
    if isinstance(model, stock.GPR) and not every_row:
        points = embed(X, range(X.shape[1]), ())
        Z = X[spread_rows(points, _MOST_POINTS_FOR_GPR, np.random.default_rng(0))]
    sparse = HeterogeneousSVGP(model.kernel, likelihood, Z, num_data=len(X), **options)
    if not isinstance(model, stock.VGP):
        X, Y = sparse.encode(X, Y)
        prior = sparse._prior()
        rows = Rows.under(prior, tf.constant(X), tf.constant(Y))
        assign_q(sparse, settle(sparse._bound(), rows, None, whitened_q(sparse, prior)))
    return sparse


def portable(likelihood: Any) -> Any:
    """GPflow's plain Gaussian as ours, with the same Parameter, so that the two merge as one."""
    inner = getattr(likelihood, "wrapped", likelihood)
    noise = getattr(inner, "variance", None)
    if type(inner) is not gpflow.likelihoods.Gaussian or not isinstance(noise, gpflow.Parameter):
        return likelihood
    if noise.shape.rank:
        return likelihood
    ours = Gaussian(noise.numpy())
    ours.variance = noise
    return ours


def held_data(model: Any) -> Any:
    """The `(X, Y)` that an SGPR, GPR or VGP holds, or None for a model that holds none."""
    if isinstance(model, stock.SGPR | stock.GPR | stock.VGP):
        return tuple(np.asarray(part.numpy(), gpflow.default_float()) for part in model.data)
    return None

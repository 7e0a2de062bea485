"""The view of any model, ours or GPflow's."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow import kernels as gk
from gpflow import models as gm

from ..warning import UsageWarning, warn
from .batch import Batch
from .bound import Bound
from .marginals import Conditional
from .optimal_q import optimal_q
from .points import embed, spread_rows
from .stock import DelegatingGP, StockGP, held_data
from .view import SparseGP

_MOST_POINTS_FOR_GPR = 500


def view_for_training(model: gm.SVGP) -> SparseGP:
    """The view of an SVGP of any kind. Its `obstacle` says if only its own loss can be used."""
    return model.as_sparse_gp() if hasattr(model, "as_sparse_gp") else StockGP(model)


def view_of(model: Any, every_row: bool = False) -> SparseGP:
    """A sparse GP with the model's posterior. It shares every parameter that it can.

    :param every_row: whether a large GPR gets an inducing point at every row, or at a few hundred.
    :raises TypeError: if the model is not made of latents at inducing points.
    """
    if isinstance(model, gm.SVGP):
        gp = view_for_training(model)
    elif isinstance(model, gm.SGPR | gm.GPR | gm.VGP):
        gp = StockGP(_as_svgp(model, every_row), source=model)
    else:
        hint = " Pass its model_." if hasattr(model, "model_") else ""
        raise TypeError(
            "This works from an SVGP, SGPR, VGP or GPR, or from one of this package's models, but "
            f"not from a {type(model).__name__}.{hint}"
        )
    if obstacle := gp.obstacle():
        raise TypeError(obstacle)
    if isinstance(model, gm.SGPR | gm.GPR):
        batch = Batch.of(*gp.tensors(held_data(model)))
        bound = Bound(gp, batch)
        gp.assign_q(optimal_q(bound, Conditional.at(bound.prior, batch.X), gp.q(bound.prior)))
    return gp


def view_for_predictions(model: Any) -> SparseGP:
    """The view for scores and plots, which has the model's own predictions and likelihood."""
    if not isinstance(model, gm.SGPR | gm.GPR | gm.VGP):
        return view_of(model)
    Z = _spread_points(held_data(model)[0])
    return DelegatingGP(_svgp(model, model.kernel, model.likelihood, Z), source=model)


def _as_svgp(model: Any, every_row: bool) -> gm.SVGP:
    X, _ = held_data(model)
    kernel, likelihood, Z, q = model.kernel, model.likelihood, X, {}
    if isinstance(model, gm.SGPR):
        Z = model.inducing_variable
    elif isinstance(model, gm.VGP):
        q = {"q_mu": model.q_mu.numpy(), "q_sqrt": model.q_sqrt.numpy()}
        _warn_of_white_noise(model, kernel, X)
    else:
        kernel, likelihood = _white_as_noise(kernel, likelihood)
        _warn_of_white_noise(model, kernel, X)
        if not every_row:
            Z = _spread_points(X)
    return _svgp(model, kernel, likelihood, Z, num_data=len(X), **q)


def _svgp(model: Any, *parts: Any, **options: Any) -> gm.SVGP:
    mean, count = model.mean_function, model.num_latent_gps
    return gm.SVGP(*parts, mean_function=mean, num_latent_gps=count, **options)


def _spread_points(X: np.ndarray) -> np.ndarray:
    points = embed(X, range(X.shape[1]), ())
    return X[spread_rows(points, _MOST_POINTS_FOR_GPR, np.random.default_rng(0))]


def _white_as_noise(kernel: gk.Kernel, likelihood: Any) -> tuple[gk.Kernel, Any]:
    """In an exact GP a White term is more noise, but no inducing point can stand for it."""
    terms = kernel.kernels if type(kernel) is gk.Sum else []
    smooth = [term for term in terms if type(term) is not gk.White]
    is_plain = type(likelihood) is gpflow.likelihoods.Gaussian and tf.is_tensor(likelihood.variance)
    if len(smooth) in (0, len(terms)) or not is_plain:
        return kernel, likelihood
    white = sum(term.variance.numpy() for term in terms if type(term) is gk.White)
    noise = gpflow.likelihoods.Gaussian(
        likelihood.variance.numpy() + white, variance_lower_bound=likelihood.variance_lower_bound
    )
    return gk.Sum(smooth) if len(smooth) > 1 else smooth[0], noise


def _warn_of_white_noise(model: Any, kernel: gk.Kernel, X: np.ndarray) -> None:
    rows = tf.constant(X[:5])
    if not np.allclose(kernel(rows), kernel(rows, rows), rtol=1e-4, atol=0):
        warn(
            f"This {type(model).__name__}'s kernel has a White part, which inducing points cannot "
            "stand for, so what is made from it may be overconfident. Move that variance into the "
            "likelihood, and fit again.",
            UsageWarning,
        )

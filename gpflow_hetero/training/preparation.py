"""Working out how a given model is to be trained, and checking its data first."""

from typing import Any

import gpflow
import numpy as np

from ..inference.bound import stock_bound
from ..likelihoods import Gaussian, OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..models.heterogeneous import HeterogeneousSVGP
from ..optimisers.coordinates import Scales
from ..optimisers.objectives import NaturalObjective, Objective, PlainObjective
from ..optimisers.scales import step_scales
from ..tables import InputSchema, encode_data, output_columns, require_observations
from ..tables.data import split_pair

_BOUND_METHODS = (
    "elbo",
    "log_posterior_density",
    "log_prior_density",
    "maximum_log_likelihood_objective",
    "predict_f",
    "prior_kl",
    "training_loss",
)


def prepare(model: gpflow.models.SVGP, data: Any) -> tuple[np.ndarray, np.ndarray, Scales]:
    """The checked rows that observe anything, and the scale of each parameter's steps."""
    if not isinstance(model, gpflow.models.SVGP):
        raise TypeError(
            f"fit trains an SVGP or one of this package's models, not a {type(model).__name__}. "
            "Use gpflow.optimizers.Scipy for models that hold their own data."
        )
    X, Y = split_pair(data, "The data")
    if isinstance(model, HeterogeneousSVGP):
        likelihood = model._outputs()
        X, Y = model.encode(X, Y)
    else:
        likelihood, X, Y = _read_for_stock(model, X, Y)
    require_observations(Y, list(likelihood.outputs))
    if isinstance(model.num_data, int):
        model.num_data = len(X)
    useful = ~np.isnan(Y).all(axis=1)
    X, Y = X[useful], Y[useful]
    return X, Y, step_scales(model, X, likelihood.function_start(X, Y)[1])


def _read_for_stock(
    model: gpflow.models.SVGP, X: Any, Y: Any
) -> tuple[HeterogeneousLikelihood, np.ndarray, np.ndarray]:
    """A stock model knows no names, so its columns are checked by position."""
    likelihood = model.likelihood
    schema = InputSchema.unnamed(len(InputSchema.from_data(X).columns))
    ours = isinstance(likelihood, HeterogeneousLikelihood | OutputLikelihood)
    if not isinstance(likelihood, HeterogeneousLikelihood):
        width = len(output_columns(Y, None, by_name=False))
        # Where the columns are not separate outputs, they can only be checked as numbers.
        separate = likelihood.observation_dim in (None, 1) and not isinstance(
            likelihood, gpflow.likelihoods.SwitchedLikelihood
        )
        likelihood = HeterogeneousLikelihood([likelihood if separate else Gaussian()] * width)
    arrays = encode_data((X, Y), schema, likelihood.outputs, likelihood.named)
    X, Y = (array.astype(gpflow.default_float()) for array in arrays)
    if not ours and np.isnan(Y).any():
        row, column = np.argwhere(np.isnan(Y))[0]
        raise ValueError(
            f"Column {column} of Y is missing in row {row}, which GPflow's "
            f"{type(model.likelihood).__name__} cannot handle. Wrap it in HeterogeneousLikelihood."
        )
    _check_stock_shapes(model, X[:2], Y[:2])
    return likelihood, X, Y


def _check_stock_shapes(model: gpflow.models.SVGP, X: np.ndarray, Y: np.ndarray) -> None:
    """Inside `tf.function` GPflow checks no shapes, and would broadcast a wrong one in silence."""
    try:
        num_functions = model.predict_f(X)[0].shape[-1]
    except Exception as error:
        raise ValueError(f"The model cannot take an X of {X.shape[1]} columns: {error}") from error
    likelihood = model.likelihood
    width = likelihood.observation_dim or num_functions
    if Y.shape[1] != width + isinstance(likelihood, gpflow.likelihoods.SwitchedLikelihood):
        raise ValueError(f"Y has {Y.shape[1]} columns, but the model has {width} outputs.")


def objective_of(model: gpflow.models.SVGP) -> Objective:
    """Natural gradients, unless q is restricted or the bound is not one that they know."""
    q = (model.q_mu, model.q_sqrt)
    free = all(p.trainable and p.prior is None for p in q) and len(model.q_sqrt.shape) == 3
    known = next(
        c for c in type(model).__mro__ if c is gpflow.models.SVGP or c is HeterogeneousSVGP
    )
    standard = all(getattr(type(model), name) is getattr(known, name) for name in _BOUND_METHODS)
    if not (free and standard):
        return PlainObjective(model)
    if isinstance(model, HeterogeneousSVGP):
        return NaturalObjective(model, model._bound())
    try:
        return NaturalObjective(model, stock_bound(model))
    except TypeError:
        return PlainObjective(model)

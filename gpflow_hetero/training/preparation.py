"""Working out how a given model is to be trained, and checking its data first."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..inference.bound import Bound, stock_bound
from ..likelihoods import Gaussian, OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..models.continual import ContinualSVGP
from ..models.ensemble import EnsembleSVGP
from ..models.heterogeneous import HeterogeneousSVGP
from ..optimisers.coordinates import Scales
from ..optimisers.objectives import NaturalObjective, Objective, PlainObjective
from ..optimisers.scales import step_scales
from ..tables import InputSchema, encode_data, output_columns, require_observations
from ..tables.data import sample_rows, split_pair
from .datasets import spill

_ROWS_FOR_SCALES = 50_000
_KNOWN_MODELS = (gpflow.models.SVGP, HeterogeneousSVGP, EnsembleSVGP, ContinualSVGP)
_BOUND_METHODS = (
    "elbo",
    "log_posterior_density",
    "log_prior_density",
    "maximum_log_likelihood_objective",
    "predict_f",
    "prior_kl",
    "training_loss",
)


def prepare(model: gpflow.models.SVGP, data: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `data` that observe anything, checked and encoded."""
    if not isinstance(model, gpflow.models.SVGP):
        raise TypeError(
            f"fit trains an SVGP or one of this package's models, not a {type(model).__name__}. "
            "Use gpflow.optimizers.Scipy for models that hold their own data."
        )
    if isinstance(model, ContinualSVGP):
        raise TypeError(
            "A ContinualSVGP learns with stream.update((X, Y)), since fitting it twice would count "
            "a batch twice."
        )
    merged = isinstance(model, EnsembleSVGP)
    if merged and data is None:
        data = np.empty((0, len(model.input_names))), np.empty((0, len(model.output_names)))  # type: ignore[attr-defined]

    if isinstance(data, tf.data.Dataset):
        num_inputs = len(model.input_names) if isinstance(model, HeterogeneousSVGP) else None
        (X, Y), total = spill(
            data, lambda batch: encode_for(model, batch), num_inputs, model.num_data
        )
    else:
        X, Y = encode_for(model, data)
        total = len(X)
    # An ensemble's modules have observed every output already.
    if not merged:
        require_observations(Y, list(outputs_of(model, Y.shape[1]).outputs))
    if isinstance(model.num_data, int) and total:
        model.num_data = total
    if isinstance(X, np.memmap):
        return X, Y
    useful = ~np.isnan(Y).all(axis=1)
    return (X, Y) if useful.all() else (X[useful], Y[useful])


def encode_for(model: gpflow.models.SVGP, data: Any) -> tuple[np.ndarray, np.ndarray]:
    pair = split_pair(data, "The data")
    if isinstance(model, HeterogeneousSVGP):
        return model.encode(*pair)  # type: ignore[no-any-return]
    return _read_for_stock(model, *pair)


def outputs_of(model: gpflow.models.SVGP, width: int) -> HeterogeneousLikelihood:
    ours = isinstance(model, HeterogeneousSVGP)
    return model._outputs() if ours else _stock_outputs(model, width)  # type: ignore[attr-defined]


def scales_of(model: gpflow.models.SVGP, X: np.ndarray, Y: np.ndarray, shrinkage: float) -> Scales:
    """The scale of each parameter's steps. A stock model has no penalty."""
    X, Y = sample_rows(X, Y, _ROWS_FOR_SCALES)
    if isinstance(model, HeterogeneousSVGP):
        return step_scales(model, *model._extent(X, Y), shrinkage)
    return step_scales(model, X, _stock_outputs(model, Y.shape[1]).function_start(X, Y)[1])


def _stock_outputs(model: gpflow.models.SVGP, width: int) -> HeterogeneousLikelihood:
    likelihood = model.likelihood
    if isinstance(likelihood, HeterogeneousLikelihood):
        return likelihood
    # Where the columns are not separate outputs, they can only be taken as numbers.
    switched = isinstance(likelihood, gpflow.likelihoods.SwitchedLikelihood)
    separate = likelihood.observation_dim in (None, 1) and not switched
    return HeterogeneousLikelihood([likelihood if separate else Gaussian()] * width)


def _read_for_stock(model: gpflow.models.SVGP, X: Any, Y: Any) -> tuple[np.ndarray, np.ndarray]:
    """A stock model knows no names, so its columns are checked by position."""
    schema = InputSchema.unnamed(len(InputSchema.from_data(X).columns))
    likelihood = _stock_outputs(model, len(output_columns(Y, None, by_name=False)))
    ours = isinstance(model.likelihood, HeterogeneousLikelihood | OutputLikelihood)
    arrays = encode_data((X, Y), schema, likelihood.outputs, likelihood.named)
    X, Y = (array.astype(gpflow.default_float()) for array in arrays)
    if not ours and np.isnan(Y).any():
        row, column = np.argwhere(np.isnan(Y))[0]
        raise ValueError(
            f"Column {column} of Y is missing in row {row}, which GPflow's "
            f"{type(model.likelihood).__name__} cannot handle. Wrap it in HeterogeneousLikelihood."
        )
    return X, Y


def check_shapes(model: gpflow.models.SVGP, X: np.ndarray, Y: np.ndarray) -> None:
    """Inside `tf.function` GPflow checks no shapes, and would broadcast a wrong one in silence."""
    if isinstance(model, HeterogeneousSVGP):
        return
    try:
        num_functions = model.predict_f(X[:2])[0].shape[-1]
    except Exception as error:
        raise ValueError(f"The model cannot take an X of {X.shape[1]} columns: {error}") from error
    likelihood = model.likelihood
    classes = isinstance(likelihood, gpflow.likelihoods.MultiClass | gpflow.likelihoods.Softmax)
    width = 1 if classes else likelihood.observation_dim or num_functions
    if Y.shape[1] != width + isinstance(likelihood, gpflow.likelihoods.SwitchedLikelihood):
        raise ValueError(f"Y has {Y.shape[1]} columns, but the model has {width} outputs.")


def objective_of(model: gpflow.models.SVGP, use_rows: bool = True) -> Objective:
    """Natural gradients, unless q is restricted or the bound is not one that they know."""
    bound = natural_bound(model)
    if bound is None or not (model.q_mu.trainable and model.q_sqrt.trainable):
        return PlainObjective(model)
    return NaturalObjective(model, bound, use_rows)


def natural_bound(model: gpflow.models.SVGP) -> Bound | None:
    """The model's bound in the form that natural gradients need, if it has one."""
    free = model.q_mu.prior is None and model.q_sqrt.prior is None and len(model.q_sqrt.shape) == 3
    known = next(c for c in type(model).__mro__ if c in _KNOWN_MODELS)
    standard = all(getattr(type(model), name) is getattr(known, name) for name in _BOUND_METHODS)
    if not (free and standard):
        return None
    if isinstance(model, HeterogeneousSVGP):
        return model._bound()
    # GPflow's Softmax draws random numbers and needs integer labels. Its wrapper does neither.
    softmax = isinstance(model.likelihood, gpflow.likelihoods.Softmax)
    likelihood = HeterogeneousLikelihood(model.likelihood) if softmax else model.likelihood
    try:
        return stock_bound(model, likelihood)
    except TypeError:
        return None

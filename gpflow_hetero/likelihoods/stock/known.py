"""What is known about GPflow's likelihood classes, and how much of it holds for a subclass."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import likelihoods as stock

from ...structure import is_library_code
from ..arrays import as_tensor

_PARAMETERS = ("variance", "scale", "shape", "df", "binsize")


def parameters(likelihood: stock.Likelihood) -> list[Any]:
    """The constants and Functions of GPflow's class, which may have a value for each column."""
    with_parameters = stock.Gaussian | stock.StudentT | stock.Gamma | stock.Beta | stock.Poisson
    if not isinstance(likelihood, with_parameters):
        return []
    values = (getattr(likelihood, name, None) for name in _PARAMETERS)
    return [value for value in values if value is not None]


def may_differ_by_column(likelihood: stock.Likelihood) -> bool:
    """Whether it takes the columns of Y one by one, and perhaps not all with one distribution."""
    return isinstance(likelihood, stock.ScalarLikelihood) and not (
        is_library_code(type(likelihood))
        and getattr(likelihood, "invlink", tf.exp) in (tf.exp, stock.utils.inv_probit)
        and all(not callable(p) and np.prod(np.shape(p)) == 1 for p in parameters(likelihood))
    )


def support(likelihood: stock.Likelihood) -> tuple[float, float]:
    """The ends of the range of y."""
    if isinstance(likelihood, stock.Exponential | stock.Gamma | stock.Poisson):
        return 0.0, np.inf
    return (0.0, 1.0) if isinstance(likelihood, stock.Beta) else (-np.inf, np.inf)


def distribution(likelihood: stock.Likelihood, X: tf.Tensor, F: tf.Tensor) -> Any:
    """The TFP distribution of Y `[..., N, P]` under GPflow's own class."""
    tfd = tfp.distributions

    def at_inputs(name: str) -> tf.Tensor:
        # GPflow evaluates a constant or a Function only in a private method of the same name.
        return as_tensor(getattr(likelihood, f"_{name}")(X))

    if isinstance(likelihood, stock.MultiLatentTFPConditional):
        return likelihood.conditional_distribution(F)
    if isinstance(likelihood, stock.Gaussian):
        return tfd.Normal(F, tf.sqrt(at_inputs("variance")))
    if isinstance(likelihood, stock.StudentT):
        return tfd.StudentT(as_tensor(likelihood.df), F, at_inputs("scale"))
    if isinstance(likelihood, stock.Poisson):
        return tfd.Poisson(likelihood.invlink(F) * likelihood.binsize)
    if isinstance(likelihood, stock.Exponential):
        return tfd.Exponential(1.0 / likelihood.invlink(F))
    if isinstance(likelihood, stock.Gamma):
        return tfd.Gamma(at_inputs("shape"), 1.0 / likelihood.invlink(F))
    if isinstance(likelihood, stock.Beta):
        share, total = likelihood.invlink(F), at_inputs("scale")
        return tfd.Beta(share * total, (1.0 - share) * total)
    raise NotImplementedError(f"{type(likelihood).__name__} has no samples or quantiles.")

"""Likelihoods for one column of a table. Each also works alone in a stock GPflow model."""

from .adapter import FromDistribution
from .base import OutputLikelihood
from .censored import Censored
from .columns import Column
from .counts import Binomial, ChainedPoisson, NegativeBinomial, Poisson, ZeroInflatedPoisson
from .discrete import Bernoulli, Categorical, Ordinal
from .positive import Beta, Exponential, Gamma, LogNormal, Weibull
from .predictive import Predictive
from .real import Gaussian, HetGaussian, StudentT
from .zeros import Hurdle, ZeroInflated

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Censored",
    "ChainedPoisson",
    "Column",
    "Exponential",
    "FromDistribution",
    "Gamma",
    "Gaussian",
    "HetGaussian",
    "Hurdle",
    "LogNormal",
    "NegativeBinomial",
    "Ordinal",
    "OutputLikelihood",
    "Poisson",
    "Predictive",
    "StudentT",
    "Weibull",
    "ZeroInflated",
    "ZeroInflatedPoisson",
]

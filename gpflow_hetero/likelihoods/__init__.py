"""Likelihoods for one column of a table. Each also works alone in a stock GPflow model."""

from .adapter import FromDistribution
from .base import OutputLikelihood
from .bounded import Bounded
from .censored import Censored
from .columns import Column
from .counts import ChainedPoisson, NegativeBinomial, Poisson
from .discrete import Bernoulli, Categorical, Ordinal
from .positive import Beta, Exponential, Gamma, LogNormal, Weibull
from .predictive import Predictive
from .real import Gaussian, HetGaussian, StudentT
from .successes import BetaBinomial, Binomial
from .zeros import Hurdle, ZeroInflated, ZeroInflatedPoisson

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Bounded",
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

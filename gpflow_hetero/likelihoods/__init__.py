"""Likelihoods for one column of a table. Each also works alone in a stock GPflow model."""

from .adapter import FromDistribution
from .base import OutputLikelihood
from .columns import Column
from .counts import Binomial, ChainedPoisson, NegativeBinomial, Poisson, ZeroInflatedPoisson
from .discrete import Bernoulli, Categorical, Ordinal
from .positive import Beta, Exponential, Gamma, LogNormal
from .predictive import Predictive
from .real import Gaussian, HetGaussian, StudentT

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "ChainedPoisson",
    "Column",
    "Exponential",
    "FromDistribution",
    "Gamma",
    "Gaussian",
    "HetGaussian",
    "LogNormal",
    "NegativeBinomial",
    "Ordinal",
    "OutputLikelihood",
    "Poisson",
    "Predictive",
    "StudentT",
    "ZeroInflatedPoisson",
]

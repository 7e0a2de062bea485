"""Gaussian processes for messy, mixed-type data, as a plugin for GPflow."""

from . import cpd, kernels, likelihoods
from .likelihoods.heterogeneous import HeterogeneousLikelihood
from .metrics import evaluate
from .models.continual import ContinualSVGP
from .models.ensemble import EnsembleSVGP
from .models.heterogeneous import HeterogeneousSVGP
from .models.module import GPModule
from .optimisers.steps import TrainingError
from .storage import load, register, save
from .tables import stack_outputs
from .training.fit import fit
from .training.history import History
from .training.modules import PartitionError, fit_modules

__version__ = "0.1.0"

__all__ = [
    "ContinualSVGP",
    "EnsembleSVGP",
    "GPModule",
    "HeterogeneousLikelihood",
    "HeterogeneousSVGP",
    "History",
    "PartitionError",
    "TrainingError",
    "cpd",
    "evaluate",
    "fit",
    "fit_modules",
    "kernels",
    "likelihoods",
    "load",
    "register",
    "save",
    "stack_outputs",
]

"""Gaussian processes for messy, mixed-type data, as a plugin for GPflow."""

from . import kernels, likelihoods
from .likelihoods.heterogeneous import HeterogeneousLikelihood
from .metrics import evaluate
from .models.heterogeneous import HeterogeneousSVGP
from .optimisers.steps import TrainingError
from .tables import stack_outputs
from .training.fit import fit
from .training.history import History

__version__ = "0.1.0"

__all__ = [
    "HeterogeneousLikelihood",
    "HeterogeneousSVGP",
    "History",
    "TrainingError",
    "evaluate",
    "fit",
    "kernels",
    "likelihoods",
    "stack_outputs",
]

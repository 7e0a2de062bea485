"""Gaussian processes for messy, mixed-type data, as a plugin for GPflow."""

import importlib
from types import ModuleType

from . import cpd, kernels, likelihoods, migrations, monitor  # noqa: F401
from .analysis.effects import effect
from .analysis.importance import importance
from .analysis.summary import Summary
from .core.level import Level
from .imputation.impute import impute
from .likelihoods.heterogeneous import HeterogeneousLikelihood
from .merging.module import GPModule
from .metrics import evaluate
from .models.continual import ContinualSVGP
from .models.ensemble import EnsembleSVGP
from .models.heterogeneous import HeterogeneousSVGP
from .optimise.steps import TrainingError
from .planning.choose import plan
from .planning.plan import Plan
from .serving.export import export
from .storage import load, register, save
from .streaming.report import UpdateReport
from .tables import stack_outputs
from .training.finish import finish
from .training.fit import fit
from .training.history import History
from .training.modules import PartitionError, fit_modules
from .training.step import natural_gradient_step
from .training.validation import cross_validate
from .warning import DataWarning, FitWarning, UsageWarning

__version__ = "0.1.0"

__all__ = [
    "ContinualSVGP",
    "DataWarning",
    "EnsembleSVGP",
    "FitWarning",
    "GPModule",
    "HeterogeneousLikelihood",
    "HeterogeneousSVGP",
    "History",
    "Level",
    "PartitionError",
    "Plan",
    "Summary",
    "TrainingError",
    "UpdateReport",
    "UsageWarning",
    "cpd",
    "cross_validate",
    "effect",
    "evaluate",
    "export",
    "finish",
    "fit",
    "fit_modules",
    "importance",
    "impute",
    "kernels",
    "likelihoods",
    "load",
    "monitor",
    "natural_gradient_step",
    "plan",
    "register",
    "save",
    "stack_outputs",
]


def __getattr__(name: str) -> ModuleType:
    # Matplotlib is optional and slow to import, so `plotting` waits until it is asked for.
    if name == "plotting":
        return importlib.import_module(".plotting", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

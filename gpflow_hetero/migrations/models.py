"""Migrations of models, streams, ensembles and modules."""

import gpflow
import numpy as np

from ..core.dependence import variable_for
from ..core.pseudo_rows import Quadratics
from ..kernels import Season, TableKernel, TimeAxis
from ..kernels.features import Features
from ..kernels.table import usual_terms
from ..likelihoods import Gaussian
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..merging.detail import Detail
from ..merging.findings import ModuleOutput
from ..merging.module import GPModule
from ..models.continual import ContinualSVGP
from ..models.ensemble import EnsembleSVGP
from ..models.heterogeneous import HeterogeneousSVGP
from ..sites.gradients import InputGradients
from ..storage import State, add_missing, migration
from ..streaming.output_site import OutputSite

# Stands for a site's `unit_noise` until its stream, which knows the likelihood, fills it in.
_UNSAID = np.True_


@migration(HeterogeneousSVGP, to=2)
def _model(state: State) -> None:
    add_missing(state, levels=(), cells=None, scatter=None, pseudo_rows=None, default_priors=None)
    copula = state.pop("copula", None)
    state["dependence"] = copula and variable_for(copula, state["q_mu"])
    add_missing(state, input_distribution=None, input_gradients=None, held_rows=None)
    add_missing(state, wild=None, outliers=(), request=None, weighing=None)


@migration(InputGradients, to=2)
def _gradients(state: State) -> None:
    add_missing(state, information=None)


@migration(ContinualSVGP, to=2)
def _stream(state: State) -> None:
    state["parameter_summary"], first = state.pop("summary"), state.pop("_recipe")
    state["_suspects"] = ()
    state["_first_options"] = first and (*first, False)[:4]
    if any(site.unit_noise is _UNSAID for site in state["memories"]):
        functions = int(state["function_start"].shape[1])
        outputs = HeterogeneousLikelihood.of(state["likelihood"], functions).outputs.values()
        for site, output in zip(state["memories"], outputs, strict=True):
            if site.unit_noise is _UNSAID:
                site.unit_noise = (
                    isinstance(output, Gaussian) or output.gaussian_noise() is not None
                )


@migration(EnsembleSVGP, to=2)
def _ensemble(state: State) -> None:
    add_missing(state, merged_copula=None)


@migration(GPModule, to=2)
def _module(state: State) -> None:
    add_missing(state, scatter=None, copula=None, detail=None, tables=())


@migration(ModuleOutput, to=2)
def _module_output(state: State) -> None:
    add_missing(state, sketch=None)


@migration(Detail, to=2)
def _detail(state: State) -> None:
    state["nugget"] = state.pop("scatter")


@migration(Quadratics, OutputSite, to=2)
def _site(state: State) -> None:
    state["log_value"] = state.pop("height")


@migration(OutputSite, to=2)
def _output_site(state: State) -> None:
    add_missing(state, unit_noise=None, sketch=None)
    if state["unit_noise"] is None:
        state["unit_noise"] = _UNSAID


@migration(Features, to=2)
def _features(state: State) -> None:
    add_missing(state, learnt=None)


@migration(TimeAxis, to=2)
def _axis(state: State) -> None:
    add_missing(state, damped=False)


@migration(TableKernel, to=2)
def _kernel(state: State) -> None:
    """Its terms were implied by its features, and one Parameter served all its seasons."""
    features, lengthscales = state["features"], state.pop("season_lengthscales")
    state["terms"] = usual_terms(features.axes, bool(features.linear))
    seasons = [term for term in state["terms"] if isinstance(term, Season)]
    for row, season in enumerate(seasons):
        season.lengthscales = _row_of(lengthscales, row)


def _row_of(matrix: gpflow.Parameter, row: int) -> object:
    if not isinstance(matrix, gpflow.Parameter):  # It was frozen into a constant.
        return matrix[row]
    prior = matrix.prior
    if prior is not None and len(prior.batch_shape) == 2:
        prior = prior[min(row, prior.batch_shape[0] - 1)]
    return gpflow.Parameter(
        np.asarray(matrix)[row],
        transform=matrix.transform,
        prior=prior,
        prior_on=matrix.prior_on,
        trainable=matrix.trainable,
    )

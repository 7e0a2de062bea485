"""Migrations of models, streams, ensembles and modules."""

import gpflow
import numpy as np

from ..core.dependence import variable_for
from ..core.pseudo_rows import Quadratics
from ..core.unfinished import NO_MARK, mark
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
from ..storage import State, added, migration, renamed
from ..streaming.output_site import OutputSite

# Stands for a site's `unit_noise` until its stream, which knows the likelihood, fills it in.
_UNSAID = np.True_

added(HeterogeneousSVGP, to=2, levels=(), cells=None, scatter=None, default_priors=None)
added(HeterogeneousSVGP, to=2, pseudo_rows=None, held_rows=None, weighing=None, request=None)
added(HeterogeneousSVGP, to=2, input_distribution=None, input_gradients=None)
added(HeterogeneousSVGP, to=2, wild=None, outliers=())
added(InputGradients, to=2, information=None)
added(Features, to=2, learnt=None)
added(TimeAxis, to=2, damped=False)

added(ContinualSVGP, to=2, _suspects=())
renamed(ContinualSVGP, to=2, summary="parameter_summary")
added(OutputSite, to=2, sketch=None)
renamed(Quadratics, OutputSite, to=2, height="log_value")

added(EnsembleSVGP, to=2, merged_copula=None, largest_weight=1.0)
added(GPModule, to=2, scatter=None, copula=None, detail=None, tables=(), largest_weight=1.0)
added(ModuleOutput, to=2, sketch=None)
renamed(Detail, to=2, scatter="nugget")


@migration(HeterogeneousSVGP, to=2)
def _model(state: State) -> None:
    copula = state.pop("copula", None)
    state["dependence"] = copula and variable_for(copula, [mark([state["q_mu"]]), NO_MARK])


@migration(ContinualSVGP, to=2)
def _stream(state: State) -> None:
    first = state.pop("_recipe")
    state["_first_options"] = first and (*first, False)[:4]
    if any(site.unit_noise is _UNSAID for site in state["memories"]):
        functions = int(state["function_start"].shape[1])
        outputs = HeterogeneousLikelihood.of(state["likelihood"], functions).outputs.values()
        for site, output in zip(state["memories"], outputs, strict=True):
            if site.unit_noise is _UNSAID:
                has_noise = output.gaussian_noise() is not None
                site.unit_noise = has_noise or isinstance(output, Gaussian)


@migration(OutputSite, to=2)
def _output_site(state: State) -> None:
    if state.get("unit_noise") is None:
        state["unit_noise"] = _UNSAID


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

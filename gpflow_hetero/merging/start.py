"""An ensemble's starting values, which come from its modules in place of data."""

import dataclasses
from typing import Any, NamedTuple

import gpflow
import numpy as np
from gpflow import inducing_variables as giv

from ..core.bound import Bound
from ..core.level import Level
from ..core.optimal_q import optimal_q_for_sites
from ..core.pseudo_rows import PseudoRows
from ..core.view import SparseGP
from ..initialise.table import Table, pseudo_table
from ..planning.build import Parts, build
from ..planning.choose import choose, count_latents
from ..planning.inherit import like_modules, with_whole_record
from ..planning.levels import choose_levels
from ..planning.options import Options
from ..planning.points import USUAL_POINTS
from ..sites.store import stores_of
from ..state import state_variable
from ..structure import copied
from .alignment import Aligned, merged_nugget
from .part import Part
from .view import MergedGP


class Choices(NamedTuple):
    """The arguments of `EnsembleSVGP` that shape its prior."""

    options: Options
    inducing_points: np.ndarray | None
    mean_function: gpflow.functions.MeanFunction | None

    def applied_to(self, parts: Parts) -> Parts:
        if self.inducing_points is not None:
            sets = [giv.InducingPoints(self.inducing_points) for _ in parts.kernel.kernels]
            points = giv.SeparateIndependentInducingVariables(sets)
            parts = parts._replace(inducing_variable=points, q_sqrt=None, points_are_rows=False)
        if self.mean_function is not None:
            parts = parts._replace(mean_function=copied(self.mean_function))
        return parts


def first_merge(aligned: Aligned, choices: Choices) -> MergedGP:
    """A plain SVGP with the modules' sites, starting values that suit them, and its best q."""
    options, modules, table = choices.options, aligned.modules, _landmark_table(aligned)
    options = dataclasses.replace(options, num_inducing=options.num_inducing or USUAL_POINTS)
    options = like_its_modules(aligned, table, options)
    parts = choices.applied_to(build(choose(table, options)))
    model = gpflow.models.SVGP(**parts.arguments(q_sqrt=None))
    model.sites = stores_of(sites for part in aligned.parts for sites in part.sites)
    model.log_normaliser = state_variable(sum(module.log_normaliser for module in modules))
    names, counts, scales = aligned.function_names, aligned.counts, table.start[1]
    gp = MergedGP(model, aligned.schema, parts.points_are_rows, names, counts, scales)
    if options.own_kernels is None and table.kernel_columns:
        _stretch_lengthscales(gp)
    gp.assign_q(optimal_q_for_sites(Bound(gp)))
    return gp


def _stretch_lengthscales(gp: SparseGP) -> None:
    """Stretch all the lengthscales by the best of a few factors, as the bound is cheap."""
    starts = [(k.lengthscales, k.lengthscales.numpy()) for k in gp.model.kernel.kernels]

    def stretch(factor: float) -> float:
        for parameter, start in starts:
            parameter.assign(factor * start)
        bound = Bound(gp)
        return np.nan_to_num(float(bound(optimal_q_for_sites(bound))), nan=-np.inf)

    stretch(max(2.0 ** np.arange(1, -5, -1), key=stretch))


def _landmark_table(aligned: Aligned) -> Table:
    """The modules' landmarks, standing in for the data that `from_data` would start from."""
    # A fixed order makes the starting values the same whatever the modules' order.
    marks = aligned.landmarks
    marks = marks.take(np.lexsort((marks.mean, *marks.points.T)))
    likelihood = aligned.likelihood
    location, scale = np.zeros(likelihood.latent_dim), np.ones(likelihood.latent_dim)
    for function in np.unique(marks.function):
        rows = marks.function == function
        location[function] = marks.mean[rows].mean()
        scale[function] = np.sqrt(marks.mean[rows].var() + marks.variance[rows].mean()) or 1.0
    leading = [indices[0] for indices in likelihood.function_indices]
    Y = np.where(marks.function[:, None] == leading, marks.mean[:, None], np.nan)
    X: np.ndarray = marks.points.astype(gpflow.default_float())
    return Table(X, Y, len(X), aligned.schema, likelihood, (location, scale), y_is_real=True)


def like_its_modules(aligned: Aligned, table: Table, options: Options) -> Options:
    """The options with a copy of the caller's kernels, or else with the modules' kind."""
    if options.kernels is not None:
        return dataclasses.replace(options, kernels=copied(options.kernels))
    sources = [(module.schema, module.kernel) for module in aligned.modules]
    theirs = like_modules(sources, table, count_latents(table, options))
    if theirs.terms:
        points = (part.landmarks.points for part in aligned.parts)
        theirs = with_whole_record(theirs, table, [np.ptp(X, axis=0) for X in points if len(X)])
    return dataclasses.replace(
        options, kernels=theirs.kernels, terms=theirs.terms, axes=theirs.axes
    )


class Local(NamedTuple):
    """The local latents for modules that have detail, whose pseudo-rows replace their sites.

    :ivar plain: the modules that have no detail.
    """

    levels: list[Level]
    rows: PseudoRows
    plain: list[Part]
    nugget: np.ndarray | None


def local_part(aligned: Aligned, start: MergedGP, options: Options) -> Local | None:
    """New cells over all the modules' pseudo-rows, if they have any."""
    parts, likelihood = aligned.parts, aligned.likelihood
    found = [(part, part.detail) for part in parts if part.detail is not None]
    if not found:
        return None
    indices = likelihood.function_indices
    rows = PseudoRows.concatenate([part.pseudo_rows(indices) for part, _ in found])
    table = pseudo_table(rows, aligned.schema, likelihood, start.function_scales)
    # Modules may have found different inputs. The commonest come first, and overlaps are left out.
    named = [_names(part, space) for part, detail in found for space in detail.spaces]
    spaces: list[Any] = []
    for space in sorted(dict.fromkeys(named), key=named.count, reverse=True):
        if all(set(space).isdisjoint(other) for other in spaces):
            spaces.append(space)
    Q = start.model.q_mu.shape[1]
    levels = choose_levels(table, dataclasses.replace(options, detail=spaces), Q)
    nuggets = [part.detail.nugget if part.detail else part.module.scatter for part in parts]
    plain = [part for part in parts if part.detail is None]
    return Local(levels, rows, plain, merged_nugget(parts, nuggets))


def _names(part: Part, columns: Any) -> tuple[str, ...]:
    schema = part.module.schema if part.module.schema.named else part.schema
    return tuple(sorted(schema.names[d] for d in columns))

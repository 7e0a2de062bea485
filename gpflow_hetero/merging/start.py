"""An ensemble's starting values, which come from its modules in place of data."""

from collections.abc import Sequence
from typing import NamedTuple

import gpflow
import numpy as np
from gpflow import inducing_variables as giv
from gpflow import kernels as gk

from ..core.bound import Bound
from ..core.optimal_q import optimal_q_for_sites
from ..core.points import kernel_columns
from ..core.prior import latent_kernels
from ..core.view import SparseGP
from ..initialise.parts import count_latents, starting_parts
from ..initialise.table import Table, listed
from ..kernels import TableKernel
from ..sites.store import SiteStore, in_batches
from ..state import state_variable
from ..structure import averaged, copied, structure
from .alignment import Aligned
from .module import GPModule
from .terms import terms_for, with_whole_record
from .view import MergedGP


class Choices(NamedTuple):
    """The arguments of `EnsembleSVGP` that shape its prior."""

    num_latent_gps: int | None
    num_inducing: int
    kernels: Sequence[gk.Kernel] | None
    inducing_points: np.ndarray | None
    mean_function: gpflow.functions.MeanFunction | None
    independent: bool
    seed: int


def first_merge(aligned: Aligned, choices: Choices) -> MergedGP:
    """A plain SVGP with the modules' sites, starting values that suit them, and its best q."""
    num_latents, num_inducing, kernels, Z, mean_function, independent, seed = choices
    table, modules = _landmark_table(aligned, copied(listed(kernels))), aligned.modules
    if kernels is None:
        table = _with_their_kernels(table, modules, count_latents(table, num_latents, independent))
    if table.terms is not None:
        points = (part.landmarks.points for part in aligned.parts)
        table = with_whole_record(table, [np.ptp(each, axis=0) for each in points if len(each)])
    parts = starting_parts(table, num_latents, num_inducing, independent, seed)
    latents, inducing_variable = parts.kernel.kernels, parts.inducing_variable
    if Z is not None:
        sets = [giv.InducingPoints(Z) for _ in latents]
        inducing_variable = giv.SeparateIndependentInducingVariables(sets)
    model = gpflow.models.SVGP(
        parts.kernel,
        aligned.likelihood,
        inducing_variable,
        mean_function=copied(mean_function) or parts.mean_function,
        num_latent_gps=len(latents),
    )
    model.sites = [SiteStore(batch) for batch in in_batches(aligned.sites)]
    model.log_normaliser = state_variable(sum(module.log_normaliser for module in modules))
    merged = aligned.function_names, aligned.counts, table.start[1]
    gp = MergedGP(model, aligned.schema, parts.points_are_rows and Z is None, *merged)
    if table.kernels is None and kernel_columns(table.schema, table.likelihood):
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


def _landmark_table(aligned: Aligned, kernels: list[gk.Kernel] | None) -> Table:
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
    return Table(
        X, Y, len(X), aligned.schema, likelihood, kernels, (location, scale), y_is_real=True
    )


def _with_their_kernels(table: Table, modules: Sequence[GPModule], count: int) -> Table:
    """If all the modules chose one kind of kernel, the ensemble starts with that kind too."""
    theirs = [kernel for module in modules for kernel in latent_kernels(module.kernel, 1)]
    kinds = {type(kernel) for kernel in theirs}
    if TableKernel in kinds:
        return table._replace(terms=terms_for(table, [(m.schema, m.kernel) for m in modules]))
    if len(kinds) > 1:
        return table
    if kinds <= {gk.SquaredExponential, gk.Matern12, gk.Matern32, gk.Matern52}:
        # Lengthscales from small regions say little about the whole, so they are found afresh.
        return table._replace(kernel_type=kinds.pop())
    forms, leaves, _ = zip(*map(structure, theirs), strict=True)
    columns = table.schema.names
    same_columns = all(m.schema.names == columns or not m.schema.named for m in modules)
    if len(set(forms)) > 1 or not same_columns or table.schema.category_positions:
        return table
    return table._replace(
        kernels=[averaged(theirs[0], leaves, [1] * len(leaves)) for _ in range(count)]
    )

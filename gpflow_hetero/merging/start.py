"""An ensemble's starting values, which come from its modules in place of data."""

from collections.abc import Sequence

import gpflow
import numpy as np
from gpflow import kernels as gk

from ..core.bound import Bound
from ..core.optimal_q import optimal_q_for_sites
from ..core.prior import latent_kernels
from ..core.view import SparseGP
from ..initialise.parts import count_latents
from ..initialise.table import Table, listed
from ..kernels import TableKernel
from ..structure import averaged, copied, structure
from .alignment import Aligned
from .module import GPModule, Landmarks
from .terms import terms_for


def starting_table(
    aligned: Aligned,
    modules: Sequence[GPModule],
    kernels: Sequence[gk.Kernel] | None,
    num_latent_gps: int | None,
    independent: bool,
) -> Table:
    table = _landmark_table(aligned, copied(listed(kernels)))
    if kernels is not None:
        return table
    return _with_their_kernels(table, modules, count_latents(table, num_latent_gps, independent))


def stretch_lengthscales(gp: SparseGP) -> None:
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
    marks = Landmarks(*map(np.concatenate, zip(*aligned.landmarks, strict=True)))
    # A fixed order makes the starting values the same whatever the modules' order.
    order = np.lexsort((marks.mean, *marks.points.T))
    marks = Landmarks(*(column[order] for column in marks))
    likelihood = aligned.likelihood
    location, scale = np.zeros(likelihood.latent_dim), np.ones(likelihood.latent_dim)
    for function in np.unique(marks.function):
        rows = marks.function == function
        location[function] = marks.mean[rows].mean()
        scale[function] = np.sqrt(marks.mean[rows].var() + marks.variance[rows].mean()) or 1.0
    leading = [group[0] for group in likelihood.groups]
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

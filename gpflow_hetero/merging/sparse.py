"""A fitted model in the form that modules and streams can carry: no exact cells, and one noise."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np

from ..core.batch import Batch, Rows
from ..core.compiled import Compiler
from ..core.level import groupings_of
from ..core.view import SparseGP
from ..initialise.table import Table
from ..kernels.table import table_kernels
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..likelihoods.varying import VaryingGaussian
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from ..planning.build import build
from ..planning.choose import choose
from ..planning.inherit import with_terms_of
from ..planning.points import POINTS_BESIDE_CELLS
from ..structure import copied
from .disclosure import census_of
from .withheld import columns_of_people


class StandIn(SparseGP):
    """A model that was fitted in another's place, to rows that it keeps."""

    rows: Rows | None = None

    def held_data(self) -> Rows | None:
        return self.rows


def portable_view(gp: SparseGP, rows: Rows | None = None, min_rows: int = 1) -> SparseGP:
    """The view itself, if it is of that form already.

    :param min_rows: above one, labels that seem to name the people in the `rows` become groups.
    """
    if gp.cells is not None and gp.cells.num_cells:
        rows = gp.cells.X.numpy(), gp.cells.Y.numpy()
    people = []
    if rows is not None and min_rows > 1 and gp.needs_rows:
        people = columns_of_people(gp.schema, census_of(gp, rows), min_rows)
    if rows is not None and (people or gp.has_cells()):
        return _refitted(gp, rows, people)
    if not any(isinstance(output, VaryingGaussian) for output in gp.outputs):
        return gp
    plain = copy.copy(gp)
    plain.model = copy.copy(gp.model)
    plain.model.likelihood = plain.likelihood = _with_constant_noise(gp, gp.known_inputs())
    return plain


def _with_constant_noise(gp: SparseGP, X: np.ndarray) -> HeterogeneousLikelihood:
    likelihood = copied(gp.likelihood)
    varying = {id(o): o for o in likelihood.outputs.values() if isinstance(o, VaryingGaussian)}
    plain = {key: output.averaged(X) for key, output in varying.items()}
    likelihood.outputs = {n: plain.get(id(o), o) for n, o in likelihood.outputs.items()}
    return likelihood


def _refitted(gp: SparseGP, rows: Rows, new_groups: Sequence[int]) -> StandIn:
    """Inducing points alone would lose what the cells hold, so levels of detail replace those."""
    (X, Y), kernel, (M, Q) = rows, gp.model.kernel, gp.model.q_mu.shape
    likelihood = _with_constant_noise(gp, gp.known_inputs())
    groups: Any = {tuple(each.key): tuple(each.columns) for each in groupings_of(gp.levels)}
    groups |= {(d,): () for d in new_groups}
    schema = gp.schema.with_groups({*gp.schema.group_positions, *new_groups})
    table = Table.of(X, Y, schema, likelihood)._replace(groups=groups)
    is_usual = M == POINTS_BESIDE_CELLS or (M < POINTS_BESIDE_CELLS and gp.points_are_rows)
    options = dataclasses.replace(
        with_terms_of([(gp.schema, kernel)], table, linear=not table_kernels(kernel)),
        num_latent_gps=min(Q, likelihood.latent_dim) if len({*map(id, kernel.kernels)}) < Q else Q,
        num_inducing=None if is_usual else M,
        independent=not kernel.W.trainable and likelihood.latent_dim == Q,
        detail="auto",
        is_sparse=True,
    )
    plan = choose(table, options)
    plan = plan.adding(*copied([level for level in gp.levels if not level.groupings]))
    parts = build(plan)
    mean = copied(gp.model.mean_function)
    model = gpflow.models.SVGP(**parts.arguments(mean_function=mean), num_data=gp.model.num_data)
    _keep_settings(gp.model, model)
    model.levels, model.copula = list(plan.levels), gp.copula
    model.input_distribution = None if new_groups else gp.model.input_distribution
    view = StandIn(model, schema, parts.points_are_rows)
    Optimiser(NaturalObjective(view), Compiler(view)).run(Batch.of(X, Y), Settings())
    view.rows = rows
    return view


def _keep_settings(old: Any, new: Any) -> None:
    """The user's priors and frozen values, for the parameters that both models have."""
    pairs = [(old.kernel.W, new.kernel.W)]
    for kernels in zip(old.kernel.kernels, new.kernel.kernels, strict=False):
        pairs += [
            (getattr(kernels[0], name), getattr(kernels[1], name))
            for name in ("lengthscales", "variance")
        ]
    for own, other in (pair for pair in pairs if pair[0].shape == pair[1].shape):
        other.prior, other.prior_on = own.prior, own.prior_on
        if other.trainable and not own.trainable:
            other.assign(own)
            gpflow.set_trainable(other, False)

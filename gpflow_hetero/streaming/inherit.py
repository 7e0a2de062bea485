"""Starting a stream from a fitted model, with room to grow."""

from typing import Any

import gpflow
import numpy as np
from gpflow import inducing_variables as giv

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.points import spread_rows
from ..core.prior import inducing_sets
from ..core.sites import Sites
from ..core.stock import StockGP
from ..core.view import SparseGP
from ..merging.findings import Findings
from ..optimise.driver import Settings
from ..optimise.exact import ExactOptimiser
from ..planning.build import require_model_room
from ..planning.plan import require_count
from ..planning.points import POINTS_BESIDE_CELLS, USUAL_POINTS
from ..sites.store import stores_of
from ..structure import copied
from ..threads import one_blas_thread
from .exact_update import fold_surplus
from .past import assume_past
from .thesis import carry_latents
from .view import StreamGP

# For a model that does not say how many rows it saw.
_ROWS_PER_POINT = 10


def padded_points(
    inducing_variable: giv.InducingVariables, size: int, trainable: bool = True
) -> tuple[giv.InducingVariables, np.ndarray]:
    """A copy padded to `size` points, and the mask [sets, size] of the real ones."""
    given = [points.Z.numpy() for points in inducing_sets(inducing_variable)]
    count = len(given[0])
    sets = [giv.InducingPoints(np.pad(Z, ((0, size - count), (0, 0)), "edge")) for Z in given]
    gpflow.set_trainable(sets, trainable)
    active: np.ndarray = np.array([np.arange(size) < count] * len(sets), gpflow.default_float())
    if isinstance(inducing_variable, giv.FallbackSeparateIndependentInducingVariables):
        return giv.SeparateIndependentInducingVariables(sets), active
    if isinstance(inducing_variable, giv.FallbackSharedIndependentInducingVariables):
        return giv.SharedIndependentInducingVariables(sets[0]), active
    return sets[0], active


def padded_copy(source: SparseGP, num_inducing: int | None) -> tuple[dict[str, Any], np.ndarray]:
    """The arguments of a stream that predicts as `source` does, and the mask of its real points."""
    model, prior = source.model, source.prior()
    mean, root = (part.numpy() for part in source.q(prior))
    Q, M = mean.shape
    sets = inducing_sets(model.inducing_variable)
    frozen = not (source.points_are_rows or any(points.Z.trainable for points in sets))
    usual = M if frozen or source.levels else max(M, USUAL_POINTS)
    if source.has_cells():
        usual = max(M, POINTS_BESIDE_CELLS) if source.points_are_rows else M
    size = usual if num_inducing is None else num_inducing
    require_count("num_inducing", size)
    require_model_room(Q, size)
    if size < M:
        raise ValueError(f"num_inducing is {size}, but the model already has {M} points.")

    inducing_variable, active = padded_points(model.inducing_variable, size, not frozen or size > M)
    if prior.active is not None:
        active[:, :M] = prior.active
    q_sqrt = np.tile(np.eye(size), (Q, 1, 1))
    q_sqrt[:, :M, :M] = root
    # GPflow's Gaussian becomes ours, as it does in a module, so that the two merge as one.
    first = source.outputs[0]
    is_wrapped = isinstance(source, StockGP) and source.likelihood is not model.likelihood
    converts = is_wrapped and first.portable() is not first
    likelihood = first.portable() if converts else model.likelihood
    parts = {"kernel": model.kernel, "likelihood": likelihood, "mean_function": model.mean_function}
    parts = copied(parts) | {"inducing_variable": inducing_variable, "num_latent_gps": Q}
    return parts | {"q_mu": np.pad(mean.T, ((0, size - M), (0, 0))), "q_sqrt": q_sqrt}, active


def take_rows(gp: StreamGP, source: SparseGP, rows: Batch) -> None:
    """Make some rows, and any sites that the source has beside them, a new stream's past."""
    model, is_stream = gp.model, isinstance(source, StreamGP)
    model.inherited = stores_of(source.sites())
    model.held_rows.append(rows)
    known = source.input_counts()
    counts = [known.get(d, 0) for d in range(rows.X.shape[1])]
    model.held_rows.input_counts.assign(np.array(counts, rows.X.dtype))
    values = gp.likelihood.values(rows.Y).T
    for p, (site, y) in enumerate(zip(model.memories, values, strict=True)):
        if is_stream:
            site.moments.assign(source.model.memories[p].moments)
        elif not np.isnan(y).all():
            site.count(rows.take(~np.isnan(y)), y[~np.isnan(y)])
    for level in gp.levels:
        level.admit(rows.X, gp.schema)


def go_on_from(gp: StreamGP, source: SparseGP, rows: Batch, learn: bool) -> None:
    """Fit a new stream that has cells to a model's rows.

    :param learn: whether its parameters are still to be learnt.
    """
    take_rows(gp, source, rows)
    gp.model.function_start.assign(np.array(gp.likelihood.function_start(*rows.rows), rows.X.dtype))
    optimiser, nothing = ExactOptimiser(gp, Compiler(gp)), Batch.of(*gp.no_rows())
    with one_blas_thread():
        if learn:
            optimiser.run(nothing, Settings())
        else:
            optimiser.solve(nothing)
        fold_surplus(gp)
    gp.mark_reviewed()
    take_records(gp, source)


def take_records(gp: StreamGP, source: SparseGP) -> None:
    """The source's copula and weighing, and the ids of its batches if it is a stream."""
    gp.model.weighing = source.weighing
    gp.keep_copula(source.copula)
    if isinstance(source, StreamGP):
        gp.model.ledger = copied(source.model.ledger)


def inherit(gp: StreamGP, module: Findings) -> None:
    """Make a module the stream's past. Its sites may span outputs, so they are kept as they are."""
    model, marks, counts = gp.model, module.landmarks, []
    model.inherited = stores_of(module.sites)
    for store, noise, theirs in zip(model.memories, gp.noises(), module.outputs, strict=True):
        points = marks.points[marks.function == theirs.functions[0]]
        if not len(points):
            counts.append(0)
            continue
        count, rng = theirs.observations or _ROWS_PER_POINT * len(points), np.random.default_rng(0)
        points = points[spread_rows(gp.kernel_space(points), max(store.slots // 4, 1), rng)]
        # These points say nothing about f. They record where the data was, and its noise.
        log_value = 0.0 if noise is None else -0.5 * count * float(noise)
        mass = np.full(len(points), count / len(points))
        store.replace(Sites.blank(points[None], store.mixing.numpy()), mass, log_value)
        counts.append(count)
    assume_past(gp, counts, [output.sketch for output in module.outputs])
    if model.carry == "thesis":
        carry_latents(gp)

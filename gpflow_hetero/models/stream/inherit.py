"""Starting a stream from a fitted model, with room to grow."""

from typing import TYPE_CHECKING, Any

import gpflow
import numpy as np
from gpflow import inducing_variables as giv

from ...inference.absorb import Footprint
from ...inference.conditional import whitened_q
from ...inference.inducing import spread_rows
from ...inference.prior import inducing_sets
from ...structure import copied
from ..defaults import kernel_space, require_count, require_model_room
from ..module import GPModule
from ..site_store import SiteStore, in_batches
from ..sources import as_sparse
from .memory import gaussian_noise
from .thesis import carry_latents

if TYPE_CHECKING:
    from ..continual import ContinualSVGP

_USUAL_ROOM = 100
# For a model that does not say how many rows it saw.
_ROWS_PER_POINT = 10


def with_room(
    inducing_variable: giv.InducingVariables, size: int, trainable: bool = True
) -> tuple[giv.InducingVariables, np.ndarray]:
    """A copy padded to `size` points, and the mask [sets, size] of the real ones."""
    given = [points.Z.numpy() for points in inducing_sets(inducing_variable)]
    count = len(given[0])
    sets = [giv.InducingPoints(np.pad(Z, ((0, size - count), (0, 0)), "edge")) for Z in given]
    gpflow.set_trainable(sets, trainable)
    active: np.ndarray = np.tile(np.arange(size) < count, (len(sets), 1)).astype(
        gpflow.default_float()
    )
    if isinstance(inducing_variable, giv.FallbackSeparateIndependentInducingVariables):
        return giv.SeparateIndependentInducingVariables(sets), active
    if isinstance(inducing_variable, giv.FallbackSharedIndependentInducingVariables):
        return giv.SharedIndependentInducingVariables(sets[0]), active
    return sets[0], active


def copy_with_room(
    model: Any, data: Any, num_inducing: int | None
) -> tuple[dict[str, Any], np.ndarray, GPModule]:
    """The arguments of a stream that predicts as `model` does, with its mask and the module."""
    module = GPModule.from_model(model, data)
    source = as_sparse(model, every_row=False)
    prior = source._prior()
    mean, root = (part.numpy() for part in whitened_q(source, prior))
    Q, M = mean.shape
    sets = inducing_sets(source.inducing_variable)
    frozen = not (source._points_are_rows or any(points.Z.trainable for points in sets))
    size = (M if frozen else max(M, _USUAL_ROOM)) if num_inducing is None else num_inducing
    require_count("num_inducing", size)
    require_model_room(Q, size)
    if size < M:
        raise ValueError(f"num_inducing is {size}, but the model already has {M} points.")

    inducing_variable, active = with_room(source.inducing_variable, size, not frozen or size > M)
    if prior.active is not None:
        active[:, :M] = prior.active
    q_sqrt = np.tile(np.eye(size), (Q, 1, 1))
    q_sqrt[:, :M, :M] = root
    parts = copied(
        {name: getattr(source, name) for name in ("kernel", "likelihood", "mean_function")}
    )
    parts |= {"inducing_variable": inducing_variable, "num_latent_gps": Q}
    return (
        parts | {"q_mu": np.pad(mean.T, ((0, size - M), (0, 0))), "q_sqrt": q_sqrt},
        active,
        module,
    )


def inherit(stream: "ContinualSVGP", module: GPModule) -> None:
    """Make a module the stream's past. Its sites may span outputs, so they are kept as they are."""
    stream._schema = module.schema
    stream._merged_names = tuple(output.name for output in module.outputs)
    stream.inherited = [SiteStore(batch) for batch in in_batches(module.sites)]
    likelihood, marks, counts = stream._outputs(), module.landmarks, []
    parts = zip(stream.memories, likelihood.outputs.values(), module.outputs, strict=True)
    for memory, output, theirs in parts:
        points = marks.points[marks.function == theirs.functions[0]]
        if not len(points):
            continue
        count = theirs.observations or _ROWS_PER_POINT * len(points)
        space = kernel_space(points, module.schema, likelihood)
        points = points[spread_rows(space, max(memory.slots // 4, 1), np.random.default_rng(0))]
        # These points say nothing about f. They mark where the data was, and vouch for its noise.
        K, S, noise = len(theirs.functions), len(points), gaussian_noise(output)
        height = 0.0 if noise is None else -0.5 * count * float(noise)
        zeros, mass = np.zeros((K, S)), np.full(S, count / S)
        memory.write(Footprint(points, mass, zeros, zeros, np.zeros((K, S, K, S)), height))
        memory.moments.assign([count, 0.0, 1.0])
        counts.append(count)
    # A row tells about half a unit of curvature about a log scale.
    stream.summary.curvature.assign_add(
        0.0 * stream.summary.curvature + 0.5 * min(counts, default=0)
    )
    if stream.carry == "thesis":
        prior = stream._prior()
        carry_latents(stream, prior, whitened_q(stream, prior))

"""Proposing a stream's likelihoods again, since its first rows may have misled `from_data`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.batch import Batch, Rows
from ..core.level import groupings_of
from ..core.tensors import as_default_float
from ..core.view import SparseGP
from ..initialise.proposal import proposal_for
from ..initialise.table import Table
from ..initialise.tallies import Tally
from ..levels.series import Series
from ..likelihoods import Gaussian
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..planning.choose import choose
from ..planning.inherit import with_terms_of
from ..planning.plan import Plan
from ..structure import copied
from ..tables import encode_data
from ..warning import DataWarning, warn
from .past import ROWS_FOR_A_SKETCH, drawn_from_sketch
from .view import ENOUGH_VALUES, StreamGP


def open_outputs(gp: StreamGP) -> list[int]:
    """Those of numbers whose likelihoods were proposed, while the stream has all its rows."""
    first, functions = gp.first_options, gp.function_indices
    is_shared = len({*functions}) < len(functions)
    if first is None or not first.proposed or gp.held is None or is_shared or gp.sites():
        return []
    return [p for p, output in enumerate(gp.outputs) if output.labels is None]


def encode_openly(gp: StreamGP, data: Any, positions: list[int]) -> Rows:
    """The batch with its gaps. The outputs at `positions` may hold any numbers."""
    outputs = dict(gp.likelihood.outputs) | {gp.output_names[p]: Gaussian() for p in positions}
    X, Y = encode_data(data, gp.schema, outputs, gp.likelihood.named, gp.inputs_with_gaps())
    return as_default_float(X), as_default_float(Y)


def better_plan(gp: StreamGP, batch: Rows, positions: list[int]) -> Plan | None:
    """For a stream with the likelihoods that all the rows would get, unless it has those."""
    X, Y, *_ = gp.for_training(Batch.of(*batch))
    outputs, is_new = copied({n: o.portable() for n, o in gp.likelihood.outputs.items()}), False
    for p in positions:
        seen, name = ~np.isnan(Y[:, p]), gp.output_names[p]
        if not seen.any():
            continue
        y = Y[seen, p].astype(float)
        better, reason = proposal_for(Tally.of(y))
        # A few values are no reason to narrow the support.
        is_clear = len(y) >= ENOUGH_VALUES or not outputs[name].possible(y).all()
        if is_clear and better.family_name != outputs[name].family_name:
            warn(
                f"{name!r} now holds {reason}, so the stream is built again with "
                f"{better.family_name} in place of {outputs[name].family_name}. Trace any "
                "tf.function of it again, and keep it with gh.save, as a checkpoint holds no "
                "structure. To prevent this, name the likelihoods with outputs=.",
                DataWarning,
            )
            outputs[name], is_new = better, True
    if not is_new:
        return None
    likelihood = HeterogeneousLikelihood(outputs)
    likelihood.named = gp.likelihood.named
    for output, y in zip(likelihood.outputs.values(), Y.T, strict=True):
        output.bind_inputs(gp.schema.names)
        output.restart(X, y)
    first: Any = gp.first_options
    options = {"independent": first.independent, "varying_noise": first.varying_noise}
    return plan_like(gp, likelihood, (X, Y), seed=first.seed, **options)


def plan_like(gp: SparseGP, likelihood: HeterogeneousLikelihood, rows: Rows, **given: Any) -> Plan:
    """For a stream of those rows that has a model's terms, points and groups."""
    keys = (tuple(each.key) for each in groupings_of(gp.levels))
    groups: Any = {key: () for key in keys if {*key} <= {*gp.schema.group_positions}}
    table = Table.of(*rows, gp.schema, likelihood)._replace(groups=groups)
    options = with_terms_of([(gp.schema, gp.model.kernel)], table, linear=True)
    is_panel = any(isinstance(each, Series) for each in groupings_of(gp.levels))
    options = dataclasses.replace(options, is_sample=True, finds_panels=is_panel)
    usual = {"detail": "auto", "num_inducing": gp.model.q_mu.shape[0]}
    return choose(table, dataclasses.replace(options, **usual | given))


def possible_values(likelihood: HeterogeneousLikelihood, Y: np.ndarray) -> np.ndarray:
    """Y with NaN for any value that its likelihood cannot take."""
    Y = Y.copy()
    for output, y in zip(likelihood.outputs.values(), Y.T, strict=False):
        y[~output.possible(y)] = np.nan
    return Y


def warn_of_blind_proposals(table: Table) -> None:
    """For a stream that holds no rows, and so cannot propose again."""
    for (name, output), y in zip(table.likelihood.outputs.items(), table.Y.T, strict=True):
        seen = y[~np.isnan(y)]
        if len(seen) < ENOUGH_VALUES or not np.ptp(seen):
            warn(
                f"The sample says little about {name!r}, and the likelihood that was proposed for "
                f"it, {output.family_name}, can never be changed. Choose the likelihoods with "
                "outputs=.",
                DataWarning,
            )


def outgrown_proposals(gp: StreamGP) -> Iterator[str]:
    """For each output that got a Gaussian, if its sketch's values would get something else."""
    if gp.first_options is None or not gp.first_options.proposed:
        return
    sketches = gp.sketches()
    for p, (name, output) in enumerate(gp.likelihood.outputs.items()):
        sketch = sketches[p]
        if not sketch or type(output) is not Gaussian or sketch.mass.sum() < ENOUGH_VALUES:
            continue
        y = drawn_from_sketch(gp, p, min(1.0, ROWS_FOR_A_SKETCH / sketch.mass.sum())).Y[:, p]
        # Drawn values spill over the ends that the real ones have.
        y = np.maximum(y, sketch.means_of(len(gp.schema.names)).min())
        better, reason = proposal_for(Tally.of(np.round(y) if sketch.whole[-1] else y))
        if type(better) is not Gaussian:
            yield (
                f"{name!r} got a Gaussian from the stream's sample, but its values are now {reason}"
                f", which would suit {better.family_name}. Build the stream again with outputs=."
            )

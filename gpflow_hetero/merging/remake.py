"""Making stale sites again, from the modules' sketches, about a pilot fit to all of those."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..core.points import spread_rows
from ..core.view import SparseGP
from ..initialise.table import Table
from ..sites.from_rows import observed_row_sites, site_of_rows
from ..sites.probe import GROSS, TOLERANCE
from ..sites.values import rows_observing
from ..structure import structure, variable_of
from ..warning import FitWarning, warn
from .alignment import Aligned
from .module import Landmarks, landmarks_of, usual_points
from .part import Contribution, Part
from .pilot import pilot_fit
from .staleness import Loss, losses, stale_ones
from .terms import terms_for
from .titles import in_a_sentence

logger = logging.getLogger(__name__)

_PILOT_ROWS, _ROWS_FOR_A_SITE = 3000, 2000


def remade(aligned: Aligned, at_trial: Sequence[Loss]) -> Aligned:
    """With new sites for the stale ones, or `aligned` itself if that would gain nothing.

    :param at_trial: the losses under a fit to the sites as they are.
    """
    if not (stale := stale_ones(at_trial)):
        return aligned
    positions = _with_partners(aligned, {loss.output.position for loss in stale})
    at_trial = [loss for loss in at_trial if loss.output.position in positions]
    if not all(loss.output.has_rows for loss in at_trial):
        _warn_of_misfits(stale)
        return aligned

    variables = list(map(variable_of, structure(aligned.likelihood).leaves))
    values = [variable.read_value() for variable in variables]
    pilot = _pilot(aligned, positions, at_trial)
    at_pilot = losses(aligned, pilot, positions)
    # A sketch blurs sharp edges, which may cost more than stale sites do.
    if _mean_loss(at_pilot) > _mean_loss(at_trial) + TOLERANCE:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return aligned

    # A site that is sure of itself draws a merged fit near, so only the pilot shows it up. Among
    # classes that are easily told apart, even a small error matters.
    stale += stale_ones(at_pilot)
    stale += [loss for loss in at_pilot if hasattr(loss.output.likelihood, "codes")]
    by_title = defaultdict(set)
    for loss in stale:
        by_title[loss.part.title].add(loss.output.position)
    parts = [
        _with_new_sites(aligned, part, by_title[part.title], pilot)
        if part.title in by_title
        else part
        for part in aligned.parts
    ]
    return aligned._replace(parts=parts)


def _mean_loss(found: Sequence[Loss]) -> float:
    weights = [loss.output.own.observations or 0 for loss in found]
    return float(np.average([loss.true for loss in found], weights=weights))


def _warn_of_misfits(stale: Sequence[Loss]) -> None:
    if titles := list(dict.fromkeys(in_a_sentence(s.part.title) for s in stale if s.true > GROSS)):
        warn(
            f"The merged fit is too far from that of {', '.join(titles[:5])} for its sites to "
            "hold. Make every module with GPModule.from_model(model, data=(X, Y)).",
            FitWarning,
        )


def _with_partners(
    aligned: Aligned, positions: set[int], parts: Sequence[Part] | None = None
) -> set[int]:
    """Some outputs, and those that share a function or a site with them."""
    function_indices = [set(indices) for indices in aligned.likelihood.function_indices]
    links = function_indices + [
        set(np.flatnonzero(sites.mixing.any(axis=(0, 1))))
        for part in parts or aligned.parts
        for sites in part.sites
    ]
    functions = set[int]().union(*(function_indices[p] for p in positions))
    while more := [link for link in links if link & functions and not link <= functions]:
        functions = functions.union(*more)
    return {p for p, indices in enumerate(function_indices) if indices <= functions}


def _pilot(aligned: Aligned, positions: set[int], sources: Sequence[Loss]) -> SparseGP:
    """A model of those outputs, whose likelihood parameters it learns afresh."""
    share = min(1.0, _PILOT_ROWS / sum(each.output.own.observations or 0 for each in sources))
    drawn = [_rows(aligned, each.part, each.output, share) for each in sources]
    X, Y = map(np.vstack, zip(*drawn, strict=True))
    likelihood, values = aligned.likelihood, aligned.likelihood.values(Y)
    for position in positions:
        list(likelihood.outputs.values())[position].restart(X, values[:, position])
    table = Table(
        X, values, len(X), aligned.schema, likelihood, None, likelihood.function_start(X, values)
    )
    terms = terms_for(table, [(module.schema, module.kernel) for module in aligned.modules])
    others = [o for p, o in enumerate(likelihood.outputs.values()) if p not in positions]
    fixed = [parameter for output in others for parameter in output.parameters]
    return pilot_fit(table._replace(terms=terms._replace(linear=True)), Y, aligned.scatter, fixed)


def _rows(
    aligned: Aligned, part: Part, output: Contribution, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows from a module's sketch, in the ensemble's terms. They observe that one output."""
    return rows_observing(aligned.likelihood, output.position, *part.draw(output, share))


def _with_new_sites(aligned: Aligned, part: Part, positions: set[int], pilot: SparseGP) -> Part:
    logger.info("%s is far from the merged fit, so its sites are made again.", part.title)
    positions, prior, sites = _with_partners(aligned, positions, [part]), pilot.prior(), []
    outputs = [output for output in part.outputs if output.position in positions and output.fit]
    for output in outputs:
        count = output.own.observations or 1
        X, Y = _rows(aligned, part, output, min(_ROWS_FOR_A_SITE / count, 8))
        rows = observed_row_sites(pilot, X, Y)[output.position]
        size = usual_points(prior.Z.shape[1], count)
        chosen = spread_rows(pilot.kernel_space(X), size, np.random.default_rng(0))
        sites.append(site_of_rows(pilot, prior, rows, chosen).tempered(count / len(X)))
    kept = part.without([function for output in outputs for function in output.functions])
    marks = Landmarks.concatenate([kept.landmarks, landmarks_of(prior, pilot.q(prior), sites)])
    return dataclasses.replace(kept, sites=[*kept.sites, *sites], landmarks=marks)

"""Merging, with new sites for the modules whose own fits were far from the merged one."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from ..core.batch import Batch, Rows
from ..core.compiled import Compiler
from ..core.view import SparseGP
from ..initialise.table import Table
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from ..planning.inherit import with_terms_of
from ..sites.from_rows import observed_row_sites
from ..sites.moving import on_own_points
from ..sites.probe import GROSS, TOLERANCE
from ..sites.sketch import PILOT_ROWS, share_for_a_site
from ..sites.values import rows_observing
from ..structure import structure, variable_of
from ..warning import FitWarning, warn
from ..words import in_a_sentence
from .alignment import Aligned
from .findings import Landmarks, landmarks_of
from .noise import outgrown_noises, warn_of_unequal_noise, with_pooled_noise, without_blind_noise
from .part import Contribution, Part
from .pilot import pilot_fit
from .sizes import usual_points
from .staleness import Loss, losses, stale_ones
from .start import Choices, first_merge
from .view import MergedGP

_TRIAL_STEPS = 40
logger = logging.getLogger(__name__)


def merge_afresh(aligned: Aligned, choices: Choices) -> tuple[Aligned, MergedGP]:
    """The modules with sites that hold at the merged fit, and a start for that fit.

    The likelihood's parameters may change in place.
    """
    aligned = without_blind_noise(aligned)
    start, everything = first_merge(aligned, choices), set(range(len(aligned.counts)))
    found = losses(aligned, start, everything)
    if outgrown_noises(found) or stale_ones(found):
        # The starting values may be to blame, so the doubt must outlast a short fit.
        compiler = Compiler(start, variant="trial")
        with compiler.undoing():
            objective = NaturalObjective(start, fixed=aligned.likelihood.parameters)
            Optimiser(objective, compiler).run(Batch.of(*start.no_rows()), Settings(_TRIAL_STEPS))
            found = losses(aligned, start, everything)
    noises = outgrown_noises(found)
    warn_of_unequal_noise(aligned, everything - set(noises))
    fresh = _remade(with_pooled_noise(aligned, noises) if noises else aligned, found)
    return fresh, start if fresh is aligned else first_merge(fresh, choices)


def _remade(aligned: Aligned, at_trial: Sequence[Loss]) -> Aligned:
    """With new sites for the stale ones, or `aligned` itself if that would gain nothing.

    :param at_trial: the losses under a fit to the sites as they are.
    """
    if not (stale := stale_ones(at_trial)):
        return aligned
    positions = _with_partners(aligned, {loss.output.position for loss in stale}, aligned.parts)
    at_trial = [loss for loss in at_trial if loss.output.position in positions]
    if not all(loss.output.has_rows for loss in at_trial):
        _warn_of_misfits(stale)
        return aligned

    variables = list(map(variable_of, structure(aligned.likelihood).leaves))
    values = [variable.read_value() for variable in variables]
    pilot = _pilot(aligned, positions, at_trial)
    at_pilot = losses(aligned, pilot, positions)
    # A sketch blurs sharp edges, so the pilot may be the worse fit.
    if _mean_loss(at_pilot) > _mean_loss(at_trial) + TOLERANCE:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return aligned

    # A site that is sure of itself draws a fit near, so only the pilot shows it up.
    stale += stale_ones(at_pilot)
    # Among classes that are easily told apart, even a small error matters.
    stale += [loss for loss in at_pilot if hasattr(loss.output.likelihood, "codes")]
    return aligned._replace(parts=[_repaired(aligned, p, stale, pilot) for p in aligned.parts])


def _repaired(aligned: Aligned, part: Part, stale: Sequence[Loss], pilot: SparseGP) -> Part:
    """With new sites about the pilot, for its stale outputs and any that share a site with them."""
    if not (positions := {s.output.position for s in stale if s.part.title == part.title}):
        return part
    logger.info("%s is far from the merged fit, so its sites are made again.", part.title)
    positions, prior = _with_partners(aligned, positions, [part]), pilot.prior()
    outputs = [output for output in part.outputs if output.position in positions and output.fit]
    part = part.without([j for output in outputs for j in output.functions])
    for output in outputs:
        count = output.own.observations or 1
        X, Y = _rows(aligned, part, output, share_for_a_site(count))
        if not len(X):
            continue
        rows = observed_row_sites(pilot, Batch.of(X, Y))[output.position]
        size = usual_points(prior.Z.shape[1], count)
        site = on_own_points(pilot, rows, size).tempered(count / len(X))
        marks = Landmarks.concatenate([part.landmarks, landmarks_of(prior, pilot.q(prior), [site])])
        part = dataclasses.replace(part, sites=[*part.sites, site], landmarks=marks)
    return part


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


def _with_partners(aligned: Aligned, positions: set[int], parts: Sequence[Part]) -> set[int]:
    """Some outputs, and those that share a function with them, or a site of those parts."""
    function_indices = [set(indices) for indices in aligned.likelihood.function_indices]
    links = function_indices + [
        set(np.flatnonzero(sites.mixing.any(axis=(0, 1)))) for part in parts for sites in part.sites
    ]
    functions = set[int]().union(*(function_indices[p] for p in positions))
    while more := [link for link in links if link & functions and not link <= functions]:
        functions = functions.union(*more)
    return {p for p, indices in enumerate(function_indices) if indices <= functions}


def _pilot(aligned: Aligned, positions: set[int], sources: Sequence[Loss]) -> SparseGP:
    """A model of those outputs, whose likelihood parameters it learns afresh."""
    share = min(1.0, PILOT_ROWS / sum(each.output.own.observations or 0 for each in sources))
    drawn = [_rows(aligned, each.part, each.output, share) for each in sources]
    X, Y = map(np.vstack, zip(*drawn, strict=True))
    likelihood, values = aligned.likelihood, aligned.likelihood.values(Y)
    outputs = list(likelihood.outputs.values())
    for position in positions:
        outputs[position].restart(X, values[:, position])
    table = Table.of(X, Y, aligned.schema, likelihood)
    options = with_terms_of([(m.schema, m.kernel) for m in aligned.modules], table, linear=True)
    others = [output for p, output in enumerate(outputs) if p not in positions]
    fixed = [parameter for output in others for parameter in output.parameters]
    return pilot_fit(table, Y, options, aligned.nugget, fixed)


def _rows(aligned: Aligned, part: Part, output: Contribution, share: float) -> Rows:
    """Rows from a module's sketch, in the ensemble's terms. They observe that one output."""
    return rows_observing(aligned.likelihood, output.position, *part.draw(output, share))

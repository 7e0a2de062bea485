"""Merging, with new sites for the modules whose own fits were far from the merged one."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from ..core.batch import Batch, Rows
from ..core.compiled import Compiler
from ..core.points import spread_rows
from ..core.sites import Sites
from ..core.view import SparseGP
from ..initialise.table import Table
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from ..planning.inherit import with_terms_of
from ..sites.from_rows import site_of_rows
from ..sites.probe import GROSS, TOLERANCE
from ..sites.repair import PILOT_ROWS, Key, Repair
from ..sites.values import rows_observing
from ..structure import structure, variable_of
from ..warning import FitWarning, warn
from ..words import in_a_sentence
from .alignment import Aligned
from .findings import Landmarks, landmarks_of
from .making import usual_points
from .noise import outgrown_noises, warn_of_unequal_noise, with_pooled_noise, without_blind_noise
from .part import Contribution, Part
from .pilot import pilot_fit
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
    positions = _with_partners(aligned, {loss.output.position for loss in stale})
    at_trial = [loss for loss in at_trial if loss.output.position in positions]
    if not all(loss.output.has_rows for loss in at_trial):
        _warn_of_misfits(stale)
        return aligned

    repair = _ModuleRepair(aligned, positions, at_trial)
    return repair.result() if repair.run(map(_key, stale)) else aligned


class _ModuleRepair(Repair):
    """:param at_trial: the losses of the outputs at `positions`, under the present fit."""

    def __init__(self, aligned: Aligned, positions: set[int], at_trial: Sequence[Loss]) -> None:
        self._aligned, self._positions, self._at_trial = aligned, positions, at_trial
        self._outputs = {
            Key(output.position, part.title): (part, output)
            for part in aligned.parts
            for output in part.outputs
            if output.fit
        }
        self._parts = {part.title: part for part in aligned.parts}

    def result(self) -> Aligned:
        return self._aligned._replace(parts=list(self._parts.values()))

    def fit_pilot(self) -> SparseGP | None:
        variables = list(map(variable_of, structure(self._aligned.likelihood).leaves))
        values = [variable.read_value() for variable in variables]
        pilot = _pilot(self._aligned, self._positions, self._at_trial)
        self._at_pilot = losses(self._aligned, pilot, self._positions)
        if not _mean_loss(self._at_pilot) > _mean_loss(self._at_trial) + TOLERANCE:
            return pilot
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return None

    def stale_at(self, pilot: SparseGP) -> Iterable[Key]:
        # Among classes that are easily told apart, even a small error matters.
        classes = [loss for loss in self._at_pilot if hasattr(loss.output.likelihood, "codes")]
        return map(_key, stale_ones(self._at_pilot) + classes)

    def with_partners(self, stale: set[Key]) -> list[Key]:
        """Their old sites are dropped, as one of those may span several outputs."""
        found = []
        for title, part in self._parts.items():
            if positions := {key.position for key in stale if key.module == title}:
                logger.info("%s is far from the merged fit, so its sites are made again.", title)
                positions = _with_partners(self._aligned, positions, [part])
                outputs = [o for o in part.outputs if o.position in positions and o.fit]
                self._parts[title] = part.without([j for o in outputs for j in o.functions])
                found += [Key(output.position, title) for output in outputs]
        return found

    def count(self, key: Key) -> int:
        return self._outputs[key][1].own.observations or 1

    def draw(self, key: Key, share: float) -> Rows:
        return _rows(self._aligned, *self._outputs[key], share)

    def replace(self, key: Key, pilot: SparseGP, rows: Rows, sites: Sites, weight: float) -> None:
        part, prior = self._parts[key.module], pilot.prior()
        size = usual_points(prior.Z.shape[1], self.count(key))
        chosen = spread_rows(pilot.kernel_space(rows[0]), size, np.random.default_rng(0))
        site = site_of_rows(pilot, prior, sites, chosen).tempered(weight)
        marks = Landmarks.concatenate([part.landmarks, landmarks_of(prior, pilot.q(prior), [site])])
        all_sites = [*part.sites, site]
        self._parts[key.module] = dataclasses.replace(part, sites=all_sites, landmarks=marks)


def _key(loss: Loss) -> Key:
    return Key(loss.output.position, loss.part.title)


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
    share = min(1.0, PILOT_ROWS / sum(each.output.own.observations or 0 for each in sources))
    drawn = [_rows(aligned, each.part, each.output, share) for each in sources]
    X, Y = map(np.vstack, zip(*drawn, strict=True))
    likelihood, values = aligned.likelihood, aligned.likelihood.values(Y)
    for position in positions:
        list(likelihood.outputs.values())[position].restart(X, values[:, position])
    table = Table.of(X, Y, aligned.schema, likelihood)
    options = with_terms_of([(m.schema, m.kernel) for m in aligned.modules], table, linear=True)
    others = [o for p, o in enumerate(likelihood.outputs.values()) if p not in positions]
    fixed = [parameter for output in others for parameter in output.parameters]
    return pilot_fit(table, Y, options, aligned.nugget, fixed)


def _rows(aligned: Aligned, part: Part, output: Contribution, share: float) -> Rows:
    """Rows from a module's sketch, in the ensemble's terms. They observe that one output."""
    return rows_observing(aligned.likelihood, output.position, *part.draw(output, share))

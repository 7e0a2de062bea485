"""Merging, with a second look at the modules whose own fits were far from the merged one."""

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from .alignment import Aligned
from .noise import outgrown_noises, warn_of_unequal_noise, with_pooled_noise
from .remake import remade
from .staleness import losses, stale_ones
from .start import Choices, first_merge
from .view import MergedGP

_TRIAL_STEPS = 40


def merge_afresh(aligned: Aligned, choices: Choices) -> tuple[Aligned, MergedGP]:
    """The modules with sites that hold at the merged fit, and a start for that fit.

    The likelihood's parameters may change in place.
    """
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
    fresh = remade(with_pooled_noise(aligned, noises) if noises else aligned, found)
    return fresh, start if fresh is aligned else first_merge(fresh, choices)

"""The local latents of an ensemble whose modules have detail."""

from typing import Any, NamedTuple

import numpy as np

from ..core.level import Level
from ..core.pseudo_rows import PseudoRows
from ..initialise.levels import starting_levels
from ..initialise.table import pseudo_table
from .alignment import Aligned, merged_scatter
from .part import Part
from .start import Choices
from .view import MergedGP


class Local(NamedTuple):
    """The pseudo-rows take the place of those modules' sites.

    :ivar plain: the modules that have no detail.
    """

    levels: list[Level]
    rows: PseudoRows
    plain: list[Part]
    scatter: np.ndarray | None


def local_part(aligned: Aligned, start: MergedGP, choices: Choices) -> Local | None:
    """New cells over all the modules' pseudo-rows, if they have any."""
    parts, likelihood = aligned.parts, aligned.likelihood
    found = [(part, part.detail) for part in parts if part.detail is not None]
    if not found:
        return None
    rows = PseudoRows.concatenate(
        [part.pseudo_rows(likelihood.function_indices) for part, _ in found]
    )
    table = pseudo_table(rows, aligned.schema, likelihood, start.function_scales)
    # Modules may have found different inputs. The commonest come first, and overlaps are left out.
    named = [_names(part, space) for part, detail in found for space in detail.spaces]
    spaces: list[Any] = []
    for space in sorted(dict.fromkeys(named), key=named.count, reverse=True):
        spaces += [space] * all(set(space).isdisjoint(other) for other in spaces)
    Q = start.model.q_mu.shape[1]
    levels = starting_levels(table, spaces, Q, choices.independent, choices.seed)
    scatters = [(part.detail or part.module).scatter for part in parts]
    plain = [part for part in parts if part.detail is None]
    return Local(levels, rows, plain, merged_scatter(parts, scatters))


def _names(part: Part, columns: Any) -> tuple[str, ...]:
    schema = part.module.schema if part.module.schema.named else part.schema
    return tuple(sorted(schema.names[d] for d in columns))

"""The local latents of an ensemble whose modules have detail."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ..core.level import Level
from ..core.pseudo_rows import PseudoRows
from ..initialise.table import pseudo_table
from ..planning.levels import choose_levels
from ..planning.options import Options
from .alignment import Aligned, merged_nugget
from .part import Part
from .view import MergedGP


class Local(NamedTuple):
    """The pseudo-rows take the place of those modules' sites.

    :ivar plain: the modules that have no detail.
    """

    levels: list[Level]
    rows: PseudoRows
    plain: list[Part]
    nugget: np.ndarray | None


def local_part(aligned: Aligned, start: MergedGP, options: Options) -> Local | None:
    """New cells over all the modules' pseudo-rows, if they have any."""
    parts, likelihood = aligned.parts, aligned.likelihood
    found = [(part, part.detail) for part in parts if part.detail is not None]
    if not found:
        return None
    indices = likelihood.function_indices
    rows = PseudoRows.concatenate([part.pseudo_rows(indices) for part, _ in found])
    table = pseudo_table(rows, aligned.schema, likelihood, start.function_scales)
    # Modules may have found different inputs. The commonest come first, and overlaps are left out.
    named = [_names(part, space) for part, detail in found for space in detail.spaces]
    spaces: list[Any] = []
    for space in sorted(dict.fromkeys(named), key=named.count, reverse=True):
        if all(set(space).isdisjoint(other) for other in spaces):
            spaces.append(space)
    Q = start.model.q_mu.shape[1]
    levels = choose_levels(table, dataclasses.replace(options, detail=spaces), Q)
    nuggets = [part.detail.nugget if part.detail else part.module.scatter for part in parts]
    plain = [part for part in parts if part.detail is None]
    return Local(levels, rows, plain, merged_nugget(parts, nuggets))


def _names(part: Part, columns: Any) -> tuple[str, ...]:
    schema = part.module.schema if part.module.schema.named else part.schema
    return tuple(sorted(schema.names[d] for d in columns))

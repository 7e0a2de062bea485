"""Giving a new stream its local latents, and a store for its pseudo-rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.batch import Batch
from ..core.level import Level, grouped
from ..core.pseudo_rows import PseudoRows, PseudoRowStore
from ..core.view import SparseGP
from ..levels.nesting import MATRICES_IN_TRAINING
from ..memory import require_room
from ..planning.plan import require_count
from ..planning.points import USUAL_PSEUDO_ROWS
from ..sites.condensing import as_pseudo_rows, condensed, least_mass
from ..sites.from_local_q import can_recover, recovered_pseudo_rows
from .past import assume_past
from .view import StreamGP

_USUAL_GROUPS = 1000
_PSEUDO_ROWS_PER_GROUP = 8


class Capacity(NamedTuple):
    """The most labels that each kind of group may have, and the most pseudo-rows."""

    groups: int
    pseudo_rows: int

    @classmethod
    def of(cls, levels: Sequence[Level], groups: int | None, pseudo_rows: int | None) -> "Capacity":
        """:param groups: as the caller gave it, like `pseudo_rows`."""
        for name, given in {"max_groups": groups, "num_pseudo_rows": pseudo_rows}.items():
            if given is not None:
                require_count(name, given)
        known = [level.groupings[0].count for level in levels if level.groupings]
        groups = groups or max(_USUAL_GROUPS, 2 * max(known, default=0))
        if groups < max(known, default=0):
            raise ValueError(f"max_groups is {groups:,}, but there are {max(known):,} already.")
        needed = groups if known else 0
        usual = max(USUAL_PSEUDO_ROWS, _PSEUDO_ROWS_PER_GROUP * needed)
        sizes = [level.W.shape[-1] * max(level.num_inducing, 8) ** 2 for level in levels]
        cells = max(needed, (pseudo_rows or 0) // 8)
        numbers = MATRICES_IN_TRAINING * max(sizes, default=0) * cells
        require_room("A stream of that size", numbers, "Lower max_groups or num_pseudo_rows.")
        return cls(int(groups), int(pseudo_rows or usual))

    def for_levels(self, levels: Sequence[Level], keep: bool) -> list[Level]:
        """See `Level.for_stream`."""
        kinds = grouped(levels, type)
        return [level for own in kinds for level in own[0].for_stream(own, *self, keep)]


def can_carry(source: SparseGP, has_data: bool) -> bool:
    """Whether a stream can go on from a model's local latents."""
    fits = all(level.suits_a_stream() for level in source.levels)
    has_rows = has_data or source.pseudo_rows is not None
    return bool(source.levels and fits and not source.sites() and (has_rows or can_recover(source)))


def empty_store(gp: StreamGP, capacity: Capacity) -> PseudoRowStore:
    filler = np.tile(gp.prior().Z.numpy()[0, 0], (capacity.pseudo_rows, 1))
    return PseudoRowStore(PseudoRows.blank(filler, gp.function_indices))


def inherit_rows(gp: StreamGP, source: SparseGP, data: Batch | None) -> None:
    """Make the source's rows the past of a stream that predicts as it does."""
    assert gp.pseudo_rows is not None
    parts, sketches = list[PseudoRows](), source.sketches()
    if source.pseudo_rows is not None:
        parts.append(_at_unit_noise(gp, source.pseudo_rows.in_use(), source))
    if data is not None:
        parts.append(as_pseudo_rows(gp, data))
    parts = parts or [_at_unit_noise(gp, recovered_pseudo_rows(source), source)]
    rows = PseudoRows.concatenate(parts)
    rows = condensed(gp, rows.take(rows.mass > 0), gp.pseudo_rows.slots, least_mass(gp))
    gp.pseudo_rows.write(rows)
    gp.pseudo_rows.solved.assign(rows.mass.sum())
    assume_past(gp, [own.mass.sum() for own in rows.outputs], sketches)


def _at_unit_noise(gp: StreamGP, rows: PseudoRows, source: SparseGP) -> PseudoRows:
    """The source's pseudo-rows, as the stream keeps them. Their residuals are taken as typical."""
    outputs = []
    for own, theirs, noise in zip(rows.outputs, source.noises(), gp.noises(), strict=True):
        if theirs is None and noise is not None:
            own = own._replace(log_value=-0.5 * own.mass).tempered(float(noise))
        outputs.append(own)
    return rows._replace(outputs=outputs)

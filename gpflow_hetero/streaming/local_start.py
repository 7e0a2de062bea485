"""Giving a new stream its local latents, and a store for its pseudo-rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.cells import CellLevel
from ..core.groups import GroupLevel
from ..core.level import Level
from ..core.pseudo_rows import PseudoRows, PseudoRowStore
from ..core.view import SparseGP
from ..initialise.parts import require_count
from ..memory import require_room
from ..sites.condensing import as_pseudo_rows, condensed, least_mass
from ..sites.from_local_q import can_recover, recovered_pseudo_rows
from . import cohort, layout
from .past import assume_past
from .trainer import Rows
from .view import StreamGP

_USUAL_PSEUDO_ROWS, _USUAL_GROUPS = 4096, 1000
_PSEUDO_ROWS_PER_GROUP = _MATRICES_IN_TRAINING = 8


class Room(NamedTuple):
    """The most labels that each kind of group may have, and the most pseudo-rows."""

    groups: int
    pseudo_rows: int

    @classmethod
    def of(cls, levels: Sequence[Level], groups: int | None, pseudo_rows: int | None) -> "Room":
        """:param groups: as the caller gave it, like `pseudo_rows`."""
        for name, given in {"max_groups": groups, "num_pseudo_rows": pseudo_rows}.items():
            if given is not None:
                require_count(name, given)
        known = [level.groupings[0].count for level in levels if isinstance(level, GroupLevel)]
        groups = groups or max(_USUAL_GROUPS, 2 * max(known, default=0))
        if groups < max(known, default=0):
            raise ValueError(f"max_groups is {groups:,}, but there are {max(known):,} already.")
        usual = max(_USUAL_PSEUDO_ROWS, _PSEUDO_ROWS_PER_GROUP * groups * bool(known))
        sizes = [level.W.shape[-1] * max(level.num_inducing, 8) ** 2 for level in levels]
        numbers = (
            _MATRICES_IN_TRAINING
            * max(sizes, default=0)
            * max(groups * bool(known), (pseudo_rows or 0) // 8)
        )
        require_room("A stream of that size", numbers, "Lower max_groups or num_pseudo_rows.")
        return cls(int(groups), int(pseudo_rows or usual))


def fresh_levels(levels: Sequence[Level], room: Room) -> list[Level]:
    """A stream's levels, from those that suit a sample of its rows."""
    cells = [level for level in levels if isinstance(level, CellLevel)]
    groups = [cohort.with_room(v, room.groups, False) for v in levels if isinstance(v, GroupLevel)]
    return [*groups, *layout.starting_cells(cells, _room_for_cells(cells, room))]


def can_carry(source: SparseGP, has_data: bool) -> bool:
    """Whether a stream can go on from a model's local latents."""
    fits = all(
        len(level.groupings) == 1
        if isinstance(level, GroupLevel)
        else level.num_cells <= layout.MOST_CELLS
        for level in source.levels
    )
    has_rows = has_data or source.pseudo_rows is not None
    return bool(source.levels and fits and not source.sites() and (has_rows or can_recover(source)))


def carried_levels(levels: Sequence[Level], room: Room) -> list[Level]:
    """Copies that predict the same."""
    cells = _room_for_cells([level for level in levels if isinstance(level, CellLevel)], room)
    return [
        cohort.with_room(level, room.groups, True)
        if isinstance(level, GroupLevel)
        else layout.with_room(level, cells)  # type: ignore[arg-type]
        for level in levels
    ]


def empty_store(gp: StreamGP, room: Room) -> PseudoRowStore:
    filler = np.tile(gp.prior().Z.numpy()[0, 0], (room.pseudo_rows, 1))
    return PseudoRowStore(PseudoRows.blank(filler, gp.function_indices))


def inherit_rows(gp: StreamGP, source: SparseGP, data: Rows | None) -> None:
    """Make the source's rows the past of a stream that predicts as it does."""
    assert gp.pseudo_rows is not None
    parts, sketches = list[PseudoRows](), source.sketches()
    if source.pseudo_rows is not None:
        parts.append(_at_unit_noise(gp, source.pseudo_rows.in_use(), source))
    if data is not None:
        parts.append(as_pseudo_rows(gp, *data))
    rows = PseudoRows.concatenate(
        parts or [_at_unit_noise(gp, recovered_pseudo_rows(source), source)]
    )
    rows = condensed(gp, rows.take(rows.mass > 0), gp.pseudo_rows.slots, least_mass(gp))
    gp.pseudo_rows.write(rows)
    gp.pseudo_rows.solved.assign(rows.mass.sum())
    assume_past(gp, [own.mass.sum() for own in rows.outputs], sketches)


def _at_unit_noise(gp: StreamGP, rows: PseudoRows, source: SparseGP) -> PseudoRows:
    """The source's pseudo-rows, as the stream keeps them. Their residuals are taken as typical."""
    outputs = []
    for own, theirs, noise in zip(rows.outputs, source.noises(), gp.noises(), strict=True):
        if theirs is None and noise is not None:
            own = own._replace(height=-0.5 * own.mass).tempered(float(noise))
        outputs.append(own)
    return rows._replace(outputs=outputs)


def _room_for_cells(levels: Sequence[CellLevel], room: Room) -> int:
    return max([layout.room_for_cells(room.pseudo_rows), *(level.num_cells for level in levels)])

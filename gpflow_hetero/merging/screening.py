"""Checks on the modules of an ensemble: broken, empty, repeated and contradictory ones."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ..core.points import embed
from .alignment import Aligned
from .module import Titled

_NEIGHBOURS, _DEVIATIONS, _FEWEST_CLASHES = 8, 5.0, 3


def screen(modules: Titled) -> None:
    """Refuse a module that holds NaN, and warn of those that add nothing or are there twice."""
    owners: dict[int, str] = {}
    empty, repeats = [], []
    for title, module in modules.items():
        arrays = [array for sites in module.sites for array in sites]
        if not all(np.isfinite(a).all() for a in (*arrays, module.log_normaliser)):
            raise ValueError(f"{title} holds NaN or infinity. Fit its model again, or drop it.")
        content = hash((*module.output_names, *(array.tobytes() for array in arrays)))
        if not arrays:
            empty.append(title.lower())
        elif owners.setdefault(content, title) != title:
            repeats.append(f"{title.lower()} repeats {owners[content].lower()}")
    if len(empty) == len(modules):
        raise ValueError("None of the modules has been fitted. Fit their models first.")
    _warn("These were never fitted, and add nothing", empty)
    _warn("Some data would be counted twice", repeats)


def warn_of_contradictions(aligned: Aligned) -> None:
    """Warn of pairs of modules that cover the same inputs and are sure of different values."""
    marks, titles = aligned.landmarks, [part.title for part in aligned.parts]
    owner = np.repeat(np.arange(len(titles)), [len(part.landmarks.mean) for part in aligned.parts])
    categories = aligned.schema.category_positions
    space = embed(marks.points, range(marks.points.shape[1]), categories)
    pairs: set[tuple[int, int]] = set()
    for function in np.unique(marks.function):
        rows = marks.function == function
        pairs |= _clashes(space[rows], marks.mean[rows], marks.variance[rows], owner[rows])
    _warn(
        "Modules contradict each other where they overlap. If they describe different people, "
        "places or units, give their outputs different names",
        [f"{titles[a].lower()} and {titles[b].lower()}" for a, b in sorted(pairs)],
    )


def _clashes(
    points: np.ndarray, mean: np.ndarray, variance: np.ndarray, owner: np.ndarray
) -> set[tuple[int, int]]:
    if len(np.unique(owner)) < 2:
        return set()
    # A module's steepest slope bounds how much of a difference mere distance can explain.
    apart = np.column_stack([points, 1e6 * owner])
    spacing, beside = (result[:, 1] for result in KDTree(apart).query(apart, 2))
    alone = owner[beside] != owner
    spacing[alone] = 0.0
    steepest = np.zeros(owner.max() + 1)
    slopes = np.abs(mean[beside] - mean) / np.where(spacing > 0, spacing, np.inf)
    np.maximum.at(steepest, owner, slopes)

    distance, near = KDTree(points).query(points, min(_NEIGHBOURS, len(points)))
    foreign = owner[near] != owner[:, None]
    a = np.flatnonzero(foreign.any(axis=1))
    column = foreign[a].argmax(axis=1)
    b, distance = near[a, column], distance[a, column]
    overlap = distance <= spacing[a]
    a, b, distance = a[overlap], b[overlap], distance[overlap]
    drift = 2.0 * np.maximum(steepest[owner[a]], steepest[owner[b]]) * distance
    clash = np.abs(mean[a] - mean[b]) > _DEVIATIONS * np.sqrt(variance[a] + variance[b]) + drift

    couples = np.sort(np.column_stack([owner[a], owner[b]]), axis=1)
    pairs, which, meetings = np.unique(couples, axis=0, return_inverse=True, return_counts=True)
    clashes = np.bincount(which, clash, len(pairs))
    return set(map(tuple, pairs[(clashes >= _FEWEST_CLASHES) & (clashes >= 0.4 * meetings)]))


def _warn(problem: str, cases: Sequence[str]) -> None:
    if cases:
        more = f"; and {len(cases) - 5} more" if len(cases) > 5 else ""
        warnings.warn(f"{problem}: {'; '.join(cases[:5])}{more}.", stacklevel=4)

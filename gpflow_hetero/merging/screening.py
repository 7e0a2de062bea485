"""Checks on the modules of an ensemble: broken, empty, repeated and contradictory ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.spatial import KDTree

from ..core.points import embed
from ..warning import DataWarning, warn
from ..words import in_a_sentence
from .alignment import Aligned
from .findings import Landmarks
from .module import Titled
from .part import Contribution

_NEIGHBOURS, _DEVIATIONS, _FEWEST_CLASHES = 8, 5.0, 3
_DRAWS = 32


def screened(modules: Titled) -> Titled:
    """Those that are not repeats. It refuses one that holds NaN, and warns of empty ones."""
    owners: dict[int, str] = {}
    empty, repeats = [], {}
    for title, module in modules.items():
        arrays = [array for sites in module.sites for array in sites]
        parts = tf.nest.flatten(module.tables)
        arrays += [np.asarray(part) for part in parts if part is not None]
        # A row that is kept as it is may lack a censoring time.
        has_gaps = any(output.likelihood.censoring_times for output in module.outputs)
        checked = (a[~np.isnan(a)] if has_gaps and module.tables else a for a in arrays)
        if not all(np.isfinite(a).all() for a in (*checked, module.log_normaliser)):
            raise ValueError(f"{title} holds NaN or infinity. Fit its model again, or drop it.")
        labels = tuple(str(output.likelihood.labels) for output in module.outputs)
        meaning = module.schema, *module.output_names, labels
        content = hash((meaning, *(array.tobytes() for array in arrays)))
        if not arrays:
            empty.append(in_a_sentence(title))
        elif owners.setdefault(content, title) != title:
            repeats[title] = f"{in_a_sentence(title)} repeats {in_a_sentence(owners[content])}"
    if len(empty) == len(modules):
        raise ValueError("None of the modules has been fitted. Fit their models first.")
    _warn("These were never fitted, and add nothing", empty)
    _warn("Each module counts only once", list(repeats.values()))
    return {title: module for title, module in modules.items() if title not in repeats}


def warn_of_contradictions(aligned: Aligned) -> None:
    """Warn of pairs of modules that cover the same inputs and are sure of different values."""
    marks, titles = aligned.landmarks, [part.title for part in aligned.parts]
    owner = np.repeat(np.arange(len(titles)), [len(part.landmarks.mean) for part in aligned.parts])
    categories = aligned.schema.category_positions
    space = embed(marks.points, range(marks.points.shape[1]), categories)
    pairs: set[tuple[int, int]] = set()
    for function in np.unique(marks.function):
        rows = marks.function == function
        pairs |= _clashes(space[rows], marks.take(rows), owner[rows], _shares(aligned, function))
    _warn(
        "Modules contradict each other where they overlap. If they describe different people, "
        "places or units, give their outputs different names",
        [f"{in_a_sentence(titles[a])} and {in_a_sentence(titles[b])}" for a, b in sorted(pairs)],
    )


def _shares(aligned: Aligned, function: int) -> np.ndarray | None:
    """The classes' probabilities and their variances [2, T, C] at a function's landmarks.

    It is None unless classes alone observe the function.
    """
    if sum(function in indices for indices in aligned.likelihood.function_indices) > 1:
        return None
    found = []
    for part in aligned.parts:
        if len(points := part.landmarks.points[part.landmarks.function == function]):
            output = next(each for each in part.outputs if function in each.functions)
            if output.fit is None or not hasattr(output.own.likelihood, "codes"):
                return None
            X, mean, variance = (a[KDTree(output.fit[0]).query(points)[1]] for a in output.fit)
            draws = np.random.default_rng(0).normal(size=(_DRAWS, 1, mean.shape[1]))
            each = _probabilities(output, X, mean + np.sqrt(variance) * draws)
            # However sure its fit is, a module knows a share only to within one of its rows.
            floor = 1 / (output.own.observations or len(X)) ** 2
            found.append([each.mean(axis=0), each.var(axis=0) + floor])
    return np.concatenate(found, axis=1)


def _probabilities(output: Contribution, X: np.ndarray, F: np.ndarray) -> np.ndarray:
    """Of the ensemble's classes [..., N, C], from the module's own functions [..., N, K]."""
    own: Any = output.own.likelihood
    common: Any = output.likelihood
    found = np.exp([own.conditional_log_prob(X, F, np.full(len(X), code)) for code in own.codes])
    return np.tensordot(found, output.translated(own.codes)[:, None] == common.codes, (0, 0))


def _clashes(
    points: np.ndarray, marks: Landmarks, owner: np.ndarray, shares: np.ndarray | None
) -> set[tuple[int, int]]:
    """:param points: those of the landmarks, free of units."""
    _, _, mean, variance = marks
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
    if shares is not None:
        # Logits of -10 and -20 say the same, so the probabilities must differ too.
        gap, spread = np.abs(shares[0, a] - shares[0, b]), np.sqrt(shares[1, a] + shares[1, b])
        clash &= (gap > _DEVIATIONS * spread).any(axis=1)

    couples = np.sort(np.column_stack([owner[a], owner[b]]), axis=1)
    pairs, which, meetings = np.unique(couples, axis=0, return_inverse=True, return_counts=True)
    clashes = np.bincount(which, clash, len(pairs))
    return set(map(tuple, pairs[(clashes >= _FEWEST_CLASHES) & (clashes >= 0.4 * meetings)]))


def _warn(problem: str, cases: Sequence[str]) -> None:
    if cases:
        more = f"; and {len(cases) - 5} more" if len(cases) > 5 else ""
        warn(f"{problem}: {'; '.join(cases[:5])}{more}.", DataWarning)

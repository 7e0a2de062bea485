"""A quick search for a starting lengthscale.

Gradient ascent from a lengthscale that is far too long explains the signal as noise, and stays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import rankdata

from .evidence import Evidence

_MOST_ROWS = 1000
_LENGTHSCALES = 2.0 ** np.arange(1, -8, -1)
_NOISE_RATIOS = np.geomspace(1e-3, 3.0, 12)
# A shorter lengthscale must earn this many nats, so that pure noise does not choose one.
_EVIDENCE = 2.0
# The search ends once every column has fallen this many nats below its best.
_HOPELESS = 30.0


class Search(NamedTuple):
    """For each column of Y, the best lengthscale, the bound there, and the values it rests on."""

    lengthscales: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray


def search_lengthscales(
    points: np.ndarray, Y: np.ndarray, ordered: Sequence[bool], centres: np.ndarray
) -> Search:
    """Try a sparse Gaussian regression on each column's ranks, at a range of lengthscales.

    Ranks make one search serve every likelihood. Unordered classes go in as indicators.
    """
    candidates = _LENGTHSCALES * np.sqrt(max(centres.var(axis=0).sum(), 1.0))
    found = Search(np.full(Y.shape[1], candidates[1]), *np.zeros((2, Y.shape[1])))
    order, among = np.random.default_rng(0).permutation(len(Y)), cdist(centres, centres)
    # Columns that are observed on the same rows share all the linear algebra.
    columns_of: dict[tuple[int, ...], list[int]] = {}
    for p, y in enumerate(Y.T):
        rows = order[~np.isnan(y[order])][:_MOST_ROWS]
        if len(np.unique(y[rows])) > 1:
            columns_of.setdefault(tuple(rows), []).append(p)

    for shared, columns in columns_of.items():
        rows = np.array(shared)
        targets = [_targets(Y[rows, p], ordered[p]) for p in columns]
        across, tried = cdist(centres, points[rows]), []
        for each in candidates:
            tried.append(_bounds(Evidence(among / each, across / each, _NOISE_RATIOS), targets))
            if np.all(tried[-1] < np.max(tried, axis=0) - _HOPELESS):
                break
        best = np.max(tried, axis=0)
        found.lengthscales[columns] = candidates[np.argmax(tried >= best - _EVIDENCE, axis=0)]
        found.bounds[columns], found.counts[columns] = best, len(rows)
    return found


def _targets(y: np.ndarray, ordered: bool) -> np.ndarray:
    targets = ndtri(rankdata(y) / (len(y) + 1))[:, None] if ordered else y[:, None] == np.unique(y)
    return targets - targets.mean(axis=0)


def _bounds(evidence: Evidence, targets: Sequence[np.ndarray]) -> np.ndarray:
    """At the best noise. The indicators of one output's classes share theirs."""
    pooled = [evidence.unexplained(each).sum(axis=1, keepdims=True) for each in targets]
    widths = [each.shape[1] for each in targets]
    return np.asarray(widths * evidence.bound(np.hstack(pooled), len(targets[0])).max(axis=0))

"""Rows that count more than once, which an exact GP would take for proof of no noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..likelihoods import OutputLikelihood
from ..storage import NUMERIC, saved
from ..warning import DataWarning, warn
from .batch import Batch
from .points import first_and_repeats

_FEWEST_TO_SHOW_COPIES, _MOST_COPIES, _MOST = 20, 3, 0.7
_MOST_REPEATS = 10.0


def originals(outputs: Sequence[OutputLikelihood], X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Which rows to keep, so that the repeats of the values at each input have no common factor.

    Rounded values also repeat by chance. So the whole table must be repeated, or most inputs that
    have several rows, or else most inputs have one row. Counts and classes repeat far more often,
    so for them many inputs must show it, each with a few rows that agree far beyond chance.
    """
    pairs = zip(outputs, Y.T, strict=False)
    measured = [~np.isnan(y) & ~np.isin(y, o.atoms) for o, y in pairs if o.kind == "continuous"]
    first, repeats = first_and_repeats(np.hstack([X, Y]))
    if len(first) == len(X):
        return np.ones(len(X), bool)
    counts, inputs = np.bincount(repeats), first_and_repeats(X[first])[1]
    several, common = np.bincount(inputs, counts) > 1, np.gcd.reduce(counts)
    if np.any(measured):
        is_telling = np.any(measured, axis=0)[first]
    elif several.sum() >= _FEWEST_TO_SHOW_COPIES:
        agrees = np.bincount(inputs) == 1
        chance = np.square(np.bincount(first_and_repeats(Y[first])[1]) / len(first)).sum()
        are_few = np.bincount(inputs, counts)[several].mean() <= _MOST_COPIES
        is_telling = agrees[inputs] & (are_few and np.mean(~agrees[several]) < 0.1 * (1 - chance))
    else:
        return np.ones(len(X), bool)
    factors = np.zeros(len(several), int)
    np.gcd.at(factors, inputs, np.where(is_telling, counts, 1))
    if common > 1 or not (several.mean() < 0.5 or np.mean(factors[several] > 1) > _MOST):
        factors[:] = common
    order = np.argsort(repeats, kind="stable")
    ranks = np.empty(len(X), int)
    ranks[order] = np.arange(len(X)) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(ranks < (counts // factors[inputs])[repeats])


def counted_once(rows: Batch) -> Batch:
    """For learning a kernel, whose rough term would take a heavy row's noise for signal.

    That would undo the weights. So no row counts more than once, unless the table is a tally.
    """
    if rows.weight.max(initial=0) <= 1 or _is_a_tally(rows):
        return rows
    ordered = np.sort(rows.weight)
    usual = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    return rows._replace(weight=np.minimum(rows.weight / max(usual, 1.0), 1.0))


@saved(unit=NUMERIC, largest=NUMERIC)
@dataclass(frozen=True)
class Weighing:
    """How a model has taken weights.

    :ivar unit: the weight that counts as one row.
    :ivar largest: the most rows that any one has counted as.
    """

    unit: float = 1.0
    largest: float = 1.0

    @classmethod
    def of(cls, rows: Batch, has_default_kernel: bool) -> "Weighing":
        mean = float(rows.weight.mean())
        if not has_default_kernel or mean <= _MOST_REPEATS or _is_a_tally(rows):
            return cls().after(rows)
        warn(
            f"The weights average {mean:,.0f}, but the table is no tally of how often each row was "
            "seen. They are taken for sampling weights, and are divided by that.",
            DataWarning,
        )
        return cls(mean).after(rows)

    def after(self, rows: Batch) -> "Weighing":
        return Weighing(self.unit, max(self.largest, float(rows.weight.max()) / self.unit))


def _is_a_tally(rows: Batch) -> bool:
    """Whether it seems to count how often each of a few values was seen at each input."""
    inputs, values, cells = (first_and_repeats(each)[1] for each in (*rows.rows, np.c_[rows.rows]))
    are_shared = (
        np.average(np.bincount(own)[own] > 1, weights=rows.weight) > 0.5
        for own in (inputs, values, cells)
    )
    return list(are_shared) == [True, True, False]

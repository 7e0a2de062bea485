"""The covariance of the scores, from rows with any pattern of missing cells."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..memory import chunks
from .classes import class_offsets
from .intervals import Intervals, spans_of
from .matrices import diagonal, on_eigenvalues, outer, repaired
from .propagation import Factors, condition

_PRIOR_ROWS = 1.0  # Of independent scores, which keep the estimate from being singular.
# The budget of multiplications for all the steps of EM. With many outputs, no step fits in it.
_WORK, _MOST_STEPS, _TOLERANCE = 3e9, 40, 1e-3
_MEMORY, _LONGEST_STEP, _CLASS_NODES = 5, 0.5, 128


class Classes(NamedTuple):
    """A categorical output: each row's class [N], or -1, and its probabilities [N or 1, K]."""

    classes: np.ndarray
    probabilities: np.ndarray


Observed = Intervals | Classes
"""One output's cells. Those of classes depend on the covariance, through their offsets."""


def _width_of(column: Observed) -> int:
    return int((column.probabilities if isinstance(column, Classes) else column.low).shape[1])


def each_alone(columns: Sequence[Observed]) -> tuple[np.ndarray, np.ndarray]:
    """Each score's mean and variance [N, S], given only its own output's cell."""
    means, variances = [], []
    for column in columns:
        identity = np.eye(_width_of(column))[None]
        alone = condition(identity, _Offsets().cells([column], identity[0]), tolerance=1e-2)
        means.append(alone.mean)
        variances.append(diagonal(alone.cov))
    return np.hstack(means), np.hstack(variances)


def information_of(variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance [N, S] that each cell explains, and each pair's effective rows [S, S].

    :param variances: from `each_alone`.
    """
    known = np.where(variances < 1 - 1e-9, 1.0 - variances, 0.0)
    return known, known.T @ known


def _estimate_products(
    columns: Sequence[Observed],
    alone: tuple[np.ndarray, np.ndarray],
    past: np.ndarray,
    past_information: np.ndarray,
    most_steps: int,
) -> np.ndarray:
    """The likeliest second moments [S, S], by EM from an estimate for each pair of scores."""
    (N, S), widths = alone[0].shape, list(map(_width_of, columns))
    weights = past_information + _PRIOR_ROWS
    prior = weights * past
    start = _pairwise(*alone, prior, weights, widths)

    offsets, parts = _Offsets(), list(chunks(N, S**2))
    factors: list[Factors | None] = [None] * len(parts)

    def step(cov: np.ndarray) -> np.ndarray:
        cells, total = offsets.cells(columns, cov), np.zeros((S, S))
        for k, rows in enumerate(parts):
            mean, spread, factors[k] = condition(cov[None], cells.take(rows), factors[k], 0.01)
            total += mean.T @ mean + spread.sum(axis=0)
        return with_unit_classes(_pooled(total, N, past, weights), widths)

    return _fixed_point(step, start, min(int(_WORK / ((N + S) * S**3)), most_steps))


def estimate_moments(
    columns: Sequence[Observed],
    alone: tuple[np.ndarray, np.ndarray],
    past: tuple[np.ndarray, np.ndarray],
    past_information: np.ndarray,
    most_steps: int = _MOST_STEPS,
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest mean [S] and covariance [S, S] of the scores, missing ones included.

    :param alone: the result of `each_alone`.
    :param past: an earlier estimate, whose entries count as `past_information` complete rows.
        Without one it is the standard normal.
    """
    # The products with a further score that is always one are the means.
    ones, mean = np.ones((len(alone[0]), 1)), np.append(1.0, past[0])
    information = np.pad(past_information, (1, 0))
    information[0, 1:] = information[1:, 0] = diagonal(past_information)
    information[0, 0] = information.max()
    products = _estimate_products(
        [Intervals.between(ones[:, 0], ones[:, 0]), *columns],
        (np.hstack([ones, alone[0]]), np.hstack([0 * ones, alone[1]])),
        np.pad(past[1], (1, 0)) + outer(mean),
        information,
        most_steps,
    )
    mean = products[0, 1:] / products[0, 0]
    return mean, products[1:, 1:] - outer(mean) * products[0, 0]


def with_unit_classes(cov: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """Give each output's class scores the spread of independent ones: it is not identifiable."""
    scales = np.ones(len(cov))
    for span, K in zip(spans_of(widths), widths, strict=True):
        if K > 1:
            own = cov[span, span]
            scales[span] = ((np.trace(own) - own.sum() / K) / (K - 1)) ** 0.5
    return np.asarray(cov / outer(scales))


class _Offsets:
    """Turns columns into cells, and starts each search for offsets from the one before."""

    def __init__(self) -> None:
        self._latest: dict[int, np.ndarray] = {}

    def cells(self, columns: Sequence[Observed], cov: np.ndarray) -> Intervals:
        parts = []
        for p, span in enumerate(spans_of(list(map(_width_of, columns)))):
            if isinstance(column := columns[p], Classes):
                own, start = cov[None, span, span], self._latest.get(p)
                found = class_offsets(column.probabilities, own, start, _CLASS_NODES, 0.01)
                self._latest[p], column = found, Intervals.of_classes(column.classes, found)
            parts.append(column)
        return Intervals.join(parts)


def _pairwise(
    mean: np.ndarray,
    variance: np.ndarray,
    prior: np.ndarray,
    weights: np.ndarray,
    widths: Sequence[int],
) -> np.ndarray:
    """To first order in ρ, E[mean₁ mean₂] = ρ (1 - variance₁) (1 - variance₂)."""
    known, information = information_of(variance)
    owner = np.repeat(np.arange(len(widths)), widths)
    apart, seen = owner[:, None] != owner, known > 0
    cov = (apart * (mean.T @ mean) + prior) / (apart * information + weights)
    squares = np.sum(seen * (np.square(mean) + variance), axis=0)
    np.fill_diagonal(cov, (squares + diagonal(prior)) / (seen.sum(axis=0) + diagonal(weights)))
    return with_unit_classes(repaired(cov, 1 / (len(mean) + weights.max())), widths)


def _pooled(total: np.ndarray, rows: int, past: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of some rows' products and of `past`, whose entries have unequal weights.

    Entry by entry it could be indefinite. So each score is regressed on the better known ones.
    """
    if not np.ptp(weights):
        return np.asarray((total + weights * past) / (rows + weights))
    order, regressions = np.argsort(-diagonal(weights), kind="stable"), np.zeros_like(past)
    for k, score in enumerate(order):
        own = np.ix_(order[: k + 1], order[: k + 1])
        weight = weights[score, order[: max(k, 1)]].mean()
        mean = (total[own] + weight * past[own]) / (rows + weight)
        row = np.linalg.solve(mean, np.eye(k + 1)[k])
        regressions[score, order[: k + 1]] = row / np.sqrt(row[k])
    return np.linalg.inv(regressions.T @ regressions)


def _fixed_point(
    step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, most_steps: int
) -> np.ndarray:
    """Anderson acceleration on the matrix log, as EM is slow when cells are uninformative."""
    cov, point, results, changes = start, on_eigenvalues(np.log, start).ravel(), [], []
    for _ in range(most_steps):
        cov = step(on_eigenvalues(np.exp, point.reshape(start.shape)))
        results.append(on_eigenvalues(np.log, cov).ravel())
        changes.append(results[-1] - point)
        by_result, by_change = (np.diff(each[-_MEMORY:], axis=0).T for each in (results, changes))
        leap = by_result @ np.linalg.lstsq(by_change, -changes[-1], rcond=1e-4)[0]
        if np.abs(changes[-1] + leap).max() < _TOLERANCE:
            break
        point = results[-1] + leap / max(np.abs(leap).max() / _LONGEST_STEP, 1.0)
    return cov

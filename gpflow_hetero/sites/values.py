"""An output's values as a sketch holds them: a number on the real line, or a special value."""

from typing import Any

import gpflow
import numpy as np

from ..core.batch import Rows
from ..likelihoods import OutputLikelihood
from ..likelihoods.cumulative import from_real_line, to_real_line
from ..likelihoods.heterogeneous import HeterogeneousLikelihood

# How far below y a censoring time lies, on the real line: not at all, by one of these, or wholly.
_GAPS = np.r_[0.0, 2 ** np.arange(-13, 5.5, 0.5), np.inf]
GAP_CLASSES = len(_GAPS)


def special_values(output: OutputLikelihood) -> np.ndarray:
    """The values that are classes of their own, and are never averaged with others."""
    if output.kind == "count":
        return np.zeros(1)
    if output.kind == "binary" and not hasattr(output, "codes"):
        return np.arange(2.0)
    return np.asarray(getattr(output, "codes", output.atoms), float)


def _range(output: OutputLikelihood) -> tuple[float, float]:
    return (0.0, np.inf) if output.kind == "count" else output.support


def value_and_class(output: OutputLikelihood, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """y on the real line, and its place among the special values, where 0 is none of them."""
    special = special_values(output).astype(np.float32)
    classes = (y[:, None].astype(np.float32) == special) @ np.arange(1, len(special) + 1)
    return np.where(classes, 0.0, to_real_line(y, *_range(output))), classes


def from_value_and_class(
    output: OutputLikelihood, X: np.ndarray, values: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    y = from_real_line(values, *_range(output))
    if output.kind == "count":
        y = np.minimum(np.maximum(np.round(y), 1), output.largest_value(X))
    return np.where(classes, np.append(0.0, special_values(output))[classes], y)


def censoring_classes(output: OutputLikelihood, observed: np.ndarray) -> np.ndarray:
    """The columns that follow y in `observed`, with a class in place of each time."""
    y, classes = observed[:, 0].astype(float), observed[:, 1:].astype(float)
    first = len(output.censoring_flags)
    for times, role in zip(classes.T[first:], output.censoring_times.values(), strict=True):
        has_none = np.isnan(times)
        is_finite = ~has_none & (times > output.support[0])
        ends = (to_real_line(each, *output.support) for each in (y, np.where(is_finite, times, y)))
        gaps = np.where(is_finite, np.subtract(*ends) / _unit(output, y), np.inf)
        gaps[has_none & (role == "since")] = 0.0
        edges = np.r_[0.0, _GAPS[1:-1] * 2**0.25]
        times[:] = np.searchsorted(edges, gaps)
    return classes


def with_censoring(output: OutputLikelihood, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """y and the columns that follow it, from their `censoring_classes`."""
    observed = np.column_stack([y, classes])
    real = to_real_line(y, *output.support) if output.censoring_times else y
    for times in observed.T[1 + len(output.censoring_flags) :]:
        gaps = _GAPS[times.astype(int)] * _unit(output, y)
        times[:] = np.where(gaps > 0, from_real_line(real - gaps, *output.support), y)
    return observed


def _unit(output: OutputLikelihood, y: np.ndarray) -> Any:
    """Of a gap. Values without a limit keep their own units on the real line."""
    return 1.0 if np.isfinite(output.support).any() else np.abs(y) + 1e-300


def as_exact(output: OutputLikelihood, y: np.ndarray) -> np.ndarray:
    """y, and the columns that say that nothing about it is censored."""
    others = [0.0] * len(output.censoring_flags) + [np.nan] * len(output.censoring_times)
    return np.column_stack([y, np.tile(others, (len(y), 1))])


def rows_observing(
    likelihood: HeterogeneousLikelihood, p: int, X: np.ndarray, observed: np.ndarray
) -> Rows:
    """Encoded rows that observe only the output at `p`, from its y and any flags."""
    Y: np.ndarray = np.full((len(X), likelihood.observation_dim), np.nan, gpflow.default_float())
    Y[:, likelihood.columns[p]] = observed
    return X.astype(Y.dtype), Y

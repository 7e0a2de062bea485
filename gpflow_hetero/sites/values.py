"""An output's values as a sketch holds them: a number on the real line, or a special value."""

import gpflow
import numpy as np

from ..core.batch import Rows
from ..likelihoods import OutputLikelihood
from ..likelihoods.cumulative import from_real_line, to_real_line
from ..likelihoods.heterogeneous import HeterogeneousLikelihood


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


def rows_observing(
    likelihood: HeterogeneousLikelihood, p: int, X: np.ndarray, observed: np.ndarray
) -> Rows:
    """Encoded rows that observe only the output at `p`, from its y and any flags."""
    Y: np.ndarray = np.full((len(X), likelihood.observation_dim), np.nan, gpflow.default_float())
    Y[:, likelihood.columns[p]] = observed
    return X.astype(Y.dtype), Y

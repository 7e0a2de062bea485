"""Proposes a likelihood for each column of Y, from its type and its values."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import skew

from .. import likelihoods as lk
from ..tables.columns import quote
from ..tables.contents import as_numbers, content_of, labels_of

logger = logging.getLogger(__name__)

# Text with more labels than this is more likely an identifier or free text than a class.
_MAX_TEXT_LABELS = 50
# Whole numbers that all exceed this are taken for rounded measurements, such as prices or years.
_MAX_SMALLEST_COUNT = 20
# Fewer different values than this are more likely the steps of a scale than amounts.
_FEWEST_AMOUNTS = 10
# The skewness of log y below which it is a Gamma. A log-normal's varying noise can lean a little.
_LEAN, _LEAN_IN_A_HURDLE = -0.75, -0.4


def propose_likelihoods(columns: Mapping[str, pd.Series]) -> dict[str, lk.OutputLikelihood]:
    """A likelihood for each column. The choices and their reasons are logged at INFO.

    Numbers get a Gaussian unless there is clear evidence for a narrower support, because a later
    value outside the support is an error. For that reason Beta is never proposed.
    """
    proposed = {}
    for name, column in columns.items():
        likelihood, reason = _propose(column, f"Output {name!r}")
        logger.info("Output %r gets %s: it holds %s.", name, likelihood.family_name, reason)
        proposed[name] = likelihood
    return proposed


def _propose(column: pd.Series, title: str) -> tuple[lk.OutputLikelihood, str]:
    if column.count() == 0:
        problem = "has no rows" if column.empty else "is never observed"
        raise ValueError(f"{title} {problem}. Add rows that observe it, or leave it out of Y.")
    content = content_of(column, title)
    if content == "bool":
        return lk.Bernoulli(), "true and false"
    if content == "number":
        values = as_numbers(column)
        return proposal_for(values[np.isfinite(values)])
    if content in ("text", "category"):
        return _for_labels(column, title)
    raise ValueError(
        f"{title} holds {content} values, which no likelihood models. Convert it to numbers in "
        "a unit of your choice, as in column / pd.Timedelta(days=1), or move it to X."
    )


def _for_labels(column: pd.Series, title: str) -> tuple[lk.OutputLikelihood, str]:
    labels = list(labels_of(column, title))
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if len(labels) == 1:
        raise ValueError(
            f"{title} has only the label {labels[0]!r}, so its other classes are unknown. Give "
            "its likelihood the full list, as in Categorical([...]), or leave it out of Y."
        )
    if len(labels) > _MAX_TEXT_LABELS and not is_category:
        raise ValueError(
            f"{title} has {len(labels)} different texts, such as {quote(labels[:3])}, which is no "
            "set of labels. Convert it with pd.to_numeric if it holds amounts, leave it out if it "
            "identifies rows, or use .astype('category') if these are classes."
        )
    if len(labels) == 2:
        return lk.Bernoulli(labels=labels), "two labels"
    if is_category and column.cat.ordered:
        return lk.Ordinal(labels), f"{len(labels)} ordered labels"
    return lk.Categorical(labels), f"{len(labels)} labels"


def proposal_for(y: np.ndarray) -> tuple[lk.OutputLikelihood, str]:
    """The likelihood for some numbers, and the reason."""
    distinct = np.unique(y)
    if np.array_equal(distinct, [0, 1]):
        return lk.Bernoulli(), "only 0 and 1"
    # Skewness is undefined for a column that is constant to within rounding.
    if len(distinct) > 1 and distinct[0] >= 0 and np.ptp(y) > 1e-9 * distinct[-1]:
        if _has_mass_at_zero(y):
            amounts = y[y > 0]
            if (amounts != np.round(amounts)).any() or amounts.min() > _MAX_SMALLEST_COUNT:
                return lk.Hurdle(
                    _for_amounts(amounts, _LEAN_IN_A_HURDLE)
                ), "positive amounts and many exact zeros"
            if np.median(amounts) > _MAX_SMALLEST_COUNT:
                return lk.ZeroInflated(lk.NegativeBinomial()), "large counts and many zeros"
        if _looks_like_counts(y):
            return lk.NegativeBinomial(), "whole numbers that look like counts"
        if _stays_positive(distinct) and _is_clearly_skewed(y):
            return _for_amounts(y, _LEAN), "positive numbers with a long right tail"
    return lk.Gaussian(), "numbers with no clear sign of a narrower family"


def _for_amounts(y: np.ndarray, lean: float) -> lk.OutputLikelihood:
    # The logarithm of a Gamma variable leans left; that of a log-normal one is symmetric.
    return lk.Gamma() if skew(np.log(y)) < lean else lk.LogNormal()


def _has_mass_at_zero(y: np.ndarray) -> bool:
    """Whether zero is far commoner than rounding would make it."""
    amounts, repeats = np.unique(y[y > 0], return_counts=True)
    if len(amounts) < _FEWEST_AMOUNTS:
        return False
    # Twice as common as any other value, by three standard errors.
    return bool(np.sqrt(np.sum(y == 0)) > np.sqrt(2 * repeats.max()) + 3 / 2)


def _looks_like_counts(y: np.ndarray) -> bool:
    """Whole numbers that start near zero, lean right and vary about as much as a Poisson's."""
    is_whole = (y == np.round(y)).all()
    return bool(
        is_whole and y.min() <= _MAX_SMALLEST_COUNT and skew(y) > 0.2 and y.var() > 0.7 * y.mean()
    )


def _stays_positive(distinct: np.ndarray) -> bool:
    """False if rounded values come within a few steps of zero, which a new one could then be."""
    return bool(distinct[0] > 3 * np.diff(distinct).min())


def _is_clearly_skewed(y: np.ndarray) -> bool:
    """Whether the skewness is large, is beyond chance, and is mostly removed by a logarithm."""
    standard_error = np.sqrt(6 / len(y))
    return bool(skew(y) > max(0.75, 3 * standard_error, 2 * skew(np.log(y))))

"""Proposes a likelihood for each column of Y, from its type and its values."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from .. import likelihoods as lk
from ..tables.columns import quote
from ..tables.contents import as_numbers, content_of, labels_of
from .tallies import Tally

logger = logging.getLogger(__name__)

# Text with more labels than this is more likely an identifier or free text than a class.
_MAX_TEXT_LABELS = 50
# Fewer different values than this are more likely the steps of a scale than amounts.
_FEWEST_AMOUNTS = 10
_STRAY = 0.025
# The skewness of log y below which it is a Gamma. A log-normal's varying noise can lean a little.
_LEAN, _LEAN_IN_A_HURDLE = -0.75, -0.4


def propose_likelihoods(columns: Mapping[str, pd.Series | Tally]) -> dict[str, lk.OutputLikelihood]:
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


def summary_of(column: pd.Series, title: str) -> pd.Series | Tally:
    """All that a proposal needs of a column: a tally of its numbers, or else each label once."""
    if column.count() and content_of(column, title) == "number":
        return Tally.of(as_numbers(column))
    labels = column.dropna().drop_duplicates()
    return labels.sort_values(key=lambda each: each.astype(str), ignore_index=True)


def _propose(column: pd.Series | Tally, title: str) -> tuple[lk.OutputLikelihood, str]:
    if isinstance(column, Tally):
        return proposal_for(column)
    if column.count() == 0:
        problem = "has no rows" if column.empty else "is never observed"
        raise ValueError(f"{title} {problem}. Add rows that observe it, or leave it out of Y.")
    content = content_of(column, title)
    if content == "bool":
        return lk.Bernoulli(), "true and false"
    if content == "number":
        return proposal_for(Tally.of(as_numbers(column)))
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


def proposal_for(y: Tally) -> tuple[lk.OutputLikelihood, str]:
    """The likelihood for some numbers, and the reason."""
    n = y.counts
    if n.zeros and n.ones and n.zeros + n.ones == n.size:
        return lk.Bernoulli(), "only 0 and 1"
    for top, piled, inside in (1.0, n.ones, n.shares), (100.0, n.hundreds, n.percentages):
        is_within = piled > 1 and n.zeros + inside + piled == n.size
        if is_within and (_piles_up(y, piled, 1) or (n.fractions and _piles_up(y, n.zeros))):
            return lk.Bounded(lk.Gaussian(), 0.0, top), f"numbers that pile up at 0 or {top:g}"
    # Skewness is undefined for a column that is constant to within rounding.
    if not n.negatives and y.moments.spread > 1e-10 * y.moments.mean:
        if _piles_up(y, n.zeros):
            if n.fractions or not n.small:
                amounts = _for_amounts(y, _LEAN_IN_A_HURDLE)
                return lk.Hurdle(amounts), "positive amounts and many exact zeros"
            if 2 * n.small < n.size - n.zeros:
                return lk.ZeroInflated(lk.NegativeBinomial()), "large counts and many zeros"
        # If rounded values come within a few steps of zero, a new one could be zero.
        are_amounts = y.least > 3 * y.step and _is_clearly_skewed(y)
        if are_amounts and n.zeros and (n.fractions or not n.small):
            return lk.Hurdle(_for_amounts(y, _LEAN_IN_A_HURDLE)), "positive amounts and some zeros"
        if _looks_like_counts(y):
            return lk.NegativeBinomial(), "whole numbers that look like counts"
        if are_amounts and not n.zeros:
            return _for_amounts(y, _LEAN), "positive numbers with a long right tail"
    return lk.Gaussian(), "numbers with no clear sign of a narrower family"


def stray_values(y: np.ndarray) -> np.ndarray:
    """The few that alone would rule out counts or a limit: a -1 for no answer, or 110%."""
    negative = (y < 0) & (len(np.unique(y[y < 0])) == 1)
    kinds = lk.NegativeBinomial | lk.ZeroInflated | lk.Hurdle | lk.Bounded
    for stray, kind in (negative, kinds), (y > 100, lk.Bounded), (y > 1, lk.Bounded):
        if 0 < stray.sum() <= _STRAY * np.isfinite(y).sum():
            likelihood = proposal_for(Tally.of(y[~stray]))[0]
            if isinstance(likelihood, kind) and not likelihood.possible(y[stray]).any():
                return np.asarray(stray)
    return np.zeros(len(y), bool)


def _for_amounts(y: Tally, lean: float) -> lk.OutputLikelihood:
    # The logarithm of a Gamma variable leans left; that of a log-normal one is symmetric.
    return lk.Gamma() if y.logs.skew < lean else lk.LogNormal()


def _piles_up(y: Tally, count: int, factor: int = 2) -> bool:
    """Whether a value that occurs so often is `factor` times as common as any other, clearly."""
    return y.distinct >= _FEWEST_AMOUNTS and count**0.5 > (factor * (1 + y.repeats)) ** 0.5 + 3 / 2


def _looks_like_counts(y: Tally) -> bool:
    """Whole numbers that start near zero, lean right and vary about as much as a Poisson's."""
    n, (_, mean, spread, _), skew = y.counts, y.moments, y.bulk.skew
    return not n.fractions and n.zeros + n.small > 0 and skew > 0.2 and spread**2 > 0.7 * mean


def _is_clearly_skewed(y: Tally) -> bool:
    """Whether the skewness is large, is beyond chance, and is mostly removed by a logarithm."""
    is_large = y.bulk.skew > max(0.75, 3 * (6 / y.counts.size) ** 0.5)
    return is_large and y.moments.skew > 2 * y.logs.skew

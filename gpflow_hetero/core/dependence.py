"""The dependence between a row's outputs: learning it, and predicting and drawing with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from ..copula.conditional import ConditionalPredictive
from ..copula.intervals import spans_of
from ..copula.matrices import correlation_of, power
from ..copula.noise import values_given
from ..copula.rows import JointRows, values_of
from ..copula.scores import count_scores
from ..copula.statistics import Copula
from ..likelihoods import Predictive
from ..memory import chunks
from ..state import state_variable
from ..tables.data import sample_rows
from ..warning import UsageWarning, warn
from .batch import Rows
from .correlation import names_with_classes
from .marginals import Marginals
from .unfinished import NO_MARK, marks, warn_if_unfinished
from .view import SparseGP

_MOST_ROWS = 5000
_NOT_LEARNT = (
    "The model has not learnt how the outputs of a row depend on each other. `fit` does that. "
    "After your own training loop, call gh.finish(model, (X, Y))."
)


def variable_for(copula: Copula | None, marks: Any = (NO_MARK, NO_MARK)) -> tf.Variable:
    return state_variable(_numbers(copula, marks), np.float64, [None])


def store(gp: SparseGP, copula: Copula | None) -> None:
    """Put it in the model's Variable, with the marks of the present parameters."""
    own = marks(gp.model) if _is_learnt_by_finish(gp) else (NO_MARK, NO_MARK)
    if gp.model.dependence is not None:
        gp.model.dependence.assign(_numbers(copula, own))
    elif copula is not None:
        gp.model.dependence = variable_for(copula, own)


def _numbers(copula: Copula | None, marks: Any) -> np.ndarray:
    """Its own, and last the two `marks` of the parameters at which it was learnt."""
    return np.append([] if copula is None else copula.packed(), marks)


def _is_learnt_by_finish(gp: SparseGP) -> bool:
    """A stream's and an ensemble's copula comes from rows that `finish` cannot see."""
    return gp.needs_rows and not gp.sites_hold_all_data


def _current(gp: SparseGP) -> Copula | None:
    if gp.copula is not None and _is_learnt_by_finish(gp):
        warn_if_unfinished(gp.model.dependence[-2:], gp.model, "the dependence within a row is")
    return gp.copula


def independent_copula(gp: SparseGP) -> Copula:
    return Copula.independent(list(map(count_scores, gp.outputs)))


def learn_copula(gp: SparseGP, X: np.ndarray, Y: np.ndarray, past: Copula | None) -> Copula | None:
    """`past`, with the rows that the model has just been fitted to. One output needs no copula."""
    if len(gp.output_names) == 1:
        return None
    copula = past or independent_copula(gp)
    chosen, Y = sample_rows(np.arange(len(X)), Y, _MOST_ROWS)
    scored = np.flatnonzero(copula.widths)
    cells = np.sum(~np.isnan(Y[:, scored]), axis=1)
    if not (np.any(cells > 1) or (cells.any() and copula.information.any())):
        return copula
    # Rows of one cell show whether the others go missing where it is large.
    chosen, Y, predictor = chosen[cells > 0], Y[cells > 0], gp.predictor()
    X = tf.constant(X[chosen])
    f = predictor.marginals(X) if gp.fitted is None else gp.fitted.take(chosen)
    left = predictor.unresolved(X).latent_variance
    unresolved = np.clip(tf.math.divide_no_nan(left, f.latent_variance), 0.0, 1.0)[:, None]
    rows = _joint(gp, copula, gp.predictives(X, f=f), f.root().numpy(), Y)
    parts = rows.loadings * np.sqrt(1 - unresolved), rows.loadings * np.sqrt(unresolved)
    return copula.absorbing(rows.cells, *parts)


def residual_correlation(gp: SparseGP) -> pd.DataFrame:
    if _current(gp) is None and len(gp.output_names) > 1:
        raise ValueError(_NOT_LEARNT)
    copula = gp.copula or independent_copula(gp)
    names = names_with_classes(gp.likelihood)
    # Only the differences between a categorical output's scores have any effect.
    contrasts = np.full((len(names), sum(copula.widths)), np.nan)
    places = spans_of([max(width, 1) for width in copula.widths])
    for place, span, K in zip(places, spans_of(copula.widths), copula.widths, strict=True):
        if K:
            contrasts[place] = 0.0
            contrasts[place, span] = np.eye(K) - (K > 1) / K
    correlation = correlation_of(contrasts @ copula.noise @ contrasts.T)
    return pd.DataFrame(correlation, index=names, columns=names)


def predict_given(
    gp: SparseGP, X: np.ndarray, Y: np.ndarray, index: Any = None
) -> list[Predictive]:
    """Each output's distribution at encoded rows, given the other cells of each."""
    predictives, copula = gp.predictives(tf.constant(X), index), _copula_for(gp, Y)
    if copula is None:
        return predictives
    scored, f = np.flatnonzero(copula.widths), gp.predictor_at(X).marginals(tf.constant(X))
    parts = [rows.given() for _, rows in _in_chunks(gp, copula, predictives, f, Y)]
    for p, moments in zip(scored, zip(*parts, strict=True), strict=True):
        mean, cov = map(np.concatenate, zip(*moments, strict=True))
        predictives[p] = ConditionalPredictive(predictives[p], mean, cov)
    return predictives


def draw_outputs(
    gp: SparseGP, X: np.ndarray, Y: np.ndarray | None, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Joint draws [count, N] of each output at encoded rows, given any cells in Y."""
    F = gp.draw_functions(X, count, rng)
    copula, filled = None if Y is None else _copula_for(gp, Y), np.asarray(gp.without_gaps(X))
    if copula is not None and Y is not None:
        draws = _draws_given(gp, copula, (X, Y), F, rng)
    else:
        copula = _current(gp)
        draws = {} if copula is None else _draws_with_noise(gp, copula, filled, F, rng)
    pairs = enumerate(gp.outputs_and_functions())
    return [draws[p] if p in draws else o.sample(filled, F[..., own], rng) for p, (o, own) in pairs]


def _draws_with_noise(
    gp: SparseGP, copula: Copula, X: np.ndarray, F: np.ndarray, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    if not copula.information.any():
        return {}
    shape, F = F.shape[:2], F.reshape(-1, F.shape[-1])
    outputs, function_indices = gp.outputs, gp.likelihood.function_indices
    draws = {p: np.empty(len(F)) for p in np.flatnonzero(copula.widths)}
    root, spans = power(copula.noise, 0.5), spans_of(copula.widths)
    whitening = {p: power(copula.noise[spans[p], spans[p]], -0.5) for p in draws}
    for at in chunks(len(F), X.shape[1] + len(root)):
        rows = np.arange(*at.indices(len(F))) % len(X)
        noise = rng.normal(size=(len(rows), len(root))) @ root
        for p, values in draws.items():
            scores = noise[:, spans[p]] @ whitening[p]
            values[at] = values_given(outputs[p], X[rows], F[at][:, function_indices[p]], scores)
    return {p: values.reshape(shape) for p, values in draws.items()}


def _draws_given(
    gp: SparseGP, copula: Copula, data: Rows, F: np.ndarray, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    X, Y = data
    predictives, scored = gp.predictives(tf.constant(X)), np.flatnonzero(copula.widths)
    f = gp.predictor_at(X).marginals(tf.constant(X))
    F = F - f.mean.numpy()
    parts = [
        rows.draws_given(F[:, at], rng) for at, rows in _in_chunks(gp, copula, predictives, f, Y)
    ]
    pairs = zip(scored, zip(*parts, strict=True), strict=True)
    return {p: values_of(predictives[p], np.concatenate(scores, axis=1)) for p, scores in pairs}


def _copula_for(gp: SparseGP, Y: np.ndarray) -> Copula | None:
    """The copula with which to condition on Y, or None if no cell could inform another."""
    if len(gp.output_names) == 1 or np.isnan(Y).all():
        return None
    if _current(gp) is None:
        warn(f"{_NOT_LEARNT} Until then, `given` adds little.", UsageWarning)
    copula = gp.copula or independent_copula(gp)
    if unscored := [n for n, K in zip(gp.output_names, copula.widths, strict=True) if not K]:
        warn(
            f"The likelihood of {unscored[0]!r} has no cdf, or has entry= or since=, so that "
            "output neither informs the others of its row nor gains from them.",
            UsageWarning,
        )
    return copula if np.count_nonzero(copula.widths) > 1 else None


def _in_chunks(
    gp: SparseGP, copula: Copula, predictives: list[Predictive], f: Marginals, Y: np.ndarray
) -> Iterator[tuple[slice, JointRows]]:
    for at in chunks(len(Y), sum(copula.widths) ** 2):
        spread = None if f.spread is None else f.spread[at]
        root = f._replace(latent_variance=f.latent_variance[at], spread=spread).root().numpy()
        yield at, _joint(gp, copula, [each.take(at) for each in predictives], root, Y[at])


def _joint(
    gp: SparseGP, copula: Copula, predictives: list[Predictive], root: np.ndarray, Y: np.ndarray
) -> JointRows:
    scored, function_indices = np.flatnonzero(copula.widths), gp.likelihood.function_indices
    own, functions = [predictives[p] for p in scored], [function_indices[p] for p in scored]
    sides = gp.likelihood.censoring(Y)
    return JointRows(copula, own, functions, root, Y[:, scored], sides[:, scored])

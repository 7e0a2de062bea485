"""What a model's data says about its functions, as a quadratic at each of some rows."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.level import groupings_of
from ..core.marginals import Marginals
from ..core.view import SparseGP
from ..likelihoods.varying import VaryingGaussian, is_wild
from ..sites.from_rows import observed_row_sites
from ..sites.gradients import InputGradients, curve_features, input_gradients
from ..sites.probe import Probe

_MOST_VALUES, _ROWS_TO_STAND_IN = 200_000, 3000
# Along a direction in which the rows have less precision than this, q's mean is mostly rounding.
_FAINT = 0.02


class Evidence(NamedTuple):
    """Each output's log likelihood at the rows `X`, expanded about the `fit` [N, J].

    :ivar variance: [N, J], of the fit's global latents.
    :ivar slopes: [N, K] for each output's K functions, and `curvatures` [N, K, K].
    :ivar Y: None if the rows are gone, and these only stand in for them.
    """

    X: np.ndarray
    Y: np.ndarray | None
    weight: np.ndarray
    fit: np.ndarray
    variance: np.ndarray
    slopes: list[np.ndarray]
    curvatures: list[np.ndarray]


def evidence_of(gp: SparseGP, X: np.ndarray) -> Evidence:
    """:param X: complete rows in a random order, which stand in for any that the model lacks."""
    rows = gp.own_rows()
    if rows is None:
        return _inferred(gp, X)
    most = _MOST_VALUES // gp.likelihood.latent_dim
    rows = rows.take(np.sort(np.random.default_rng(0).permutation(len(rows.X))[:most]))
    f, slopes, curvatures = gp.predictor().marginals(tf.constant(rows.X)), [], []
    seen = ~np.isnan(gp.likelihood.values(rows.Y).T)
    for own, sites in zip(seen, observed_row_sites(gp, rows, f=f), strict=True):
        K = sites.slope.shape[1]
        slopes.append(np.zeros((len(own), K)))
        curvatures.append(np.zeros((len(own), K, K)))
        slopes[-1][own], curvatures[-1][own] = sites.slope[..., 0], sites.precision[:, :, 0, :, 0]
    F, variance = _moments(gp, f)
    for p, (output, (j, *_)) in enumerate(gp.outputs_and_functions()):
        if isinstance(output, VaryingGaussian) and output.link == "identity" and seen[p].any():
            fit = F[seen[p], j], variance[seen[p], j]
            found = _least_squares(output, rows.take(seen[p]), rows.Y[seen[p], p], *fit)
            slopes[p][seen[p], 0], curvatures[p][seen[p], 0, 0] = found
    return Evidence(*rows[:3], F, variance, slopes, curvatures)


def _least_squares(
    output: VaryingGaussian, rows: Batch, y: np.ndarray, fit: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and curvatures for the mean. Heavy tails would discount the large values in it."""
    noise = output.conditional_variance(rows.X, fit[:, None]).numpy()[:, 0]
    counts, errors = rows.weight * ~is_wild(rows.X, y), y - fit
    dispersion = np.average((np.square(errors) + variance) / noise, weights=counts)
    precision = counts / (noise * max(dispersion, 1.0))
    return precision * errors, precision


def _inferred(gp: SparseGP, X: np.ndarray) -> Evidence:
    """The least slopes that give q its mean, and have any gradients that the model has kept."""
    kept = gp.model.input_gradients or (
        input_gradients(gp, Batch.of(*gp.no_rows())) if gp.sites() or gp.pseudo_rows else None
    )
    counts = [count or len(X) for count in (gp.counts() if kept is None else kept.counts)]
    if not gp.levels:
        if 2 * len(X) < min(max(counts), _ROWS_TO_STAND_IN):
            X = gp.input_distribution().sample(_ROWS_TO_STAND_IN, X.shape[1]).astype(X.dtype)
        X = X[:_ROWS_TO_STAND_IN]
    F, variance = _moments(gp, gp.predictor().marginals(tf.constant(X)))
    curvatures, diagonals = [], np.zeros((len(X), gp.likelihood.latent_dim))
    shares = _observed_shares(gp, X, kept)
    for p, (output, own) in enumerate(gp.outputs_and_functions()):
        curvature = Probe.of(output, np.zeros((len(own),) * 2), X, F[:, own]).curvature
        curvatures.append(curvature * (counts[p] * shares[:, p, None, None]))
        diagonals[:, own] += np.einsum("nkk->nk", curvatures[-1])
    if kept is not None and kept.information is not None:
        # Drawn values know nothing of weights or censoring.
        roots = np.sqrt(kept.information / np.maximum(diagonals.sum(axis=0), 1e-300))
        for curvature, (_, own) in zip(curvatures, gp.outputs_and_functions(), strict=True):
            curvature *= np.outer(roots[own], roots[own])
        diagonals *= np.square(roots)

    prior = gp.prior()
    A, W = prior.project(tf.constant(X)).numpy().astype(float), prior.W.numpy()
    # One column for each inducing value, and a row for each function at each row.
    design = np.einsum("qmn,jq->njqm", A, W).reshape(diagonals.size, -1)
    mean = gp.q(prior).mean.numpy().ravel()
    slopes = _least_slopes(design, diagonals.ravel(), mean, _FAINT).reshape(diagonals.shape)
    if kept is not None and (pulls := np.vstack(kept.by_input)).any():
        inputs = zip(gp.schema.columns, X.T.astype(float), kept.ends, strict=True)
        curves = np.hstack([curve_features(*each) for each in inputs])
        sizes = np.maximum(np.linalg.norm(curves, axis=0), 1e-300)
        curves, left = curves / sizes, (pulls - curves.T @ slopes) / sizes[:, None]
        for j, own in enumerate(diagonals.T):
            slopes[:, j] += _least_slopes(curves, own, left[:, j], 1e-10 * own.mean() + 1e-300)
    by_output = [slopes[:, own] for _, own in gp.outputs_and_functions()]
    return Evidence(X, None, np.ones(len(X)), F, variance, by_output, curvatures)


def _moments(gp: SparseGP, f: Marginals) -> tuple[np.ndarray, np.ndarray]:
    W = gp.prior().W.numpy()
    return f.mean.numpy(), f.latent_variance.numpy()[:, : W.shape[1]] @ np.square(W).T


def _least_slopes(design: np.ndarray, curvature: np.ndarray, pull: Any, ridge: float) -> Any:
    """Those whose products with the design's columns are `pull`, and are likeliest."""
    weighted = curvature[:, None] * design
    return weighted @ np.linalg.solve(design.T @ weighted + ridge * np.eye(len(pull)), pull)


def _observed_shares(gp: SparseGP, X: np.ndarray, kept: InputGradients | None) -> np.ndarray:
    """[N, P]: each row's share of an output's values, as X does not show Y's gaps."""
    shares = np.ones((len(X), len(gp.output_names)))
    for grouping, counts in zip(
        groupings_of(gp.levels), kept.by_group if kept else (), strict=False
    ):
        groups, known = (np.ravel(each) for each in grouping.locate(tf.constant(X)))
        if counts.any() and known.any():
            own = counts[groups] / np.maximum(np.bincount(groups, known)[groups, None], 1)
            shares = np.minimum(shares, np.where(known[:, None] > 0, own, 1.0))
    return np.asarray(shares / np.maximum(shares.sum(axis=0), 1e-300))

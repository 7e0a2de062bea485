"""What is learnt from rows that have gaps, and whether the draws that fill them can be pooled."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.plain import PLAIN, PLAIN_STREAM
from tests.rows.problems import gappy
from tests.runs import merged, streamed

OUTPUTS = {"y": lk.Gaussian()}


def build(X, Y):
    return gh.HeterogeneousSVGP.from_data(X, Y, OUTPUTS, num_inducing=24, **PLAIN)


@pytest.mark.parametrize("kind", ["batch", "stream", "ensemble"])
def test_each_model_learns_from_rows_with_gaps(kind):
    parts = [gappy(250, seed, share=0.1) for seed in (3, 4)]
    if kind == "batch":
        data = [pd.concat(each, ignore_index=True) for each in zip(*parts, strict=True)]
        model = fitted(*data, OUTPUTS, num_inducing=24, **PLAIN)
    elif kind == "ensemble":
        model = merged(gh.fit_modules(parts, build, progress=False), num_inducing=24)
    else:
        model = streamed(parts, OUTPUTS, num_inducing=24, **PLAIN_STREAM)
    whole, partial = (gh.evaluate(model, gappy(400, 5, share)).loc["y"] for share in (0.0, 0.1))
    assert whole["rmse"] < 0.35
    assert partial["rmse"] < 0.7
    assert partial["coverage90"] > 0.85


def test_intervals_pooled_by_rubins_rules_cover_the_mean():
    """y is missing where x is large, so its observed values alone would mislead."""
    rng, covered, draws = np.random.default_rng(3), [], 5
    for seed in range(60):
        x, y = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 200).T
        x[:10] = np.nan
        y[rng.random(200) < np.where(x > 0, 0.6, 0.1)] = np.nan
        filled = np.array(gh.impute(np.column_stack([x, y]), draws=draws, seed=seed))[..., 1]
        within, between = (
            filled.var(axis=1).mean() / 200,
            (1 + 1 / draws) * filled.mean(1).var(ddof=1),
        )
        reach = stats.t.ppf(0.95, (draws - 1) * (1 + within / between) ** 2)
        covered.append(abs(filled.mean()) < reach * np.sqrt(within + between))
    assert 0.82 <= np.mean(covered) <= 0.97

"""The term and the level that docs/extending.md shows, run from that page."""

import re
from pathlib import Path

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture(scope="module")
def page():
    """What the page's code defines, after it has fitted a model with each part."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(40, 90, 150), "income": rng.uniform(0, 100, 150)})
    by_band = np.array([0.0, 2.0, -2.0, 1.0])[np.searchsorted([25, 50, 75], X["income"])]
    y = 3 * (X["age"] > 65) + by_band + 0.1 * rng.normal(size=150)
    names = {"__name__": "extending", "X": X, "Y": pd.DataFrame({"y": y}), "models": []}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
        if "from_plan" in code:
            names["models"].append(names["model"])
    return names


def test_a_term_is_fitted_summarised_and_saved(page, tmp_path):
    model, X = page["models"][0], page["X"]
    threshold = model.kernel.kernels[0].terms[-1]
    assert X["age"].mean() + X["age"].std() * threshold.at.numpy() == pytest.approx(65, abs=1.5)
    assert "a threshold term in age" in " ".join(model.summary().notes)
    gh.save(model, tmp_path / "model.gph")
    assert_allclose(gh.load(tmp_path / "model.gph").predict_y(X), model.predict_y(X), rtol=1e-12)


def test_a_level_is_fitted_summarised_and_saved(page, tmp_path):
    model, X = page["models"][1], page["X"]
    offsets = model.levels[-1].W.numpy()[0, 0] * model.levels[-1].q_mu.numpy()[0]
    assert_allclose(np.diff(offsets), [2, -4, 3], atol=0.3)
    assert model.summary().shares["y"]["bands", "bands in income"] > 0.3
    gh.save(model, tmp_path / "model.gph")
    assert_allclose(gh.load(tmp_path / "model.gph").predict_y(X), model.predict_y(X), rtol=1e-12)


def test_each_latent_has_a_term_of_its_own(page):
    X, y = page["X"][:20], page["Y"]["y"][:20]
    plan = gh.plan(X, pd.DataFrame({"a": y, "b": -y}), num_inducing=5)
    model = gh.HeterogeneousSVGP.from_plan(plan.adding(page["Threshold"]("age")))
    model.kernel.kernels[1].terms[-1].at.assign(0.7)
    rows, bank = tf.constant(model.encode(X)), model.as_sparse_gp().prior().kernels
    expected = [kernel(rows) for kernel in model.kernel.kernels]
    assert_allclose(bank.matrix(rows[None]), expected, atol=1e-12)
    assert_allclose(bank.diagonal(rows), np.einsum("qnn->qn", expected), atol=1e-12)
    assert not np.allclose(*(kernel.terms[-1].at for kernel in model.kernel.kernels))


def test_the_prior_of_a_level_adds_to_the_kernels(page):
    X, Y = page["X"][:30], page["Y"][:30]
    plan = gh.plan(X, Y, num_inducing=5)
    level = page["Bands"](plan.position("income"), [50.0], plan.loadings())
    model = gh.HeterogeneousSVGP.from_plan(plan.adding(level))
    is_high = X["income"].to_numpy() > 50
    expected = model.kernel.W.numpy() ** 2 * model.kernel.kernels[0](model.encode(X))
    expected += level.W.numpy() ** 2 * (is_high[:, None] == is_high)
    assert_allclose(model.predict_f(X, full_cov=True)[1][0], expected, atol=1e-6)


def test_an_ensemble_merges_the_terms_of_its_modules(page):
    first = page["models"][0]
    second = gpflow.utilities.deepcopy(first)
    second.kernel.kernels[0].terms[-1].at.assign(first.kernel.kernels[0].terms[-1].at + 0.2)
    terms = gh.EnsembleSVGP([first, second], num_inducing=8).kernel.kernels[0].terms
    assert [term.kind for term in terms] == ["smooth", "linear", "threshold"]
    assert_allclose(terms[-1].at, first.kernel.kernels[0].terms[-1].at + 0.1)


def test_a_stream_learns_a_term_and_a_level(page, eager):
    X, Y = page["X"], page["Y"]
    plan = gh.plan(X[:60], Y[:60], [lk.Gaussian()], num_inducing=8, detail=False)
    bands = page["Bands"](plan.position("income"), [25.0, 50.0, 75.0], plan.loadings())
    plan = plan.adding(page["Threshold"]("age"), bands)
    stream = gh.ContinualSVGP.from_plan(plan, num_pseudo_rows=64)
    stream.update((X[:60], Y[:60]), max_steps=10)
    offsets = stream.levels[0].W.numpy()[0, 0] * stream.levels[0].q_mu.numpy()[0]
    assert np.corrcoef(offsets, [0, 2, -2, 1])[0, 1] > 0.9

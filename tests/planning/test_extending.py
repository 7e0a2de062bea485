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


def test_an_ensemble_averages_the_terms_of_its_modules_but_not_those_of_one_kernel(page):
    X, Y = page["X"][:12], page["Y"][:12]
    plan = gh.plan(X, Y, num_inducing=4).adding(page["Threshold"]("age"), page["Threshold"]("age"))
    modules = []
    for places in ([-1.0, 0.5], [-0.8, 0.9]):
        model = gh.HeterogeneousSVGP.from_plan(plan)
        for term, at in zip(model.kernel.kernels[0].terms[-2:], places, strict=True):
            term.at.assign(at)
        gh.natural_gradient_step(model, (X, Y), gamma=1.0)
        modules.append(gh.GPModule.from_model(model, num_points=6))
    terms = gh.EnsembleSVGP(modules, num_inducing=4, sites="plain").kernel.kernels[0].terms
    assert [term.kind for term in terms] == ["smooth", "linear", "threshold", "threshold"]
    assert_allclose([term.at.numpy() for term in terms[2:]], [-0.9, 0.7])


def test_a_stream_takes_a_level_over_and_goes_on_learning_it(page):
    X, Y, plan = page["X"], page["Y"], gh.plan(page["X"], page["Y"], detail=False)
    model = gh.HeterogeneousSVGP.from_plan(plan.adding(page["bands"]))
    gh.fit(model, (X, Y), progress=False)
    with pytest.warns(gh.FitWarning, match="Pass the rows as data="):
        gh.ContinualSVGP.from_model(model, num_site_points=5)
    stream = gh.ContinualSVGP.from_model(model, (X, Y), num_pseudo_rows=64)
    assert_allclose(stream.predict_f(X), model.predict_f(X), atol=1e-8)
    before = stream.levels[0].q_mu.numpy() * stream.levels[0].W.numpy()
    poorest = X[X["income"] < 25][:10]
    stream.update((poorest, Y.loc[poorest.index] + 1.0), filtering=True)
    moved = np.ravel(stream.levels[0].q_mu.numpy() * stream.levels[0].W.numpy() - before)
    assert np.all(moved[0] - moved[1:] > 0.1)


def test_a_part_that_cannot_work_says_why(page):
    class Unbatched(gh.kernels.Term):
        def covariance(self, left, right):
            return gpflow.kernels.RBF().K(left, right)

    plan = page["plan"]
    with pytest.raises(ValueError, match=r"Unbatched.covariance must give .* gave \[1, 3, 1, 5\]"):
        gh.HeterogeneousSVGP.from_plan(plan.adding(Unbatched("age")))
    with pytest.raises(ValueError, match="plan.position"):
        plan.adding(page["Bands"]("income", [50], plan.loadings()))
    with pytest.raises(ValueError, match="a row for each of 1 functions"):
        plan.adding(page["Bands"](1, [50], np.ones((2, 1))))


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("locate", lambda cells, weights: (cells + 1, weights), "not from 0 to 1"),
        ("locate", lambda cells, weights: (cells, 2 * weights), "sum to at most one"),
        ("locate", lambda cells, weights: (cells[:, 0], weights[:, 0]), "both \\[rows, K"),
        ("prior_covariance", lambda *rows: tf.eye(len(rows), dtype=tf.float64), "does not agree"),
    ],
)
def test_a_level_that_is_no_prior_is_refused(page, method, wrong, message):
    right, plan = getattr(page["Bands"], method), page["plan"]
    broken = type("Broken", (page["Bands"],), {method: lambda self, X: wrong(*right(self, X))})
    with pytest.raises(ValueError, match=message):
        gh.HeterogeneousSVGP.from_plan(plan.adding(broken(1, [50], plan.loadings())))


def test_autograph_can_rewrite_a_step_with_both_parts(page, caplog):
    X, Y = page["X"][:12], page["Y"][:12]
    plan = gh.plan(X, Y, num_inducing=4)
    plan = plan.adding(page["Threshold"]("age"), page["Bands"](1, [50], plan.loadings()))
    model = gh.HeterogeneousSVGP.from_plan(plan)
    data = tuple(map(tf.constant, model.encode(X, Y)))
    expected = model.training_loss(data)
    assert_allclose(tf.function(lambda: gh.natural_gradient_step(model, data))(), expected)
    assert "AutoGraph could not transform" not in caplog.text

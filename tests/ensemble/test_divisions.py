"""An ensemble ends near one fit, however its rows were divided."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

pytestmark = pytest.mark.filterwarnings("ignore:Modules contradict")


def build(X, Y, output):
    return gh.HeterogeneousSVGP.from_data(X, Y, output and [output], num_inducing=8)


def fitted(data, output):
    model = build(*data, output)
    gh.fit(model, data, progress=False)
    return model


def modules_of(parts, output):
    return gh.fit_modules(parts, lambda X, Y: build(X, Y, output), progress=False)


def merged(modules):
    ensemble = gh.EnsembleSVGP(modules, num_inducing=12)
    gh.fit(ensemble, progress=False)
    return ensemble


def nlpd(model, data):
    return -np.mean(model.predict_log_density(data))


@pytest.mark.parametrize("has_sketch", [True, False])
def test_a_module_without_a_case_still_counts(has_sketch):
    x = np.linspace(0, 3, 300)
    parts = [(x[rows], np.abs(x[rows] - 1.5) < 0.5) for rows in (x < 1.5, x >= 2)]
    modules = modules_of(parts, lk.Bernoulli())
    if not has_sketch:
        modules = [
            dataclasses.replace(m, outputs=(m.outputs[0]._replace(sketch=None),)) for m in modules
        ]
    low, high = merged(modules).predict_y([2.5, 1.3])[0]
    assert low < 0.05 and high > 0.9


DRAWS = {
    "Gaussian": (lk.Gaussian(), lambda f, rng: rng.normal(f, 1.5)),
    "NegativeBinomial": (
        lk.NegativeBinomial(),
        lambda f, rng: rng.poisson(rng.gamma(2, np.exp(f))),
    ),
    "Ordinal": (lk.Ordinal(4), lambda f, rng: np.digitize(rng.logistic(2 * f), [-2, 0, 2])),
}


@pytest.mark.parametrize("family", DRAWS)
def test_parts_that_were_divided_by_the_output_itself(family):
    (output, draw), rng = DRAWS[family], np.random.default_rng(0)
    x = rng.uniform(0, 6, 1300)
    y = draw(np.sin(x), rng)
    parts = [(x[rows], y[rows]) for rows in np.split(np.argsort(y[:300], kind="stable"), [60, 160])]
    test, pooled = (x[300:], y[300:]), fitted((x[:300], y[:300]), output)
    assert nlpd(merged(modules_of(parts, output)), test) < nlpd(pooled, test) + 0.03


def thirds(rows=240):
    x = np.random.default_rng(0).uniform(0, 3, rows)
    return x, pd.Series(np.array(list("abc"))[x.astype(int)], name="y")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lk.Categorical(list("abc")), lk.Categorical(list("cab"))),
        (lk.Bernoulli(["a", "b"]), lk.Bernoulli(["b", "a"])),
        (lk.Bernoulli(["a", "b"]), lk.Categorical(["a", "b"])),
    ],
)
def test_classes_in_another_order_give_the_same_ensemble(first, second):
    x, y = thirds()
    y = y.sample(frac=1, random_state=0).reset_index(drop=True).where(y.index % 3 == 0, y)
    x, y = x[known := y.isin(first.labels)], y[known]
    own, same, other = (
        gh.GPModule.from_model(fitted((x[k::2], y[k::2]), output), (x[k::2], y[k::2]))
        for k, output in ((0, first), (1, first), (1, second))
    )
    found, expected = (
        merged([own, module]).predict_outputs([0.5, 1.5])["y"] for module in (other, same)
    )
    assert_allclose(found.probabilities(), expected.probabilities(), atol=0.04)


def test_modules_that_each_know_only_some_of_the_classes():
    x, y = thirds()
    parts = [(x[rows], y[rows]) for rows in (x < 1.5, x >= 1.5)]
    models = [fitted(part, None) for part in parts]
    ensemble = merged([gh.GPModule.from_model(*pair) for pair in zip(models, parts, strict=True)])
    assert ensemble.likelihood.outputs["y"].labels == ("a", "b", "c")
    assert ensemble.predict_outputs([0.4, 1.5, 2.6])["y"].probabilities().diagonal().min() > 0.9


def test_unequal_noise_weighs_the_modules_and_draws_a_warning(region, exact, wave):
    quiet, loud = (exact(region(0, 2, seed=k, noise=s), noise=s**2) for k, s in enumerate([0.1, 2]))
    with pytest.warns(UserWarning, match="runs from 0.1 in module 0 to 2 in module 1"):
        ensemble = merged([quiet, loud])
    X = np.linspace(0.1, 1.9, 10)[:, None]
    assert_allclose(ensemble.predict_f(X)[0], wave(X), atol=0.15)


def test_an_unfitted_model_does_not_change_the_noise(curve):
    model = fitted(curve, lk.Gaussian())
    with pytest.warns(UserWarning, match="never fitted"):
        both = gh.EnsembleSVGP([model, build(*curve, lk.Gaussian())])
    assert_allclose(both.predict_y([3.0]), gh.EnsembleSVGP([model]).predict_y([3.0]), rtol=1e-6)


@pytest.mark.filterwarnings("error:Modules contradict")
def test_classifiers_contradict_each_other_only_if_their_probabilities_differ():
    (x, y), output = thirds(), lk.Categorical(list("abc"))
    ranges = (x < 1) & (y.index % 2 == 0), (x < 2) & (y.index % 2 == 1)
    parts = [(x[rows], y[rows]) for rows in ranges]
    first, second, other = modules_of([*parts, (x[x < 1], y[x < 1].replace("a", "c"))], output)
    assert merged([first, second]).predict_outputs([0.5])["y"].probabilities()[0, 0] > 0.95
    with pytest.warns(UserWarning, match="contradict.*module 0 and module 1"):
        gh.EnsembleSVGP([first, other], sites="plain")


@pytest.mark.filterwarnings("ignore:This module has as many points")
def test_modules_of_a_year_each_merge_to_a_yearly_season():
    t, X = np.arange(60), pd.DataFrame({"date": pd.date_range("2015", periods=60, freq="MS")})
    true = 5 * np.sin(2 * np.pi * t / 12)
    y = true + 0.5 * np.random.default_rng(0).normal(size=60)
    parts = [(X[k : k + 12], y[k : k + 12]) for k in range(0, 48, 12)]
    modules = gh.fit_modules(parts, gh.HeterogeneousSVGP.from_data, num_points=12, progress=False)
    ensemble = gh.EnsembleSVGP(modules)
    gh.fit(ensemble, progress=False)
    assert_allclose(ensemble.predict_y(X[48:])[0][:, 0], true[48:], atol=1.0)


def test_messages_keep_the_capitals_of_a_modules_name(curve):
    module = gh.GPModule.from_model(fitted(curve, lk.Gaussian()), curve)
    with pytest.warns(UserWarning, match="module 'Leeds' repeats module 'York'"):
        gh.EnsembleSVGP({"York": module, "Leeds": module}, num_inducing=8)

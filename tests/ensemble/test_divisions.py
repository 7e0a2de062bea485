"""An ensemble ends near one fit, however its rows were divided."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests import roughly
from tests.ensemble.problems import (
    SMALL,
    divided_by_output,
    exact,
    modules_of,
    region,
    thirds,
    wave,
)
from tests.fitting import fit_briefly
from tests.runs import merged, take

pytestmark = pytest.mark.filterwarnings("ignore:Modules contradict")


def probabilities(ensemble, x):
    return ensemble.predict_outputs(x)["y"].probabilities()


@pytest.fixture(scope="module")
def lopsided():
    """The first module saw both classes, and the second only "a"."""
    x = np.linspace(0, 3, 300)
    y = pd.Series(np.where(np.abs(x - 1.5) < 0.5, "b", "a"), name="y")
    return modules_of(
        [take((x, y), rows) for rows in (x < 1.5, x >= 2)], [lk.Bernoulli(["a", "b"])]
    )


@pytest.mark.parametrize("has_sketch", [True, False])
def test_a_module_without_a_case_still_counts(lopsided, has_sketch):
    if not has_sketch:
        lopsided = [
            dataclasses.replace(m, outputs=(m.outputs[0]._replace(sketch=None),)) for m in lopsided
        ]
    low, high = probabilities(merged(lopsided, num_inducing=12), [2.5, 1.3])[:, 1]
    assert low < 0.05 and high > 0.9


def test_parts_that_were_divided_by_the_output_do_not_pass_their_narrow_range_for_the_noise():
    X, y = region(0, 6, 300, noise=6.0)
    modules = [exact(part, noise=part[1].var()) for part in divided_by_output(X, y)]
    noise = gh.EnsembleSVGP(modules, num_inducing=12).likelihood.outputs["y0"].variance
    assert noise.numpy() ** 0.5 == pytest.approx(6.0, rel=0.1)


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
    halves = [take(take((x, y), y.isin(first.labels)), slice(k, None, 2)) for k in range(2)]
    (own, same), (other,) = modules_of(halves, [first]), modules_of(halves[1:], [second])
    found, expected = (gh.EnsembleSVGP([own, module], num_inducing=12) for module in (other, same))
    assert_allclose(*(probabilities(each, [0.5, 1.5]) for each in (found, expected)), atol=0.04)


def test_modules_that_each_know_only_some_of_the_classes():
    x, y = thirds()
    modules = []
    for part in (take((x, y), rows) for rows in (x < 1.5, x >= 1.5)):
        model = gh.HeterogeneousSVGP.from_data(*part, **SMALL)
        fit_briefly(model, part)
        modules.append(gh.GPModule.from_model(model, part))
    ensemble = gh.EnsembleSVGP(modules, num_inducing=12, sites="plain")
    assert ensemble.likelihood.outputs["y"].labels == ("a", "b", "c")
    # Each module knows the odds between its own two classes.
    (a, b, _), (_, b_later, c) = probabilities(ensemble, [0.4, 2.6])
    assert a > 4 * b and c > 4 * b_later


@pytest.mark.filterwarnings("error:Modules contradict")
def test_classifiers_contradict_each_other_only_if_their_probabilities_differ():
    x, y = thirds()
    ranges = (x < 1) & (y.index % 2 == 0), (x < 2) & (y.index % 2 == 1)
    parts = [*(take((x, y), rows) for rows in ranges), take((x, y.replace("a", "c")), x < 1)]
    first, second, other = modules_of(parts, [lk.Categorical(list("abc"))])
    gh.EnsembleSVGP([first, second], num_inducing=12, sites="plain")
    with pytest.warns(UserWarning, match="contradict.*module 0 and module 1"):
        gh.EnsembleSVGP([first, other], num_inducing=12, sites="plain")


def test_unequal_noise_weighs_the_modules_and_draws_a_warning():
    quiet, loud = (exact(region(0, 2, seed=k, noise=s), noise=s**2) for k, s in enumerate([0.1, 2]))
    with pytest.warns(UserWarning, match="runs from 0.1 in module 0 to 2 in module 1"):
        ensemble = gh.EnsembleSVGP([quiet, loud], num_inducing=12)
    X = np.linspace(0.1, 1.9, 10)[:, None]
    assert_allclose(ensemble.predict_f(X)[0], wave(X), atol=0.15)


def test_modules_of_a_year_each_merge_to_a_yearly_season():
    t, X = np.arange(60), pd.DataFrame({"date": pd.date_range("2015", periods=60, freq="MS")})
    true = 5 * np.sin(2 * np.pi * t / 12)
    y = true + 0.5 * np.random.default_rng(0).normal(size=60)
    parts = [(X[k : k + 12], y[k : k + 12]) for k in range(0, 48, 12)]
    options = {"min_rows": 1, "tolerance": roughly.TOLERANCE, "progress": False}
    modules = gh.fit_modules(parts, gh.HeterogeneousSVGP.from_data, **options)
    assert_allclose(roughly.merged(modules).predict_y(X[48:])[0][:, 0], true[48:], atol=1.0)

"""An ensemble ends near one fit, however its rows were divided."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.ensemble.problems import (
    GRID,
    SMALL,
    classifiers,
    divided_by_output,
    error,
    exact,
    modules_of,
    region,
    strayed,
    thirds,
    wave,
)
from tests.fitting import fitted
from tests.plain import PLAIN
from tests.runs import merged, nlpd, take


@pytest.fixture(autouse=True)
def _no_contradictions(request):
    """A test's own filter goes first, which one for the whole file would override."""
    if not request.node.get_closest_marker("filterwarnings"):
        warnings.filterwarnings("error", "Modules contradict")


FAMILIES = {
    "Gaussian": (lk.Gaussian(), lambda f, rng: rng.normal(f, 1.5)),
    "NegativeBinomial": (
        lk.NegativeBinomial(),
        lambda f, rng: rng.poisson(rng.gamma(2, np.exp(f))),
    ),
    "Ordinal": (lk.Ordinal(4), lambda f, rng: np.digitize(rng.logistic(2 * f), [-2, 0, 2])),
}


@pytest.mark.filterwarnings("ignore:Modules contradict")
@pytest.mark.parametrize("family", FAMILIES)
def test_parts_that_were_divided_by_the_output_itself(family):
    (output, draw), rng = FAMILIES[family], np.random.default_rng(0)
    x = rng.uniform(0, 6, 1300)
    y = draw(np.sin(x), rng)
    train, test = (x[:300], y[:300]), (x[300:], y[300:])
    ensemble = merged(modules_of(divided_by_output(*train), [output]), num_inducing=12)
    assert nlpd(ensemble, test) < nlpd(fitted(*train, [output], **SMALL), test) + 0.03


@pytest.mark.filterwarnings("ignore:Modules contradict")
def test_modules_that_each_know_only_some_of_the_classes():
    x, y = thirds()
    parts = [take((x, y), rows) for rows in (x < 1.5, x >= 1.5)]
    modules = [gh.GPModule.from_model(fitted(*part, **SMALL), part) for part in parts]
    ensemble = merged(modules, num_inducing=12)
    assert ensemble.likelihood.outputs["y"].labels == ("a", "b", "c")
    assert ensemble.predict_outputs([0.4, 1.5, 2.6])["y"].probabilities().diagonal().min() > 0.9


def test_classifiers_that_agree_are_sure_together():
    x, y = thirds()
    ranges = (x < 1) & (y.index % 2 == 0), (x < 2) & (y.index % 2 == 1)
    modules = modules_of([take((x, y), rows) for rows in ranges], [lk.Categorical(list("abc"))])
    assert merged(modules, num_inducing=12).predict_outputs([0.5])["y"].probabilities()[0, 0] > 0.95


def test_an_eight_is_two_zeros():
    pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, 20)] * 2), -1).reshape(-1, 2)
    pixels = pixels[np.abs(pixels[:, 1]) < 0.8]
    ink = np.abs(np.linalg.norm(pixels, axis=1) - 0.6) < 0.18
    corners = [(np.sign(pixels) == signs).all(1) for signs in ([1, 1], [1, -1], [-1, 1], [-1, -1])]
    parts = [(pixels[rows], ink[rows]) for rows in corners]
    zero = modules_of(parts, [lk.Bernoulli()], num_inducing=12)
    eight = merged(zero + [corner.shifted([0, 1.2]) for corner in zero], num_inducing=50)
    strokes = np.array([[0, -0.6], [0.6, 0], [0, 0.6], [-0.6, 1.2], [0, 1.8]])
    paper = np.array([[0, 0], [0, 1.2], [0.95, 0.6]])
    assert eight.predict_y(strokes)[0].numpy().min() > 0.8
    assert eight.predict_y(paper)[0].numpy().max() < 0.2


@pytest.mark.filterwarnings("ignore:Modules contradict")
def test_classifiers_of_many_inputs_beat_each_alone_without_their_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (1600, 8))
    y = rng.logistic(size=1600) < 2 * np.sin(1.5 * x[:, 0]) + 0.6 * x[:, 1:].sum(axis=1)
    models = [fitted(x[i:600:4], y[i:600:4], num_inducing=24, **PLAIN) for i in range(4)]
    ensemble, test = merged(models, num_inducing=40), (x[600:], y[600:])
    assert nlpd(ensemble, test) < min(nlpd(model, test) for model in models)


def test_classification():
    X = GRID[GRID[:, 0] > 2]
    probability = merged(classifiers(), num_inducing=15).predict_outputs(X)["y0"].mean()
    assert np.abs(probability - expit(wave(X[:, 0]))).mean() < 0.06


def test_a_regressor_and_classifiers_of_one_function():
    assert error(merged([exact(region(0, 2)), *classifiers()], num_inducing=15)) < 0.3


@pytest.mark.parametrize("batch_size", [None, 30])
def test_modules_plus_new_data(batch_size):
    new = region(3, 6, 90)
    ensemble = gh.EnsembleSVGP([exact(region(0, 3, 90))], inducing_points=GRID[::6])
    gh.fit(ensemble, new, batch_size=batch_size, progress=False)
    assert error(ensemble) < 0.13


def test_ensembles_of_ensembles():
    models = [exact(region(low, low + 1.5)) for low in (0, 1.5, 3, 4.5)]
    halves = [merged(half, num_inducing=8) for half in (models[:2], models[2:])]
    pyramid = merged(halves, num_inducing=15)
    assert error(pyramid) < 1.2 * error(merged(models, num_inducing=15))


def test_a_module_whose_points_left_its_data_is_repaired():
    others = [exact(region(low, low + 2)) for low in (0, 2, 4)]
    assert error(merged([strayed(), *others], num_inducing=15)) < 0.12


def test_tables_merge_by_name_whatever_their_column_and_label_order():
    def site(kinds, columns, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.uniform(0, 3, 200), "kind": rng.choice(kinds, 200)})
        level = X["kind"].map({"a": 0, "b": 3, "c": 6})
        return X[columns], pd.DataFrame({"y": wave(X["x"]) + level + 0.1 * rng.normal(size=200)})

    parts = [site(["b", "c"], ["x", "kind"], 0), site(["a", "b"], ["kind", "x"], 1)]
    modules = modules_of(parts, {"y": lk.Gaussian()}, num_inducing=14)
    X = pd.DataFrame({"kind": ["a", "b", "c"], "x": 1.0})
    mean = merged(modules, num_inducing=24).predict_outputs(X)["y"].mean()
    np.testing.assert_allclose(mean, wave(1.0) + np.array([0, 3, 6]), atol=0.15)


def test_a_heterogeneous_model_survives_being_merged_without_its_data(shop_model, shop_test):
    ensemble = merged([shop_model], num_latent_gps=2, num_inducing=24)
    assert nlpd(ensemble, shop_test) < nlpd(shop_model, shop_test) + 0.05

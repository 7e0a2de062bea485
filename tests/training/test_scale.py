"""Data that is large, requests that are too large, and other floats and compilers."""

import copy
import itertools
import warnings

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero.training import datasets
from tests.fitting import fit, fit_briefly, small
from tests.settings import eagerly

Dataset = tf.data.Dataset


def fitted(data, given=None, **options):
    model = small(*data)
    fit(model, data if given is None else given, **options)
    return model


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_a_dataset_gives_the_same_fit_as_its_arrays(curve):
    X, y = curve
    y[::7] = np.nan
    rows = Dataset.from_tensor_slices((X, y))
    flat = Dataset.from_tensor_slices((X[:, 0], y[:, 0]))
    expected = fitted(curve, batch_size=20, max_steps=10)
    for dataset in (rows, rows.batch(7), flat.batch(10, drop_remainder=True)):
        model = fitted(curve, dataset, batch_size=20, max_steps=10)
        assert model.num_data == 60
        assert_array_equal(model.q_mu, expected.q_mu)


def test_a_dataset_of_named_columns_may_hold_text():
    X = pd.DataFrame({"x": np.linspace(0, 1, 40), "town": ["Ávila", "Burgos"] * 20})
    Y = pd.DataFrame({"y": 3.0 * (X["town"] == "Ávila") + 0.1 * np.sin(50 * X["x"])})
    model = gh.HeterogeneousSVGP.from_plan(gh.plan(X[:20], Y[:20], num_inducing=8))
    twin = copy.deepcopy(model)
    columns = tuple({name: list(part[name]) for name in part} for part in (X, Y))
    fit_briefly(model, Dataset.from_tensor_slices(columns).batch(16))
    fit_briefly(twin, (X, Y))
    assert model.num_data == 40
    assert_allclose(model.predict_y(X), twin.predict_y(X), rtol=1e-5)  # Lists become float32.


def test_a_bad_dataset_is_refused_before_training(curve):
    X, y = curve
    model = gh.HeterogeneousSVGP.from_data(X, y, num_inducing=5)
    spoilt = np.where(np.arange(60)[:, None] == 41, np.inf, y)
    for dataset, message in [
        (Dataset.from_tensor_slices(curve).repeat(), "no end"),
        (Dataset.from_tensor_slices((X, spoilt)).batch(8), "row 41"),
        (Dataset.from_tensor_slices(X), "must be a pair"),
        (Dataset.from_tensor_slices(curve).take(0), "observes nothing"),
    ]:
        with pytest.raises(ValueError, match=message):
            gh.fit(model, dataset)
    assert not model.q_mu.numpy().any()


def rows_in(dataset, num_data):
    def encode(batch):
        return tuple(np.reshape(part, (len(part), 1)) for part in batch)

    return datasets.spill(dataset, encode, 1, num_data)[1]


def generated(batches):
    return Dataset.from_generator(batches, output_signature=(tf.TensorSpec([None, 1], float),) * 2)


def test_a_dataset_of_unknown_length_must_end_or_declare_its_rows(curve):
    many = tuple(np.tile(part, (1000, 1)) for part in curve)
    endless = Dataset.from_tensors(many).repeat().filter(lambda x, y: True)
    rng = np.random.default_rng(0)
    fresh = generated(lambda: (tuple(rng.normal(size=(2, 50_000, 1))) for _ in itertools.count()))
    for dataset in (endless, fresh):
        with pytest.raises(ValueError, match="not ended after 1,050,000 rows.*num_data"):
            rows_in(dataset, 60)
    assert rows_in(fresh.take(22), 1_100_000) == 1_100_000


def test_copies_in_a_dataset_all_count_and_draw_a_warning(curve):
    rows = Dataset.from_tensor_slices(curve)
    for dataset, count in [
        (rows.repeat(2), 120),
        (rows.repeat().shuffle(60, seed=0).batch(20).take(7), 140),
        (rows.filter(lambda x, y: x[0] > 1).repeat().take(500), 500),
        (Dataset.from_tensors(curve).repeat(3), 180),
    ]:
        with pytest.warns(gh.DataWarning, match="copies.*num_data"):
            assert rows_in(dataset, 20) == count
    with warnings.catch_warnings():
        warnings.simplefilter("error", gh.DataWarning)
        assert rows_in(rows.repeat(2), 120) == 120
        assert rows_in(rows.repeat().take(70), 20) == 70


def test_many_rows_in_chunks_equal_few_at_a_time(curve):
    model = fitted(curve)
    X = np.linspace(0, 5, 20_011)[:, None]
    compiled = tf.function(model.predict_f, input_signature=[tf.TensorSpec([None, 1], tf.float64)])
    for predict in (model.predict_f, compiled):
        assert_allclose(np.array(predict(X))[:, ::100], model.predict_f(X[::100]), atol=1e-12)
    quantiles = [model.predict_outputs(rows)["y0"].quantile(0.9) for rows in (X, X[::100])]
    assert_allclose(quantiles[0][::100], quantiles[1], atol=1e-6)
    many = tuple(np.tile(part, (400, 1)) for part in curve)
    model.num_data = len(many[0])
    assert_allclose(model.elbo(many), model.elbo(curve))


def test_what_cannot_fit_in_memory_is_refused_with_its_size(curve):
    model = gh.HeterogeneousSVGP.from_plan(gh.plan(*curve, num_inducing=50, detail=False))
    X = np.linspace(0, 5, 1_000_000)[:, None]
    for request in [
        lambda: model.predict_f(X, full_cov=True),
        lambda: model.sample_outputs(X, 1000),
        lambda: model.sample_outputs(X[:10], 10**9),
        lambda: model.predict_f_samples(X, 10_000, full_cov=False),
        lambda: model.predict_outputs(X[:10])["y0"].sample(10**9),
        lambda: gh.HeterogeneousSVGP.from_data(X[::20], X[::-20], num_inducing=50_000),
        lambda: gh.ContinualSVGP.from_data(*curve, num_inducing=10**6),
        lambda: gh.ContinualSVGP.from_data(*curve, num_site_points=10**6),
        lambda: gh.fit(model, (np.r_[X, X + 6, X + 12],) * 2, batch_size=3 * 10**6, progress=False),
    ]:
        with pytest.raises(ValueError, match=r"would take [\d,.]+ GiB"):
            request()


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.usefixtures("optimised_graphs")
@pytest.mark.parametrize("batch_size", [None, 20])
def test_xla_and_float32_take_the_same_steps(curve, batch_size):
    def bound(**options):
        model = fitted(curve, batch_size=batch_size, max_steps=3, **options)
        assert model.q_mu.dtype == gpflow.default_float()
        return float(model.elbo(curve))

    plain = bound()
    assert bound(jit_compile=True) == pytest.approx(plain, abs=1e-4)
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)), eagerly():
        assert bound() == pytest.approx(plain, abs=0.02)

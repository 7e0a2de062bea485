"""A stream undoes what misleading early batches did, from a sketch that holds no row."""

import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def nlpd(model, data):
    return -np.mean(model.predict_log_density(data))


def grades(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, rows)
    return x, np.digitize(3 * x + rng.logistic(size=rows), [3, 6])


@pytest.mark.parametrize(("output", "order"), [(lk.Categorical(3), 1), (lk.Ordinal(3), -1)])
def test_classes_that_come_one_at_a_time(output, order):
    (x, y), test = grades(300, 0), grades(1000, 1)
    model = gh.HeterogeneousSVGP.from_data(x, y, [output], num_inducing=6)
    gh.fit(model, (x, y), progress=False)
    batches = [(x[y == k], y[y == k]) for k in range(3)][::order]
    stream = gh.ContinualSVGP.from_data(*batches[0], [output], num_inducing=6)
    for batch in batches:
        stream.update(batch)
    assert nlpd(stream, test) < nlpd(model, test) + 0.03


def test_a_season_that_the_first_weeks_could_not_show():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=160, freq="7D")
    f = 0.02 * np.arange(160) + np.sin(2 * np.pi * np.arange(160) * 7 / 365.25)
    X, y = pd.DataFrame({"day": days}), f + 0.1 * rng.normal(size=160)
    stream = gh.ContinualSVGP.from_data(X[:10], y[:10], [lk.Gaussian()], num_site_points=140)
    for start, end in [(0, 10), (10, 60), (60, 130)]:
        stream.update((X[start:end], y[start:end]))
    assert np.abs(stream.predict_outputs(X[130:])["y0"].mean() - f[130:]).max() < 0.3


def test_a_proposal_that_later_rows_outgrow_is_questioned():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 4, 300))
    y = np.exp(x + 0.1 * rng.normal(size=300))
    stream = gh.ContinualSVGP.from_data(x[:30], y[:30], num_inducing=6)
    with pytest.warns(UserWarning, match="got a Gaussian.*long right tail"):
        stream.update((x, y), max_steps=2)

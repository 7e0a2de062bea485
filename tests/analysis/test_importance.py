import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted


def linear(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["idle", "weak", "strong", "twin"])
    X["twin"] = X["strong"] + 0.05 * X["twin"]
    return X, (2 * X["strong"] + X["weak"] + rng.normal(size=rows)).rename("y")


@pytest.fixture(scope="module")
def model():
    return fitted(*linear(300, 0))


def test_the_nats_are_those_of_the_true_model(model):
    found = gh.importance(model, linear(1500, 1), ["idle", "weak", "twin", ["strong", "twin"]])["y"]
    assert list(found.index[:2]) == ["strong and twin", "weak"]
    # Without an input of slope b, the variance grows from 1 to 1 + b².
    assert_allclose(found[:2], 0.5 * np.log([5, 2]), atol=0.06)
    assert_allclose(found[["idle", "twin"]], 0, atol=0.02)


def test_it_is_stable_between_held_out_sets(shop_model, shop_test):
    halves = [tuple(part[k::2] for part in shop_test) for k in (0, 1)]
    one, other = (gh.importance(shop_model, half) for half in halves)
    assert list(one.index) == list(other.index) == ["x", "region"]
    assert list(one.columns) == [n + end for end in ("", "_se") for n in shop_model.output_names]
    assert_allclose(one, other, atol=0.15, rtol=0.2)


def test_a_group_that_is_not_known_is_a_new_one(trial, trial_model):
    X, y = trial
    whole, new = (
        gh.evaluate(trial_model, (each, y)) for each in (X, X.assign(patient=X.index + 99))
    )
    lost = gh.importance(trial_model, trial).loc["patient", "score"]
    assert lost == pytest.approx((new - whole).loc["score", "nlpd"])


def test_an_exposure_gets_no_row():
    X = pd.DataFrame({"x": np.linspace(0, 1, 20), "hours": np.arange(1.0, 21)})
    data = X, np.arange(20)
    model = gh.HeterogeneousSVGP.from_data(*data, [lk.Poisson(exposure="hours")])
    assert list(gh.importance(model, data).index) == ["x"]
    with pytest.raises(ValueError, match="reads 'hours'"):
        gh.importance(model, data, "hours")


def test_a_stock_model_is_scored_too():
    X, y = (part.to_numpy() for part in linear(400, 0))
    data = X[:, :3], y[:, None]
    model = gpflow.models.GPR(data, gpflow.kernels.Linear())
    assert_allclose(gh.importance(model, data)["y0"], 0.5 * np.log([5, 2, 1]), atol=0.1)


def test_the_standard_error_is_that_of_the_rows_or_of_their_groups(model, trial, trial_model):
    def losses(model, X, y, name):
        hidden = X.assign(**{name: np.nan})
        return pd.Series(model.predict_log_density((X, y)) - model.predict_log_density((hidden, y)))

    X, y = linear(200, 1)
    found = gh.importance(model, (X, y), "weak").loc["weak", "y_se"]
    assert found == pytest.approx(losses(model, X, y, "weak").sem())
    each = losses(trial_model, *trial, "patient")
    found = gh.importance(trial_model, trial, "patient").loc["patient", "score_se"]
    assert found == pytest.approx(each.groupby(trial[0]["patient"]).mean().sem())
    assert found > 1.2 * each.sem()

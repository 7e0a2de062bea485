import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.sklearn import GPClassifier, GPRegressor
from tests.fitting import fitted
from tests.plain import PLAIN

pytestmark = [pytest.mark.filterwarnings("ignore:fit stopped"), pytest.mark.usefixtures("eager")]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [GPRegressor(max_steps=1, **PLAIN), GPClassifier(max_steps=1, **PLAIN)],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "Starting values differ for repeated rows."
    },
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=90), "town": rng.choice(list("abcdef"), 90)})
    y = 2 * X["x"] + X["town"].map(dict(zip("abcdef", [-3, -2, 0, 0, 2, 3], strict=True)))
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 5, 90), "D")
    X.loc[::15, "x"] = np.nan
    return X, (y + 0.3 * rng.normal(size=90)).rename("y")


@pytest.fixture(scope="module")
def regressor(table):
    return GPRegressor().fit(*table)


def test_it_predicts_as_the_model_does(curve):
    mean, variance = fitted(*curve, [lk.StudentT()], steps=1).predict_y(curve[0])
    found = GPRegressor(lk.StudentT(), max_steps=1).fit(*curve).predict(curve[0], return_std=True)
    assert_allclose(found, [mean, np.sqrt(variance)], rtol=1e-6)


def test_a_label_that_fit_never_saw_is_a_new_one(table, regressor):
    rows = table[0].iloc[[1] * 3].assign(x=0.0, town=["f", "elsewhere", "nowhere"])
    before = rows.copy()
    mean, std = regressor.predict(rows, return_std=True)
    assert mean[0] == pytest.approx(3, abs=0.4) and std[0] < 0.5
    assert mean[1:] == pytest.approx(0, abs=1) and 1.5 < std[1] < 4
    pd.testing.assert_frame_equal(rows, before)


def test_a_pickle_predicts_the_same_and_keeps_the_names(table, regressor):
    twin = pickle.loads(pickle.dumps(regressor))
    assert_allclose(twin.predict(table[0]), regressor.predict(table[0]))
    assert (twin.model_.input_names, twin.model_.output_names) == (["x", "town", "day"], ["y"])


def test_ordered_classes_keep_scikit_learns_order(table):
    X, y = table[0], pd.qcut(table[1], 3, ["low", "mid", "high"])
    classifier = GPClassifier(max_steps=30).fit(X, y)
    assert type(classifier.model_.likelihood.outputs["y"]) is lk.Ordinal
    assert list(classifier.classes_) == ["high", "low", "mid"]
    assert classifier.predict_proba(X)[y == "high", 0].mean() > 0.75
    assert classifier.score(X, y) > 0.8


def test_searches_and_pipelines(table, curve):
    """One town is in only one of the folds."""
    X, y = table[0].assign(town=["alone", *table[0]["town"][1:]]), table[1]
    assert cross_val_score(GPRegressor(max_steps=1), X, y, cv=KFold(2)).min() > 0.7
    pipeline = make_pipeline(StandardScaler(), GPRegressor(max_steps=1, **PLAIN))
    search = GridSearchCV(pipeline, {"gpregressor__num_inducing": [1, 16]}, cv=2)
    assert search.fit(*curve).best_params_ == {"gpregressor__num_inducing": 16}


def test_labels_that_are_numbers_keep_their_meaning():
    rng, grade = np.random.default_rng(0), np.arange(30) % 3 + 1
    X = pd.DataFrame({5: rng.normal(size=30), 2: pd.Categorical(grade)})
    regressor = GPRegressor(max_steps=20).fit(X, 5 * grade + 0.1 * rng.normal(size=30))
    for rows in (X, X[[2, 5]], X.to_numpy(float)):
        assert_allclose(regressor.predict(rows), 5 * grade, atol=0.3)
    with pytest.warns(UserWarning, match="label '1', which is taken for a new one, but fit saw 1"):
        regressor.predict(X.astype({2: str}))


@pytest.mark.parametrize(("count", "groups"), [(52, None), (8, 0)])
def test_a_group_gets_no_spare_label(count, groups):
    rng, codes = np.random.default_rng(0), np.arange(208) % count
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes], "x": rng.normal(size=208)})
    regressor = GPRegressor(groups=groups, max_steps=2).fit(X, codes + rng.normal(size=208))
    assert len(regressor.model_.group_effects("shop")) == count
    new = regressor.predict(X[:1].assign(shop="elsewhere", x=np.nan))
    assert new == pytest.approx(codes.mean(), rel=0.1)


@pytest.mark.parametrize("estimator", [GPRegressor(lk.Categorical(3)), GPClassifier(lk.Gaussian())])
def test_a_likelihood_for_the_other_estimator_is_refused(table, estimator):
    with pytest.raises(ValueError, match="GPClassifier for classes, and GPRegressor for numbers"):
        estimator.fit(table[0], np.arange(90) % 3)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_a_target_in_a_frame_keeps_its_name_and_order(table):
    y = pd.qcut(table[1], 3, ["low", "mid", "high"]).to_frame("name")
    outputs = GPClassifier(max_steps=1).fit(table[0], y).model_.summary().outputs
    assert outputs["likelihood"].to_dict() == {"name": "Ordinal"}

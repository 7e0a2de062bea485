import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.training.folds import forward_folds, group_folds, random_folds
from tests.fitting import fit
from tests.plain import PLAIN

pytestmark = pytest.mark.filterwarnings("ignore:fit stopped")

build = functools.partial(gh.HeterogeneousSVGP.from_data, num_inducing=8, **PLAIN)
cross_validate = functools.partial(gh.cross_validate, max_steps=3, progress=False)


@pytest.fixture(scope="module")
def data():
    rng, x = np.random.default_rng(0), np.linspace(0, 5, 45)
    X = pd.DataFrame({"x": x, "town": ["a", "b"] * 22 + ["rare"]}, index=np.arange(45)[::-1])
    Y = X[[]].assign(y=np.sin(x) + 0.2 * rng.normal(size=45), z=np.where(x > 2, "high", "low"))
    Y.iloc[:10, 0] = np.nan
    return X, Y


@pytest.fixture(scope="module")
def scores(data):
    return cross_validate(build, data, 3)


def test_the_scores_are_those_of_a_loop_by_hand(data, scores):
    X, Y = data[0].astype({"town": "category"}), data[1]
    log_probs, errors, right = [], [], []
    for train, test in random_folds(45, 3, seed=0):
        model = build(X.iloc[train], Y.iloc[train])
        fit(model, (X.iloc[train], Y.iloc[train]), max_steps=3)
        predictive, y = model.predict_outputs(X.iloc[test])["y"], Y["y"].iloc[test]
        log_probs += [*predictive.log_prob(y)]
        z = model.predict_outputs(X.iloc[test])["z"].mean() > 0.5
        right += [*(z == (Y["z"].iloc[test] == "low"))]
        errors += [*(y - predictive.mean())]
    expected = 35, -np.nanmean(log_probs), np.sqrt(np.nanmean(np.square(errors)))
    assert_allclose(scores.loc["y", ["n", "nlpd", "rmse"]], expected, rtol=1e-6)
    assert scores.loc["z", "accuracy"] == pytest.approx(np.mean(right))
    assert np.isnan(scores.loc["y", "accuracy"])


def test_polars_and_the_scores_of_each_fold(data, scores):
    tables = [pl.from_pandas(part) for part in data]
    each = cross_validate(build, tables, 3, by_fold=True).xs("z", level="output")
    assert each["nlpd"].mean() == pytest.approx(scores.loc["z", "nlpd"])
    assert each["nlpd"].sem() == pytest.approx(scores.loc["z", "nlpd_se"])


def test_a_cluster_gives_the_same(data, scores):
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        found = cross_validate(build, data, 3, client=client)
    pd.testing.assert_frame_equal(found, scores)


def test_groups_are_held_out_whole():
    labels = pd.DataFrame({"id": [*np.repeat(list("abcdef"), [9, 5, 4, 3, 3, 1]), None, None]})
    folds = group_folds(labels, 3, seed=0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(27))
    for train, test in folds:
        assert len(test) == 9 and not {*labels["id"][train].dropna()} & {*labels["id"][test]}


def test_time_never_looks_ahead_nor_splits_a_day():
    days = pd.Series(pd.date_range("2024-01-01", periods=12).repeat(3)).sample(
        frac=1, random_state=0
    )
    folds = forward_folds(days, 3)
    assert [(len(train), len(test)) for train, test in folds] == [(9, 9), (18, 9), (27, 9)]
    assert all(days.iloc[train].max() < days.iloc[test].min() for train, test in folds)


@pytest.mark.usefixtures("eager")
def test_a_likelihood_suits_the_rows_that_come_later():
    """Alone, the early values would get a likelihood that refuses the last one."""
    x, seen = np.arange(90.0), []
    y = np.append(np.exp(np.random.default_rng(0).normal(size=89)), -1.0)

    def watched(X, Y):
        model = build(X, Y)
        seen.append((len(X), type(model.likelihood.outputs["y0"])))
        return model

    assert cross_validate(watched, (x, y), 2, time=x, max_steps=1)["n"].item() == 60
    assert seen == [(90, lk.Gaussian), (30, lk.Gaussian), (60, lk.Gaussian)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "2 or more"),
        ({"groups": "town"}, "need 5 groups, but the data has 3"),
        ({"groups": "city"}, "must name columns"),
        ({"groups": np.arange(4)}, "groups has 4 rows"),
        ({"time": "town"}, "must hold dates or numbers"),
        ({"time": "y"}, "time has nan at row 0"),
        ({"time": "x", "groups": "town"}, "not both"),
    ],
)
def test_bad_folds_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(build, data, **options)


def test_a_model_is_no_builder(data, shop_model):
    with pytest.raises(TypeError, match="must make a new model"):
        cross_validate(shop_model, data)


@pytest.mark.usefixtures("eager")
def test_a_list_of_groups_is_not_taken_for_positions_of_columns():
    X, groups = np.random.default_rng(0).normal(size=(30, 3)), [0] * 5 + [1] * 10 + [2] * 15
    scores = cross_validate(
        build, (X, X[:, 0] + X[::-1, 0]), 3, groups=groups, by_fold=True, max_steps=1
    )
    assert list(scores["n"]) == [15, 10, 5]


def test_groups_may_be_the_index_too():
    labels = pd.DataFrame({"g": list("aabbb")}).set_index("g", drop=False)
    assert [list(fold.test) for fold in group_folds(labels, 2, 0)] == [[2, 3, 4], [0, 1]]


def test_arrays_of_text_score_as_a_table_does(data, scores):
    X, Y = (table.to_numpy() for table in data)
    found = cross_validate(build, (X, Y), 3)
    assert list(found.index) == ["y0", "y1"]
    assert_allclose(found, scores, rtol=1e-6)

"""Delayed entry, and values that are known only to lie between two times."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.sites.values import censoring_classes, with_censoring
from tests.fitting import fitted

NAN = np.nan
# y, alive, entry and since: exact, late, between, late and between, alive, from zero, and far out.
ROWS = np.array(
    [
        [2.0, 0, NAN, NAN],
        [2.0, 0, 0.5, 2.0],
        [2.0, 0, 0.0, 1.0],
        [2.0, 0, 1.5, 1.0],
        [2.0, 1, 0.5, 1.0],
        [2.0, 0, NAN, 0.0],
        [7.0, 0, NAN, 6.5],
    ]
)


def survival(**columns):
    return lk.Censored(lk.Weibull(2.0), right="alive", **columns)


def parts(f):
    """The chance of each row's observation, and that of reaching its entry."""
    d = stats.weibull_min(2.0, scale=np.exp(f))
    between = [d.sf(a) - d.sf(b) for a, b in [(1, 2), (1.5, 2), (0, 2), (6.5, 7)]]
    seen = [d.pdf(2), d.pdf(2), between[0], between[1], d.sf(2), between[2], between[3]]
    return np.array(seen), np.array([d.sf(entry) for entry in np.nan_to_num(ROWS[:, 2])])


def test_the_densities_are_scipys():
    output, X = survival(entry="entry", since="since"), np.zeros((7, 1))
    mean, cov = tf.Variable(np.full((7, 1), 0.3)), np.full((7, 1, 1), 0.01)
    assert_allclose(output.conditional_log_prob(X, mean, *ROWS.T), np.log(np.divide(*parts(0.3))))
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    (seen, reached), weights = parts(0.3 + 0.1 * nodes), weights / weights.sum()
    with tf.GradientTape() as tape:
        expected = output.expected_log_prob(X, mean, cov, *ROWS.T)
    assert_allclose(expected, np.log(seen / reached) @ weights, rtol=1e-6)
    assert np.isfinite(tape.gradient(expected, mean)).all()
    found = output.predictive_log_prob(X, mean, cov, *ROWS.T)
    assert_allclose(found, np.log(seen @ weights / (reached @ weights)), rtol=1e-3)


def test_values_without_a_lower_limit_may_lie_in_brackets():
    output = lk.Censored(lk.Gaussian(4.0), since="from")
    found = output.conditional_log_prob(np.zeros((2, 1)), np.ones((2, 1)), [0.0, 3.0], [-2.0, 0.0])
    assert_allclose(np.exp(found), np.diff(stats.norm(1, 2).cdf([-2, 0, 3])))


@pytest.fixture(scope="module")
def cohort():
    """People who are seen only from their entry on, at visits half a year apart."""
    rng = np.random.default_rng(0)
    time, entry = 2 * rng.weibull(2.0, 900), rng.uniform(0, 2.5, 900)
    since = entry + 0.5 * np.floor((time - entry) / 0.5)
    Y = pd.DataFrame({"y": np.minimum(since + 0.5, entry + 2), "alive": time > entry + 2})
    Y = Y.assign(entry=entry, since=since.clip(max=entry + 2))[time > entry]
    return pd.DataFrame({"x": rng.normal(size=len(Y))}, Y.index), Y


def test_a_fit_and_its_module_recover_the_whole_populations_survival(cohort, round_trip):
    X, Y = cohort
    model = fitted(
        X, Y, {"y": lk.Censored(lk.Weibull(), right="alive", entry="entry", since="since")}
    )
    modules = [gh.GPModule.from_model(model, min_rows=least) for least in (5, 1)]
    assert np.mean(Y["y"] > 2) > np.exp(-1) + 0.25
    for each in (round_trip(model), *(gh.EnsembleSVGP([round_trip(m)]) for m in modules)):
        assert np.mean(1 - each.predict_outputs(X)["y"].cdf(2)) == pytest.approx(
            np.exp(-1), abs=0.05
        )
    scores = gh.evaluate(model, cohort).loc["y"]
    assert scores["nlpd"] == pytest.approx(-np.mean(model.predict_log_density(cohort)))
    assert np.isnan(scores["rmse"])


def test_a_sketch_keeps_the_times_to_within_a_fifth():
    output = survival(entry="entry", since="since")
    found = with_censoring(output, ROWS[:, 0], censoring_classes(output, ROWS))
    wanted = np.where(np.isnan(ROWS), np.c_[ROWS[:, :2], np.zeros(7), ROWS[:, 0]], ROWS)
    assert_allclose(found[:, :1] - found, wanted[:, :1] - wanted, rtol=0.2)


def test_bad_times_are_named(cohort):
    X, Y = cohort
    with pytest.raises(ValueError, match="row 0 .* no earlier than its 'entry'"):
        gh.HeterogeneousSVGP.from_data(X, Y.assign(entry=9.0), {"y": survival(entry="entry")})
    with pytest.raises(ValueError, match="Y has no column 'age'"):
        gh.HeterogeneousSVGP.from_data(X, Y, {"y": survival(entry="age")})
    with pytest.warns(gh.DataWarning, match="put that time in as their value"):
        Y = Y.assign(y=Y["y"].mask(Y["alive"]))
        gh.HeterogeneousSVGP.from_data(X, Y, {"y": lk.Censored(lk.Weibull(), since="since")})
    with pytest.raises(ValueError, match="for continuous values"):
        lk.Censored(lk.Poisson(), since="from")

import gpflow
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import gpflow_hetero as gh
from gpflow_hetero import cpd
from tests.fitting import fit_briefly

HOURS = np.array([0, 5, 7, 8, 9, 12, 15, 17, 18, 20, 22.0])


def test_the_kernel_is_equations_2_7_and_2_8():
    t, coefficients = np.array([0.0, 3.5, 11, 30]), np.array([2.0, 0.3, -0.2, 0.5, 0.1])
    waves = 2 * np.pi * np.outer(t, [1, 2]) / 24
    s = (
        coefficients[0] / 2 + np.cos(waves) @ coefficients[1:3] + np.sin(waves) @ coefficients[3:]
    ) ** 2
    expected = np.outer(s, s) * 1.5 * np.exp(-2 * np.sin(np.pi * (t[:, None] - t) / 24) ** 2 / 0.49)
    kernel, X = (
        cpd.Circadian(24, variance=1.5, lengthscale=0.7, coefficients=coefficients),
        t[:, None],
    )
    np.testing.assert_allclose(kernel(X), expected)
    np.testing.assert_allclose(kernel(X[:2], X + 48), expected[:2])
    np.testing.assert_allclose(kernel(X, full_cov=False), np.diag(expected))


def test_any_gp_can_use_the_kernel(tmp_path):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 72, 150)
    y = np.sin(np.pi * t / 12) ** 3 + 0.1 * rng.normal(size=150)
    model = gh.HeterogeneousSVGP.from_data(
        t, y, [gpflow.likelihoods.Gaussian()], kernels=[cpd.Circadian()], num_inducing=14
    )
    fit_briefly(model, (t, y), steps=4)
    gh.save(model, tmp_path / "model")
    assert gh.evaluate(gh.load(tmp_path / "model"), (t + 240, y))["rmse"].item() < 0.13


@pytest.fixture(scope="module")
def truth():
    """Three classes on uneven slots, with hours, sensors and days missing."""
    rng, T = np.random.default_rng(0), 150
    labels = rng.choice(3, T, p=[0.5, 0.3, 0.2])
    activity = np.sin(np.pi * HOURS / 12 + 2.0 * np.arange(3)[:, None])[labels]
    wander = rng.multivariate_normal(0 * HOURS, cpd.Circadian()(HOURS[:, None]), T)
    values = {
        "distance": 100 + 30 * activity + 20 * wander + 10 * rng.normal(size=activity.shape),
        "steps": 1.0 * rng.negative_binomial(3, 3 / (3 + np.exp(4 + activity))),
        "home": 1.0 * (rng.uniform(size=activity.shape) < 0.5 - 0.35 * activity),
    }
    for each in values.values():
        each[rng.uniform(size=each.shape) < 0.08] = np.nan
        each[rng.uniform(size=T) < 0.1] = each[7] = np.nan
    kinds = {"distance": "real", "steps": "count", "home": "binary"}
    return cpd.Days(pd.date_range("2024-01-01", periods=T), values, kinds, HOURS), labels


@pytest.fixture(scope="module")
def profiles(truth):
    return cpd.DayProfiles.fit(truth[0], [2, 3, 4], restarts=1)


def test_the_classes_and_their_parameters_are_recovered(truth, profiles):
    days, labels = truth
    chances = profiles.probabilities(days).to_numpy()
    assert profiles.num_classes == 3 and np.isnan(chances[7]).all()
    agreement = pd.crosstab(chances.argmax(1)[days.observed], labels[days.observed])
    assert agreement.max().sum() > 0.95 * days.observed.sum() and agreement.idxmax().is_unique
    assert profiles.features["steps"].size == pytest.approx(3, rel=0.2)
    variances = profiles.features["distance"].kernel(0)(HOURS[:, None], full_cov=False)
    assert np.mean(variances) == pytest.approx(400, rel=0.35)


def test_the_likelihood_equals_scipys_on_the_observed_slots(truth, profiles):
    days = truth[0]
    real, steps, home = profiles.features.values()
    joint = np.tile(np.log(profiles.weights), (len(days), 1))
    for k in range(3):
        noise = np.diag(real.scale**2 * (0.01 + np.exp(real.log_noise)))
        cov = real.kernel(k)(HOURS[:, None]).numpy() + noise
        for t, x in enumerate(days.values["distance"]):
            if (seen := ~np.isnan(x)).any():
                joint[t, k] += stats.multivariate_normal(
                    real.mean[k, seen], cov[seen][:, seen]
                ).logpdf(x[seen])
        p = steps.size / (steps.size + steps.mean[k])
        joint[:, k] += np.nansum(stats.nbinom.logpmf(days.values["steps"], steps.size, p), 1)
        joint[:, k] += np.nansum(stats.bernoulli.logpmf(days.values["home"], home.mean[k]), 1)
    assert profiles.log_likelihood == pytest.approx(logsumexp(joint, 1).sum())


def test_a_zero_mean_and_aic(truth):
    days = truth[0].take(slice(20))
    days.values["distance"] = days.values["distance"] - 100
    fitted = cpd.DayProfiles.fit(days, 1, criterion="aic", zero_mean=True)
    assert not fitted.features["distance"].mean.any()
    assert fitted.criteria[1] == pytest.approx(
        2 * fitted.num_parameters - 2 * fitted.log_likelihood
    )


def test_spare_classes_do_not_collapse(truth):
    days = truth[0]
    fitted = cpd.DayProfiles.fit(days, 6, restarts=1)
    assert fitted.probabilities(days).sum().min() > 2
    assert np.linalg.eigvalsh(fitted.features["distance"].covariance).min() > 10


def test_profiles_can_be_saved(truth, profiles, tmp_path):
    gh.save(profiles, tmp_path / "profiles")
    loaded = gh.load(tmp_path / "profiles")
    pd.testing.assert_frame_equal(loaded.probabilities(truth[0]), profiles.probabilities(truth[0]))

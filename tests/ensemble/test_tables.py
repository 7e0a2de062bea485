"""A default model's module holds pooled tables, and an ensemble is fitted to rows from those."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.pooling.people import Likeness, with_share
from gpflow_hetero.pooling.quantiles import Quantiles
from gpflow_hetero.sites.neighbourhoods import People
from tests import roughly
from tests.continual.test_default import uneven
from tests.ensemble.problems import error, exact, region
from tests.fitting import fit, fitted
from tests.plain import PLAIN
from tests.runs import merged, nlpd, reloaded, take

from_model = gh.GPModule.from_model
GAUSSIAN = [lk.Gaussian()]


@pytest.fixture(scope="module")
def halves():
    return [roughly.fitted(*region(low, low + 3, 100), GAUSSIAN) for low in (0, 3)]


def stand_ins(*modules):
    return gh.EnsembleSVGP(modules).held_rows.numpy()[:2]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 1.5, 500),
        lambda rng: rng.poisson(2, 500) + 1.0,
        lambda rng: rng.normal(size=500) * (rng.random(500) < 0.5),
    ],
)
def test_pooled_quantiles_follow_the_real_ones(draw, rng):
    x = draw(rng)
    margin = Quantiles.of(x, People(np.arange(500), 5)).joined()
    assert stats.ks_2samp(margin.evenly(500), x).statistic < 0.03
    assert margin.at(0.0) > 0 or x.min() <= 0
    inside = (x > margin.values[0]) & (x < margin.values[-1])
    assert np.median(np.abs(margin.at(margin.level_of(x)) - x)[inside]) < 1e-9


def test_made_up_people_are_as_alike_as_real_ones(rng):
    def likeness_of(groups, y):
        return Likeness.of(0, groups[:, None], [0], y[:, None])

    who = np.repeat(np.arange(200), 5)
    y = rng.normal(size=200)[who] + rng.normal(size=1000)
    likeness = likeness_of(who, y)
    assert likeness.groups == 200 and likeness.shares == pytest.approx([0.5], abs=0.07)
    groups = likeness.made_up(y[:, None], [], rng)
    assert likeness_of(groups, y).shares == pytest.approx(likeness.shares, abs=0.08)
    assert likeness_of(who, with_share(y, who, 0.8)).shares == pytest.approx([0.8])


def test_stand_in_rows_have_the_real_ones_least_squares_effects(rng):
    X = pd.DataFrame(rng.normal(size=(150, 4)), columns=list("abcd"))
    X["treated"] = X["a"] + rng.normal(size=150) > 0
    y = X["a"] + 0.3 * X["treated"] + rng.normal(size=150)
    found = stand_ins(from_model(fitted(X, y, GAUSSIAN, steps=3)))
    (real, squares), (made_up, left) = (
        np.linalg.lstsq(np.c_[A, np.ones(150)].astype(float), np.ravel(b), rcond=None)[:2]
        for A, b in ((X, y), found)
    )
    # The treatment's standard error is 0.2.
    assert_allclose(made_up, real, atol=0.06)
    assert left == pytest.approx(squares, rel=0.1)


def test_models_that_are_not_private_merge_to_one_fit(halves):
    both = map(np.vstack, zip(*(region(low, low + 3, 100) for low in (0, 3)), strict=True))
    test = region(0, 6, 500, 1)
    expected = nlpd(roughly.fitted(*both), test)
    assert nlpd(roughly.merged(halves), test) == pytest.approx(expected, abs=0.01)


def test_pooled_modules_merge_in_any_order_and_survive_a_file(halves, tmp_path):
    modules = [reloaded(from_model(model), tmp_path) for model in halves]
    ensemble = reloaded(gh.EnsembleSVGP(modules), tmp_path)
    assert error(ensemble) < 0.15
    assert error(gh.EnsembleSVGP(modules[::-1])) == pytest.approx(error(ensemble))
    reported = fit(ensemble).elbo[-1]
    ensemble.default_priors = None  # The history leaves those out.
    assert reported == pytest.approx(-ensemble.training_loss().numpy(), abs=0.1)
    assert error(ensemble) < 0.12


def test_new_rows_count_beside_the_modules_each_time_that_they_are_given(halves):
    ensemble = gh.EnsembleSVGP([from_model(halves[0])])
    for _ in range(2):
        fit(ensemble, region(3, 6, 100), tolerance=roughly.TOLERANCE)
    assert error(ensemble) < 0.12 and len(ensemble.cells.X.numpy()) == 200
    assert error(gh.ContinualSVGP.from_model(ensemble)) == pytest.approx(error(ensemble))


def test_tables_merge_with_sites_and_can_be_shifted(halves):
    module = from_model(halves[0])
    assert error(merged([module, exact(region(3, 6, 100))], num_inducing=20)) < 0.2
    (X, Y), (moved, same) = stand_ins(module), stand_ins(module.shifted([10]))
    assert_allclose([moved, same], [X + 10, Y])


@pytest.mark.parametrize("cut", [None, 8])
def test_uneven_noise_is_kept(cut):
    (x, y), test = uneven(800, 0), uneven(3000, 1)
    first = x < cut if cut else np.arange(800) < 400
    ensemble = merged([from_model(fitted(x[rows], y[rows])) for rows in (first, ~first)])
    for rows in test[0] > 8.5, test[0] < 7:
        assert 0.78 < gh.evaluate(ensemble, take(test, rows))["coverage90"].item() < 0.97


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, PLAIN])
def test_six_equal_rows_do_not_overrule_three_hundred(options):
    parts = region(0, 6, 300), (np.full((6, 1), 3.0), np.full((6, 1), 1.0))
    modules = [from_model(fitted(*part, GAUSSIAN, **options), part) for part in parts]
    assert error(merged(modules)) < 0.2


@pytest.mark.filterwarnings("ignore:Modules contradict")
def test_each_site_gets_its_own_level(rng):
    site, x = np.repeat(np.arange(3), 100), rng.normal(size=300)
    treated = rng.random(300) < np.array([0.15, 0.5, 0.85])[site]
    X = pd.DataFrame({"treated": treated, "x": x, "site": site.astype(str)})
    y = site + x + 0.5 * rng.normal(size=300)
    parts = [(X[site == k], y[site == k]) for k in range(3)]
    models = [roughly.fitted(*part, GAUSSIAN, groups="site") for part in parts]
    ensemble = roughly.merged(list(map(from_model, models)))
    expected = np.linalg.lstsq(np.c_[treated, x, np.eye(3)[site]], y, rcond=None)[0][0]
    assert gh.effect(ensemble, X, "treated")["y0", "effect"][1] == pytest.approx(expected, abs=0.04)
    assert ensemble.group_effects("site").empty
    assert from_model(ensemble).tables[0].groups[0].groups == 3


def test_made_up_people_stay_within_their_hospitals(rng):
    who = np.repeat(np.arange(60), 4)
    X = pd.DataFrame({"hospital": who // 20, "who": who, "x": rng.normal(size=240)})
    y = X["hospital"] + rng.normal(size=60)[who] + rng.normal(size=240)
    model = fitted(X, y, GAUSSIAN, groups={"hospital": [], "who": []}, steps=1)
    labels = pd.DataFrame(stand_ins(from_model(model))[0])
    assert labels[0].nunique() == 3 and labels.groupby(1)[0].nunique().mean() < 1.1


def test_counts_keep_their_rate_and_known_variances_their_meaning(rng):
    X = pd.DataFrame({"x": rng.normal(size=600), "e": rng.lognormal(0, 1.5, 600)})
    y = rng.poisson(0.4 * X["e"])
    A, b = stand_ins(from_model(fitted(X, y, [lk.Poisson(exposure="e")], steps=1)))
    assert b.sum() / A[:, 1].sum() == pytest.approx(y.sum() / X["e"].sum(), rel=0.08)
    y = np.sqrt(X["e"]) * rng.normal(size=600)
    A, b = stand_ins(from_model(fitted(X, y, [lk.Gaussian(known_variance="e")], steps=1)))
    assert np.mean(b[:, 0] ** 2 / A[:, 1]) == pytest.approx(1, abs=0.3)


def test_a_module_is_smaller_than_its_model(rng, tmp_path):
    X = rng.normal(size=(500, 3))
    model = fitted(X, np.sin(X) + 0.1 * rng.normal(size=X.shape), steps=1)
    for name, thing in ("model", model), ("module", from_model(model)):
        gh.save(thing, tmp_path / name)
    assert (tmp_path / "module").stat().st_size < (tmp_path / "model").stat().st_size / 4

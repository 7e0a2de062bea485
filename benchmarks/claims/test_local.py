"""What detail and groups predict, in models, ensembles and streams that are fully trained."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.local.problems import (
    CLINIC,
    CURVES,
    LAND,
    MARKER,
    calibrated_nlpd,
    draw_growth,
    draw_labelled,
    draw_schools,
    strips,
)
from tests.plain import PLAIN
from tests.runs import merged, nlpd, reloaded, streamed, take

pytest_plugins = ["tests.local.conftest"]


def test_slow_changes_carry_across_gaps_that_fine_ones_cannot():
    x, rng = np.arange(8000.0), np.random.default_rng(0)
    y = np.sin(x / 100) + 0.5 * np.sin(x / 3) * np.sin(x / 17) + 0.2 * rng.normal(size=8000)
    gap = x % 500 > 450
    model = fitted(x[~gap], y[~gap])
    # Knowing only the slow wave gives 0.32, and knowing nothing 0.78.
    assert gh.evaluate(model, (x[gap], y[gap]))["rmse"].item() < 0.42


def test_the_units_do_not_matter(land):
    (X, Y), (X_test, _) = land
    land_model = fitted(X, Y, LAND)
    scaled = X * [1e4, 1e-3] + [1e7, 0], Y * [1e3, 1]
    model = fitted(*scaled, LAND)
    found = model.predict_y(X_test * [1e4, 1e-3] + [1e7, 0])[0][:, 0] / 1e3
    assert np.std(found - land_model.predict_y(X_test)[0][:, 0]) < 0.05


def test_minibatches_find_the_detail_too(land):
    model = gh.HeterogeneousSVGP.from_data(*land[0])
    with pytest.warns(UserWarning, match="max_steps"):
        gh.fit(model, land[0], batch_size=1000, max_steps=60, progress=False)
    assert gh.evaluate(model, land[1]).loc["height", "rmse"] < 0.3


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_default_model_misses_no_detail_in_a_fast_wave():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 1000)
    model = fitted(x, np.sin(40 * x) + 0.1 * rng.normal(size=(1000, 2))[:, 0])
    assert np.std(model.predict_f(x)[0][:, 0] - np.sin(40 * x)) < 0.1


def test_the_spreads_of_crossed_and_nested_groups_are_found():
    data, truths = draw_schools()
    model = fitted(*data, groups=["school", ("school", "room"), "judge"])
    spreads = np.abs(np.vstack([level.W * level.deviations() for level in model.levels]))[:, 0]
    assert_allclose(spreads, [truth.std() for truth in truths], rtol=0.3)


OUTPUTS = {
    "HetGaussian": lk.HetGaussian(),
    "StudentT": lk.StudentT(),
    "Gamma": lk.Gamma(),
    "Beta": lk.Beta(),
    "NegativeBinomial": lk.NegativeBinomial(),
    "ZeroInflatedPoisson": lk.ZeroInflatedPoisson(),
    "Bernoulli": lk.Bernoulli(),
    "Categorical": lk.Categorical(3),
    "Ordinal": lk.Ordinal(3),
}


def test_every_kind_of_output_learns_its_groups():
    rng = np.random.default_rng(0)
    X = rng.integers(30, size=(1600, 1)) * 1.0
    Y = pd.DataFrame()
    for name, output in OUTPUTS.items():
        levels = 0.5 + rng.normal(size=(30, output.latent_dim)) * [1.2, 0.4][: output.latent_dim]
        Y[name] = output.sample(X, levels[X[:, 0].astype(int)], rng)
    model = fitted(X[:1200], Y[:1200], OUTPUTS, groups=[0])
    known, new = (gh.evaluate(model, (X[1200:] + shift, Y[1200:]))["nlpd"] for shift in (0, 100))
    assert (known < new - 0.02).all()


def test_an_automatic_curve_learns_each_labels_slope():
    X, _, y = draw_labelled()
    assert gh.evaluate(fitted(X[:700], y[:700]), (X[700:], y[700:]))["rmse"].item() < 0.14


def test_a_far_too_wide_prior_for_the_noise_reaches_the_same_fit(clinics):
    """An exponential link then has vast slopes, as when a stream's new rows lie far away."""
    data, bounds = (clinics[0][0], clinics[0][1][["marker"]]), []
    options = PLAIN | {"groups": "patient", "num_inducing": 6}
    for width in (1.0, 12.0):
        model = gh.HeterogeneousSVGP.from_data(*data, [lk.HetGaussian()], **options)
        model.kernel.W.assign(width * model.kernel.W)
        gh.fit(model, data, progress=False)
        bounds.append(float(model.elbo(data)))
    assert bounds[1] == pytest.approx(bounds[0], rel=0.02)


@pytest.mark.parametrize("with_data", [True, False])
def test_clinics_merge_to_the_population(clinic_model, clinics, with_data):
    models = clinic_model, fitted(*clinics[1], CLINIC, **CURVES)
    pairs = zip(models, clinics, strict=False)
    modules = [gh.GPModule.from_model(model, data if with_data else None) for model, data in pairs]
    alone = [calibrated_nlpd(model, clinics[2]) for model in models]
    assert calibrated_nlpd(merged(modules, num_inducing=8), clinics[2]) < max(alone) + 0.03


@pytest.mark.parametrize("with_data", [True, False])
def test_a_module_keeps_its_detail(land_model, land, with_data, tmp_path):
    module = gh.GPModule.from_model(land_model, land[0] if with_data else None, min_rows=1)
    ensemble = gh.EnsembleSVGP([reloaded(module, tmp_path)], num_inducing=16)
    gh.fit(ensemble, progress=False)
    found = calibrated_nlpd(reloaded(ensemble, tmp_path), land[1])
    assert found < calibrated_nlpd(land_model, land[1]) + 0.3


@pytest.mark.parametrize("with_data", [True, False])
def test_a_pooled_module_keeps_most_of_its_detail_and_its_coverage(land_model, land, with_data):
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(land_model, land[0] if with_data else None)])
    gh.fit(ensemble, progress=False)
    coarse, fine = (
        nlpd(fitted(*land[0], LAND, **PLAIN, num_inducing=16), land[1]),
        nlpd(land_model, land[1]),
    )
    assert calibrated_nlpd(ensemble, land[1]) < (coarse + fine) / 2


def test_a_stream_of_visits_ends_near_one_fit(followed, visits, clinics):
    model = fitted(*visits, MARKER, groups={"patient": ["year"]}, num_inducing=6)
    ours, theirs = (m.group_effects("patient", {"year": 2})["marker"] for m in (followed, model))
    assert np.sqrt(np.mean(np.square(ours - theirs)["mean"])) < theirs["sd"].mean() / 2
    others = clinics[1][0], clinics[1][1][["marker"]]
    assert nlpd(followed, others) < nlpd(model, others) + 0.02


@pytest.mark.parametrize("with_data", [True, False])
def test_a_models_groups_go_on(clinic_model, clinics, with_data):
    stream = gh.ContinualSVGP.from_model(
        clinic_model, clinics[0] if with_data else None, max_groups=240
    )
    assert_allclose(
        stream.predict_f(clinics[0][0]), clinic_model.predict_f(clinics[0][0]), atol=0.01
    )
    stream.update(clinics[1])
    assert nlpd(stream, clinics[0]) < nlpd(clinic_model, clinics[0]) + 0.1
    assert nlpd(stream, clinics[1]) < nlpd(clinic_model, clinics[0]) + 0.2
    assert nlpd(stream, clinics[2]) < nlpd(clinic_model, clinics[2]) + 0.03


def test_detail_follows_a_sweep_in_a_bounded_size(land, land_model):
    stream = streamed(strips(land[0]), LAND, detail=["east", "north"], num_pseudo_rows=800)
    kept = stream.pseudo_rows.in_use()
    assert len(kept.X) <= 800 and kept.mass.min() >= 3 and kept.mass.sum() == len(land[0][0])
    assert nlpd(stream, land[1]) < nlpd(land_model, land[1]) + 0.3


@pytest.mark.filterwarnings("error:.*nearly all distinct")
def test_curves_that_were_straight_at_first_end_near_one_fit():
    (train, test), groups = draw_growth(), {"patient": ["year"]}
    batches = [take(train, train[0]["year"] == year) for year in range(10)]
    stream = streamed(batches, MARKER, groups=groups, max_groups=30)
    assert (
        nlpd(stream, test)
        < nlpd(fitted(*train, MARKER, groups=groups, varying_noise=False), test) + 0.15
    )


def test_one_output_informs_a_groups_level_in_another(clinics):
    X, Y = clinics[0]
    hidden = X["patient"] < "p030"
    model = fitted(X, Y.assign(falls=Y["falls"].mask(hidden)), CLINIC, **CURVES)
    effects = model.group_effects("patient")[:30]
    assert np.corrcoef(effects["marker", "mean"], effects["falls", "mean"])[0, 1] > 0.95

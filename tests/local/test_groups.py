"""Groups: their levels and curves, their labels, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit_briefly
from tests.local.problems import (
    CLINIC,
    CURVES,
    after_passes,
    draw_labelled,
    draw_schools,
)

build = gh.HeterogeneousSVGP.from_data


def test_a_new_label_gets_the_population_with_the_spread_between_groups(clinic_model, clinics):
    X = pd.DataFrame({"patient": ["new", "other", "new"], "year": 2.0})
    mean, cov = (part.numpy() for part in clinic_model.predict_f(X, full_cov=True))
    # The truth has a mean of 0.6 and a variance of one there.
    assert_allclose(mean, 0.6, atol=0.25)
    assert cov[0, 0, 0] == pytest.approx(cov[0, 0, 2]) == pytest.approx(1.1, abs=0.35)
    assert abs(cov[0, 0, 1]) < 0.05
    assert 0.85 < gh.evaluate(clinic_model, clinics[2]).loc["marker", "coverage90"] < 0.96


def test_effects_are_the_departures_from_a_new_label(clinic_model):
    effects = clinic_model.group_effects("patient", at={"year": 3})
    X = pd.DataFrame({"patient": [*effects.index, "new"], "year": 3.0})
    mean = clinic_model.predict_f(X)[0].numpy()
    assert list(effects.columns) == [(a, b) for a in ("marker", "falls") for b in ("mean", "sd")]
    assert_allclose(effects.xs("mean", axis=1, level=1), mean[:-1] - mean[-1], atol=1e-9)
    assert effects["marker", "sd"].median() < 0.3


def test_crossed_and_nested_groups_without_other_inputs():
    data, truths = draw_schools()
    model = after_passes(
        build(*data, groups=["school", ("school", "room"), "judge"]), data, passes=4
    )
    judges, rooms = (model.group_effects(g)["y0", "mean"] for g in ("judge", ("school", "room")))
    assert list(judges.index) == list(range(0, 280, 7))
    assert_allclose(judges, truths[2] - truths[2].mean(), atol=0.12)
    total = rooms.unstack().add(model.group_effects("school")["y0", "mean"], axis=0).to_numpy()
    assert np.std(total - truths[0][:, None] - truths[1]) < 0.08
    # A known school's new room lies between a known room and a new school.
    rows = pd.DataFrame({"school": [3, 3, 99], "room": ["a", "z", "a"], "judge": 0})
    assert np.all(np.diff(model.predict_f(rows)[1][:, 0]) > 0.3)


def test_an_input_with_many_labels_becomes_a_group(clinics):
    X, Y = clinics[0][0].assign(arm=lambda X: np.where(X.index % 2, "a", "b")), clinics[0][1]
    model = build(X, Y, num_inducing=10)
    assert len(model.group_effects("patient")) == 120
    assert not build(X, Y, groups=False, detail=False).levels
    with pytest.raises(ValueError, match=r"no group 'arm'.*\['patient'\]"):
        model.group_effects("arm")


def test_an_automatic_group_gets_a_curve_where_an_effect_differs_between_labels():
    X, *outputs = draw_labelled()
    assert [build(X[:700], y[:700]).levels[0].groupings[0].columns for y in outputs] == [(), (2,)]


@pytest.mark.parametrize("later", [7, 7.0, "7", " 007"])
def test_a_label_of_another_type_or_spelling_is_not_silently_new(later):
    X = pd.DataFrame({"id": [f"{n % 10:03}" for n in range(40)]})
    model = build(X, np.arange(40.0), groups="id")
    with pytest.warns(UserWarning, match="taken for a new group, but the model knows '007'"):
        model.predict_f(pd.DataFrame({"id": [later]}))


def test_labels_that_from_data_never_saw_are_learnt_if_listed_and_named_if_not(clinics):
    X, Y = clinics[0]
    planned = gh.HeterogeneousSVGP.from_plan(gh.plan(X[:300], Y[:300], CLINIC, **CURVES))
    with pytest.warns(UserWarning, match="label of 'patient' that the plan did not see"):
        fit_briefly(planned, (X, Y))
    X = X.astype({"patient": "category"})
    model = after_passes(build(X[:300], Y[:300], CLINIC, **CURVES), (X, Y), passes=6)
    assert gh.evaluate(model, (X[300:], Y[300:])).loc["marker", "rmse"] < 0.35


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("doctor", "'doctor', which is not a column"),
        ({"year": ["patient"]}, "curve over 'patient', which holds labels"),
        ("long", "too many digits.*category"),
    ],
)
def test_groups_that_cannot_be_are_refused(clinics, groups, message):
    X, Y = clinics[0]
    with pytest.raises(ValueError, match=message):
        build(X.assign(long=2**60 + X.index), Y, groups=groups)


def test_groups_past_the_memory_limit_are_refused(clinics):
    X = pd.DataFrame({"who": np.arange(60_000) // 3, "t": np.arange(60_000.0)})
    with pytest.raises(ValueError, match=r"20,000 groups.*GiB"):
        build(X, X["t"] % 7, [lk.Gaussian()], groups={"who": "t"}, num_latent_gps=500)


def test_a_far_too_wide_prior_reaches_the_same_fit(clinic_model, clinics):
    """An exponential link then has vast slopes, as when a stream's new rows lie far away."""
    model = build(*clinics[0], CLINIC, **CURVES)
    model.kernel.W.assign(12 * model.kernel.W)
    gh.fit(model, clinics[0], progress=False)
    assert_allclose(model.elbo(clinics[0]), clinic_model.elbo(clinics[0]), rtol=0.02)

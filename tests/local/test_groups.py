"""Groups: their levels and curves, their labels, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

build = gh.HeterogeneousSVGP.from_data


def fitted(X, Y, *outputs, **options):
    model = build(X, Y, *outputs, **options)
    gh.fit(model, (X, Y), progress=False)
    return model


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


def test_one_output_informs_a_groups_level_in_another(clinics):
    X, Y = clinics[0]
    hidden = X["patient"] < "p030"
    model = fitted(X, Y.assign(falls=Y["falls"].mask(hidden)), groups="patient", num_inducing=8)
    effects = model.group_effects("patient")[:30]
    assert np.corrcoef(effects["marker", "mean"], effects["falls", "mean"])[0, 1] > 0.95


def test_crossed_and_nested_groups_without_other_inputs():
    rng = np.random.default_rng(0)
    school, room, judge = (rng.integers(n, size=3000) for n in (25, 4, 40))
    truths = rng.normal(size=25), 0.7 * rng.normal(size=(25, 4)), 0.5 * rng.normal(size=40)
    y = truths[0][school] + truths[1][school, room] + truths[2][judge] + 0.3 * rng.normal(size=3000)
    X = pd.DataFrame({"school": school, "room": np.array(list("abcd"))[room], "judge": 7 * judge})
    model = fitted(X, y, groups=["school", ("school", "room"), "judge"])

    judges, rooms = (model.group_effects(g)["y0", "mean"] for g in ("judge", ("school", "room")))
    assert list(judges.index) == list(range(0, 280, 7))
    assert_allclose(judges, truths[2] - truths[2].mean(), atol=0.12)
    total = rooms.unstack().add(model.group_effects("school")["y0", "mean"], axis=0).to_numpy()
    assert np.std(total - truths[0][:, None] - truths[1]) < 0.08
    spreads = np.abs(np.vstack([level.W * level.deviations() for level in model.levels]))[:, 0]
    assert_allclose(spreads, [truth.std() for truth in truths], rtol=0.3)
    # A known school's new room lies between a known room and a new school.
    rows = pd.DataFrame({"school": [3, 3, 99], "room": ["a", "z", "a"], "judge": 0})
    assert np.all(np.diff(model.predict_f(rows)[1][:, 0]) > 0.3)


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


def test_an_input_with_many_labels_becomes_a_group(clinics):
    X, Y = clinics[0][0].assign(arm=lambda X: np.where(X.index % 2, "a", "b")), clinics[0][1]
    assert len(build(X, Y).group_effects("patient")) == 120
    assert not build(X, Y, groups=False, detail=False).levels
    assert not build(X, Y, num_inducing=10).levels
    with pytest.raises(ValueError, match=r"no group 'arm'.*\['patient'\]"):
        build(X, Y).group_effects("arm")


def test_an_automatic_group_gets_a_curve_where_an_effect_differs_between_labels():
    rng = np.random.default_rng(0)
    who, t, other = rng.integers(60, size=900), *rng.uniform(-1, 1, (2, 900))
    X, effects = (
        pd.DataFrame({"who": [f"w{n}" for n in who], "other": other, "t": t}),
        rng.normal(size=60),
    )
    noise = 0.1 * rng.normal(size=900)
    assert build(X, effects[who] + t + noise).levels[0].groupings[0].columns == ()
    y = effects[who] * t + noise
    model = fitted(X[:700], y[:700])
    assert model.levels[0].groupings[0].columns == (2,)
    assert gh.evaluate(model, (X[700:], y[700:]))["rmse"].item() < 0.14


@pytest.mark.parametrize("later", [7, 7.0, "7", " 007"])
def test_a_label_of_another_type_or_spelling_is_not_silently_new(later):
    X = pd.DataFrame({"id": [f"{n % 10:03}" for n in range(40)]})
    model = build(X, np.arange(40.0), groups="id")
    with pytest.warns(UserWarning, match="taken for a new group, but the model knows '007'"):
        model.predict_f(pd.DataFrame({"id": [later]}))


def test_labels_that_from_data_never_saw_are_learnt_if_listed_and_named_if_not(clinics):
    X, Y = clinics[0]
    options = {"groups": {"patient": "year"}, "num_inducing": 8}
    model = build(X[:300], Y[:300], {"marker": lk.Gaussian(), "falls": lk.Poisson()}, **options)
    with pytest.warns(UserWarning, match="label of 'patient' that from_data did not see"):
        gh.fit(model, (X, Y), progress=False)
    X = X.astype({"patient": "category"})
    model = build(X[:300], Y[:300], {"marker": lk.Gaussian(), "falls": lk.Poisson()}, **options)
    gh.fit(model, (X, Y), progress=False)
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


def test_a_far_too_wide_prior_reaches_the_same_fit(clinics):
    """An exponential link then has vast slopes, as when a stream's new rows lie far away."""
    data, bounds = (clinics[0][0], clinics[0][1][["marker"]]), []
    for width in (1.0, 12.0):
        model = build(*data, [lk.HetGaussian()], groups="patient", num_inducing=6)
        model.kernel.W.assign(width * model.kernel.W)
        gh.fit(model, data, progress=False)
        bounds.append(float(model.elbo(data)))
    assert bounds[1] == pytest.approx(bounds[0], rel=0.02)

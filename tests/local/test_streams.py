"""Streams that keep detail and groups, as pseudo-rows."""

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

OUTPUTS = {"marker": lk.Gaussian()}


def take(data, rows):
    return tuple(part[rows] for part in data)


def nlpd(model, data):
    return -np.mean(model.predict_log_density(data))


def state(stream):
    return [variable.numpy() for variable in stream.variables]


@pytest.fixture(scope="module")
def visits(clinics):
    X, Y = clinics[0]
    return take((X, Y[["marker"]]), X["patient"] < "p040")


@pytest.fixture(scope="module")
def followed(visits):
    """Patients arrive over time, in no order of their labels."""
    batches = [
        take(visits, visits[0]["year"].between(*ends)) for ends in [(0, 0.3), (0.3, 2), (2, 4)]
    ]
    stream = gh.ContinualSVGP.from_data(
        *batches[0], OUTPUTS, groups={"patient": ["year"]}, num_inducing=6, max_groups=42
    )
    for batch in batches:
        stream.update(batch)
    return stream


@pytest.fixture
def stream(followed):
    return gpflow.utilities.deepcopy(followed)


def test_the_bound_and_the_mean_are_those_of_all_the_rows(stream, visits):
    X, Y = stream.encode(*visits)
    prior = gpflow.utilities.deepcopy(stream)
    for owner in (prior, *prior.levels):
        owner.q_mu.assign(0 * owner.q_mu)
        owner.q_sqrt.assign(np.eye(owner.q_mu.shape[0]) + 0 * owner.q_sqrt)
    mean, cov = (part.numpy() for part in prior.predict_f(X, full_cov=True))
    noise = np.mean(stream.predict_y(X)[1] - stream.predict_f(X)[1])
    exact = mean + cov[0] @ np.linalg.solve(cov[0] + noise * np.eye(len(X)), Y - mean)
    f, variance = (part.numpy() for part in stream.predict_f(X))
    assert_allclose(f, exact, atol=0.03)
    expected = -0.5 * np.sum(np.log(2 * np.pi * noise) + (np.square(Y - f) + variance) / noise)
    nothing = X[:1], np.nan * Y[:1]
    gp = stream.as_sparse_gp()
    constant = gp.site_term(gp.prior()).value(gp.q(gp.prior()))
    assert_allclose(stream.elbo(nothing) - constant, expected - stream.prior_kl(), rtol=1e-8)


def test_it_ends_near_one_fit(stream, visits, clinics):
    model = gh.HeterogeneousSVGP.from_data(
        *visits, OUTPUTS, groups={"patient": ["year"]}, num_inducing=6
    )
    gh.fit(model, visits, progress=False)
    ours, theirs = (m.group_effects("patient", {"year": 2})["marker"] for m in (stream, model))
    assert np.sqrt(np.mean(np.square(ours - theirs)["mean"])) < theirs["sd"].mean() / 2
    others = clinics[1][0], clinics[1][1][["marker"]]
    assert nlpd(stream, others) < nlpd(model, others) + 0.02


def test_a_visit_moves_that_persons_curve_and_no_other(stream, visits, tmp_path):
    grid = pd.DataFrame({"patient": ["p003", "p004", "newcomer", "stranger"], "year": 4.5})
    (mean, variance), noise = stream.predict_f(grid), stream.likelihood.outputs["marker"].variance
    predict = tf.function(stream.predict_f)
    predict(stream.encode(grid))
    stream.update((grid[::2], {"marker": [3.0, 3.0]}), filtering=True)
    gh.save(stream, tmp_path / "stream.gph")
    after = gh.load(tmp_path / "stream.gph").predict_f(grid)[0].numpy()
    kalman = mean + variance / (variance + noise) * (3.0 - mean)
    assert_allclose(after[::2], kalman[::2], atol=0.1)
    assert_allclose(after[1::2], mean[1::2], atol=1e-9)
    assert_allclose(predict(stream.encode(grid))[0], after)


def test_a_label_too_many_changes_nothing_until_there_is_room(stream):
    batch = pd.DataFrame({"patient": list("abc"), "year": 1.0}), {"marker": [1.0, 2.0, 3.0]}
    before = state(stream), stream.encode(batch[0])
    with pytest.raises(ValueError, match="43 labels of 'patient'.*room for 42"):
        stream.update(batch)
    assert_equal((state(stream), stream.encode(batch[0])), before)
    roomy = gh.ContinualSVGP.from_model(stream, max_groups=50)
    assert roomy.group_effects("patient").equals(stream.group_effects("patient"))
    with pytest.raises(ValueError, match="max_groups is 10, but there are 40"):
        gh.ContinualSVGP.from_model(stream, max_groups=10)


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
    (X, Y), outputs = land[0], {"height": lk.Gaussian(), "trees": lk.Poisson()}
    batches = [take((X, Y), (X["east"] // 3.4 == strip)) for strip in range(3)]
    stream = gh.ContinualSVGP.from_data(
        *batches[0], outputs, detail=["east", "north"], num_pseudo_rows=800
    )
    for batch in batches:
        stream.update(batch)
    kept = stream.pseudo_rows.in_use()
    assert len(kept.X) <= 800 and kept.mass.min() >= 3 and kept.mass.sum() == len(X)
    assert nlpd(stream, land[1]) < nlpd(land_model, land[1]) + 0.3
    copy = gh.ContinualSVGP.from_model(stream, num_pseudo_rows=1600)
    assert_allclose(copy.predict_f(X), stream.predict_f(X), atol=1e-9)


def over_time(half_life):
    """A wave that 20 inducing points can follow for about 150 rows."""
    t = np.arange(500.0)
    X = pd.DataFrame({"t": t, "ward": np.resize(["a", "b"], len(t))})
    Y = pd.DataFrame({"marker": np.sin(t / 8) + np.random.default_rng(0).normal(0, 0.1, len(t))})
    options = {"num_inducing": 20, "max_groups": 2, "num_pseudo_rows": 200, "half_life": half_life}
    stream = gh.ContinualSVGP.from_data(X[:50], Y[:50], OUTPUTS, groups=["ward"], **options)
    for start in range(0, len(t), 50):
        stream.update(take((X, Y), slice(start, start + 50)))
    return stream


@pytest.mark.filterwarnings("ignore:All 20 inducing")
def test_over_time_it_lets_go_of_faded_rows_that_would_pass_for_noise():
    stream = over_time(half_life=50)
    assert_allclose(stream.likelihood.outputs["marker"].variance ** 0.5, 0.1, atol=0.04)


def test_over_time_it_says_when_its_points_run_out():
    with pytest.warns(UserWarning, match="All 20 inducing points are in use"):
        over_time(half_life=None)


def growth_by_visit():
    """Thirty animals are weighed on the same ten days. Their curves bend only later on."""
    rng, day = np.random.default_rng(0), np.repeat(np.arange(10.0), 30)
    X = pd.DataFrame({"animal": np.tile([f"a{k}" for k in range(30)], 10), "day": day})
    slopes, bends = np.tile(rng.normal(size=(2, 30)), 10)
    y = day * (1 + 0.3 * slopes) + bends * np.sin(np.maximum(day - 4, 0) / 1.5)
    return X, pd.DataFrame({"marker": y + 0.1 * rng.normal(size=300)})


@pytest.mark.filterwarnings("error:.*nearly all distinct")
def test_curves_that_were_straight_at_first_can_come_to_bend():
    data, held = growth_by_visit(), np.random.default_rng(1).random(300) < 0.2
    train, options = take(data, ~held), {"groups": {"animal": ["day"]}}
    model = gh.HeterogeneousSVGP.from_data(*train, OUTPUTS, **options)
    gh.fit(model, train, progress=False)
    visits = [take(train, train[0]["day"] == day) for day in range(10)]
    stream = gh.ContinualSVGP.from_data(*visits[0], OUTPUTS, max_groups=30, **options)
    for visit in visits:
        stream.update(visit)
    assert nlpd(stream, take(data, held)) < nlpd(model, take(data, held)) + 0.15


def test_filtering_says_when_it_is_time_to_learn_again(stream, visits):
    with pytest.warns(UserWarning, match="more than doubled while filtering"):
        stream.update(tuple(pd.concat([part] * 2) for part in visits), filtering=True)


@pytest.mark.filterwarnings("error:.*more than doubled")
def test_one_visit_does_not_double_what_a_model_knew(visits):
    data = visits[0], 300 + 50 * visits[1]
    model = gh.HeterogeneousSVGP.from_data(*data, OUTPUTS, groups="patient", num_inducing=6)
    gh.fit(model, data, progress=False)
    stream = gh.ContinualSVGP.from_model(model, data, max_groups=42)
    stream.update(take(data, slice(1)), filtering=True)
    expected = [len(data[1]) + 1, data[1]["marker"].mean(), data[1]["marker"].var()]
    assert_allclose(stream.as_sparse_gp().moments()[:, 0], expected, rtol=0.25)


def test_its_module_ties_no_label_to_an_input(stream):
    module, column = gh.GPModule.from_model(stream), stream.as_sparse_gp().schema.group_positions
    points = [module.landmarks.points, *(sites.points for sites in module.sites)]
    assert not any(each[..., column].any() for each in points)

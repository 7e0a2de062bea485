"""Streams that keep detail and groups, as pseudo-rows."""

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.local.problems import (
    COHORT,
    MARKER,
    draw_growth,
    strips,
)
from tests.plain import PLAIN_STREAM
from tests.runs import reloaded, state, streamed, take
from tests.settings import eagerly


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


def test_a_visit_moves_that_persons_curve_and_no_other(stream, visits, tmp_path):
    grid = pd.DataFrame({"patient": ["p003", "p004", "newcomer", "stranger"], "year": 4.5})
    (mean, variance), noise = stream.predict_f(grid), stream.likelihood.outputs["marker"].variance
    predict = tf.function(stream.predict_f)
    predict(stream.encode(grid))
    stream.update((grid[::2], {"marker": [3.0, 3.0]}), filtering=True)
    after = reloaded(stream, tmp_path).predict_f(grid)[0].numpy()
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
@eagerly()
def test_a_models_groups_go_on(clinic_model, clinics, with_data):
    X, past = clinics[0][0], clinics[0] if with_data else None
    stream = gh.ContinualSVGP.from_model(clinic_model, past, max_groups=121)
    assert_allclose(stream.predict_f(X), clinic_model.predict_f(X), atol=0.01)
    stream.update(take(clinics[1], slice(1)), filtering=True)
    assert len(stream.group_effects("patient")) == 121
    assert_allclose(stream.predict_f(X), clinic_model.predict_f(X), atol=0.01)


@pytest.mark.filterwarnings("error:.*more than doubled")
@eagerly()
def test_one_visit_does_not_double_what_a_model_knew(clinic_model, clinics):
    stream = gh.ContinualSVGP.from_model(clinic_model, clinics[0], max_groups=120)
    stream.update(take(clinics[0], slice(1)), filtering=True)
    y = clinics[0][1]["marker"]
    expected = [len(y) + 1, y.mean(), y.var()]
    assert_allclose(stream.as_sparse_gp().moments()[:, 0], expected, rtol=0.25)


@pytest.mark.filterwarnings("ignore:.*more than doubled")
def test_detail_is_kept_in_a_bounded_size(land):
    X, y = land[1][0], land[1][1]["height"]
    options = PLAIN_STREAM | {"detail": ["east", "north"], "num_inducing": 8}
    stream = gh.ContinualSVGP.from_data(X, y, [lk.Gaussian()], num_pseudo_rows=150, **options)
    for batch in strips((X, y)):
        stream.update(batch, filtering=True)
    kept = stream.pseudo_rows.in_use()
    assert len(kept.X) <= 150 and kept.mass.min() >= 3
    assert kept.mass.sum() == len(X)
    copy = gh.ContinualSVGP.from_model(stream, num_pseudo_rows=300)
    assert_allclose(copy.predict_f(X), stream.predict_f(X), atol=1e-9)


def over_time(half_life, rows):
    """A wave that 20 inducing points can follow for about 150 rows."""
    t = np.arange(float(rows))
    X = pd.DataFrame({"t": t, "ward": np.resize(["a", "b"], len(t))})
    Y = pd.DataFrame({"marker": np.sin(t / 8) + np.random.default_rng(0).normal(0, 0.1, len(t))})
    options = {"num_inducing": 20, "max_groups": 2, "num_pseudo_rows": 200, "half_life": half_life}
    batches = [take((X, Y), t // 50 == k) for k in range(rows // 50)]
    return streamed(batches, MARKER, **PLAIN_STREAM | options | {"groups": ["ward"]})


@pytest.mark.filterwarnings("ignore:All 20 inducing")
def test_over_time_it_lets_go_of_faded_rows_that_would_pass_for_noise():
    stream = over_time(half_life=50, rows=500)
    assert_allclose(stream.likelihood.outputs["marker"].variance ** 0.5, 0.1, atol=0.04)


def test_over_time_it_says_when_its_points_run_out():
    with pytest.warns(UserWarning, match="All 20 inducing points are in use"):
        over_time(half_life=None, rows=300)


@pytest.mark.filterwarnings("error:.*nearly all distinct")
def test_curves_that_were_straight_at_first_get_another_chance_to_bend():
    """No gradient step could bring back a share so small."""
    data, _ = draw_growth()
    stream = streamed([take(data, data[0]["year"] == 0)], MARKER, **COHORT)
    share = stream.levels[0].groupings[0].curve_share
    share.assign(1e-30)
    stream.update(take(data, data[0]["year"] > 0), force=True)
    assert share.numpy() > 1e-8


def test_filtering_says_when_it_is_time_to_learn_again(stream, visits):
    with pytest.warns(UserWarning, match="grown much while filtering"):
        stream.update(tuple(pd.concat([part] * 2) for part in visits), filtering=True)


def test_its_module_ties_no_label_to_an_input(stream):
    module, column = gh.GPModule.from_model(stream), stream.as_sparse_gp().schema.group_positions
    points = [module.landmarks.points, *(sites.points for sites in module.sites)]
    assert not any(each[..., column].any() for each in points)

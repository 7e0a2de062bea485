"""Steps, bursts, bad last values and growth under a log link."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.initialise.record import Record
from gpflow_hetero.initialise.shocks import find_shocks
from gpflow_hetero.kernels import Shocks
from gpflow_hetero.kernels.shocks import Shock
from tests.fitting import fitted
from tests.forecasts.problems import error, record, week

K = np.arange(300.0)


def shocks_of(y, step=1.0):
    return find_shocks(Record(step * np.arange(len(y)), y), [7.0, 365.25])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (10.0 * (K >= 250), (-np.inf, 250, -10)),
        (-20.0 * (abs(K - 102) < 3), (100, 105, -20)),
        (20.0 * (abs(K - 119.5) < 20), (100, 140, 20)),
        (-40.0 * (K == 299), (299, np.inf, -40)),
    ],
)
def test_each_kind_is_found_where_it_is(change, expected):
    (found,) = shocks_of(record(week(300) + 0.05 * K + change)["y"].to_numpy())
    assert found[:2] == expected[:2]
    assert found.size == pytest.approx(expected[2], rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_noise_walks_curves_and_rare_sales_have_none(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=300)
    for y in (noise, noise.cumsum(), noise + np.exp(K / 100), rng.poisson(0.1, 300) * 1.0):
        assert shocks_of(y) == []


def test_what_comes_every_year_is_left_to_the_season():
    days = np.arange(1100)
    assert shocks_of(record(30.0 * (abs(days % 365 - 200) < 10))["y"].to_numpy()) == []


def test_a_step_among_quarters_shows_though_the_slope_has_changed():
    k = np.arange(200)
    y = record(200 * np.tanh(k / 50) + 10 * (k % 4) + 40 * (k >= 184))["y"].to_numpy()
    assert [shock[:2] for shock in shocks_of(y, 91.3125)] == [(-np.inf, 184 * 91.3125)]


def test_the_covariance_is_that_of_a_level_before_a_step_and_a_walk_within_a_burst():
    X = pd.DataFrame({"t": np.arange(12.0)})
    term = Shocks("t", [Shock(-np.inf, 4.0, 2.0), Shock(6.0, 10.0, 3.0)])
    plan = gh.plan(X, np.sin(X.to_numpy()), trend="t", detail=False).adding(term)
    kernel, t = gh.HeterogeneousSVGP.from_plan(plan).kernel.kernels[0], X.to_numpy()
    kernel.weights.assign(np.append(np.full(len(kernel.terms) - 1, 1e-12), 1.0))
    before, during = 2.0 * (t < 4), 3.0 * ((t >= 6) & (t < 10))
    expected = before * before.T + during * during.T * np.exp(-abs(t - t.T) / 4)
    assert_allclose(kernel(t) / kernel.variance, expected, atol=1e-6)
    assert_allclose(kernel(t, full_cov=False) / kernel.variance, np.diag(expected), atol=1e-6)


@pytest.fixture(scope="module")
def troubled():
    """A burst, a step 50 days before the end, and a last day that is only part filled."""
    table = record(week(330) + 20 * (np.arange(330) >= 250))
    table.loc[100:119, "y"] += 60
    table.loc[299, "y"] = 5.0
    return table[:300], table[300:]


@pytest.fixture(scope="module")
def model(troubled):
    return fitted(troubled[0][["date"]], troubled[0][["y"]], [lk.Gaussian()])


def test_none_of_them_moves_or_widens_the_forecast(troubled, model, tmp_path):
    assert error(model, troubled[1]) < 0.6
    assert model.predict_outputs(troubled[1])["y"].stddev().max() < 1.4
    words = " ".join(str(model.summary()).split())
    assert "a burst from 2021-04-14 until 2021-05-04 and a step at 2021-09-11" in words
    gh.save(model, tmp_path / "model")
    assert error(gh.load(tmp_path / "model"), troubled[1]) == error(model, troubled[1])


@pytest.mark.parametrize("mean, odd", [(8, 45), (8, 32), (200, 20)])
def test_a_far_last_count_does_not_move_a_steady_forecast(mean, odd, rng):
    table = record(np.full(60, mean), step="MS").assign(y=rng.poisson(mean, 60))
    table.loc[47, "y"] = odd
    model = fitted(table[["date"]][:48], table[["y"]][:48], [lk.NegativeBinomial()])
    assert [cell[0] for cell in model.summary().discounted.to_numpy()] == [47]
    assert error(model, table[48:]) < 0.4 * mean**0.5


def test_the_step_is_drawn_sharp_in_the_level(model):
    level = gh.plotting.plot_components(model)[1].lines[0].get_ydata()
    assert np.diff(level[-len(level) // 3 :]).max() == pytest.approx(20, abs=1.5)


def test_a_module_names_no_shock(model):
    kernel = gh.GPModule.from_model(model).kernel.kernels[0]
    assert [term.events for term in kernel.terms if isinstance(term, Shocks)] == [[]]


def test_a_stream_finds_a_step_that_comes_later(troubled):
    past, future = troubled[0][120:299], troubled[1]
    stream = gh.ContinualSVGP.from_data(past[["date"]][:100], past[["y"]][:100], [lk.Gaussian()])
    for batch in (past[:100], past[100:]):
        stream.update((batch, batch))
    assert error(stream, future) < 0.8


def test_counts_that_grow_by_one_a_day_do_not_explode(rng):
    table = record(np.arange(1.0, 241.0))
    table["y"] = rng.poisson(table["f"])
    model = fitted(table[["date"]][:60], table[["y"]][:60])
    assert 50 < model.predict_outputs(table[-1:])["y"].quantile(0.5) < 500


@pytest.mark.parametrize("age", [3, 7, 8, 10, 14])
def test_a_late_step_is_one_step(age):
    found = shocks_of(record(week(300) - 40 * (300 - age <= K))["y"].to_numpy())
    assert [shock[:2] for shock in found] == [(-np.inf, 300 - age)]


def test_a_closure_in_every_winter_is_a_season():
    months = record(np.zeros(780))["date"].dt.month
    assert shocks_of(record(50.0 * months.between(4, 10).to_numpy())["y"].to_numpy()) == []


def test_a_step_of_a_few_days_draws_a_warning():
    table = record(week(300) - 30 * (K >= 297))
    with pytest.warns(gh.DataWarning, match="last 3 values of 'date', from 2021-10-28"):
        gh.plan(table[["date"]], table[["y"]])


def test_only_a_trend_under_a_log_link_levels_off(rng):
    table = record(50 + K).assign(yes=rng.random(300) < 0.5, flat=rng.poisson(3, 300))
    table["growing"] = rng.poisson(1 + K / 10)
    for other, expected in ("yes", False), ("flat", False), ("growing", True):
        assert gh.plan(table[["date"]], table[["y", other]]).axes[0].damped == expected

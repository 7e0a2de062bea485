"""What `plan` chooses, and what `from_plan` makes of it. Nothing here is fitted."""

import dataclasses

import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import kernels
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.initialise.table import read_table
from tests.plain import PLAIN

build = gh.HeterogeneousSVGP.from_plan


@pytest.fixture(scope="module")
def sales():
    """A trend, a week and sixty shops."""
    rng, t = np.random.default_rng(0), np.arange(360)
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=360), "price": rng.random(360)})
    X["shop"] = [f"shop {k}" for k in rng.permutation(t % 60)]
    y = 0.1 * t + 5 * np.sin(2 * np.pi * t / 7) + 0.5 * rng.normal(size=360) - 20
    return X, pd.DataFrame({"sales": y})


def choices(plan):
    return {
        "terms": list(map(repr, plan.terms)),
        "levels": [level.titles(plan.table.schema.names) for level in plan.levels],
        "varying_noise": "noise may vary" in str(plan),
        "exact": plan.exact,
        "independent": plan.independent,
        "num_inducing": plan.num_inducing,
    }


@pytest.fixture(scope="module")
def default(sales):
    return gh.plan(*sales)


def test_a_plan_says_what_it_has_found(default):
    assert str(default).splitlines() == [
        "A plan for sales (Gaussian).",
        f"It has 1 latent GP on up to {default.num_inducing} inducing points, with exact cells.",
        "Its kernel has a smooth term, a linear term, a trend in day, a weekly season in day, "
        "an additive term, a rough term and seasons that drift.",
        "Its local latents are for 60 groups of shop.",
        "Its noise may vary between rows.",
    ]


def test_the_summary_prints_the_plan(default):
    assert build(default).summary().notes[2:] == str(default).splitlines()[1:-1]


@pytest.mark.parametrize(
    ("argument", "changes"),
    [
        ({"num_inducing": 200}, {"num_inducing": 200}),
        ({"outputs": [lk.Gaussian()]}, {}),
        ({"independent": True}, {"independent": True}),
        ({"varying_noise": False}, {"varying_noise": False}),
    ],
)
def test_an_argument_changes_only_what_it_names(sales, default, argument, changes):
    assert choices(gh.plan(*sales, **argument)) == choices(default) | changes


@pytest.mark.parametrize(
    "kernel", [gpflow.kernels.Matern52, [gpflow.kernels.RBF(active_dims=[0, 1])]]
)
def test_a_kernel_replaces_only_the_kernel(sales, kernel):
    plan = choices(gh.plan(*sales, kernels=kernel))
    assert (plan["terms"], plan["varying_noise"]) == ([], True)
    # With no term for it, the week shows as detail.
    assert plan["levels"][:2] == [["60 groups of shop"], ["detail in day"]]


def test_a_column_that_the_callers_kernel_reads_is_not_made_a_group(sales):
    kernel = gpflow.kernels.RBF(active_dims=[0]) * gpflow.kernels.Coregion(60, 1, active_dims=[2])
    assert not gh.plan(*sales, kernels=[kernel], detail=False).levels
    with pytest.warns(gh.UsageWarning, match="read the group 'shop'"):
        gh.plan(*sales, kernels=[kernel], detail=False, groups="shop")


def test_a_stream_keeps_its_season_when_its_size_is_named(sales):
    X, Y = sales
    stream = gh.ContinualSVGP.from_data(X[["day"]], Y, num_inducing=20, num_site_points=5)
    assert "Season(0, 7)" in map(repr, stream.kernel.kernels[0].terms)


def test_a_plan_for_a_stream_has_room_for_what_its_first_rows_do_not_show(sales):
    X, Y = sales[0][["day"]][:10], sales[1][:10]
    plan = gh.plan(X, Y, [lk.Gaussian()], stream=True, detail=False)
    assert (plan.num_inducing, plan.axes[0].periods) == (100 + 2 * 32, (7.0, 365.25))
    assert gh.ContinualSVGP.from_plan(plan, num_site_points=5).q_mu.shape == (164, 1)
    with pytest.raises(ValueError, match="stream=True"):
        gh.ContinualSVGP.from_plan(gh.plan(X, Y))


def test_too_few_points_for_a_trend_draw_a_warning(sales):
    with pytest.warns(gh.FitWarning, match="10 inducing points are too few .* about 320"):
        gh.plan(sales[0][["day"]], sales[1], num_inducing=10, detail=False)


def test_the_plain_model_has_nothing_but_its_kernel(sales):
    model = gh.HeterogeneousSVGP.from_data(sales[0][["day", "price"]], sales[1], **PLAIN)
    assert list(map(type, model.kernel.kernels)) == [gpflow.kernels.Matern32]
    assert not model.levels


def test_a_plan_always_builds_the_same_model_and_shares_nothing_with_it(sales, default):
    models = build(default), build(default), gh.HeterogeneousSVGP.from_data(*sales)
    first, *others = ([variable.numpy() for variable in model.variables] for model in models)
    for other in others:
        for pair in zip(first, other, strict=True):
            assert_array_equal(*pair)
    assert not {v.ref() for v in models[0].variables} & {v.ref() for v in models[1].variables}


def test_a_hand_written_plan_is_built_as_it_stands(sales):
    X, Y = sales[0][["day", "price"]], sales[1]
    plan = gh.Plan(
        read_table(X, Y, [lk.StudentT()]),
        num_latent_gps=2,
        num_inducing=7,
        terms=[kernels.Slope("price"), kernels.Season("day", 30)],
        axes=[kernels.TimeAxis(0, trend=False, periods=[30], dated=True)],
    )
    model = build(plan)
    assert model.q_mu.shape == (7, 2)
    # A month apart, the season is nearly the same, and the slope is a product of standard prices.
    rows = np.array([[19_000.0, 0.2], [19_030.0, 0.9], [19_015.0, 0.9]])
    kernel, z = model.kernel.kernels[0], (rows[:, 1] - X["price"].mean()) / X["price"].std(ddof=0)
    season = (kernel(rows).numpy() - np.outer(z, z) / 3) * 3 / 2
    assert np.diag(season) == pytest.approx(1.0)
    assert season[0, 1] > 0.9 > 0.2 > season[0, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"terms": [kernels.Slope("shop")]}, "names 'shop', but the kernel's inputs are"),
        ({"terms": [kernels.Season("day", 30)]}, "No input has a period of 30"),
        ({"terms": [kernels.Slope(0)]}, "names 0"),
        ({"num_inducing": 0}, "num_inducing must be a positive"),
        ({"num_latent_gps": 2, "independent": True}, "a latent for each of its 1 functions"),
        ({"terms": []}, "either terms"),
        ({"kernels": gpflow.kernels.Matern32}, "cannot go with kernels="),
    ],
)
def test_a_plan_that_cannot_be_built_says_why(default, change, message):
    with pytest.raises(ValueError, match=message):
        build(dataclasses.replace(default, **change))


def test_a_kernel_class_must_suit_the_inputs(sales):
    with pytest.raises(ValueError, match="'shop' holds labels"):
        gh.HeterogeneousSVGP.from_data(*sales, **PLAIN | {"kernels": gpflow.kernels.RBF})
    with pytest.raises(TypeError, match="stationary class"):
        gh.plan(*sales, kernels=kernels.TableKernel)
    with pytest.raises(TypeError, match="'is_pilot' is not one"):
        gh.plan(*sales, is_pilot=True)

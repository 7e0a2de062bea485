"""Which tables get exact cells, and which get levels of detail."""

import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh


def rippled(rng, rows):
    X = pd.DataFrame(rng.uniform(0, 1, (rows, 3)), columns=["east", "north", "age"])
    return X, np.sin(60 * X["east"]) * np.sin(60 * X["north"]) + rng.normal(0, 0.1, rows)


@pytest.mark.parametrize(
    ("rows", "inputs", "exact"),
    [
        (4000, ["east", "north"], False),
        (4000, ["east", "north", "age", "size"], True),
        (1000, ["east", "north"], True),
    ],
)
def test_only_a_large_map_gets_levels(rows, inputs, exact, rng):
    X, y = rippled(rng, rows)
    plan = gh.plan(X.assign(size=rng.normal(size=rows))[inputs], y)
    assert plan.exact == exact and bool(plan.levels) != exact


def test_a_day_and_an_hour_make_one_series_beside_other_inputs(rng):
    steps = np.arange(200 * 24)
    X = pd.DataFrame({"day": steps // 24, "hour": steps % 24, "wind": rng.normal(size=len(steps))})
    y = np.convolve(rng.normal(size=len(steps)), np.hanning(12), "same")
    plan = gh.plan(X, y + rng.normal(0, 0.2, len(y)))
    assert not plan.exact and plan.levels[0].detail_columns == (0, 1)


@pytest.mark.parametrize(("groups", "exact"), [({"id": []}, True), ({"id": ["age"]}, False)])
def test_groups_keep_exact_cells_unless_they_have_curves(groups, exact, rng):
    X, y = rippled(rng, 120)
    assert gh.plan(X[["age"]].assign(id=np.arange(120) // 4), y, groups=groups).exact == exact

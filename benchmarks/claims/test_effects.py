"""How well the intervals of effects cover the truth."""

import numpy as np

import gpflow_hetero as gh
from tests.fitting import fitted


def test_a_faint_bend_is_not_shrunk_to_a_confident_line():
    values, held = np.array([-1.5, -0.75, 0.75, 1.5]), []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 4))
        model = fitted(X, rng.normal(0.2 * np.sin(2 * X[:, 0]), 0.7))
        found = gh.effect(model, X, 0, values=values, reference=0.0)["y0"].loc[values]
        true = 0.2 * np.sin(2 * values)
        held += list((found["lower"] <= true) & (true <= found["upper"]))
    assert np.mean(held) >= 0.8

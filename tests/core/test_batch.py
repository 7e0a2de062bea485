"""A row of weight w counts as w copies of it, in every way that the bound is climbed."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.batch import Batch
from gpflow_hetero.core.compiled import Compiler
from gpflow_hetero.optimise.objectives import NaturalObjective
from gpflow_hetero.optimise.passes import Passes
from gpflow_hetero.sites.from_rows import row_sites


def on_all(objective, frame, start, batch):
    return objective.on_all(frame, start, batch.tensors())


def on_a_minibatch(objective, frame, start, batch):
    weight, size = tf.constant([3.0, 0.3], tf.float64)
    return objective.on_batch(frame, start, weight, size, batch.tensors())


def in_passes(objective, frame, start, batch):
    passes = Passes(objective, Compiler(objective.gp), frame, batch)
    moved = passes.next(passes.first(start), start.theta, 0.8)
    return moved.evaluation, moved.iterate.q


def problem(groups):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 5, 30), "shop": rng.choice(list("abc"), 30)})
    Y = np.column_stack([np.sin(X["x"]) + 0.3 * rng.normal(size=30), rng.poisson(2, 30)])
    outputs = [lk.Gaussian(), lk.Poisson()]
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs, num_inducing=5, groups=groups)
    return model.as_sparse_gp(), *model.encode(X, Y), rng.integers(0, 4, 30)


@pytest.mark.parametrize(
    ("evaluate", "groups"),
    [(on_all, False), (on_a_minibatch, False), (on_a_minibatch, "shop"), (in_passes, "shop")],
)
def test_a_weight_counts_as_copies(evaluate, groups, eager):
    gp, X, Y, weights = problem(groups)
    objective, copies = NaturalObjective(gp), np.repeat(np.arange(len(X)), weights)
    found, expected = (
        tf.nest.flatten(evaluate(objective, *objective.start(X, Y, 1.0), batch))
        for batch in (Batch.of(X, Y, weights), Batch.of(X[copies], Y[copies]))
    )
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, rtol=1e-6, atol=1e-7)


def test_a_weight_tempers_a_rows_site():
    gp, X, Y, weights = problem(False)
    weighted, plain = (row_sites(gp, Batch.of(X, Y, w).tensors())[1] for w in (weights, 1.0))
    assert_allclose(np.ravel(weighted.slope), weights * np.ravel(plain.slope))
    assert_allclose(np.ravel(weighted.precision), weights * np.ravel(plain.precision))

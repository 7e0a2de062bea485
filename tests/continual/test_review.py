"""A stream undoes what misleading early batches did, from a sketch of its rows."""

import numpy as np
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.continual.problems import GAUSSIAN, SMALL, cut, gap, grades, wave
from tests.runs import streamed, take


def test_classes_that_come_one_at_a_time():
    x, y = grades(300, 0)
    batches = [take((x, y), y == k) for k in (2, 1, 0)]
    assert gap(batches, [lk.Ordinal(3)], grades(1000, 1), num_inducing=6) < 0.03


def test_a_student_scale_recovers_from_a_start_of_three_rows():
    X, y = take(wave(200), np.random.default_rng(0).permutation(200))
    stream = streamed(cut((X, 1e4 * y), [*range(3, 30), 64, 100, 150]), [lk.StudentT()], **SMALL)
    assert stream.likelihood.outputs["y0"].scale.numpy() == pytest.approx(0.3e4 * 0.85, rel=0.25)


def test_an_input_that_seemed_not_to_matter_gets_another_chance():
    def rows(count, seed, effect):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 3, (count, 2))
        return X, np.sin(2 * X[:, :1]) + effect * X[:, 1:] + 0.2 * rng.normal(size=(count, 1))

    stream = streamed([rows(30, 0, effect=0.0)], GAUSSIAN, **SMALL)
    lengthscales = stream.kernel.kernels[0].lengthscales
    lengthscales.assign([lengthscales[0], 1e6])
    stream.update(rows(300, 1, effect=0.5))
    assert gh.evaluate(stream, rows(300, 2, effect=0.5))["rmse"].item() < 0.25


def test_a_likelihood_proposed_from_a_few_zeros_warns():
    with pytest.warns(UserWarning, match="'y0'.*outputs="):
        gh.ContinualSVGP.from_data([1, 2, 3], [0, 0, 0], **SMALL)


def test_a_proposal_that_later_rows_outgrow_is_questioned():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 4, 300))
    y = np.exp(x + 0.1 * rng.normal(size=300))
    stream = gh.ContinualSVGP.from_data(x[:30], y[:30], **SMALL)
    with pytest.warns(UserWarning, match="got a Gaussian.*long right tail"):
        stream.update((x, y), max_steps=2)

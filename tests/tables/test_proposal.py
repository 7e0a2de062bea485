import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.initialise.proposal import propose_likelihoods

N = 1000
CASES = {
    "bools with gaps": (lambda r: [True, None, False], lk.Bernoulli),
    "zeros and ones": (lambda r: [0, 1, np.nan], lk.Bernoulli),
    "two labels": (lambda r: ["yes", "no", None], lk.Bernoulli),
    "text": (lambda r: ["sun", "fog", "rain"], lk.Categorical),
    "unused levels": (lambda r: pd.Categorical([5, 7], [5, 7, 9]), lk.Categorical),
    "bins": (lambda r: pd.qcut(r.normal(size=N), 4), lk.Ordinal),
    "counts": (lambda r: r.poisson(3, N), lk.NegativeBinomial),
    "counts with gaps": (lambda r: [*r.geometric(0.01, N), np.nan], lk.NegativeBinomial),
    "whole prices": (lambda r: r.lognormal(12, 0.6, N).round(), lk.LogNormal),
    "waiting times": (lambda r: r.gamma(1.5, size=N), lk.Gamma),
    "years": (lambda r: r.integers(1950, 2020, N), lk.Gaussian),
    "ratings": (lambda r: r.integers(1, 6, N), lk.Gaussian),
    "heights": (lambda r: r.normal(170, 10, N), lk.Gaussian),
    "fractions": (lambda r: r.uniform(size=N), lk.Gaussian),
    "rain with dry days": (
        lambda r: r.exponential(size=N).round(1) * r.integers(0, 2, N),
        lk.Hurdle,
    ),
    "whole claims": (lambda r: r.lognormal(7, 1, N).round() * (r.random(N) < 0.1), lk.Hurdle),
    "counts with many zeros": (
        lambda r: r.poisson(9, N) * r.integers(0, 2, N),
        lk.NegativeBinomial,
    ),
    "hours worked": (lambda r: [12, *r.poisson(900, N) * r.integers(0, 2, N)], lk.ZeroInflated),
    "zeros from rounding": (lambda r: r.exponential(size=N).round(1), lk.Gaussian),
    "one zero": (lambda r: [0, *r.uniform(size=N)], lk.Gaussian),
    "rain that could be zero": (lambda r: r.exponential(size=N).round(1) + 0.1, lk.Gaussian),
    "skewed far from zero": (lambda r: 1000 + r.exponential(size=N), lk.Gaussian),
    "too few to tell": (lambda r: [1.1, 1.2, 9.5], lk.Gaussian),
    "constant": (lambda r: [0, 0, 0], lk.Gaussian),
}


@pytest.mark.parametrize(("draw", "family"), CASES.values(), ids=CASES)
def test_the_proposal_suits_and_accepts_the_column(draw, family):
    column = pd.Series(draw(np.random.default_rng(0)))
    likelihood = propose_likelihoods({"y": column})["y"]
    assert type(likelihood) is family
    y = likelihood.encode(column)
    likelihood.check(np.zeros((len(y), 1)), y)
    assert_array_equal(np.isnan(y), column.isna())


def test_ordered_labels_keep_their_order():
    column = pd.Series(pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True))
    assert_array_equal(propose_likelihoods({"y": column})["y"].encode(column), [2, 0])


def test_the_choice_is_logged(caplog):
    with caplog.at_level(logging.INFO, "gpflow_hetero"):
        propose_likelihoods({"old": pd.Series([True])})
    assert "'old' gets Bernoulli" in caplog.text


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "has no rows"),
        ([None, None], "is never observed"),
        (["1.5", "2.5", "3.5"], "is text that looks like numbers"),
        (["sun", "sun"], "has only the label 'sun'"),
        ([f"customer {n}" for n in range(99)], "has 99 different texts"),
        (pd.date_range("2020", periods=2), "holds datetime values"),
    ],
)
def test_columns_without_a_sound_choice_are_refused(values, message):
    with pytest.raises(ValueError, match=f"Output 'y' {message}"):
        propose_likelihoods({"y": pd.Series(values)})

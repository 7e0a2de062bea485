"""Labels, columns of X, starting values and bad input."""

from decimal import Decimal

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow_probability as tfp
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_hetero import likelihoods as lk

NAN = np.nan
X = np.array([[2.0, 1.0], [3.0, 0.0], [2.5, 4.0]])


def category(values, levels, ordered=False):
    return pd.Series(pd.Categorical(values, levels, ordered=ordered))


@pytest.mark.parametrize(
    ("likelihood", "series", "labels", "codes"),
    [
        (lk.Gaussian(), pd.Series([1, None], dtype="Int64"), None, [1, NAN]),
        (lk.Gaussian(), pd.Series([Decimal("1.5"), None, 2]), None, [1.5, NAN, 2]),
        (lk.Poisson(), category([3, None], [3, 5]), None, [3, NAN]),
        (lk.Bernoulli(), pd.Series([True, None, False], dtype="boolean"), None, [1, NAN, 0]),
        (lk.Bernoulli(), pd.Series([True, None]), None, [1, NAN]),
        (lk.Bernoulli(), pd.Series(["yes", None, "No"]), ("No", "yes"), [1, NAN, 0]),
        (lk.Bernoulli(), pd.Series(["yes"]), ("<unseen 1>", "yes"), [1]),
        (lk.Bernoulli([1, -1]), pd.Series([-1, 1]), (1, -1), [-1, 1]),
        (lk.Categorical(3), category(["b"], ["c", "b", "a"]), ("c", "b", "a"), [1]),
        (lk.Categorical(2), category(["a", "c"], ["a", "b", "c"]), ("a", "c"), [0, 1]),
        (lk.Categorical(3), category([2, 0], [0, 2]), None, [2, 0]),
        (lk.Categorical(2), category([7, 5], [7, 5]), (5, 7), [7, 5]),
        (lk.Ordinal(2), category(["hi"], ["lo", "hi"], ordered=True), ("lo", "hi"), [1]),
        (lk.Ordinal([1, 2, "3+"]), pd.Series([2, "3+", 1]), (1, 2, "3+"), [1, 2, 0]),
    ],
)
def test_encoding(likelihood, series, labels, codes):
    likelihood.adopt_labels(series)
    assert likelihood.labels == labels
    encoded = likelihood.encode(series)
    assert_array_equal(encoded, codes)
    assert_array_equal(likelihood.encode(pd.Series(encoded)), codes)
    likelihood.check(X[: len(series)], encoded)
    decoded = pd.Series(likelihood.decode(encoded))
    assert decoded.isna().tolist() == series.isna().tolist()
    assert decoded.dropna().tolist() == series.dropna().tolist()


@pytest.mark.parametrize(
    ("likelihood", "values", "message"),
    [
        (lk.Gaussian(), [1.0, "n/a"], "row 1 has the value 'n/a'.*to_numeric"),
        (lk.Gaussian(), pd.to_datetime(["2020-01-01"]), "row 0 .*a number was expected"),
        (lk.Categorical(["a", "b"]), ["a", None, "c"], r"row 2 has the value 'c'.*\['a', 'b'\]"),
        (lk.Categorical([5, 7]), pd.Series([5, 1], ["x", "y"]), r"row 1 \(index y\)"),
        (lk.Bernoulli(), ["a", "b", "a", "c"], r"row 3 .*Categorical\(3\)"),
        (lk.Ordinal(2), ["low", "high"], "order .* is not known"),
        (lk.Ordinal(2), category(["a"], ["a", "b"]), "order .* is not known"),
    ],
)
def test_bad_labels(likelihood, values, message):
    with pytest.raises(ValueError, match=message):
        likelihood.adopt_labels(pd.Series(values))
        likelihood.encode(pd.Series(values))


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        (lk.Gaussian(), [NAN, np.inf, 0], "row 1 has the value inf.*NaN"),
        (lk.Exponential(), [0, NAN, -1], "row 2 has the value -1"),
        (lk.Gamma(), [1, 0, 0], "row 1 has the value 0.*positive"),
        (lk.LogNormal(), [1, 0, 0], "row 1 has the value 0.*positive"),
        (lk.Beta(), [0.5, 1, 0], "row 1 has the value 1.*strictly"),
        (lk.Poisson(), [1, 2.5, -1], "row 1 has the value 2.5.*whole"),
        (lk.Poisson(lk.Column(1)), [1, 0, 1], "row 1 has the exposure 0"),
        (lk.Poisson(lk.Column(2)), [1, 0, 1], "X has 2 columns"),
        (lk.Poisson("hours"), [1, 0, 1], "bind_inputs"),
        (lk.Binomial(lk.Column(0)), [2, 4, NAN], "row 1 has the value 4.*its 3 trials"),
        (lk.Binomial(lk.Column(0)), [2, 3, 1], "row 2 has the number of trials 2.5"),
        (lk.Bernoulli(), [0, 1, 2], "row 2 has the value 2.*one of 0, 1"),
        (lk.Ordinal([1, 2, 3]), [1, 0, 2], "row 1 has the value 0.*one of 1, 2, 3"),
        (lk.FromDistribution(tfp.distributions.Chi2, df="exp"), [1, -1, 1], "row 1 .*0 and inf"),
    ],
)
def test_values_outside_the_support(likelihood, y, message):
    with pytest.raises(ValueError, match=message):
        likelihood.check(X, np.array(y))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lk.Gaussian(0.0), "variance must be positive"),
        (lambda: lk.Poisson(-1), "exposure must be a positive number"),
        (lambda: lk.Poisson(np.ones(3)), "column of X"),
        (lambda: lk.Binomial(2.5), "whole number"),
        (lambda: lk.Column("hours"), "position"),
        (lambda: lk.Categorical(1), "at least two"),
        (lambda: lk.Categorical(["a", "a"]), "distinct"),
        (lambda: lk.Ordinal({"a", "b"}), "list of labels"),
        (lambda: lk.Bernoulli(["a", "b", "c"]), "two labels"),
        (lambda: lk.FromDistribution(tfp.distributions.Chi2, df=2), "must be a link"),
        (lambda: lk.FromDistribution(tfp.distributions.Chi2, df="log"), "not a link"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_column_names_are_bound_and_can_be_bound_again():
    likelihood = lk.Poisson("hours")
    likelihood.bind_inputs(["age", "hours"])
    assert likelihood.input_columns == (1,)
    likelihood.bind_inputs(["hours", "age"])
    assert likelihood.input_columns == (0,)
    assert lk.Poisson(1).input_columns == ()
    with pytest.raises(ValueError, match="'hours' is not a column of X"):
        likelihood.bind_inputs(["age"])


def test_adapt_leaves_chosen_values_alone():
    y = np.array([10.0, 30.0, NAN])
    free, given, assigned, frozen = lk.Gaussian(), lk.Gaussian(1.0), lk.Gaussian(), lk.Gaussian()
    assigned.variance.assign(0.3)
    gpflow.set_trainable(frozen, False)
    variables = free.variables
    for likelihood in (free, given, assigned, frozen):
        likelihood.adapt(X, y)
    assert_allclose([k.variance.numpy() for k in (free, given, assigned, frozen)], [25, 1, 0.3, 1])
    assert_allclose([k.floor.numpy() for k in (free, given, frozen)], [1e-4, 1e-6, 0])
    assert all(a is b for a, b in zip(variables, free.variables, strict=True))


def test_an_adapted_ordinal_starts_at_the_class_frequencies():
    likelihood, y = lk.Ordinal(4), np.repeat([0.0, 1, 3], [700, 200, 100])
    likelihood.adapt(np.ones((1000, 1)), y)
    location, _ = likelihood.function_start(np.ones((1000, 1)), y)
    predictive = lk.Predictive(likelihood, [[1]], [location], [[[0]]])
    assert_allclose(predictive.probabilities(), [[0.7, 0.2, 0, 0.1]], atol=2e-3)

"""What a module holds, and what an ensemble says about modules that do not fit."""

import dataclasses
import datetime

import gpflow
import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.ensemble.problems import SMALL, exact, region
from tests.fitting import fitted
from tests.plain import PLAIN

pytestmark = pytest.mark.usefixtures("unchecked_shapes")
from_model = gh.GPModule.from_model


def pretend(likelihood, columns=("x",), name="y"):
    """A model of the given kind, with a q that looks fitted."""
    X = pd.DataFrame({column: np.arange(9.0) for column in columns})
    y = pd.Series([(likelihood.labels or [1])[-1]] * 9, name=name)
    model = gh.HeterogeneousSVGP.from_data(X, y, [likelihood], num_inducing=3, **PLAIN)
    model.q_sqrt.assign(0.5 * model.q_sqrt)
    model.q_mu.assign(model.q_mu + 0.1)
    return model


def test_a_modules_size_does_not_grow_with_the_rows():
    sizes = [
        sum(array.size for sites in from_model(exact(region(0, 2, rows))).sites for array in sites)
        for rows in (500, 5000)
    ]
    assert sizes[0] == sizes[1] < 500


def test_later_changes_to_the_model_do_not_reach_the_module():
    model = exact(region(0, 2))
    module = from_model(model)
    before = gh.EnsembleSVGP([module], num_inducing=8).predict_y([0.5, 1.5])
    for parameter in model.trainable_parameters:
        parameter.assign(3 * parameter)
    after = gh.EnsembleSVGP([module], num_inducing=8).predict_y([0.5, 1.5])
    np.testing.assert_array_equal(after, before)
    assert module.kernel.variance.numpy() == pytest.approx(4.0)


def test_a_gpr_is_compressed():
    gpr = gpflow.models.GPR(region(0, 2), gpflow.kernels.Matern32(), noise_variance=0.1)
    assert from_model(gpr, min_rows=1).sites[0].points.shape == (1, 30, 1)
    for sites in ("recovered", "plain"):
        assert 6 <= from_model(gpr, sites=sites).sites[0].points.shape[1] <= 60 / 5


def test_an_unconverged_q_warns_and_keeps_its_mean():
    Z = np.arange(3.0)[:, None]
    root, kernel = np.diag([0.3, 2.0, 0.5])[None], gpflow.kernels.Matern32()
    model = gpflow.models.SVGP(kernel, lk.Gaussian(), Z, q_mu=Z + 1, q_sqrt=root)
    zero = gpflow.functions.Zero()
    with pytest.warns(UserWarning, match="4.0 times"):
        module = from_model(model, sites="plain", min_rows=1)
    ensemble = gh.EnsembleSVGP([module], kernels=[kernel], inducing_points=Z, mean_function=zero)
    ensemble.kernel.W.assign([[1.0]])
    gpflow.set_trainable([ensemble.kernel, ensemble.inducing_variable], False)
    gh.fit(ensemble, progress=False)
    np.testing.assert_allclose(ensemble.predict_f(Z)[0], model.predict_f(Z)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((lk.Gaussian(),), (lk.Gaussian(), ["x", "z"]), "Module 1 has the inputs.*'z'"),
        ((lk.Gaussian(),), (lk.Gamma(),), "Module 1 models 'y' as Gamma"),
        ((lk.Gaussian(),), (lk.LogNormal(),), "as LogNormal .* as Gaussian.* its logarithm"),
        ((lk.Bernoulli(["no", "yes"]),), (lk.Bernoulli(["N", "Y"]),), "Module 1 has the classes"),
        ((lk.Bernoulli(["no", "yes"]),), (lk.Bernoulli(["no", "Yes"]),), "differ only in case"),
        ((lk.Ordinal(list("abd")),), (lk.Ordinal(list("acd")),), "Module 1 .* order is unclear"),
    ],
)
def test_modules_that_do_not_fit_together_are_named(first, second, message):
    with pytest.raises(ValueError, match=message):
        gh.EnsembleSVGP([pretend(*first), pretend(*second)])


def test_an_unnamed_output_among_several_names_is_ambiguous():
    named = [pretend(lk.Gaussian(), name=name) for name in "ab"]
    with pytest.raises(ValueError, match="Module 2 has 1 unnamed.*output_names"):
        gh.EnsembleSVGP([*named, exact(region(0, 2))])


def test_nan_is_named_in_a_model_and_in_a_module():
    good, broken = pretend(lk.Gaussian()), pretend(lk.Gaussian())
    broken.q_mu.unconstrained_variable.assign(np.full((3, 1), np.nan))
    with pytest.raises(ValueError, match="Module 'lab b'.*NaN"):
        gh.EnsembleSVGP({"lab a": good, "lab b": broken})
    with pytest.raises(ValueError, match="Module 1 holds NaN"):
        gh.EnsembleSVGP([good, dataclasses.replace(from_model(good), log_normaliser=np.nan)])


def test_other_things_are_refused():
    with pytest.raises(ValueError, match="no modules"):
        gh.EnsembleSVGP([])
    with pytest.raises(TypeError, match="Module 0.*not from a str"):
        gh.EnsembleSVGP(["model.gp"])
    with pytest.raises(ValueError, match="'t' is not an input"):
        from_model(pretend(lk.Gaussian())).shifted({"t": 1})


def test_repeated_and_contradictory_modules_are_named():
    X, y = region(0, 2)
    model = exact((X, y))
    with pytest.warns(UserWarning, match="module 'Leeds' repeats module 'York'"):
        gh.EnsembleSVGP({"York": model, "Leeds": model}, num_inducing=8)
    with pytest.warns(UserWarning, match="contradict.*: module 0 and module 2.$"):
        gh.EnsembleSVGP([model, exact(region(2, 4)), exact((X, -y))], num_inducing=8)


@pytest.fixture
def sound(curve):
    return fitted(*curve, [lk.Gaussian()], **SMALL)


@pytest.mark.parametrize("kind", ["ours", "stock", "unwhitened"])
def test_an_unfitted_model_makes_no_module(sound, curve, kind):
    if kind == "ours":
        unfitted = gh.HeterogeneousSVGP.from_data(*curve, [lk.Gaussian()], **SMALL)
    else:
        parts = gpflow.kernels.RBF(), lk.Gaussian(), curve[0][:4]
        unfitted = gpflow.models.SVGP(*parts, whiten=kind == "stock")
    with pytest.raises(ValueError, match="Module 1: The model has not been fitted"):
        gh.EnsembleSVGP([sound, unfitted], num_inducing=8)


def test_a_collapsed_model_does_not_pin_the_ensemble(sound):
    Z = np.array([[1.0], [2.5], [4.0]])
    root = np.diag(np.sqrt(1 - np.array([4e-4, 3e-4, -3e-4])))[None]
    flat = gpflow.models.SVGP(
        gpflow.kernels.RBF(1e-8), gpflow.likelihoods.Gaussian(), Z, q_sqrt=root
    )
    merged = gh.EnsembleSVGP([sound, flat], num_inducing=20)
    np.testing.assert_allclose(merged.predict_f(Z)[0], sound.predict_f(Z)[0], atol=0.1)


@pytest.mark.parametrize(
    "amount", [1.5, pd.Timedelta(hours=36), datetime.timedelta(hours=36), pd.offsets.Hour(36)]
)
def test_a_module_moves_by_any_kind_of_duration(amount):
    module = from_model(pretend(lk.Gaussian()))
    moved = module.shifted({"x": amount})
    np.testing.assert_allclose(moved.sites[0].points - module.sites[0].points, 1.5)

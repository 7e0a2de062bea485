import datetime as dt
import pickle
from collections import OrderedDict
from decimal import Decimal
from zoneinfo import ZoneInfo

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import functions as gf
from gpflow import inducing_variables as gi
from gpflow import kernels as gk
from gpflow import likelihoods as gl
from numpy.testing import assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.likelihoods.stock import as_output
from gpflow_hetero.merging.module import GPModule
from gpflow_hetero.models.ensemble import EnsembleSVGP
from gpflow_hetero.storage import declarations, instances, load, registry, save
from gpflow_hetero.storage.declarations import fields_of
from tests.likelihoods import cases
from tests.released.objects import FOLDER
from tests.storage.write_fixtures import LINE, TABLE

tfd, tfb = tfp.distributions, tfp.bijectors
X = np.array([[0.3, 1.0], [1.2, 0.0], [2.0, 1.0], [0.7, 0.0]])
Y = np.sin(X[:, :1])


def shaken(module):
    rng = np.random.default_rng(0)
    for variable in module.trainable_variables:
        variable.assign_add(0.1 * rng.normal(size=variable.numpy().shape))
    return module


def assert_same(loaded, original):
    assert type(loaded) is type(original)
    for new, old in zip(loaded.variables, original.variables, strict=True):
        assert (new.name, new.trainable, new.dtype) == (old.name, old.trainable, old.dtype)
        assert_array_equal(new, old)
    for new, old in zip(*([m, *m.submodules] for m in (loaded, original)), strict=True):
        if isinstance(old, gpflow.Module):
            assert instances.take_apart(new).keys() == instances.take_apart(old).keys()
            assert_declared(old)


def assert_declared(module):
    """An attribute that is not declared is one that older files lack too."""
    optional = {"name", "kind", "support", "distribution_class"}
    if not isinstance(module, gk.hierarchical.HierarchicalEmbeddingKernel):
        assert set(instances.take_apart(module)) - optional <= set(fields_of(type(module)))


def hierarchy():
    condition = gk.hierarchical.ActivityCondition({1: 1})
    return [gk.hierarchical.HierarchyNode("a", [0], [[0.0, 3.0]], condition)]


KERNELS = {
    "sum of products": lambda: gk.RBF(active_dims=[0]) * gk.Linear() + gk.White() + gk.Constant(),
    "stationary": lambda: gk.Matern12() + gk.Matern52() + gk.Exponential() + gk.Cosine(),
    "others": lambda: gk.RationalQuadratic() + gk.Polynomial() + gk.ArcCosine(1),
    "periodic": lambda: gk.Periodic(gk.Matern32(active_dims=slice(0, 1))),
    "coregion": lambda: gk.Coregion(2, 1, active_dims=[1]),
    "change points": lambda: gk.ChangePoints([gk.RBF(), gk.Linear()], [1.0]),
    "categories": lambda: gh.kernels.CategoryMatern32([1], [1.0, 2.0]),
    "convolutional": lambda: gk.Convolutional(gk.RBF(), [2, 1], [1, 1]),
    "arc": lambda: gk.ArcHierarchical(hierarchy(), active_dims=[0, 1]),
    "wedge": lambda: gk.WedgeHierarchical(hierarchy(), active_dims=[0, 1]),
    "shared": lambda: gk.SharedIndependent(gk.RBF(), 2),
    "separate": lambda: gk.SeparateIndependent([gk.RBF(), gk.Linear()]),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels(name, round_trip):
    kernel = shaken(KERNELS[name]())
    loaded, inputs = round_trip(kernel), X[:, :1] if name == "change points" else X
    assert_same(loaded, kernel)
    assert_array_equal(loaded(inputs), kernel(inputs))


def test_mean_functions(round_trip):
    mean = gf.Linear(np.ones((2, 1))) * gf.Constant([2.0]) + gf.Polynomial(2, 2) + gf.Identity()
    mean = shaken(mean + gf.SwitchedMeanFunction([gf.Zero(), gf.Constant([1.0])]))
    loaded = round_trip(mean)
    assert_same(loaded, mean)
    assert_array_equal(loaded(X), mean(X))


LIKELIHOODS = {name: case.build for name, case in cases.CASES.items()} | {
    "stock Ordinal": lambda: gl.Ordinal(np.array([0.0, 1.0])),
    "stock MultiClass": lambda: gl.MultiClass(3),
    "stock logit": lambda: gl.Bernoulli(tf.sigmoid),
    "stock softplus": lambda: gl.Poisson(tf.nn.softplus),
    "stock varying noise": lambda: gl.Gaussian(scale=gf.Constant([2.0])),
    "stock Laplace": lambda: gl.HeteroskedasticTFPConditional(tfd.Laplace, tfb.Softplus()),
    "arguments": lambda: lk.FromDistribution(
        tfd.StudentT, loc=tf.identity, scale=lk.Column(1), df=gpflow.Parameter(4.0)
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_likelihoods(name, round_trip):
    output = shaken(as_output(LIKELIHOODS[name]()))
    loaded = round_trip(output)
    assert_same(loaded, output)
    assert (loaded.kind, loaded.labels, loaded.support) == (
        output.kind,
        output.labels,
        output.support,
    )
    F = tf.constant(np.random.default_rng(0).normal(size=(4, output.latent_dim)))
    y = np.array(cases.CASES[name].y if name in cases.CASES else cases.BINARY, float)
    arguments = tf.constant(cases.X), F, tf.constant(y)
    assert_array_equal(loaded._log_density(*arguments), output._log_density(*arguments))


@pytest.mark.parametrize("package", [gk, gl, gf, gi, lk, gh.kernels, gh])
def test_every_public_class_is_registered(package):
    bases = {"Stationary", "IsotropicStationary", "AnisotropicStationary", "Static", "Function"}
    bases |= {"MeanFunction"}
    for name, cls in vars(package).items():
        concrete = isinstance(cls, type) and not getattr(cls, "__abstractmethods__", None)
        if concrete and issubclass(cls, tf.Module) and cls.__module__ != "gpflow.base":
            assert registry.name_of(cls) or name in bases or cls in declarations._declared, name


MODELS = {
    "SVGP": lambda: gpflow.models.SVGP(gk.RBF(), gl.Gaussian(), X[:2], q_diag=True, whiten=False),
    "SGPR": lambda: gpflow.models.SGPR((X, Y), gk.RBF(), gi.Multiscale(X[:2], np.ones((2, 2)))),
    "GPR": lambda: gpflow.models.GPR((X, Y), gk.RBF(), gf.Constant()),
    "VGP": lambda: gpflow.models.VGP((X, Y), gk.RBF(), gl.StudentT()),
    "shared": lambda: gpflow.models.SVGP(
        gk.SharedIndependent(gk.RBF(), 1),
        gl.SwitchedLikelihood([gl.Gaussian(), gl.GaussianMC()]),
        gi.SharedIndependentInducingVariables(gi.InducingPoints(X[:2])),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_stock_models(name, round_trip):
    model = shaken(MODELS[name]())
    loaded = round_trip(model)
    assert_same(loaded, model)
    assert_array_equal(loaded.predict_f(X), model.predict_f(X))


def test_open_shapes_stay_open(round_trip):
    data = tuple(tf.Variable(a, shape=[None, a.shape[1]], trainable=False) for a in (X, Y))
    model = round_trip(gpflow.models.VGP(data, gk.RBF(), gl.Gaussian()))
    gpflow.models.vgp.update_vgp_data(model, (X[:3], Y[:3]))
    assert round_trip(model).q_sqrt.numpy().shape == (1, 3, 3)


def test_parameters_keep_everything(round_trip):
    scale = gpflow.Parameter(2.0, transform=gpflow.utilities.positive(0.1), name="scale")
    prior = tfd.TransformedDistribution(tfd.Normal(np.float64(0), scale), tfb.Shift(np.float64(1)))
    bounded = tfb.Sigmoid(np.float64(0), np.float64(3))
    share = gpflow.Parameter(
        1.0, transform=bounded, prior=prior, prior_on="unconstrained", trainable=False
    )
    # The transform rounds this to its bound, from which it cannot be recovered.
    scale.unconstrained_variable.assign(-800.0)
    new_share, new_scale = round_trip([share, scale])
    assert new_scale.unconstrained_variable.numpy() == -800.0
    assert (new_scale.name, new_scale.trainable, new_share.trainable) == ("scale", True, False)
    assert new_share.prior.distribution.scale is new_scale
    assert new_share.prior_on is share.prior_on
    assert new_share.log_prior_density() == share.log_prior_density()


def test_shared_parts_stay_shared(round_trip):
    first, second, array = gk.RBF(), gk.Matern12(), np.ones(2)
    second.variance = first.variance
    kernel, a, b = round_trip([gk.SeparateIndependent([first, second, first]), array, array])
    assert kernel.kernels[0] is kernel.kernels[2]
    assert kernel.kernels[0].variance is kernel.kernels[1].variance
    assert a is b


VALUES = [
    *(None, True, 2**70, -0.0, 0.1, float("nan"), -np.inf, 1 + 2j, 'é"\\[{\ud800', b"\0a"),
    *(("ref", 0), ["ref", 0], {"ref": 0, 2: (), (1, "a"): []}, OrderedDict(b=1, a=2)),
    *(np.float32(0.1), np.float64(0.1), np.int8(3), np.bool_(True), np.str_("a"), np.str_("")),
    *(np.datetime64("2020-01-02"), np.timedelta64(3, "h"), Decimal("1.10"), slice(1, None, 2)),
    *(dt.date(2020, 1, 2), dt.time(3, 4), dt.timedelta(1, 2, 3), pd.NaT, pd.NA, tf.float32),
    dt.datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Madrid")),
    pd.Timestamp("2020-01-02 03:04:05.123456789"),
    pd.Timestamp("2020-07-02", tz="Europe/Madrid"),
    pd.Timestamp("2020-07-02", tz="UTC"),
    *(pd.Timedelta("1 day 1ns"), pd.Period("2020Q1"), pd.Interval(0.5, np.inf, "left")),
    pd.Interval(pd.Timestamp("2020"), pd.Timestamp("2021")),
    *(np.arange(6.0).reshape(2, 3).T, np.empty((0, 3)), np.array(["a", "bc"]), np.array(2)),
    *(tf.constant([1, 2]), tf.constant(0.5), tf.Variable([True], name="flag")),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values(value, round_trip):
    loaded = round_trip(value)
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))


def test_a_model_keeps_its_names_and_labels(round_trip):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=12)
    days = pd.Categorical(pd.to_datetime(["2020-01-01", "2020-02-01"] * 6))
    table = pd.DataFrame({"x": x, "band": pd.cut(x, 3), "day": days})
    targets = pd.DataFrame({"z": x, "a": pd.cut(x, 3)})
    outputs = {"z": gl.StudentT(), "a": lk.Ordinal(3)}
    model = shaken(gh.HeterogeneousSVGP.from_data(table, targets, outputs, num_inducing=3))
    loaded = round_trip(model)
    assert_same(loaded, model)
    assert loaded._schema == model._schema
    assert loaded.output_names == ["z", "a"]
    assert loaded.likelihood.outputs["a"].labels == model.likelihood.outputs["a"].labels
    assert_array_equal(loaded.predict_f(table.iloc[:, ::-1]), model.predict_f(table))


@pytest.fixture
def saved():
    return load(FOLDER / "version_1.gph")


@pytest.mark.parametrize(("name", "inputs"), [("model", TABLE), ("ensemble", LINE)])
def test_a_loaded_model_copies_prints_and_checkpoints(name, inputs, saved, tmp_path, capsys):
    model = saved[name]
    expected = model.predict_f(inputs)
    copy = pickle.loads(pickle.dumps(gpflow.utilities.deepcopy(model)))
    assert_same(copy, model)
    gpflow.utilities.print_summary(model)
    assert ".q_sqrt" in capsys.readouterr().out

    checkpoint = tf.train.Checkpoint(model).write(str(tmp_path / "checkpoint"))
    for variable in model.variables:
        variable.assign(tf.zeros_like(variable))
    tf.train.Checkpoint(model).read(checkpoint).assert_consumed()
    assert_same(model, copy)
    assert_array_equal(model.predict_f(inputs), expected)


def test_a_default_streams_checkpoint_restores_into_its_loaded_copy(round_trip, curve, tmp_path):
    stream = gh.ContinualSVGP.from_data(*curve, [lk.Gaussian()])
    loaded = round_trip(stream)
    shaken(stream)
    checkpoint = tf.train.Checkpoint(stream).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(loaded).read(checkpoint).assert_consumed()
    assert_same(loaded, stream)


def test_a_loaded_model_trains_on(round_trip, curve):
    model = round_trip(gh.HeterogeneousSVGP.from_data(*curve, [lk.Gaussian()], num_inducing=6))
    start = model.elbo(curve)
    loss = model.training_loss_closure(curve, compile=False)
    gpflow.optimizers.Scipy().minimize(
        loss, model.trainable_variables, compile=False, options={"maxiter": 1}
    )
    middle = model.elbo(curve)
    gh.fit(model, curve, progress=False)
    assert start < middle < model.elbo(curve)


def test_modules_merge_as_before(round_trip, path):
    sources = (
        gpflow.models.GPR((np.r_[X, 2 * X] + shift, np.r_[Y, Y]), gk.RBF()) for shift in (0, 1)
    )
    modules = dict(zip("ab", map(GPModule.from_model, sources), strict=True))
    old, new = (EnsembleSVGP(each, num_inducing=4) for each in (modules, round_trip(modules)))
    assert_same(round_trip(new), old)
    save(modules["a"], path)
    assert path.stat().st_size < 4000

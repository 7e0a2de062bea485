"""Models of one form share their compiled steps, and never anything else."""

import gc
import multiprocessing
import weakref

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core import compiled
from gpflow_hetero.core.bound import Bound
from gpflow_hetero.core.marginals import Conditional
from gpflow_hetero.core.sources import view_of

pytestmark = pytest.mark.filterwarnings("ignore:fit stopped", "ignore:All . inducing points")

SETTINGS = {"offset": 0.0}


@pytest.fixture
def graphs(monkeypatch):
    """Weak references to the graphs that are traced during a test."""
    made, original = [], tf.__internal__.FuncGraph.__init__

    def record(graph, *arguments, **options):
        made.append(weakref.ref(graph))
        original(graph, *arguments, **options)

    monkeypatch.setattr(tf.__internal__.FuncGraph, "__init__", record)
    return made


def rows(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 5, (count, 1))
    return X, (1 + seed) * np.sin(2 * X) + 0.2 * rng.normal(size=X.shape)


def build(X, Y):
    return gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian()], num_inducing=10)


def fitted(data, **options):
    model = build(*data)
    gh.fit(model, data, max_steps=8, progress=False, **options)
    return model


def bound(gp, data):
    bound = Bound(gp, data)
    q = gp.q(bound.prior)
    return bound(q, Conditional.at(bound.prior, data[0])(q).blocks(gp.groups))


def compiled_bound(model, data):
    gp = view_of(model)
    return compiled.Compiler(gp).run(bound, gp, data=gp.tensors(data))


def svgp(kernel=None, **options):
    kernel, Z = kernel or gpflow.kernels.Matern32(), np.array([[1.0], [3.0]])
    return gh.HeterogeneousSVGP(kernel, lk.Gaussian(), Z, q_mu=np.ones((2, 1)), **options)


@pytest.mark.parametrize("batch_size", [None, 20])
def test_a_second_fit_traces_nothing_and_touches_only_its_own_model(graphs, batch_size):
    first = fitted(rows(60, 0), batch_size=batch_size)
    before = gpflow.utilities.read_values(first)
    graphs.clear()
    second = fitted(rows(75, 1), batch_size=batch_size)
    assert not graphs
    np.testing.assert_equal(gpflow.utilities.read_values(first), before)
    tf.config.run_functions_eagerly(True)
    try:
        eager = fitted(rows(75, 1), batch_size=batch_size)
    finally:
        tf.config.run_functions_eagerly(False)
    assert_allclose(second.q_mu, eager.q_mu, atol=1e-6)


def test_fit_modules_and_streams_use_the_same_cache(graphs):
    def stream(seed):
        data = rows(40 + seed, seed)
        gh.ContinualSVGP.from_data(*data, [lk.Gaussian()], num_inducing=6, seed=seed).update(data)

    gh.fit_modules([rows(50, 0)], build, progress=False)
    stream(0)
    graphs.clear()
    gh.fit_modules([rows(55, 1)], build, progress=False)
    fitted(rows(60, 2))
    stream(1)
    assert not graphs


def test_what_changes_the_bound_changes_the_form(curve):
    shared, kernels = gpflow.kernels.RBF(), gpflow.kernels
    models = [
        svgp(),
        svgp(whiten=False),
        svgp(shared + shared),
        svgp(kernels.RBF() + kernels.RBF(lengthscales=3.0)),
        svgp(kernels.Polynomial(2)),
        svgp(kernels.Polynomial(3)),
        *(svgp(mean_function=lambda X, slope=slope: slope * X) for slope in (1.0, 2.0)),
    ]
    for model in models:
        assert_allclose(compiled_bound(model, curve), model.elbo(curve))
    with gpflow.config.as_context(gpflow.config.Config(jitter=0.1)):
        assert_allclose(compiled_bound(models[0], curve), models[0].elbo(curve))


def test_a_users_code_is_traced_again_only_if_what_it_reads_has_changed(curve, graphs, monkeypatch):
    class Offset(gpflow.functions.MeanFunction):
        def __call__(self, X):
            return X + SETTINGS["offset"]

    compiled_bound(svgp(mean_function=Offset()), curve)
    graphs.clear()
    compiled_bound(svgp(mean_function=Offset()), curve)
    assert not graphs
    monkeypatch.setitem(SETTINGS, "offset", 5.0)
    model = svgp(mean_function=Offset())
    assert_allclose(compiled_bound(model, curve), model.elbo(curve))


def test_a_variable_that_the_model_does_not_hold_is_never_shared(curve, monkeypatch):
    def mean(X):
        return X + SETTINGS["offset"]

    for _ in range(2):
        monkeypatch.setitem(SETTINGS, "offset", tf.Variable(0.0, dtype=tf.float64))
        gp = view_of(svgp(mean_function=mean))
        compiler, data = compiled.Compiler(gp), gp.tensors(curve)
        compiler.run(bound, gp, data=data)
        SETTINGS["offset"].assign(3.0)
        assert_allclose(compiler.run(bound, gp, data=data), gp.model.elbo(curve))


def test_the_cache_keeps_no_model_and_frees_old_graphs(curve, graphs, monkeypatch):
    monkeypatch.setattr(compiled, "MOST_FORMS", 1)
    monkeypatch.setattr(compiled, "_by_form", type(compiled._by_form)())
    model = fitted(curve)
    held, first = weakref.ref(model), list(graphs)
    del model
    gc.collect()
    assert held() is None and any(graph() for graph in first)
    compiled_bound(svgp(), curve)
    gc.collect()
    assert not any(graph() for graph in first)


def test_fit_modules_leaves_a_shared_kernel_as_it_was():
    kernel = gpflow.kernels.Matern32()
    modules = gh.fit_modules([rows(30, 0)], lambda X, Y: svgp(kernel), progress=False)
    assert_array_equal(kernel.lengthscales, 1.0)
    assert modules[0].kernel.lengthscales.numpy() != 1.0


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore")
def test_a_forked_worker_is_told_to_spawn(curve):
    model, context = svgp(), multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()

    def work():
        try:
            gh.fit(model, curve, progress=False)
        except RuntimeError as error:
            sender.send(str(error))

    worker = context.Process(target=work)
    worker.start()
    try:
        assert receiver.poll(60) and "Spawn workers" in receiver.recv()
    finally:
        worker.kill()

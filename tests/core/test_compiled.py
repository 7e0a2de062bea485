"""Models of one form share their compiled steps, and never anything else."""

import gc
import multiprocessing
import weakref

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core import compiled
from gpflow_hetero.core.batch import Batch
from gpflow_hetero.core.bound import Bound
from gpflow_hetero.core.marginals import Conditional
from gpflow_hetero.core.sources import view_of
from gpflow_hetero.structure import structure
from tests.fitting import fit, fit_briefly, small
from tests.plain import PLAIN_STREAM
from tests.settings import eagerly

pytestmark = pytest.mark.filterwarnings("ignore:.*fit stopped", "ignore:All . inducing points")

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


def fitted(data, **options):
    model = small(*data)
    fit(model, data, max_steps=4, **options)
    return model


def bound(gp, data):
    bound = Bound(gp, Batch.of(*data))
    q = gp.q(bound.prior)
    return bound(q, Conditional.at(bound.prior, data[0])(q).blocks(gp.function_indices))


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
    with eagerly():
        eager = fitted(rows(75, 1), batch_size=batch_size)
    assert_allclose(second.q_mu, eager.q_mu, atol=1e-6)


def test_fit_modules_and_streams_use_the_same_cache(graphs):
    def stream(seed):
        data = rows(40 + seed, seed)
        gh.ContinualSVGP.from_data(
            *data, [lk.Gaussian()], num_inducing=6, seed=seed, **PLAIN_STREAM
        ).update(data)

    gh.fit_modules([rows(50, 0)], small, progress=False)
    stream(0)
    graphs.clear()
    gh.fit_modules([rows(55, 1)], small, progress=False)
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


class Capped(gpflow.functions.Constant):
    """Its global matters only once training has raised the constant."""

    def __call__(self, X):
        return tf.minimum(super().__call__(X), SETTINGS["cap"])


def test_each_fit_reads_the_globals_of_a_users_code(curve, monkeypatch):
    data = curve[0], curve[1] + 3
    for cap in (100.0, 0.1):
        monkeypatch.setitem(SETTINGS, "cap", cap)
        model = svgp(mean_function=Capped())
        history = gh.fit(model, data, max_steps=8, shrinkage=0, progress=False)
        assert_allclose(history.elbo[-1], model.elbo(data))


def test_a_users_code_is_traced_once_for_each_fit_modules_and_stream(graphs, monkeypatch):
    def build_capped(X, Y):
        graphs.clear()
        return svgp(mean_function=Capped(np.ones(1)))

    monkeypatch.setitem(SETTINGS, "cap", 100.0)
    gh.fit_modules([rows(30, 0), rows(35, 1)], build_capped, max_steps=1, progress=False)
    assert not graphs
    monkeypatch.setitem(SETTINGS, "cap", -5.0)
    with pytest.warns(UserWarning, match="partition 0"):
        (module,) = gh.fit_modules([rows(30, 0)], build_capped, max_steps=1, progress=False)
    history = fit_briefly(svgp(mean_function=lambda X: 0 * X - 5), rows(30, 0))
    assert_allclose(module.elbo, history.elbo[-1])

    Z = np.linspace(0, 5, 6)[:, None]
    stream = gh.ContinualSVGP(gpflow.kernels.RBF(), lk.Gaussian(), Z, mean_function=Capped())
    stream.update(rows(30, 0), max_steps=2)
    graphs.clear()
    stream.update(rows(35, 0), max_steps=2)
    assert not graphs


def test_a_function_inside_tf_function_is_a_users_code(curve):
    def mean(X):
        return X

    assert structure(svgp(mean_function=tf.function(mean))).has_user_code
    assert not structure(gh.HeterogeneousSVGP.from_data(*curve), training=True).has_user_code


def test_a_users_tf_function_keeps_its_custom_gradients(curve):
    @tf.function(input_signature=[tf.TensorSpec([None, 1], tf.float64)])
    def warp(X):
        return tfp.bijectors.Softplus().forward(X)

    compiled_bound(svgp(mean_function=warp), curve)
    X = tf.zeros((1, 1), tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = warp(X)
    assert_allclose(tape.gradient(y, X), 0.5)


@pytest.mark.parametrize("batch_size", [None, 20])
def test_a_users_code_may_read_the_number_of_rows_in_fit(batch_size):
    model = svgp(mean_function=lambda X: tf.ones((X.shape[0], 1), X.dtype))
    expected = svgp(mean_function=tf.ones_like)
    fit(model, rows(50, 0), max_steps=2, batch_size=batch_size)
    fit_briefly(expected, rows(50, 0), 2, batch_size=batch_size)
    assert_allclose(model.q_mu, expected.q_mu)


@pytest.mark.parametrize(
    "prior",
    [
        lambda values: tfp.distributions.Normal(values, np.ones(1)),
        lambda values: tfp.distributions.MultivariateNormalDiag(np.zeros(1), values),
    ],
)
def test_priors_made_from_one_array_keep_their_own_values(prior):
    def log_prior(gp, data):
        return gp.model.log_prior_density()

    values, models = np.zeros(1), []
    for values[0] in (0.3, 3.0):
        models.append(svgp(gpflow.kernels.RBF(lengthscales=[1.0])))
        models[-1].kernel.lengthscales.prior = prior(values)
    for gp in map(view_of, models):
        assert_allclose(compiled.Compiler(gp).run(log_prior, gp), gp.model.log_prior_density())


def test_a_random_bound_follows_the_global_seed(curve):
    def draw(seed):
        tf.random.set_seed(seed)
        likelihood = gpflow.likelihoods.GaussianMC()
        model = gpflow.models.SVGP(gpflow.kernels.RBF(), likelihood, curve[0][:3])
        return float(compiled_bound(model, curve))

    try:
        assert draw(1) == draw(1) != draw(2)
    finally:
        tf.random.set_seed(None)


def test_a_bijector_without_parameters_and_an_unassigned_closure_have_forms(curve):
    class Scaled(tfp.bijectors.Bijector):
        def __init__(self, factor):
            super().__init__(forward_min_event_ndims=0, name="scaled")
            self.factor = factor

        def _forward(self, x):
            return self.factor * x

        def _inverse(self, y):
            return y / self.factor

    def model(factor, slope=None):
        if slope is not None:
            unassigned = slope
        kernel = gpflow.kernels.RBF()
        kernel.variance = gpflow.Parameter(1.0, transform=Scaled(factor))
        return svgp(kernel, mean_function=lambda X: X if slope is None else unassigned * X)

    forms = [structure(model(factor), training=True).form for factor in (2.0, 2.0, 3.0)]
    assert forms[0] == forms[1] != forms[2]
    assert_allclose(compiled_bound(model(2.0), curve), model(2.0).elbo(curve))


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


@pytest.mark.usefixtures("eager")
def test_fit_modules_leaves_a_shared_kernel_as_it_was():
    kernel = gpflow.kernels.Matern32()
    modules = gh.fit_modules([rows(30, 0)], lambda X, Y: svgp(kernel), max_steps=2, progress=False)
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

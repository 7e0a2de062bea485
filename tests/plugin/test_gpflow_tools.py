"""GPflow's own tools see the whole model, and its dispatch is honoured."""

import gpflow
import numpy as np
import pandas as pd
import pytest
import sklearn.base
import tensorflow as tf
from gpflow import inducing_variables as iv
from gpflow import kernels as gk
from gpflow import likelihoods as gl
from gpflow.keras import tf_keras as keras
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.compiled import Compiler
from gpflow_hetero.optimise.objectives import NaturalObjective
from gpflow_hetero.sklearn import GPRegressor
from gpflow_hetero.storage import networks
from gpflow_hetero.storage.errors import Refusal
from tests.fitting import fit, fit_briefly, fitted

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (60, 4))
Y = np.sin(2 * X[:, :1]) + 0.3 * RNG.normal(size=(60, 1))
PAIR = pd.DataFrame({"a": Y[:, 0], "b": Y[:, 0] + 0.05 * RNG.normal(size=60)})


class Damped(gk.Matern32): ...


class Named(iv.InducingPoints): ...


@gpflow.covariances.Kuf.register(iv.InducingPoints, Damped, object)
def damped_kuf(points, kernel, X):
    return 0.9 * kernel(points.Z, X)


@gh.register
class Deep(gk.Kernel):
    def __init__(self, activation="tanh"):
        super().__init__()
        first = keras.layers.Dense(3, activation, input_shape=(4,), dtype="float64")
        self.net = keras.Sequential([first, keras.layers.Dense(2, dtype="float64")])
        self.net.set_weights([RNG.normal(0, 0.3, w.shape) for w in self.net.weights])
        self.base = gk.RBF()

    def K(self, X, X2=None):
        return self.base(self.net(X), None if X2 is None else self.net(X2))

    def K_diag(self, X):
        return self.base(self.net(X), full_cov=False)


PARTS = {
    "a registered Kuf": lambda: (Damped(), iv.InducingPoints(X[:6])),
    "a subclass of points": lambda: (gk.Matern32(), Named(X[:6])),
    "multiscale": lambda: (gk.RBF(), iv.Multiscale(X[:6], np.full((6, 4), 0.3))),
    "patches": lambda: (gk.Convolutional(gk.RBF(), [2, 2], [1, 2]), iv.InducingPatches(X[:6, :2])),
    "one latent of two": lambda: (
        gk.LinearCoregionalization([Damped(), gk.RBF()], [[1.0, 0.5]]),
        iv.SharedIndependentInducingVariables(iv.InducingPoints(X[:6])),
    ),
}


@pytest.mark.parametrize("name", PARTS)
def test_the_bound_and_the_predictions_are_gpflows(name, rng):
    kernel, points = PARTS[name]()
    Q = getattr(kernel, "num_latent_gps", 1)
    q = {"q_mu": rng.normal(size=(6, Q)), "num_latent_gps": Q}
    kinds = gpflow.models.SVGP, gh.HeterogeneousSVGP
    stock, ours = (kind(kernel, gl.Gaussian(), points, **q) for kind in kinds)
    assert_allclose(ours.elbo((X, Y)), stock.elbo((X, Y)), rtol=1e-6)
    assert_allclose(ours.predict_y(X), stock.predict_y(X), atol=1e-6)
    assert_allclose(ours.posterior().predict_f(X), stock.predict_f(X), atol=1e-5)
    fit_briefly(ours, (X, Y))
    stock.q_mu, stock.q_sqrt = ours.q_mu, ours.q_sqrt
    assert_allclose(ours.elbo((X, Y)), stock.elbo((X, Y)), rtol=1e-6)


def test_fit_climbs_a_stock_models_own_bound_and_makes_no_module_of_it():
    model = gpflow.models.SVGP(Damped(), gl.Gaussian(), X[:6].copy())
    assert fit(model, (X, Y)).elbo[-1] == pytest.approx(float(model.elbo((X, Y))), abs=0.01)
    with pytest.raises(TypeError, match="a covariance that you have registered"):
        gh.GPModule.from_model(model)


@pytest.fixture(scope="module")
def pair():
    return fitted(X, PAIR)


def test_the_loss_has_all_the_priors_that_fit_has(pair):
    objective = NaturalObjective(pair.as_sparse_gp())
    expected = objective.log_priors(objective.start(*pair.encode(X, PAIR), 1.0)[0])
    assert abs(expected - objective.log_prior()) > 1
    assert_allclose(-pair.training_loss((X, PAIR)) - pair.elbo((X, PAIR)), expected)


def test_scipy_can_go_on_from_a_fit():
    model = fitted(X, Y)
    loss = model.training_loss_closure((X, Y))
    before = float(model.training_loss((X, Y)))
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables, options={"maxiter": 3})
    assert float(model.training_loss((X, Y))) < before


def test_checkpoints_and_parameter_dicts_carry_the_dependence_within_rows(pair, tmp_path):
    restored, assigned = (gh.HeterogeneousSVGP.from_data(X, PAIR) for _ in range(2))
    path = tf.train.Checkpoint(pair).write(str(tmp_path / "model"))
    tf.train.Checkpoint(restored).read(path).assert_consumed()
    gpflow.utilities.multiple_assign(assigned, gpflow.utilities.parameter_dict(pair))
    alone = pair.predict_outputs(X + 0.1)["b"].stddev()
    found = [
        m.predict_outputs(X + 0.1, PAIR[["a"]])["b"].stddev() for m in (pair, restored, assigned)
    ]
    assert_allclose(found[1:], [found[0]] * 2, rtol=1e-6)
    assert found[0].mean() < 0.5 * alone.mean()


def test_more_rows_than_the_sample_all_count():
    model = gh.HeterogeneousSVGP.from_data(X[:20], Y[:20])
    rows = model.likelihood.variational_expectations(X, *model.predict_f(X), Y)
    assert_allclose(model.elbo((X, Y)), np.sum(rows) - model.prior_kl())


def test_single_predictions_get_a_graph_that_follows_the_model(pair, monkeypatch):
    model, runs, run = gpflow.utilities.deepcopy(pair), [], Compiler.run
    monkeypatch.setattr(Compiler, "run", lambda *a, **k: runs.append(1) or run(*a, **k))
    means = [model.predict_outputs(X[:1] + 0.1)["a"].mean() for _ in range(12)]
    assert len(runs) == 2
    assert_allclose(means[-1], means[0], rtol=1e-9)
    model.kernel.W.assign(2 * model.kernel.W)
    assert_allclose(model.predict_outputs(X[:1])["a"].mean(), model.predict_y(X[:1])[0][:, 0])


@pytest.mark.parametrize("likelihood", [lk.HetGaussian(), gh.HeterogeneousLikelihood([lk.Gamma()])])
def test_a_likelihood_needs_no_inputs(likelihood):
    F, y = 0.1 * X[:, :2], np.exp(Y)
    for method, arguments in (
        ("variational_expectations", (F, F, y)),
        ("predict_mean_and_var", (F, F)),
    ):
        assert_allclose(*(getattr(likelihood, method)(given, *arguments) for given in (None, X)))
    with pytest.raises(ValueError, match="reads columns of X, which is None"):
        lk.Poisson(lk.Column(0)).log_prob(None, F[:, :1], y)


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_a_kernel_with_a_network_is_saved_and_merged(tmp_path):
    models = [gh.HeterogeneousSVGP(Deep(), gl.Gaussian(), X[:10].copy()) for _ in range(2)]
    for half, model in enumerate(models):
        fit(model, (X[half::2], Y[half::2]), max_steps=30)
    ensemble = gh.EnsembleSVGP(models)
    fit(ensemble, max_steps=30)
    assert gh.evaluate(ensemble, (X, np.sin(2 * X[:, :1])))["rmse"].item() < 0.4
    gh.save(ensemble, tmp_path / "model")
    assert_allclose(gh.load(tmp_path / "model").predict_y(X), ensemble.predict_y(X))


def test_a_file_holds_only_plain_layers(tmp_path):
    with pytest.raises(TypeError, match="Deep.net: a Keras network must be"):
        gh.save(Deep(lambda x: x), tmp_path / "kernel")
    parts = networks.take_apart(Deep().net, "net")
    for name, change in (
        ("Lambda", {}),
        ("Dense", {"activation": "os.system"}),
        ("Dense", {"kernel_initializer": {"class_name": "anything"}}),
        ("Dense", {"units": 10**12}),
    ):
        layers = [(name, parts["layers"][0][1] | change)]
        with pytest.raises(Refusal, match="Keras network"):
            networks.put_together(**parts | {"layers": layers})


def test_a_clone_keeps_a_shared_kernel_shared():
    kernel = gk.Matern32()
    first, second = sklearn.base.clone(GPRegressor(kernels=[kernel, kernel])).kernels
    assert first is second is not kernel

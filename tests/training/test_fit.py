import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow.monitor import ExecuteCallback, Monitor, MonitorTaskGroup

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit, fit_briefly, fitted, small
from tests.plain import PLAIN

pytestmark = [
    pytest.mark.filterwarnings("ignore:fit stopped"),
    pytest.mark.usefixtures("unchecked_shapes"),
]

BOTH_LOOPS = pytest.mark.parametrize("batch_size", [None, 20], ids=["lbfgs", "adam"])


def values(model):
    return np.concatenate([v.numpy().ravel() for v in model.variables])


def every_step(callback):
    return Monitor(MonitorTaskGroup(ExecuteCallback(callback)))


def best_sgpr_bound(data, Z):
    sgpr = gpflow.models.SGPR(data, gpflow.kernels.Matern52(), Z.copy())
    gpflow.set_trainable(sgpr.inducing_variable, False)
    gpflow.optimizers.Scipy().minimize(sgpr.training_loss, sgpr.trainable_variables)
    return float(sgpr.elbo())


@pytest.mark.usefixtures("optimised_graphs")
def test_a_stock_svgp_reaches_the_optimum_of_sgpr(curve):
    Z = np.linspace(0, 5, 10)[:, None]
    best = best_sgpr_bound(curve, Z)
    for batch_size, whiten in [(None, True), (None, False), (20, True)]:
        model = gpflow.models.SVGP(
            gpflow.kernels.Matern52(), gpflow.likelihoods.Gaussian(), Z, whiten=whiten
        )
        gpflow.set_trainable(model.inducing_variable, False)
        history = fit(model, curve, batch_size=batch_size)
        assert history.converged
        assert float(model.elbo(curve)) == pytest.approx(best, abs=1e-3)
        assert history.elbo[-1] == pytest.approx(float(model.elbo(curve)))
        np.testing.assert_array_equal(model.inducing_variable.Z, Z)


@BOTH_LOOPS
def test_a_diagonal_q_is_fitted_by_ordinary_gradients(curve, batch_size):
    Z = np.linspace(0, 5, 8)[:, None]
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), lk.Gaussian(0.1), Z, q_diag=True)
    start, history = model.elbo(curve), fit(model, curve, batch_size=batch_size, max_steps=20)
    assert model.elbo(curve) > start + 100 and (model.q_sqrt.numpy() < 1).all()
    assert batch_size or history.elbo[-1] == pytest.approx(float(model.elbo(curve)))
    assert model.num_data is None


def test_a_subclass_is_fitted_to_its_own_bound(curve):
    class Pulled(gpflow.models.SVGP):
        def elbo(self, data):
            return super().elbo(data) - 1e3 * tf.square(self.kernel.lengthscales - 3.0)

    model = Pulled(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:6].copy())
    fit(model, curve)
    assert model.kernel.lengthscales.numpy() == pytest.approx(3.0, abs=0.05)


@BOTH_LOOPS
def test_frozen_parameters_stay_and_priors_count(curve, batch_size):
    model = small(*curve)
    frozen = [model.kernel.W, model.inducing_variable, model.mean_function]
    gpflow.set_trainable(frozen, False)
    before = [values(part) for part in frozen]
    lengthscales = model.kernel.kernels[0].lengthscales
    lengthscales.prior = tfp.distributions.LogNormal(np.log(0.3), np.float64(0.01))
    fit(model, curve, batch_size=batch_size)
    assert lengthscales.numpy() == pytest.approx(0.3, rel=0.02)
    for part, expected in zip(frozen, before, strict=True):
        np.testing.assert_array_equal(values(part), expected)


def test_a_frozen_q_stays(curve):
    model = small(*curve)
    gpflow.set_trainable(model.q_sqrt, False)
    start = model.elbo(curve)
    fit_briefly(model, curve, 3)
    np.testing.assert_array_equal(model.q_sqrt[0], np.eye(10))
    assert model.elbo(curve) > start


def test_q_alone_is_fitted_at_once(curve):
    model = small(*curve)
    gpflow.set_trainable(model, False)
    gpflow.set_trainable([model.q_mu, model.q_sqrt], True)
    history = fit_briefly(model, curve, 5)
    assert (history.steps, history.converged) == (1, True)


def test_the_seed_decides_the_result(curve):
    results = []
    for seed in (1, 1, 2):
        model = small(*curve)
        fit(model, curve, batch_size=20, max_steps=40, seed=seed)
        results.append(values(model))
    np.testing.assert_array_equal(results[0], results[1])
    assert not np.allclose(results[0], results[2])


def test_running_out_of_steps_warns_and_the_bar_shows(curve, capsys):
    with pytest.warns(UserWarning, match="max_steps=3"):
        history = gh.fit(small(*curve), curve, max_steps=3)
    assert (len(history.to_frame()), history.converged) == (3, False)
    assert "elbo=" in capsys.readouterr().err


class Watched(lk.Gaussian):
    """Counts how often it is traced, and can be made to fail."""

    def __init__(self):
        super().__init__()
        self.traces = 0
        self.poison = tf.Variable(0.0, dtype=tf.float64, trainable=False)

    def _expected_log_prob(self, X, mean, cov, y):
        self.traces += 1
        return super()._expected_log_prob(X, mean, cov, y) + self.poison


def test_batches_of_unequal_size_are_traced_once(curve):
    model = small(*curve, Watched())
    fit(model, curve, batch_size=7, max_steps=10)
    assert model.likelihood.outputs["y0"].traces == 1


@BOTH_LOOPS
def test_ctrl_c_leaves_the_last_good_state(curve, batch_size):
    model, seen = small(*curve), []

    def interrupt():
        seen.append(values(model))
        if len(seen) == 6:
            model.kernel.W.assign([[1e9]])  # As a half-finished step would leave it.
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(model, curve, batch_size=batch_size, monitor=every_step(interrupt))
    assert not np.allclose(seen[0], seen[-1])
    np.testing.assert_array_equal(values(model), seen[-1])


@BOTH_LOOPS
def test_a_lasting_failure_raises_and_leaves_the_last_good_state(curve, batch_size):
    model, seen = small(*curve, Watched()), []

    def sabotage():
        seen.append(model.predict_f(curve[0]))
        if len(seen) == 4:
            model.likelihood.outputs["y0"].poison.assign(np.nan)

    with pytest.raises(gh.TrainingError, match="last good state"):
        fit(model, curve, batch_size=batch_size, monitor=every_step(sabotage))
    np.testing.assert_array_equal(model.predict_f(curve[0]), seen[-1])


@BOTH_LOOPS
def test_steps_that_overflow_are_undone_and_retried(curve, batch_size):
    """From a rate of one, a natural step towards counts of thousands overshoots to infinity."""
    X = curve[0]
    rate = 3000 * np.exp(np.sin(X))
    data = X, np.random.default_rng(0).poisson(rate).astype(float)
    model = gh.HeterogeneousSVGP(gpflow.kernels.RBF(), lk.Poisson(), np.linspace(0, 5, 10)[:, None])
    history = fit(model, data, batch_size=batch_size)
    np.testing.assert_allclose(model.predict_y(X)[0], rate, rtol=0.05)
    assert np.isfinite(history.elbo).all()
    assert history.retries or not batch_size


def test_a_minibatch_with_a_far_off_row_takes_a_small_step(curve):
    """A full step would fit q to that row alone."""
    X, y = (np.tile(part, (10, 1)) for part in curve)
    plan = gh.plan(X, y, [lk.Gaussian()], num_inducing=10, **PLAIN)
    model, largest = gh.HeterogeneousSVGP.from_plan(plan), []
    y[0] = 1e4
    watch = every_step(lambda: largest.append(np.abs(model.q_mu).max()))
    history = fit(model, (X, y), batch_size=20, max_steps=35, monitor=watch)
    assert history.elbo.min() < -1e8 and max(largest) < 10


def test_large_counts_that_prove_real_are_fitted_like_the_rest():
    """They are held out at first, so their groups' rates fall far below them."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"x": rng.uniform(0, 6, 240), "g": np.arange(240) % 40})
    rate = np.exp(3 + np.sin(X["x"]) + 3 * rng.normal(size=40)[X["g"]])
    y = rng.poisson(rate)
    model = fitted(X, y, [lk.Poisson()], groups="g", detail=False, num_inducing=10)
    errors = model.predict_outputs(X)["y0"].mean() - rate
    assert y.max() > 1e5 and np.abs(errors / np.sqrt(1 + rate)).max() < 5


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, np.hstack([y, y])), "Y has 2 columns"),
        (lambda X, y: (np.hstack([X, X]), y), "X of 2 columns"),
        (lambda X, y: (X, np.where(X > 4, np.nan, y)), "HeterogeneousLikelihood"),
        (lambda X, y: X, "pair"),
    ],
)
def test_a_stock_models_data_is_checked(curve, spoil, message):
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:4])
    with pytest.raises(ValueError, match=message):
        fit(model, spoil(*curve))


@pytest.mark.parametrize("name", ["max_steps", "batch_size", "learning_rate", "tolerance"])
def test_a_negative_setting_is_refused(curve, name):
    with pytest.raises(ValueError, match=name):
        fit(small(*curve), curve, **{name: -1})


@pytest.mark.parametrize("kind", [gpflow.likelihoods.MultiClass, gpflow.likelihoods.Softmax])
def test_a_stock_classifier_is_fitted(curve, kind):
    X, labels = curve[0], np.digitize(np.sin(2 * curve[0]), [-0.5, 0.5])
    Z = np.linspace(0, 5, 10)[:, None]
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), kind(3), Z, num_latent_gps=3)
    fit(model, (X, labels), max_steps=10)
    assert np.mean(np.argmax(model.predict_f(X)[0], 1) == labels[:, 0]) > 0.85

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow.monitor import ExecuteCallback, Monitor, MonitorTaskGroup
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

BOTH_LOOPS = pytest.mark.parametrize("batch_size", [None, 20], ids=["lbfgs", "adam"])


def small(data, likelihood=None):
    return gh.HeterogeneousSVGP.from_data(*data, [likelihood or lk.Gaussian()], num_inducing=10)


def fit(model, data, **options):
    return gh.fit(model, data, progress=False, **options)


def values(model):
    return np.concatenate([v.numpy().ravel() for v in model.variables])


def every_step(callback):
    return Monitor(MonitorTaskGroup(ExecuteCallback(callback)))


def best_sgpr_bound(data, Z):
    sgpr = gpflow.models.SGPR(data, gpflow.kernels.Matern52(), Z.copy())
    gpflow.set_trainable(sgpr.inducing_variable, False)
    gpflow.optimizers.Scipy().minimize(sgpr.training_loss, sgpr.trainable_variables)
    return float(sgpr.elbo())


@pytest.mark.parametrize(("batch_size", "whiten"), [(None, True), (None, False), (20, True)])
def test_a_stock_svgp_reaches_the_optimum_of_sgpr(curve, batch_size, whiten):
    Z = np.linspace(0, 5, 10)[:, None]
    model = gpflow.models.SVGP(
        gpflow.kernels.Matern52(), gpflow.likelihoods.Gaussian(), Z, whiten=whiten
    )
    gpflow.set_trainable(model.inducing_variable, False)
    history = fit(model, curve, batch_size=batch_size)
    assert history.converged
    assert float(model.elbo(curve)) == pytest.approx(best_sgpr_bound(curve, Z), abs=1e-3)
    assert history.elbo[-1] == pytest.approx(float(model.elbo(curve)))
    np.testing.assert_array_equal(model.inducing_variable.Z, Z)


@BOTH_LOOPS
def test_a_diagonal_q_is_fitted_by_ordinary_gradients(curve, batch_size):
    def build():
        Z = np.linspace(0, 5, 8)[:, None]
        return gpflow.models.SVGP(gpflow.kernels.RBF(), lk.Gaussian(0.1), Z, q_diag=True)

    ours, peer = build(), build()
    fit(ours, curve, batch_size=batch_size)
    gpflow.optimizers.Scipy().minimize(peer.training_loss_closure(curve), peer.trainable_variables)
    assert float(ours.elbo(curve)) > float(peer.elbo(curve)) - (2.0 if batch_size else 0.3)
    assert ours.num_data is None


def test_a_subclass_is_fitted_to_its_own_bound(curve):
    class Pulled(gpflow.models.SVGP):
        def elbo(self, data):
            return super().elbo(data) - 1e3 * tf.square(self.kernel.lengthscales - 3.0)

    model = Pulled(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:6].copy())
    fit(model, curve)
    assert model.kernel.lengthscales.numpy() == pytest.approx(3.0, abs=0.05)


@BOTH_LOOPS
def test_frozen_parameters_stay_and_priors_count(curve, batch_size):
    model = small(curve)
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
    model = small(curve)
    gpflow.set_trainable(model.q_sqrt, False)
    start = model.elbo(curve)
    fit(model, curve)
    np.testing.assert_array_equal(model.q_sqrt[0], np.eye(10))
    assert model.elbo(curve) > start


def test_q_alone_is_fitted_at_once(curve):
    model = small(curve)
    gpflow.set_trainable(model, False)
    gpflow.set_trainable([model.q_mu, model.q_sqrt], True)
    assert fit(model, curve).steps == 1


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_the_seed_decides_the_result(curve):
    results = []
    for seed in (1, 1, 2):
        model = small(curve)
        fit(model, curve, batch_size=20, max_steps=40, seed=seed)
        results.append(values(model))
    np.testing.assert_array_equal(results[0], results[1])
    assert not np.allclose(results[0], results[2])


def test_running_out_of_steps_warns_and_the_bar_shows(curve, capsys):
    with pytest.warns(UserWarning, match="max_steps=3"):
        history = gh.fit(small(curve), curve, max_steps=3)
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


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_batches_of_unequal_size_are_traced_once(curve):
    model = small(curve, Watched())
    fit(model, curve, batch_size=7, max_steps=30)
    assert model.likelihood.outputs["y0"].traces == 1


@BOTH_LOOPS
def test_ctrl_c_leaves_the_last_good_state(curve, batch_size):
    model, seen = small(curve), []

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
    model, seen = small(curve, Watched()), []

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


@pytest.mark.parametrize(("likelihood", "seed"), [(lk.HetGaussian, 2), (lk.Gamma, 1)])
def test_a_few_far_off_rows_do_not_wreck_minibatch_training(likelihood, seed):
    """Under an exp link, a batch that draws one of them has a bound of -1e9 or so."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(31_000, 6))
    mean, spread = X[:, 0] + np.sin(2 * X[:, 1]), 0.1 * np.exp(X[:, :3].sum(axis=1) / 3)
    truth = stats.norm(mean, spread)
    if likelihood is lk.Gamma:
        truth = stats.gamma(spread**-2, scale=np.exp(mean) * spread**2)
    y = truth.rvs(random_state=rng)
    X[[0, 1, 2], [0, 1, 2]] = -40
    model = gh.HeterogeneousSVGP.from_data(X[:30_000], y[:30_000], [likelihood()])
    assert fit(model, (X[:30_000], y[:30_000])).converged
    gaps = truth.logpdf(y)[30_000:] - model.predict_log_density((X[30_000:], y[30_000:]))
    assert np.mean(gaps) < 0.2


def test_xla_gives_the_same_fit(curve):
    plain, compiled = small(curve), small(curve)
    fit(plain, curve)
    fit(compiled, curve, jit_compile=True)
    assert float(compiled.elbo(curve)) == pytest.approx(float(plain.elbo(curve)), abs=0.02)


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
        fit(small(curve), curve, **{name: -1})


@pytest.mark.parametrize("kind", [gpflow.likelihoods.MultiClass, gpflow.likelihoods.Softmax])
def test_a_stock_classifier_is_fitted(curve, kind):
    X, labels = curve[0], np.digitize(np.sin(2 * curve[0]), [-0.5, 0.5])
    Z = np.linspace(0, 5, 10)[:, None]
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), kind(3), Z, num_latent_gps=3)
    fit(model, (X, labels), tolerance=0.1)
    assert np.mean(np.argmax(model.predict_f(X)[0], 1) == labels[:, 0]) > 0.85

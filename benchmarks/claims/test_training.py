"""What a converged fit achieves."""

import gpflow
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit, small
from tests.plain import PLAIN


@pytest.mark.parametrize("batch_size", [None, 100])
def test_units_do_not_matter(batch_size):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 600)
    f = np.sin(x)
    Y = f[:, None] + 0.2 * rng.normal(size=(600, 2))
    Y = np.column_stack([Y, rng.gamma(5, np.exp(f) / 5)])
    outputs = [lk.HetGaussian(), lk.Gaussian(), lk.Gamma()]
    scores = []
    for inputs, units in [(x, [1, 1, 1]), (1.7e9 + 3600 * x, [1e5, 1e-5, 1e4])]:
        data = inputs[:300], Y[:300] * units
        model = gh.HeterogeneousSVGP.from_data(
            *data, outputs, num_latent_gps=2, num_inducing=15, **PLAIN
        )
        fit(model, data, batch_size=batch_size)
        nlpd = -np.mean(model.predict_log_density((inputs[300:], Y[300:] * units)))
        scores.append(nlpd - np.log(units).sum())
    assert abs(scores[0] - scores[1]) < 0.01


def test_the_joint_model_fills_a_gap_that_independent_gps_cannot():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 300)
    f = 3 * np.sin(14 * x)
    Y = np.column_stack([f + rng.normal(size=300), rng.uniform(size=300) < expit(-f)])
    gap = (x > 0.55) & (x < 0.9)
    seen = np.where(np.outer(gap, [False, True]), np.nan, Y)
    scores, models = {}, {}
    for independent in (False, True):
        model = models[independent] = gh.HeterogeneousSVGP.from_data(
            x,
            seen,
            [lk.Gaussian(), lk.Bernoulli()],
            num_inducing=20,
            independent=independent,
            **PLAIN,
        )
        gh.fit(model, (x, seen), progress=False)
        scores[independent] = gh.evaluate(model, (x[gap], Y[gap]))["nlpd"]["y1"]
    assert scores[False] < scores[True] - 0.15
    assert models[False].output_correlation().loc["y0", "y1"] < -0.9
    np.testing.assert_array_equal(models[True].output_correlation(), np.eye(2))


def test_noise_in_many_inputs_is_not_taken_for_signal():
    def score(shrinkage):
        model = gh.HeterogeneousSVGP.from_data(X[:60], Y[:60], [lk.Gaussian(), lk.Gaussian()])
        fit(model, (X[:60], Y[:60]), shrinkage=shrinkage)
        return np.mean(model.predict_log_density((X[60:], Y[60:])))

    rng = np.random.default_rng(1)
    X, Y = rng.normal(size=(1060, 20)), rng.normal(size=(1060, 2))
    constant = stats.norm(Y[:60].mean(0), Y[:60].std(0)).logpdf(Y[60:]).sum(1).mean()
    assert score(1.0) > constant - 0.1 > score(0.0)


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


@pytest.mark.parametrize("batch_size", [None, 100])
def test_xla_and_float32_reach_the_same_fit(shop_train, shop_test, batch_size):
    def score(**options):
        outputs = {"price": lk.StudentT(), "sold": lk.Bernoulli(), "visits": lk.Poisson()}
        model = gh.HeterogeneousSVGP.from_data(
            *shop_train, outputs, num_latent_gps=1, num_inducing=20, **PLAIN
        )
        gh.fit(model, shop_train, batch_size=batch_size, progress=False, **options)
        assert model.q_mu.dtype == gpflow.default_float()
        return np.mean(model.predict_log_density(shop_test))

    plain = score()
    assert score(jit_compile=True) == pytest.approx(plain, abs=0.02)
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        assert score() == pytest.approx(plain, abs=0.02)


def test_xla_gives_the_same_fit(curve):
    plain, compiled = small(*curve), small(*curve)
    fit(plain, curve)
    fit(compiled, curve, jit_compile=True)
    assert float(compiled.elbo(curve)) == pytest.approx(float(plain.elbo(curve)), abs=0.02)


def test_a_diagonal_q_reaches_the_optimum_that_scipy_finds(curve):
    def build():
        Z = np.linspace(0, 5, 8)[:, None]
        return gpflow.models.SVGP(gpflow.kernels.RBF(), lk.Gaussian(0.1), Z, q_diag=True)

    peer = build()
    loss = peer.training_loss_closure(curve)
    best = -gpflow.optimizers.Scipy().minimize(loss, peer.trainable_variables).fun
    for batch_size, slack in [(None, 0.3), (20, 2.0)]:
        ours = build()
        fit(ours, curve, batch_size=batch_size)
        assert float(ours.elbo(curve)) > best - slack
        assert ours.num_data is None

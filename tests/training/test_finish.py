import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from tests.fitting import fit_briefly
from tests.plain import PLAIN


def test_finish_learns_what_fit_learns_after_its_loop():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (200, 1))
    noise = np.where(X > 7, 1.0, 0.1) * rng.normal(size=X.shape)
    Y = np.hstack([np.sin(X) + noise, np.cos(X) + noise + 0.1 * rng.normal(size=X.shape)])
    fitted, own = (gh.HeterogeneousSVGP.from_data(X, Y, num_inducing=8) for _ in range(2))
    gh.fit(fitted, (X, Y), progress=False)
    for target, source in zip(own.parameters, fitted.parameters, strict=True):
        target.unconstrained_variable.assign(source.unconstrained_variable)
    with pytest.warns(gh.UsageWarning, match="gh.finish"):
        assert not np.allclose(own.predict_y(X)[1], fitted.predict_y(X)[1], rtol=0.1)

    gh.finish(own, (X, Y))
    assert_allclose(own.predict_y(X), fitted.predict_y(X))
    assert_allclose(own.residual_correlation(), fitted.residual_correlation())
    assert_allclose(*(gh.effect(model, X, "x0") for model in (own, fitted)))


def test_finish_refuses_a_stock_model(curve):
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:3])
    with pytest.raises(TypeError, match="this package's models"):
        gh.finish(model, curve)


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(0, 5, (60, 1)), 0.3 * rng.normal(size=(60, 1))
    return X, np.hstack([np.sin(X) + noise, np.cos(X) + noise + 0.1 * rng.normal(size=X.shape)])


@pytest.mark.filterwarnings("error::gpflow_hetero.UsageWarning")
def test_cells_are_never_silently_stale(pair, tmp_path):
    X, model = pair[0], gh.HeterogeneousSVGP.from_data(*pair, num_inducing=4)
    asks = (
        lambda: model.predict_y(X),
        lambda: model.posterior(),
        lambda: gh.evaluate(model, pair),
        lambda: tf.function(lambda: model.predict_f(X), autograph=False)(),
    )
    scores = gh.monitor.ScoresToTensorBoard(tmp_path, model, pair)
    for _ in range(2):
        model.predict_y(X)
        gh.natural_gradient_step(model, pair, 0.3)
        scores(0)
        for ask in asks:
            with pytest.warns(gh.UsageWarning, match="cells are out of date. Call gh.finish"):
                ask()
        gh.finish(model, pair)

    restored = gh.HeterogeneousSVGP.from_data(*pair, num_inducing=4)
    path = tf.train.Checkpoint(model).write(str(tmp_path / "finished"))
    tf.train.Checkpoint(restored).read(path).assert_consumed()
    assert_allclose(restored.predict_y(X), model.predict_y(X))


@pytest.mark.filterwarnings("error::gpflow_hetero.UsageWarning")
def test_only_what_reads_a_stale_copula_warns(pair):
    (X, Y), model = pair, gh.HeterogeneousSVGP.from_data(*pair, **PLAIN, num_inducing=4)
    gh.finish(model, pair)
    gh.natural_gradient_step(model, pair, 0.3)
    model.predict_outputs(X)
    asks = (
        model.residual_correlation,
        lambda: model.predict_outputs(X, given=Y),
        lambda: model.sample_outputs(X, 2),
    )
    for ask in asks:
        with pytest.warns(gh.UsageWarning, match="within a row is out of date"):
            ask()
    model.learn_residual_correlation(pair)
    for ask in asks:
        ask()


@pytest.mark.filterwarnings("error::gpflow_hetero.UsageWarning")
def test_finish_solves_for_a_frozen_q_that_a_loop_has_moved(pair):
    frozen, free = (gh.HeterogeneousSVGP.from_data(*pair, num_inducing=4) for _ in range(2))
    gpflow.set_trainable([frozen.q_mu, frozen.q_sqrt], False)
    gh.finish(frozen, pair)
    assert frozen.cells.num_cells == 0
    gh.natural_gradient_step(frozen, pair, 0.3)
    with pytest.warns(gh.UsageWarning, match="cells are out of date"):
        frozen.predict_y(pair[0])
    for model in frozen, free:
        gh.finish(model, pair)
    assert_allclose(frozen.predict_y(pair[0]), free.predict_y(pair[0]))
    assert not (frozen.q_mu.trainable or frozen.q_sqrt.trainable)


@pytest.mark.filterwarnings("error::gpflow_hetero.UsageWarning")
def test_a_monitor_of_fit_is_not_told_to_finish(pair):
    model = gh.HeterogeneousSVGP.from_data(*pair, **PLAIN, num_inducing=4)
    gh.finish(model, pair)
    fit_briefly(model, pair, 2, monitor=lambda step: model.residual_correlation())


@pytest.mark.filterwarnings("error::gpflow_hetero.UsageWarning")
def test_one_cell_in_float32_agrees_with_float64(rng):
    X, found = rng.normal(size=(150, 3)), []
    Y = np.sin(X) + 0.3 * rng.normal(size=X.shape)
    for dtype in np.float32, np.float64:
        with gpflow.config.as_context(gpflow.config.Config(float=dtype)):
            model = gh.HeterogeneousSVGP.from_data(X, Y, num_inducing=12)
            gh.finish(model, (X, Y))
            found.append(model.predict_y(X + 0.1))
    assert_allclose(*found, atol=2e-3)


@pytest.mark.filterwarnings("error::gpflow_hetero.UsageWarning")
def test_a_new_lengthscale_leaves_the_cells_stale(pair):
    X, model = pair[0], gh.HeterogeneousSVGP.from_data(*pair, num_inducing=4)
    lengthscales = model.kernel.kernels[0].lengthscales
    lengthscales.assign(2 * lengthscales)
    model.predict_f(X)  # The prior has nothing to be stale.
    gh.finish(model, pair)
    assert_allclose(gpflow.utilities.freeze(model).predict_f(X), model.predict_f(X))

    lengthscales.assign(1.01 * lengthscales)
    with pytest.warns(gh.UsageWarning, match="cells are out of date"):
        model.predict_f(X)

"""A default stream holds rows, and is the default model of them."""

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.batch import Batch
from gpflow_hetero.streaming.rows import StreamRows
from tests import roughly
from tests.continual.problems import GAUSSIAN, cut, wave
from tests.fitting import fitted
from tests.runs import nlpd, reloaded, state, streamed, take


def uneven(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    return x, np.sin(x) + np.where(x > 8, 1.0, 0.1) * rng.normal(size=rows)


def shuffled(rows, seed=0):
    return take(wave(rows, seed), np.random.default_rng(0).permutation(rows))


def exact_posterior(stream, data, X):
    """That of GPflow's GPR, with the stream's parameters."""
    kernel, noise = stream.kernel, stream.likelihood.outputs["y0"].gaussian_noise()
    scaled = kernel.kernels[0] * gpflow.kernels.Constant(kernel.W.numpy().item() ** 2)
    gpr = gpflow.models.GPR(data, scaled, stream.mean_function, noise_variance=float(noise))
    return gpr.predict_f(X)


def test_uneven_noise_is_learnt_by_a_model_and_by_a_stream():
    x, y = uneven(3000, 1)
    model = fitted(*uneven(400, 2))
    for each in model, streamed(cut(uneven(400, 2), 4)), gh.ContinualSVGP.from_model(model):
        for rows in x > 8.5, x < 7:
            assert 0.8 < gh.evaluate(each, (x[rows], y[rows]))["coverage90"].item() < 0.97
    assert_allclose(each.predict_y(x), model.predict_y(x), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The data has grown")
@pytest.mark.parametrize(
    ("rows", "slots", "tolerance"), [(150, None, 1e-3), (1500, None, 0.02), (600, 100, 0.05)]
)
def test_filtering_gives_the_exact_posterior(rows, slots, tolerance):
    """The rows lie in one cell, or join several, or outgrow their slots and go into a site."""
    data, X = shuffled(rows), wave(30, 1)[0]
    first, *rest = cut(data, [100, rows - 40, rows - 39, rows - 20])
    stream = streamed([first], GAUSSIAN, varying_noise=False, num_pseudo_rows=slots)
    for batch in rest:
        stream.update(batch, filtering=True)
    (mean, variance), expected = stream.predict_f(X), exact_posterior(stream, data, X)
    assert_allclose(mean, expected[0], atol=tolerance)
    assert_allclose(variance, expected[1], rtol=6 * tolerance)
    assert len(stream.held_rows.X.numpy()) == (slots or rows)
    assert stream.held_rows.unsolved == 40 * (rows == 1500)


def test_the_rows_that_stay_are_the_latest_and_an_even_sample_of_the_rest():
    numbers = np.arange(5000.0)[:, None]
    store = StreamRows(numbers, numbers, 200)
    for own in np.split(numbers, 50):
        store.append(Batch.of(own, own))
        store.keep(~store.surplus())
    old, latest = np.split(store.X.numpy()[:, 0], 2)
    assert_allclose(latest, np.arange(4900, 5000))
    assert_allclose(np.histogram(old, 5, (0, 4900))[0], 20, atol=2)


def test_a_half_life_follows_a_change_and_lets_faded_rows_go():
    batches = [(X, y + 3 * (k > 0)) for k, (X, y) in enumerate(shuffled(80, k) for k in range(5))]
    stream = roughly.streamed(batches, GAUSSIAN, half_life=40)
    X, y = wave(300, 9)
    assert nlpd(stream, (X, y + 3)) < 0.4 and len(stream.held_rows.X.numpy()) == 320


@pytest.mark.parametrize(
    ("first", "then", "families"),
    [
        (lambda x, e: 0 * x, lambda x, e: np.round(np.exp(x / 2 + e)), "Gaussian NegativeBinomial"),
        (lambda x, e: np.exp(3 * e), lambda x, e: x - 2 + e, "LogNormal Gaussian"),
    ],
)
def test_a_likelihood_is_proposed_again(first, then, families, rng, tmp_path):
    x, e = np.sort(rng.uniform(0, 6, 200)), 0.3 * rng.normal(size=200)
    y = np.r_[first(x, e)[:60], then(x, e)[60:]]
    stream = gh.ContinualSVGP.from_data(x[:60], y[:60])
    stream.update((x[:60], y[:60]), batch_id="first", tolerance=roughly.TOLERANCE)
    with pytest.warns(gh.DataWarning, match="with {1} in place of {0}".format(*families.split())):
        stream.update((x[60:], y[60:]), tolerance=roughly.TOLERANCE)
    assert reloaded(stream, tmp_path).update((x, y), batch_id="first").skipped
    assert nlpd(stream, (x, y)) == pytest.approx(nlpd(roughly.fitted(x, y), (x, y)), abs=0.05)


@pytest.mark.filterwarnings("ignore:.*-999")
def test_mistakes_do_not_change_a_proposal(rng):
    x, y = rng.uniform(0, 6, 120), rng.negative_binomial(3, 0.4, 120)
    stream = roughly.streamed([(x[:100], y[:100])])
    before = state(stream)
    with pytest.raises(ValueError, match="units have changed"):
        stream.update((x[100:], (y[100:] + 1) / 1000))
    np.testing.assert_equal(state(stream), before)
    with pytest.warns(gh.DataWarning, match="left out"):
        stream.update((x[100:], np.r_[y[101:], -1]))
    assert isinstance(stream.likelihood.outputs["y0"], lk.NegativeBinomial)


@pytest.mark.filterwarnings("error:.*built again")
def test_a_failed_update_undoes_a_new_proposal(rng):
    x, y = rng.uniform(0, 6, 100), rng.lognormal(0, 1, 100)
    stream = roughly.streamed([(x, y)])
    before, variables = stream.predict_y(x), stream.variables
    with pytest.raises(gh.DataWarning):
        stream.update((x[:5], [-0.5, 1, 2, 3, 1]))
    with pytest.raises(ValueError, match="'y0'.*-0.5"), stream.updating((x[:2], [-0.5, 1])):
        pass
    assert_allclose(stream.predict_y(x), before)
    assert all(a is b for a, b in zip(stream.variables, variables, strict=True))


def test_a_class_that_comes_late_is_learnt_as_in_one_fit(rng):
    x = np.r_[rng.uniform(0, 2, 160), rng.uniform(2, 3, 40)]
    y = pd.Series(pd.Categorical.from_codes(x.astype(int), list("abc")))
    stream = roughly.streamed([(x[:160], y[:160]), (x[160:], y[160:])])
    assert nlpd(stream, (x, y)) == pytest.approx(nlpd(roughly.fitted(x, y), (x, y)), abs=0.02)


def test_a_loop_that_is_traced_once_counts_the_rows_that_are_held():
    first, second, third = cut(shuffled(150), [60, 100])
    stream = roughly.streamed([first], GAUSSIAN, varying_noise=False)
    spec = [tf.TensorSpec([None, 1], tf.float64)] * 2
    elbo = tf.function(lambda X, Y: stream.elbo((X, Y)), input_signature=spec)
    for batch, rows in (second, 100), (third, 150):
        with stream.updating(batch):
            X, y = take(shuffled(150), slice(rows))
            K = stream.kernel.W.numpy().item() ** 2 * stream.kernel.kernels[0](X)
            root = np.linalg.cholesky(
                K + np.eye(rows) * stream.likelihood.outputs["y0"].gaussian_noise()
            )
            evidence = gpflow.logdensities.multivariate_normal(y, stream.mean_function(X), root)
            assert elbo(*batch).numpy() == pytest.approx(evidence.numpy().item(), abs=0.01)


def test_new_groups_get_their_own_levels_and_a_copy_goes_on_alike(rng, tmp_path):
    who, levels = np.repeat(np.arange(20), 8), rng.normal(size=20)
    X = pd.DataFrame({"who": [f"p{k}" for k in who], "x": rng.uniform(0, 6, 160)})
    y = np.sin(X["x"]) + levels[who] + 0.2 * rng.normal(size=160)
    stream = roughly.streamed([(X[:120], y[:120])], GAUSSIAN, groups={"who": []}, max_groups=30)
    stream.update((X[:1], y[:1] + 0.1), batch_id="late")
    copies = stream, reloaded(stream, tmp_path), gh.ContinualSVGP.from_model(stream)
    for each in copies:
        assert each.update((X, y), batch_id="late").skipped
        each.update((X[120:], y[120:]), filtering=True)
        assert_allclose(each.predict_y(X), stream.predict_y(X), atol=1e-5)
    found = stream.group_effects("who")["x", "mean"][[f"p{k}" for k in range(20)]]
    assert np.std(found - levels) < 0.12

"""Local latents against dense NumPy, brute force and statsmodels."""

import itertools

import gpflow
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.levels.cells import CellLevel
from gpflow_hetero.optimise import passes
from tests.fitting import fitted
from tests.plain import PLAIN


def matern(left, right, scale):
    r = np.sqrt(3) * cdist(left / scale, right / scale)
    return (1 + r) * np.exp(-r)


def cells_of(level, X):
    """For every cell, with no search: the rows' weights, their points, its points, its kernel."""
    level = level if isinstance(level, CellLevel) else level.groupings[0]
    Z = level.Z.numpy()
    if isinstance(level, CellLevel):
        points = (X[:, level.columns] - level.origin.numpy()) @ level.axes.numpy()
        radii = level.radii.numpy()[:, None]
        gaps = np.hypot(cdist(level.centres.numpy(), points), 1e-3 * radii)
        inside = np.clip((3 - gaps / radii) / 2, 0, 1)
        inside = inside**2 * (3 - 2 * inside)
        weights = (inside / gaps**2) ** 4
        weights = np.maximum(weights - 0.08 * weights.max(axis=0), 0)
        weights *= inside.max(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        # The last cell is the latent with no points, which has what weight is left.
        weights, Z = [*weights, np.maximum(1 - weights.sum(axis=0), 0)], [*Z, Z[0, :0]]
        scales = level.lengthscale.numpy() * np.append(level.scales, np.mean(level.scales))
        kernels = [lambda a, b, scale=scale: matern(a, b, scale) for scale in scales]
    else:
        points = X[:, level.columns]
        new = sorted({*X[:, 2]} - {*level.labels.numpy()[:, 0]})
        weights = 1.0 * (X[:, 2] == np.append(level.labels, new)[:, None])
        Z = [*Z, *[Z[0, :0]] * len(new)]
        share, scale = level.curve_share.numpy(), level.lengthscales.numpy()
        slope, pivots = level.slope_share.numpy(), level.pivots.numpy()
        centre, spread = level.moments.numpy()

        def kernel(a, b):
            s, t = ((each - centre) / spread - pivots for each in (a, b))
            line = s @ t.T / (len(pivots) + pivots @ pivots)
            return (1 - slope) * (1 - share + share * matern(a, b, scale)) + slope * line

        kernels = [kernel] * len(Z)
    return zip(weights, [points] * len(Z), Z, kernels, strict=True)


def whitened(Kuu, Kuf):
    return np.linalg.solve(np.linalg.cholesky(Kuu + 1e-6 * np.eye(len(Kuu))), Kuf).T


def dense(model, X):
    """The prior covariance of f [N J, N J], its features, and q's mean and root for each block."""
    blocks, K = [], 0
    sets = model.inducing_variable.inducing_variable_list
    for q, (kernel, points) in enumerate(zip(model.kernel.kernels, sets, strict=True)):
        w, Z = model.kernel.W.numpy()[:, [q]], points.Z.numpy()
        K += np.kron(kernel(X), w @ w.T)
        A = whitened(kernel(Z).numpy(), kernel(Z, X).numpy())
        blocks.append((np.kron(A, w), model.q_mu.numpy()[:, q], model.q_sqrt.numpy()[q]))
    for level in model.levels:
        W, own = level.W.numpy(), zip(level.q_mu.numpy().T, level.q_sqrt.numpy(), strict=True)
        for weight, points, Z, kernel in cells_of(level, X):
            A = whitened(kernel(Z, Z), kernel(Z, points))
            fixed, rest = np.outer(weight, weight) * (A @ A.T), kernel(points, points) - A @ A.T
            K += np.kron(fixed + np.sqrt(np.outer(weight, weight)) * rest, W @ W.T)
            blocks += [
                (np.kron(weight[:, None] * A, w[:, None]), *next(own)) for w in W.T if len(Z)
            ]
    return K, blocks


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 5, (240, 2)), rng.integers(7, size=240)])
    f = np.sin(3 * X[:, 0]) * np.cos(3 * X[:, 1]) + np.sin(X[:, 2] ** 2 + 0.4 * X[:, 0])
    Y = np.outer(f, [1, -2]) + 0.3 * rng.normal(size=(240, 2))
    options = PLAIN | {"num_inducing": 5, "detail": [0, 1], "groups": {2: [0]}}
    model = fitted(X, Y, [lk.Gaussian(), lk.Gaussian()], **options)
    noise = np.tile([float(each.noise_variance) for each in model.likelihood.outputs.values()], 240)
    return model, X, Y, noise


def test_predictions_are_those_of_the_dense_block_kernel(problem):
    model, X, *_ = problem
    X = np.vstack([X[:40], np.add(X[:20], [3, 0, 0]), np.add(X[:10], [20, 0, 5])])
    K, blocks = dense(model, X)
    mean = sum(A @ m for A, m, _ in blocks).reshape(-1, 2) + model.mean_function.c.numpy()
    cov = K + sum(A @ root @ root.T @ A.T - A @ A.T for A, _, root in blocks)
    assert len(model.levels[1].Z.numpy()) > 2
    assert_allclose(model.predict_f(X)[0], mean, atol=1e-8)
    assert_allclose(model.predict_f(X)[1].numpy().ravel(), np.diag(cov), atol=1e-8)
    assert_allclose(model.predict_f(X, True, True)[1].numpy().reshape(cov.shape), cov, atol=1e-8)


def test_the_bound_is_the_dense_one_and_below_the_evidence(problem):
    model, X, Y, noise = problem
    (K, blocks), y = dense(model, X), (Y - model.mean_function.c.numpy()).ravel()
    A = np.hstack([block[0] for block in blocks])
    precision = np.eye(A.shape[1]) + A.T @ (A / noise[:, None])
    # The best q has the exact mean, and each block's own part of the precision.
    edges = np.cumsum([0, *(len(block[1]) for block in blocks)])
    own = [np.linalg.slogdet(precision[a:b, a:b])[1] for a, b in itertools.pairwise(edges)]
    best = (
        stats.multivariate_normal.logpdf(y, cov=A @ A.T + np.diag(noise))
        - 0.5 * np.sum((np.diag(K) - np.square(A).sum(axis=1)) / noise)
        - 0.5 * (sum(own) - np.linalg.slogdet(precision)[1])
    )
    bound = float(model.elbo((X, Y)))
    assert best - 0.05 < bound <= best + 1e-6
    assert bound < stats.multivariate_normal.logpdf(y, cov=K + np.diag(noise))


def test_rows_in_several_slabs_give_the_same_fit(problem, monkeypatch):
    model, X, Y, _ = problem

    def bounds():
        twin = gpflow.utilities.deepcopy(model)
        with pytest.warns(UserWarning, match="max_steps"):
            return gh.fit(twin, (X, Y + 0.5), max_steps=5, progress=False).elbo

    whole = bounds()
    monkeypatch.setattr(passes, "_ROWS_AT_ONCE", 100)
    assert_allclose(bounds(), whole, rtol=1e-5)


@pytest.mark.parametrize(("groups", "most_rows"), [(60, 12), (15, 600)])
def test_a_random_intercept_is_that_of_a_mixed_model(groups, most_rows):
    rng = np.random.default_rng(1)
    who = np.repeat(np.arange(groups), rng.integers(1, most_rows, groups))
    table = pd.DataFrame({"who": 100 + 3 * who, "dose": rng.normal(size=groups)[who]})
    table["y"] = 5 + table["dose"] + 2 * rng.normal(size=groups)[who] + rng.normal(size=len(who))
    theirs = smf.mixedlm("y ~ dose", table, groups="who").fit(reml=False, method="powell")

    data = table[["who", "dose"]], table[["y"]]
    options = PLAIN | {"kernels": [gpflow.kernels.Constant()], "groups": "who"}
    model = gh.HeterogeneousSVGP.from_data(*data, [lk.Gaussian()], **options)
    # Fixed effects are a mean function, with no global latent beside them.
    model.mean_function = OfDose()
    model.kernel.W.assign([[0.0]])
    gpflow.set_trainable([model.kernel, model.inducing_variable], False)
    gh.fit(model, data, progress=False, tolerance=1e-4)

    effects = model.group_effects("who")["y"]
    assert float(model.elbo(data)) == pytest.approx(theirs.llf, abs=0.02)
    assert model.levels[0].W.numpy() ** 2 == pytest.approx(theirs.cov_re.to_numpy(), rel=0.03)
    assert np.all(
        np.abs(model.mean_function.weights.numpy() - theirs.fe_params) < 0.2 * theirs.bse_fe
    )
    assert_allclose(
        effects["mean"],
        [theirs.random_effects[n].item() for n in effects.index],
        atol=0.2 * theirs.bse_fe.sum(),
    )
    variances = [theirs.random_effects_cov[n].to_numpy().item() for n in effects.index]
    assert_allclose(effects["sd"] ** 2, variances, rtol=0.03)


def test_straight_lines_are_those_of_a_mixed_model_also_beyond_the_data():
    rng = np.random.default_rng(2)
    who = np.repeat(np.arange(80), rng.integers(2, 8, 80))
    level, slope = rng.multivariate_normal([0, 0], [[4, 0.8], [0.8, 0.5]], 80).T
    table = pd.DataFrame({"who": who, "year": rng.uniform(0, 6, len(who))})
    table["y"] = level[who] + slope[who] * table["year"] + 0.5 * rng.normal(size=len(who))
    theirs = smf.mixedlm("y ~ year", table, "~year", groups="who").fit(reml=False)

    data = table[["who", "year"]], table[["y"]]
    model = gh.HeterogeneousSVGP.from_data(*data, [lk.Gaussian()], groups={"who": ["year"]})
    gh.fit(model, data, progress=False, tolerance=1e-4)
    effects, at = model.group_effects("who", at={"year": 12})["y"], np.array([1, 12])
    rows = pd.DataFrame({"who": range(80), "year": 12})
    means = [at @ (theirs.fe_params.to_numpy() + theirs.random_effects[n]) for n in range(80)]
    deviations = np.sqrt([at @ theirs.random_effects_cov[n] @ at for n in range(80)])
    assert np.abs((model.predict_f(rows)[0][:, 0] - means) / deviations).mean() < 0.2
    assert_allclose(effects["sd"], deviations, rtol=0.15)


def test_nested_groups_are_those_of_a_mixed_model():
    """The schools differ little beside their rooms, which independent q would put down to zero."""
    rng = np.random.default_rng(3)
    room = np.repeat(np.arange(90), rng.integers(2, 9, 90))
    table = pd.DataFrame({"school": room // 3, "room": room})
    table["y"] = 0.6 * rng.normal(size=30)[room // 3] + rng.normal(size=90)[room]
    table["y"] += 0.5 * rng.normal(size=len(room))
    theirs = smf.mixedlm("y ~ 1", table, "1", {"room": "0 + C(room)"}, groups="school")
    theirs = theirs.fit(reml=False)

    data = table[["school", "room"]], table[["y"]]
    options = {"groups": ["room", "school"], "varying_noise": False}
    model = gh.HeterogeneousSVGP.from_data(*data, [lk.Gaussian()], **options)
    gh.fit(model, data, progress=False, tolerance=1e-4)
    (level,) = model.levels
    variances = np.square(level.W * level.deviations()).ravel()
    assert float(model.elbo(data)) == pytest.approx(theirs.llf, abs=0.02)
    assert_allclose(variances, [theirs.cov_re.iloc[0, 0], *theirs.vcomp], rtol=0.1)
    schools, rooms = (model.group_effects(name)["y"] for name in ("school", "room"))
    means = np.array([theirs.random_effects[n] for n in range(30)])
    deviations = np.sqrt([np.diag(theirs.random_effects_cov[n]) for n in range(30)])
    assert_allclose(schools, np.column_stack([means[:, 0], deviations[:, 0]]), atol=0.04)
    assert_allclose(rooms.T, [means[:, 1:].ravel(), deviations[:, 1:].ravel()], atol=0.04)

    # Two rooms of one school, a new room there, and a new school.
    X = np.array([[0, 0], [0, 1], [0, 500], [99, 500.0]])
    cov, known = model.predict_f(X, full_cov=True)[1][0], theirs.random_effects_cov[0].to_numpy()
    picks = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
    expected = picks @ known @ picks.T + np.diag([0, 0, variances[1], variances.sum()])
    assert_allclose(cov, expected, atol=0.02)
    assert_allclose(np.diag(cov), model.predict_f(X)[1][:, 0])


class OfDose(gpflow.functions.MeanFunction):
    def __init__(self):
        super().__init__()
        self.weights = gpflow.Parameter([4.0, 0.0])

    def __call__(self, X):
        return self.weights[0] + self.weights[1] * X[:, 1:]


@pytest.mark.parametrize("output", [lk.Gaussian(0.3), lk.Poisson(), lk.Bernoulli()])
def test_scatter_is_integrated_out_as_noise(output):
    """The bound lies just below the integral, and meets it for a Gaussian."""
    model = gh.HeterogeneousSVGP(gpflow.kernels.RBF(), output, np.zeros((1, 1)))
    model.scatter = tf.constant([[0.9]], tf.float64)
    y = np.array([0.0, 1.0, 1.0] if output.kind == "binary" else [0.0, 3.0, 60.0])
    X, mean, variance = np.zeros((3, 1)), np.array([0.5, -1.0, 1.0]), 0.2
    blocks = [(tf.constant(mean[:, None]), tf.constant(np.full((3, 1, 1), variance)))]
    found = model.as_sparse_gp().expected_log_probs(tf.constant(X), blocks, tf.constant(y[:, None]))

    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    g, f = mean + np.sqrt(variance) * nodes[:, None], np.linspace(-10, 70, 16001)
    densities = np.exp(output.conditional_log_prob(X, np.tile(f[:, None, None], (1, 3, 1)), y))
    inner = [stats.norm.logpdf(f[:, None], each, 0.9) + np.log(densities + 1e-300) for each in g]
    exact = weights @ np.logaddexp.reduce(inner, axis=1) / weights.sum() + np.log(0.005)
    if output.kind == "continuous":
        assert_allclose(found[:2, 0], exact[:2], atol=1e-6)
    else:
        assert np.all((found[:, 0] <= exact + 1e-6) & (found[:, 0] > exact - 0.03))

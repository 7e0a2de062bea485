"""Exact cells against dense NumPy, GPflow's exact models and finite differences."""

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.spatial.distance import cdist

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core import partition as partitions
from gpflow_hetero.core.batch import Batch
from gpflow_hetero.core.compiled import Compiler
from gpflow_hetero.core.copies import originals
from gpflow_hetero.core.partition import nearest_cells, partition
from gpflow_hetero.kernels.cityblock import calling_scipy, cityblock
from gpflow_hetero.optimise import posterior
from gpflow_hetero.optimise.blocks import BlockEvidence
from gpflow_hetero.optimise.objectives import Objective
from gpflow_hetero.optimise.row_sites import SiteRefiner

pytestmark = pytest.mark.usefixtures("unchecked_shapes")

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (150, 2)), RNG.uniform(-2, 2, (9, 2))
F = np.sin(3 * X[:, :1]) * X[:, 1:]
Y = F + RNG.normal(0, 0.2, F.shape)


def unsettled(inputs, values, outputs, **options):
    """A model whose warps and mixing matrix are far from their plain settings."""
    options = {"num_inducing": 10, "varying_noise": False} | options
    model = gh.HeterogeneousSVGP.from_data(inputs, values, outputs, **options)
    rng = np.random.default_rng(1)
    for parameter in model.kernel.kernels[0].features.learnt.trainable_parameters:
        parameter.assign(rng.normal(0, 0.5, parameter.shape))
    return model


def finished(model, data, **limits):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in limits.items():
            patch.setattr(posterior if hasattr(posterior, name) else partitions, name, value)
        gh.finish(model, data)
    return model


def stock_parts(model):
    scale = gpflow.kernels.Constant(model.kernel.W.numpy().item() ** 2)
    return scale * model.kernel.kernels[0], model.mean_function


@pytest.fixture(scope="module")
def eight_cells():
    return finished(unsettled(X, Y, [lk.Gaussian()]), (X, Y), _WORK=0, _SMALLEST=20)


def block_kernel(model, rows):
    kernel, Z = model.kernel.kernels[0], model.inducing_variable.inducing_variables[0].Z
    cross = kernel(Z, rows).numpy()
    shared = cross.T @ np.linalg.solve(kernel(Z) + 1e-6 * np.eye(len(cross)), cross)
    cells = cdist(rows, np.vstack(model.cells.points.numpy())).argmin(axis=1)
    cells //= model.cells.points.numpy().shape[1]
    return model.kernel.W.numpy().item() ** 2 * np.where(
        cells[:, None] == cells, kernel(rows), shared
    )


def test_the_kernel_is_its_formula(rng):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": rng.choice(list("pqr"), len(X))})
    model = unsettled(table, Y, [lk.Gaussian()])
    kernel, rows = model.kernel.kernels[0], model.encode(table)[:7]
    features, (_, _, additive, rough) = kernel.features, kernel.terms
    for parameter in (kernel.lengthscales, kernel.weights, additive.scales, rough.lengthscales):
        parameter.assign(rng.uniform(0.5, 2, parameter.shape))
    learnt, scales = features.learnt, features.scales.numpy()
    knots, x = learnt.knots.numpy(), (rows[:, :2] - np.median(X, axis=0)) / scales[:2]
    heights = np.cumsum(np.c_[[0, 0], np.diff(knots) * np.exp(learnt.slopes)], axis=1)
    u = np.column_stack([np.interp(*each) for each in zip(x.T, knots, heights, strict=True)])
    hot = np.eye(3)[rows[:, 2].astype(int)] / 2**0.5
    labels = cdist(*[hot * np.exp(learnt.labels)] * 2, "sqeuclidean")

    ls = kernel.lengthscales.numpy() / scales
    mixed = (u / ls[:2]) @ (np.eye(2) + 0.5 / 2**0.5 * learnt.mixing.numpy())
    r = np.sqrt(3 * (cdist(mixed, mixed, "sqeuclidean") + labels / ls[2] ** 2))
    line = np.c_[30 * np.arcsinh((rows[:, :2] - X.mean(axis=0)) / scales[:2] / 30), np.ones(7), hot]
    every = (X - np.median(X, axis=0)) / scales[:2]
    ramps = np.clip((every[..., None] - knots[:, :-1]) / np.diff(knots), 0, 1)
    ramps = (ramps - ramps.mean(axis=0))[:7] / np.maximum(ramps.std(axis=0), 0.1) / 12**0.5
    sizes, own = np.exp(additive.scales), rough.lengthscales.numpy()
    steps = np.c_[(ramps * sizes[:2, None]).reshape(7, -1), hot * sizes[2]]
    terms = [(1 + r) * np.exp(-r), line @ line.T / 4, steps @ steps.T / 3]
    terms.append(np.exp(-cdist(u / own[:2], u / own[:2], "cityblock") - labels / own[2]))
    assert_allclose(kernel(rows), np.average(terms, 0, kernel.weights.numpy()), atol=1e-7)
    assert_allclose(kernel(rows, full_cov=False), np.diag(kernel(rows)))


def test_every_route_to_the_cityblock_distance_agrees(rng):
    points, weights = tf.constant(rng.normal(size=(2, 6, 3))), rng.normal(size=(2, 6, 6))
    differences = points.numpy()[:, :, None] - points.numpy()[:, None]
    slopes = np.einsum("bij,bijd->bid", weights + weights.swapaxes(1, 2), np.sign(differences))

    def check():
        with tf.GradientTape() as tape:
            tape.watch(points)
            found = cityblock(points)
        assert_allclose(found, np.abs(differences).sum(axis=-1))
        assert_allclose(tape.gradient(found, points, tf.constant(weights)), slopes)

    check()
    calling_scipy()(check)()
    assert_allclose(
        cityblock(points, points[:1]), [cdist(p, points[0], "cityblock") for p in points]
    )


def test_the_nearest_cells_are_those_of_a_full_search(rng):
    points, probes = rng.normal(size=(203, 3)), rng.normal(size=(50, 3))
    planes, members = partition(points, 4)
    assert sorted(members[members >= 0]) == list(range(203)) and members.shape == (16, 13)
    sides, distances = probes @ planes[:, :3].T - planes[:, 3], np.zeros((50, 31))
    for node in range(1, 31):
        wrong = sides[:, (node - 1) // 2] * (1 if node % 2 else -1)
        distances[:, node] = distances[:, (node - 1) // 2] + wrong.clip(0) ** 2
    found = nearest_cells(tf.constant(planes), tf.constant(probes))[0]
    assert np.array_equal(found, distances[:, 15:].argsort(axis=1)[:, :3])
    homes = nearest_cells(tf.constant(planes), tf.constant(points))[0][:, 0]
    assert all(row in members[home] for row, home in enumerate(homes))


def test_cells_give_the_posterior_and_the_evidence_of_the_block_kernel(eight_cells):
    model = eight_cells
    K, mean = block_kernel(model, X), model.mean_function.c.numpy()
    noisy = K + float(model.likelihood.outputs["y0"].noise_variance) * np.eye(len(X))
    gain = np.linalg.solve(noisy, K).T
    found, cov = model.predict_f(X, full_cov=True)
    assert model.cells.num_cells == 8
    assert_allclose(found, mean + gain @ (Y - mean), atol=1e-6)
    assert_allclose(cov[0], K - gain @ K, atol=1e-6)
    assert_allclose(model.elbo((X, Y)), stats.multivariate_normal.logpdf((Y - mean).T, cov=noisy))


def test_a_table_taken_in_parts_has_the_same_posterior(eight_cells):
    limits = {"_WORK": 0, "_SMALLEST": 20, "_NUMBERS_HELD": 3000}
    model = finished(unsettled(X, Y, [lk.Gaussian()]), (X, Y), **limits)
    assert_allclose(model.predict_f(NEW), eight_cells.predict_f(NEW), atol=1e-6)


def test_a_wrong_q_still_gives_a_lower_bound(eight_cells):
    model = gpflow.utilities.deepcopy(eight_cells)
    model.cells.targets.assign(1.2 * model.cells.targets)
    assert model.elbo((X, Y)) < eight_cells.elbo((X, Y)) - 0.1


def test_predictions_are_continuous_across_cells(eight_cells):
    def largest_step(count):
        line = np.linspace([-2, -1.5], [2, 1.7], count)
        return np.abs(np.diff(eight_cells.predict_f(line), axis=1)).max(axis=1)

    assert (largest_step(4000) < 0.35 * largest_step(500)).all()


def test_the_joint_covariance_is_valid_and_agrees_with_the_variances(eight_cells):
    (mean, cov), (own_mean, variance) = (eight_cells.predict_f(NEW, f) for f in (True, False))
    assert_allclose(mean, own_mean)
    assert_allclose(np.diag(cov[0]), variance[:, 0], atol=1e-9)
    assert linalg.eigvalsh(cov[0]).min() > 0


@pytest.mark.parametrize("xla", [False, True])
def test_a_function_traced_before_the_fit_predicts_with_the_cells(xla, eight_cells):
    model = unsettled(X, Y, [lk.Gaussian()])
    signature = [tf.TensorSpec([None, 2], tf.float64)]
    traced = tf.function(model.predict_f, signature, jit_compile=xla)
    assert_allclose(traced(NEW), model.predict_f(NEW), atol=1e-9)
    gpflow.utilities.multiple_assign(model, gpflow.utilities.parameter_dict(eight_cells))
    assert_allclose(traced(NEW), eight_cells.predict_f(NEW), atol=1e-9)


def test_a_natural_step_returns_the_loss_and_finds_the_best_q_again(eight_cells):
    model = gpflow.utilities.deepcopy(eight_cells)
    model.q_mu.assign(0 * model.q_mu)
    loss = model.training_loss((X, Y))
    assert_allclose(gh.natural_gradient_step(model, (X, Y), gamma=1.0), loss)
    assert_allclose(model.q_mu, eight_cells.q_mu, atol=1e-6)


def test_one_cell_is_gpflows_gpr():
    rows, values = np.r_[X, X[:20]], np.r_[Y, 0.1 + Y[:20]]
    model = finished(unsettled(rows, values, [lk.Gaussian()]), (rows, values))
    noise = float(model.likelihood.outputs["y0"].noise_variance)
    stock = gpflow.models.GPR((rows, values), *stock_parts(model), noise_variance=noise)
    assert_allclose(model.elbo((rows, values)), stock.log_marginal_likelihood())
    for ours, theirs in zip(*(m.predict_f(NEW, True) for m in (model, stock)), strict=True):
        assert_allclose(ours, theirs, atol=1e-7)


def test_one_cell_is_gpflows_vgp():
    data = X[:60], RNG.poisson(np.exp(1 + F[:60])).astype(float)
    model = finished(unsettled(*data, [lk.Poisson()]), data, _SETTLED=1e-10)
    kernel, mean = stock_parts(model)
    stock = gpflow.models.VGP(data, kernel, gpflow.likelihoods.Poisson(), mean)
    for _ in range(12):
        gpflow.optimizers.NaturalGradient(0.8).minimize(
            stock.training_loss, [(stock.q_mu, stock.q_sqrt)]
        )
    assert_allclose(model.elbo(data), stock.elbo(), atol=1e-3)
    assert_allclose(model.predict_f(NEW), stock.predict_f(NEW), atol=1e-3)


def test_a_blocks_gradient_is_that_of_its_bound(rng, monkeypatch):
    for name in ("_SETTLED", "_SETTLED_FOR_ALL"):
        monkeypatch.setattr(f"gpflow_hetero.optimise.blocks.{name}", 1e-13)
    monkeypatch.setattr("gpflow_hetero.optimise.blocks._MOST_ROUNDS", 60)
    table = pd.DataFrame({"x": X[:40, 0], "ward": np.arange(40) % 5})
    values = np.c_[Y[:40], np.where(X[:40, 1] > 1, np.nan, F[:40, 0] > 0)]
    model = unsettled(table, values, [lk.Gaussian(), lk.Bernoulli()], groups="ward")
    gp, data = model.as_sparse_gp(), Batch.of(*model.encode(table, values))
    objective, compiler = Objective(gp, gp.variational_parameters()), Compiler(gp)
    refiner = SiteRefiner(objective, compiler, gp.likelihood.function_start(data.X, data.Y))
    evidence = BlockEvidence(objective, compiler, refiner, objective.start(*data[:2], 1.0)[0], data)
    move, rows = 1e-4 * rng.normal(size=objective.coordinates.size), np.arange(40)
    (up, _), (down, _), (_, gradient) = (evidence(k * move, rows, 1.0) for k in (1, -1, 0))
    assert_allclose(gradient @ move, (up - down) / 2, rtol=1e-3)


@pytest.mark.parametrize(
    ("x", "y", "copies"),
    [
        ("000011", "565677", [2, 3, 5]),
        ("0000112", "5656778", [2, 3, 5]),
        ("0011234", "5567899", [1]),
        ("000111222", "555555678", []),
        ("000011112222", "555555556677", [2, 3, 6, 7, 9, 11]),
    ],
)
def test_repeats_are_copies_only_where_chance_cannot_explain_them(x, y, copies):
    x, y = (np.array(list(each), float)[:, None] for each in (x, y))
    kept = originals([lk.Gaussian()], np.c_[x, x], y)
    assert np.flatnonzero(~kept).tolist() == copies

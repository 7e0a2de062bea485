"""GPflow's kernels, likelihoods and means, composed at random, give what stock GPflow gives."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import functions as gf
from gpflow import inducing_variables as giv
from gpflow import kernels as gk
from gpflow import likelihoods as gl
from gpflow.models import GPR, SGPR, SVGP
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero.core.sources import view_of
from tests.fitting import fit, fit_briefly

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("unchecked_shapes"),
]


class Warped(gk.Matern32):
    """Not stationary, although its parent is."""

    def K(self, X, X2=None):
        return super().K(X**2, None if X2 is None else X2**2)


class Cubic(gk.Kernel):
    """Takes matrices only."""

    def K(self, X, X2=None):
        return (0.1 * X @ tf.transpose(X if X2 is None else X2) + 1) ** 3 / 10

    def K_diag(self, X):
        return (0.1 * tf.reduce_sum(X**2, 1) + 1) ** 3 / 10


class Shifted(gl.Gaussian):
    """Gaussian, but not about f."""

    def _variational_expectations(self, X, Fmu, Fvar, Y):
        return super()._variational_expectations(X, Fmu + 1, Fvar, Y)

    def _scalar_log_prob(self, X, F, Y):
        return super()._scalar_log_prob(X, F + 1, Y)

    def _conditional_mean(self, X, F):
        return F + 1

    def _predict_mean_and_var(self, X, Fmu, Fvar):
        return super()._predict_mean_and_var(X, Fmu + 1, Fvar)


def pick(rng, *options):
    return options[rng.integers(len(options))]()


def inputs(rng, rows):
    """Two numbers and a code."""
    return np.column_stack([rng.uniform(0.5, 2.5, (rows, 2)), rng.integers(2, size=rows)])


def draw_kernel(rng, depth=2):
    def coregion():
        kernel = gk.Coregion(2, 1, active_dims=[2])
        kernel.W.assign(rng.normal(size=(2, 1)))
        return gk.Matern52(active_dims=[0, 1]) * kernel

    if depth and rng.uniform() < 0.5:
        left, right = draw_kernel(rng, depth - 1), draw_kernel(rng, depth - 1)
        return pick(
            rng,
            lambda: left + right,
            lambda: left * right,
            lambda: left + gk.White(0.05),
            lambda: left + gk.Linear(0.3, active_dims=[1]) + gk.Constant(0.5),
            lambda: left + Cubic(),
        )
    dims = pick(rng, lambda: None, lambda: [0, 1], lambda: [1, 0], lambda: slice(0, 2))
    scales = rng.uniform(0.5, 1.5, pick(rng, tuple, lambda: 3 if dims is None else 2))
    options = {"variance": rng.uniform(0.3, 1.0), "lengthscales": scales, "active_dims": dims}
    kinds = gk.RBF, gk.Matern12, gk.Matern32, gk.Matern52, gk.RationalQuadratic, Warped
    return pick(
        rng,
        *(lambda kind=kind: kind(**options) for kind in kinds),
        lambda: gk.Periodic(gk.RBF(**options), 3.0),
        lambda: gk.ArcCosine(active_dims=dims),
        coregion,
    )


def draw_mean(rng, width):
    return pick(
        rng,
        gf.Zero,
        lambda: gf.Constant(rng.normal(size=width) / 3),
        lambda: gf.Linear(rng.normal(size=(3, width)) / 9, np.zeros(width)),
        lambda: gf.Polynomial(1, 3, width, rng.normal(size=(width, 4)) / 9) + gf.Constant(0.1),
        lambda: lambda X: 0.3 * tf.sin(X[..., :1]),
    )


def draw_likelihood(rng, width, rows):
    """A likelihood of `width` functions, and values that it allows."""
    real, counts = rng.normal(size=(rows, width)), 1.0 * rng.poisson(2, (rows, width))
    options = [
        lambda: (gl.Gaussian(0.3), real),
        lambda: (gl.Gaussian(rng.uniform(0.1, 2, width)), real),
        lambda: (gl.Gaussian(scale=gf.Linear(np.full((3, 1), 0.2), 0.1)), real),
        lambda: (Shifted(0.4), real),
        lambda: (gl.StudentT(0.7), real),
        lambda: (gl.Poisson(binsize=2.0), counts),
        lambda: (gl.Poisson(invlink=tf.nn.softplus), counts),
        lambda: (gl.Bernoulli(), 1.0 * (real > 0)),
        lambda: (gl.Gamma(), np.exp(real)),
        lambda: (gl.Beta(), rng.uniform(0.1, 0.9, real.shape)),
    ]
    return pick(rng, *options)


def draw_model(seed):
    """The arguments of an SVGP, and data for it."""
    rng = np.random.default_rng(seed)
    X, Z = inputs(rng, 30), inputs(rng, 6)
    width = latents = int(rng.integers(1, 3))
    kernel, points = draw_kernel(rng), Z
    if rng.uniform() < 0.5:
        # GPflow's own variances ignore active_dims here, so these kernels have none.
        kernels = [gk.Matern32(0.5), Warped(0.5)][:latents]
        kernel = pick(
            rng,
            lambda: gk.SharedIndependent(kernels[-1], width),
            lambda: gk.SeparateIndependent(kernels),
            lambda: gk.LinearCoregionalization(kernels, rng.normal(size=(width, latents)) / 2),
        )
        separate = [giv.InducingPoints(inputs(rng, 6)) for _ in kernels]
        points = pick(
            rng,
            lambda: giv.SharedIndependentInducingVariables(giv.InducingPoints(Z)),
            lambda: giv.SeparateIndependentInducingVariables(separate),
        )
    likelihood, Y = draw_likelihood(rng, width, len(X))
    arguments = {
        "kernel": kernel,
        "likelihood": likelihood,
        "inducing_variable": points,
        "mean_function": draw_mean(rng, width),
        "num_latent_gps": latents,
        "whiten": bool(rng.integers(2)),
        "q_mu": rng.normal(size=(6, latents)) / 30,
        "q_sqrt": np.tril(np.eye(6) + rng.normal(size=(latents, 6, 6)) / 5) / 30,
    }
    return arguments, (X, Y)


@pytest.mark.parametrize("seed", range(30))
def test_the_bound_and_the_predictions(seed):
    arguments, (X, Y) = draw_model(seed)
    ours, stock = gh.HeterogeneousSVGP(**arguments), SVGP(**arguments)
    assert_allclose(ours.elbo((X, Y)), stock.elbo((X, Y)), rtol=1e-4)
    assert_allclose(ours.predict_y(X), stock.predict_y(X), rtol=1e-3, atol=1e-5)
    for full_cov in (False, True):
        pairs = zip(*(m.predict_f(X[:5], full_cov) for m in (ours, stock)), strict=True)
        for found, expected in pairs:
            assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(30, 36))
def test_fit_climbs_the_models_own_bound(seed):
    arguments, data = draw_model(seed)
    model = SVGP(**arguments)
    gpflow.set_trainable(model.inducing_variable, False)
    start, history = model.elbo(data), fit_briefly(model, data, 2)
    assert history.elbo[-1] == pytest.approx(float(model.elbo(data)), rel=1e-6)
    assert history.elbo[-1] > start


@pytest.mark.parametrize("seed", range(12))
def test_a_merge_at_fixed_hyperparameters_is_the_pooled_sgpr(seed):
    rng = np.random.default_rng(seed)
    X, Y, Z, new = inputs(rng, 24), rng.normal(size=(24, 1)), inputs(rng, 6), inputs(rng, 5)
    kernel, mean = draw_kernel(rng), draw_mean(rng, 1)

    def sgpr(rows):
        return SGPR((X[rows], Y[rows]), kernel, Z, mean_function=mean, noise_variance=0.3)

    modules = [gh.GPModule.from_model(sgpr(r), min_rows=1) for r in (slice(12), slice(12, None))]
    ensemble = gh.EnsembleSVGP(modules, kernels=[kernel], inducing_points=Z, mean_function=mean)
    ensemble.kernel.W.assign([[1.0]])
    gh.natural_gradient_step(ensemble, gamma=1.0)
    assert_allclose(ensemble.predict_y(new), sgpr(slice(None)).predict_y(new), atol=5e-3)


def test_leading_axes():
    arguments, (X, Y) = draw_model(0)
    model = gh.HeterogeneousSVGP(**arguments)
    X, Y = X[:12].reshape(3, 4, -1), Y[:12].reshape(3, 4, -1)
    assert_allclose(model.predict_y(X), np.stack([model.predict_y(rows) for rows in X], 1))
    each = [model.predict_log_density(pair) for pair in zip(X, Y, strict=True)]
    assert_allclose(model.predict_log_density((X, Y)), each)
    tf.random.set_seed(0)
    for full_cov in (False, True):
        draws = model.predict_f_samples(X, 4000, full_cov).numpy()
        assert_allclose([draws.mean(1), draws.var(1)], model.predict_f(X), rtol=0.1, atol=0.06)
    assert model.predict_f_samples(X).shape == Y.shape


def test_a_stock_model_in_float32_trains_under_the_jitter_that_it_predicts_with(curve):
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        data = tuple(part.astype("f") for part in curve)
        model = SVGP(gk.RBF(), gl.Gaussian(), np.linspace(0, 5, 15, dtype="f")[:, None])
        # The bounds themselves differ by over a nat of rounding, on some processors.
        jitter = gpflow.default_jitter()
        theirs = gpflow.covariances.Kuu(model.inducing_variable, model.kernel, jitter=jitter)
        assert_allclose(np.diag(view_of(model).prior().covariance()[0]), np.diag(theirs), rtol=2e-7)
        assert gh.fit(model, data, progress=False).converged


class BareOrdinal(gl.Ordinal):
    pass


@pytest.mark.parametrize("ordinal", [gl.Ordinal, BareOrdinal])
def test_a_stock_ordinal_is_fitted(curve, ordinal):
    X, grades = curve[0], np.digitize(np.sin(2 * curve[0]), [-0.5, 0.5])
    model = SVGP(gk.RBF(), ordinal(np.array([-1.0, 1.0])), np.linspace(0, 5, 10)[:, None])
    fit(model, (X, grades), max_steps=10)
    assert gh.evaluate(model, (X, grades))["accuracy"].item() > 0.9


@pytest.mark.parametrize("base", [SVGP, gh.HeterogeneousSVGP])
def test_a_subclass_with_its_own_predict_f_and_kl_is_asked(curve, base):
    def subclass(base):
        class Own(base):
            def predict_f(self, Xnew, full_cov=False, full_output_cov=False):
                mean, variance = super().predict_f(Xnew, full_cov, full_output_cov)
                return mean + 2, variance

            def prior_kl(self):
                return 0.5 * super().prior_kl()

        return Own(gk.RBF(), gl.Gaussian(0.3), curve[0][:5].copy(), q_mu=np.ones((5, 1)))

    model, stock = subclass(base), subclass(SVGP)
    assert_allclose(model.elbo(curve), stock.elbo(curve))
    nlpd = -np.mean(stock.predict_log_density(curve))
    assert gh.evaluate(model, curve)["nlpd"].item() == pytest.approx(nlpd)
    with pytest.raises(TypeError, match="Own has its own predict_f"):
        gh.GPModule.from_model(model)


def test_one_q_over_all_outputs_is_fitted_by_its_own_loss_and_not_merged(curve):
    kernel, data = gk.SharedIndependent(gk.RBF(), 2), (curve[0], curve[1] * [1, -1])
    q = {"q_mu": np.zeros((8, 1)), "q_sqrt": np.eye(8)[None]}
    model = SVGP(kernel, gl.Gaussian(), curve[0][:4].copy(), **q)
    history = fit_briefly(model, data, 3)
    assert history.elbo[-1] == pytest.approx(float(model.elbo(data)))
    with pytest.raises(TypeError, match="SharedIndependent kernel has one q"):
        gh.GPModule.from_model(model)


def test_gpflows_fault_with_active_dims_is_named(curve):
    X, kernel = np.hstack([curve[0]] * 2), gk.SeparateIndependent([gk.Linear(active_dims=[1])])
    points = giv.SharedIndependentInducingVariables(giv.InducingPoints(X[:1]))
    with pytest.warns(UserWarning, match="SeparateIndependent ignores the active_dims of Linear"):
        fit_briefly(SVGP(kernel, gl.Gaussian(), points), (X, curve[1]))


def test_an_exact_gps_white_kernel_is_noise(curve):
    source = GPR(curve, gk.Matern32(lengthscales=0.5) + gk.White(0.04), noise_variance=1e-4)
    new = curve[0][:10] + 0.01
    stream = gh.ContinualSVGP.from_model(source)
    assert_allclose(stream.predict_y(new), source.predict_y(new), atol=1e-4)
    with pytest.warns(UserWarning, match="VGP's kernel has a White part"):
        gh.GPModule.from_model(gpflow.models.VGP(curve, source.kernel, gl.Gaussian()))


class OwnGPR(GPR):
    def predict_f(self, *arguments, **options):
        return super().predict_f(*arguments, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "build",
    [
        lambda data: GPR(data, gk.RBF(lengthscales=0.7), noise_variance=0.01),
        lambda data: OwnGPR(data, gk.RBF() + gk.White(0.5), noise_variance=0.01),
        lambda data: gpflow.models.CGLB(data, gk.RBF(), data[0][:3], noise_variance=0.1),
        lambda data: gpflow.models.VGP(data, gk.RBF() + gk.White(0.5), gl.Gaussian()),
    ],
)
def test_a_model_that_holds_its_data_is_scored_on_its_own_predictions(build):
    X = np.random.default_rng(0).uniform(0, 5, (650, 3))
    Y = np.sin(3 * X).sum(1, keepdims=True)
    model, held_out = build((X[:600], Y[:600])), (X[600:], Y[600:])
    nlpd = gh.evaluate(model, held_out)["nlpd"].item()
    assert_allclose(nlpd, -np.mean(model.predict_log_density(held_out)), rtol=1e-3)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("hook", "use"),
    [
        ("_variational_expectations", lambda model, data: model.elbo(data)),
        ("log_prob", lambda model, data: model.elbo(data)),
        ("_predict_log_density", lambda model, data: model.predict_log_density(data)),
        ("_predict_mean_and_var", lambda model, data: model.predict_y(data[0])),
        ("_conditional_mean", gh.evaluate),
    ],
)
def test_gpflows_hooks_on_our_likelihoods_are_refused_by_name(curve, whole, hook, use):
    base = gh.HeterogeneousLikelihood if whole else gh.likelihoods.Gaussian
    own = type("Own", (base,), {hook: lambda *_: None, "__module__": __name__})
    likelihood = own([gh.likelihoods.Gaussian()]) if whole else own()
    with pytest.raises(TypeError, match=f"Own overrides GPflow's {hook},"):
        use(gh.HeterogeneousSVGP(gk.RBF(), likelihood, curve[0][:3]), curve)


def test_a_stock_model_is_fitted_to_its_likelihoods_own_bound(curve):
    class Tempered(gh.likelihoods.Gaussian):
        def _variational_expectations(self, *arguments):
            return 0.1 * super()._variational_expectations(*arguments)

    model = SVGP(gk.RBF(), Tempered(), curve[0][:5])
    history = fit_briefly(model, curve, 3)
    assert_allclose(history.elbo[-1], model.elbo(curve))
    assert_allclose(gh.evaluate(model, curve)["nlpd"], -np.mean(model.predict_log_density(curve)))


def test_kernels_that_differ_in_their_active_dims_are_not_averaged():
    X = np.random.default_rng(0).uniform(0, 5, (60, 2))
    modules = [
        gh.GPModule.from_model(
            SGPR(
                (X, np.sin(X[:, [d]])),
                gk.RationalQuadratic(active_dims=[d]),
                X[:8],
                noise_variance=0.01,
            ),
            min_rows=1,
            output_names=[name],
        )
        for d, name in enumerate("ab")
    ]
    ensemble = gh.EnsembleSVGP(modules, num_inducing=25)
    assert gh.evaluate(ensemble, (X, np.sin(X)))["rmse"].max() < 0.3


def test_the_sites_of_a_coregion_model_lie_at_its_codes(curve):
    X = np.column_stack([curve[0], np.arange(60) % 2])
    coregion = gk.Coregion(2, 1, active_dims=[1])
    coregion.W.assign([[1.0], [-1.0]])
    model = SVGP(gk.RBF(active_dims=[0]) * coregion, gl.Gaussian(0.05), X[:12].copy())
    gh.natural_gradient_step(model, (X, curve[1] * (1 - 2 * X[:, 1:])), gamma=1.0)
    for min_rows in (5, 1):
        module = gh.GPModule.from_model(model, min_rows=min_rows)
        assert set(module.sites[0].points[..., 1].ravel()) == {0, 1}
    merged = gh.EnsembleSVGP([module], inducing_points=X[:12], mean_function=gf.Zero())
    merged.kernel.W.assign([[1.0]])
    gh.natural_gradient_step(merged, gamma=1.0)
    assert_allclose(merged.predict_f(X), model.predict_f(X), atol=0.05)

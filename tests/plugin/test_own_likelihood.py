"""A user's likelihood, with only the hooks that the manual requires."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit_briefly
from tests.plain import PLAIN


class Geometric(lk.OutputLikelihood):
    kind, support = "count", (0.0, np.inf)

    def __init__(self):
        super().__init__(latent_dim=1)

    def _log_density(self, X, F, y):
        return y * F[..., 0] - (y + 1) * tf.nn.softplus(F[..., 0])

    def _moments(self, X, F):
        return tf.exp(F), tf.exp(F) + tf.exp(2 * F)

    def sample(self, X, F, rng):
        return rng.geometric(1 / (1 + np.exp(F[..., 0]))) - 1.0

    def _start(self, X, y):
        return [np.log((y.sum() + 1) / (len(y) + 1))], [1.0]


def test_it_is_fitted_logged_and_scored_without_a_cdf(tmp_path):
    X = np.linspace(0, 2, 300)
    truth = stats.geom(1 / (1 + np.exp(X)), loc=-1)
    y = truth.rvs(random_state=0)
    model = gh.HeterogeneousSVGP.from_data(X, y, [Geometric()], num_inducing=5, **PLAIN)
    gh.fit(model, (X, y), log_dir=tmp_path, progress=False)
    scores = gh.evaluate(model, (X, y)).iloc[0]
    assert scores["nlpd"] == pytest.approx(-truth.logpmf(y).mean(), abs=0.02)
    assert np.isnan(scores["coverage90"])


@pytest.mark.usefixtures("eager")
@pytest.mark.filterwarnings("ignore:.*fit stopped")
def test_it_may_have_a_family_and_a_link_of_its_own(tmp_path):
    @gh.register(name="tests.NamedGeometric")
    class Named(Geometric):
        def __init__(self):
            super().__init__()
            self.family = "geometric"

        def link(self, mean):
            return tf.math.log(mean)

    def build(X, y):
        return gh.HeterogeneousSVGP.from_data(X, y, [Named()], num_inducing=5, **PLAIN)

    X = np.linspace(0, 2, 300)
    truth = stats.geom(1 / (1 + np.exp(X)), loc=-1)
    y = truth.rvs(random_state=0)
    modules = gh.fit_modules(
        [(X[k::2], y[k::2]) for k in (0, 1)], build, max_steps=2, progress=False
    )
    gh.save(modules, tmp_path / "modules")
    ensemble = gh.EnsembleSVGP(gh.load(tmp_path / "modules"), num_inducing=5)
    fit_briefly(ensemble)
    assert ensemble.likelihood.outputs["y0"].family == "geometric"
    found = np.mean(ensemble.predict_log_density((X, y)))
    assert found == pytest.approx(truth.logpmf(y).mean(), abs=0.02)


@pytest.mark.parametrize(
    ("name", "value"), [("family_name", "geometric"), ("has_mean", False), ("has_tails", True)]
)
def test_it_may_set_what_the_base_class_would_work_out(name, value, tmp_path):
    @gh.register(name=f"tests.GeometricWith_{name}")
    class Declared(Geometric):
        family_name = has_mean = has_tails = None

        def __init__(self):
            super().__init__()
            setattr(self, name, value)

    gh.save(gh.HeterogeneousSVGP.from_data([0.0, 1, 2], [0, 1, 3], [Declared()]), tmp_path / "m")
    assert getattr(gh.load(tmp_path / "m").likelihood.outputs["y0"], name) == value
    assert getattr(Geometric(), name) != value


def test_it_may_have_a_helper_called_log_density():
    class Helped(Geometric):
        def log_density(self, f, y):
            return y * f - (y + 1) * tf.nn.softplus(f)

        def _log_density(self, X, F, y):
            return self.log_density(F[..., 0], y)

    F, Y = np.array([[-1.0], [0.5]]), np.array([[0.0], [3.0]])
    expected = stats.geom(1 / (1 + np.exp(F[:, 0])), loc=-1).logpmf(Y[:, 0])
    np.testing.assert_allclose(Helped().log_prob(F, F, Y), expected)


@pytest.mark.parametrize("value", [-3, 0.5])
def test_values_outside_its_support_are_refused(value):
    with pytest.raises(ValueError, match="row 1.*whole number"):
        gh.HeterogeneousSVGP.from_data([0, 1, 2], [1, value, 2], [Geometric()])

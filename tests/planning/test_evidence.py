import gpflow
import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gpflow_hetero.initialise.evidence import Evidence


def test_the_bound_is_sgprs_at_the_best_noise(curve):
    (X, y), ratios, N = curve, np.array([0.03, 0.5]), len(curve[0])
    Z = np.linspace(0, 5, 9)[:, None]
    evidence = Evidence(cdist(Z, Z), cdist(Z, X), ratios)
    unexplained = evidence.unexplained(y)
    expected = [
        gpflow.models.SGPR(
            curve, gpflow.kernels.Matern32(noise / r), Z, noise_variance=noise
        ).elbo()
        for noise, r in zip(unexplained[:, 0] / N, ratios, strict=True)
    ]
    constant = -N / 2 * (1 + np.log(2 * np.pi))
    assert_allclose(evidence.bound(unexplained, N)[:, 0] + constant, expected, rtol=1e-4)

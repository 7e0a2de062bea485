"""Sites that are moved onto other points, against dense NumPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from gpflow_hetero.core.sites import Sites
from gpflow_hetero.sites.moving import add_onto


def test_the_product_is_that_of_the_sites_at_the_interpolated_values(rng):
    B, K, S, T = 3, 2, 4, 5
    roots, A = rng.normal(size=(B, K * S, K * S)), rng.normal(size=(T, B * S))
    precisions, slope = roots @ roots.swapaxes(1, 2), rng.normal(size=(B, K, S))
    sites = Sites.blank(np.zeros((B, S, 1)), np.tile(np.eye(K), (B, 1, 1)))
    sites = sites._replace(slope=slope, precision=precisions.reshape(B, K, S, K, S))
    total = Sites.blank(np.zeros((1, T, 1)), np.eye(K)[None])
    for _ in range(2):
        add_onto(total, sites, A)
    dense = np.vstack([np.kron(np.eye(K), own.T) for own in np.split(A, B, axis=1)])
    assert_allclose(total.slope.ravel(), 2 * slope.ravel() @ dense)
    expected = 2 * dense.T @ block_diag(*precisions) @ dense
    assert_allclose(total.precision.reshape(K * T, -1), expected)

import gpflow
import numpy as np
import pytest
import tensorflow_probability as tfp
from numpy.testing import assert_allclose

from gpflow_hetero.transforms import assign, value_of

tfb = tfp.bijectors
LOWER = np.array([[2.0, 0.0], [0.5, 3.0]])
CASES = {
    "none": (None, LOWER),
    "positive": (gpflow.utilities.positive(), [1e-20, 0.3, 1e5]),
    "with a floor": (gpflow.utilities.positive(0.1, "exp"), 2.0),
    "soft hinge": (tfb.Softplus(np.float64(3)), 2.0),
    "sigmoid": (tfb.Sigmoid(), 0.3),
    "lower": (gpflow.utilities.triangular(), LOWER),
    "upper": (tfb.FillTriangular(upper=True), LOWER.T),
}


@pytest.mark.parametrize("case", CASES)
def test_reading_and_writing_agree_with_tfp(case):
    transform, value = CASES[case]
    parameter = gpflow.Parameter(value, transform=transform)
    assert_allclose(value_of(parameter), parameter.numpy(), rtol=1e-13)
    assign(parameter, 1.5 * value_of(parameter))
    assert_allclose(parameter.numpy(), 1.5 * np.asarray(value))

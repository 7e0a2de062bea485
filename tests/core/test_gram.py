import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import kernels as gk

from gpflow_hetero.core.gram import KernelBank
from gpflow_hetero.kernels import CategoryMatern32

pytestmark = pytest.mark.usefixtures("unchecked_shapes")

BANKS = {
    "rbf": lambda: [gk.RBF(0.7, [0.5, 1.0, 2.0]), gk.RBF(1.3, 0.8)],
    "matern32": lambda: [gk.Matern32(0.7, [0.5, 1.0, 2.0]), gk.Matern32(1.3, 0.8)],
    "matern52": lambda: [gk.Matern52(v, [0.5, v], active_dims=[2, 0]) for v in (0.7, 1.3)],
    "categories": lambda: [CategoryMatern32([1], [v, 2.0], active_dims=[0, 2]) for v in (1, 2)],
    "different columns": lambda: [gk.RBF(active_dims=[0]), gk.RBF(active_dims=slice(1, 3))],
    "composite": lambda: [
        gk.Linear(active_dims=[1]) + gk.RBF() * gk.Periodic(gk.Matern12(active_dims=[0])),
        gk.RationalQuadratic() + gk.White(0.1),
    ],
}


def points(rng, *shape):
    values = rng.normal(size=(*shape, 3))
    values[..., 2] = rng.integers(3, size=shape)
    return values


@pytest.mark.parametrize("name", BANKS)
def test_values_and_gradients_equal_gpflows(name):
    rng = np.random.default_rng(0)
    kernels, Z, X = BANKS[name](), tf.Variable(points(rng, 2, 5)), tf.constant(points(rng, 7))
    variables = [Z, *(v for kernel in kernels for v in kernel.trainable_variables)]
    weights = rng.normal(size=(2, 6, 7))

    def summarise(cross, square, diagonal):
        both = tf.concat([cross, diagonal[:, None]], 1)
        return tf.reduce_sum(weights * both) + tf.reduce_sum(weights[:, :5, :5] * square)

    with tf.GradientTape(persistent=True) as tape:
        bank = KernelBank.of(kernels, Z[0, 0])
        ours = summarise(bank.matrix(Z, X), bank.matrix(Z), bank.diagonal(X))
        parts = [(k(Z[q], X), k(Z[q]), k(X, full_cov=False)) for q, k in enumerate(kernels)]
        stock = summarise(*map(tf.stack, zip(*parts, strict=True)))
    np.testing.assert_allclose(ours, stock, rtol=1e-7)
    gradients = tape.gradient(ours, variables), tape.gradient(stock, variables)
    for actual, expected in zip(*gradients, strict=True):
        np.testing.assert_allclose(*map(tf.convert_to_tensor, (actual, expected)), atol=1e-6)


@pytest.mark.parametrize("kind", [gk.Matern32, gk.RationalQuadratic])
def test_inputs_far_from_zero_lose_no_precision(kind):
    near = np.arange(0.0, 1000.0, 50.0)[:, None]
    far = tf.constant(1.7e9 + near)
    kernel = kind(lengthscales=100.0)
    np.testing.assert_allclose(KernelBank.of([kernel], far[0]).matrix(far[None])[0], kernel(near))


def test_the_category_kernel_is_a_matern_on_one_hot_codes():
    X = points(np.random.default_rng(1), 9)
    one_hot = np.hstack([X[:, :2], np.eye(3)[X[:, 2].astype(int)] / np.sqrt(2)])
    kernel = CategoryMatern32([2], [0.5, 1.0, 2.0])
    expected = gpflow.kernels.Matern32(lengthscales=[0.5, 1.0, 2.0, 2.0, 2.0])(one_hot)
    np.testing.assert_allclose(kernel(X), expected, atol=1e-7)
    np.testing.assert_allclose(kernel(X[:4], X), expected[:4], atol=1e-7)

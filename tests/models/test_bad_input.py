import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from_data = gh.HeterogeneousSVGP.from_data


def spoil(table, column, value):
    values = table[column].tolist()
    values[7] = value
    return table.assign(**{column: values})


SPOILT = {
    "'visits'.*row 7": lambda X, Y: (X, spoil(Y, "visits", -1)),
    "'visits'.*2.5": lambda X, Y: (X, spoil(Y, "visits", 2.5)),
    "'price'.*row 7": lambda X, Y: (X, spoil(Y, "price", np.inf)),
    "'x'.*row 7": lambda X, Y: (spoil(X, "x", np.inf), Y),
    "'colour'.*mauve": lambda X, Y: (X, spoil(Y, "colour", "mauve")),
    "'sold'": lambda X, Y: (X, Y.drop(columns="sold")),
    "300.*299": lambda X, Y: (X, Y[:-1]),
    "no rows": lambda X, Y: (X[:0], Y[:0]),
    "'price' is never observed": lambda X, Y: (X, Y.assign(price=np.nan)),
}


@pytest.mark.parametrize("message", SPOILT)
def test_bad_data_is_named_before_training(message, shop_train, shop_outputs, shop_model):
    data = SPOILT[message](*shop_train)
    before = shop_model.q_mu.numpy()
    with pytest.raises(ValueError, match=message):
        from_data(*data, shop_outputs)
    with pytest.raises(ValueError, match=message):
        gh.fit(shop_model, data)
    np.testing.assert_array_equal(shop_model.q_mu, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_inducing": 0}, "num_inducing must be"),
        ({"num_latent_gps": 1.5}, "num_latent_gps must be"),
        ({"num_latent_gps": 2, "kernels": [gpflow.kernels.RBF()]}, "asks for 2.*asks for 1"),
        ({"num_latent_gps": 2, "independent": True}, "independent=True asks for 6"),
        ({"shared": [["price", "cost"]]}, "'cost'"),
        ({"shared": ["price", "sold"]}, "groups of outputs"),
    ],
)
def test_bad_options_are_named(options, message, shop_train, shop_outputs):
    with pytest.raises(ValueError, match=message):
        from_data(*shop_train, shop_outputs, **options)


def test_a_likelihood_is_needed_for_each_column(curve):
    with pytest.raises(ValueError, match="1 columns, but there are 2 likelihoods"):
        from_data(*curve, [lk.Gaussian(), lk.Gaussian()])
    with pytest.raises(TypeError, match="'y' needs a likelihood object"):
        from_data(curve[0], pd.DataFrame({"y": curve[1][:, 0]}), {"y": lk.Gaussian})


def test_a_kernel_with_too_few_functions_is_refused():
    kernel = gpflow.kernels.LinearCoregionalization([gpflow.kernels.RBF()], np.ones((2, 1)))
    likelihood = gh.HeterogeneousLikelihood([lk.HetGaussian(), lk.Bernoulli()])
    with pytest.raises(ValueError, match="needs 3 functions, but the kernel gives 2"):
        gh.HeterogeneousSVGP(kernel, likelihood, np.zeros((2, 1)))


def test_shapes_are_checked_inside_tf_function(curve):
    X, y = map(tf.constant, curve)
    model = from_data(X, y, [lk.Gaussian()], num_inducing=4)
    loss = tf.function(model.training_loss)
    np.testing.assert_allclose(loss((X, y[:, 0])), model.training_loss(curve))
    with pytest.raises(ValueError, match="needs a column for each"):
        loss((X, tf.concat([y, y], 1)))
    with pytest.raises(ValueError, match="same rows"):
        loss((X, y[:1]))


@pytest.mark.parametrize("options", [{"active_dims": [2]}, {"lengthscales": [1.0, 1.0, 1.0]}])
def test_a_kernel_for_other_columns_is_refused(options, shop_train, shop_outputs):
    with pytest.raises(ValueError, match="do not suit the 2 columns"):
        from_data(*shop_train, shop_outputs, kernels=[gpflow.kernels.RBF(**options)])


def test_the_rarest_label_is_blamed():
    with pytest.raises(ValueError, match="row 1 has the value 'maybe'"):
        from_data(np.arange(5), pd.Series(["yes", "maybe", "no", "no", "yes"]), [lk.Bernoulli()])


def test_a_negative_exposure_is_refused_in_prediction():
    X = pd.DataFrame({"x": [0.0, 1.0], "hours": [2.0, 3.0]})
    model = from_data(X, [1, 4], [lk.Poisson(exposure="hours")])
    with pytest.raises(ValueError, match="row 1.*-3"):
        model.predict_outputs(X.assign(hours=[2.0, -3.0]))

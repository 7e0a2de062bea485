import pickle

import gpflow
import numpy as np
import pytest

import gpflow_hetero as gh


def test_every_way_to_predict_agrees(shop_model, shop_test):
    X, Y = shop_test
    outputs = shop_model.predict_outputs(X)
    mean, variance = shop_model.predict_y(X)
    np.testing.assert_allclose(mean, np.column_stack([p.mean() for p in outputs.values()]))
    np.testing.assert_allclose(variance, np.column_stack([p.variance() for p in outputs.values()]))
    total = sum(outputs[name].log_prob(Y[name]) for name in Y)
    np.testing.assert_allclose(shop_model.predict_log_density(shop_test), total)


def test_columns_are_matched_by_name(shop_model, shop_test):
    X, Y = shop_test
    expected = shop_model.predict_log_density(shop_model.encode(X, Y))
    shuffled = X[["region", "x"]], Y[["visits", "colour", "price", "sold"]]
    np.testing.assert_array_equal(shop_model.predict_log_density(shuffled), expected)


def test_many_rows_and_no_rows(shop_model, shop_test):
    X = shop_model.encode(shop_test[0])
    mean, variance = shop_model.predict_f(np.tile(X, (12, 1)))
    np.testing.assert_allclose([mean[-400:], variance[-400:]], shop_model.predict_f(X), atol=1e-12)
    assert shop_model.predict_outputs(X[:0])["colour"].mean().shape == (0, 3)


def test_samples_match_the_marginals_and_are_seeded(shop_model, shop_test):
    X = shop_test[0][:4]
    samples, outputs = shop_model.sample_outputs(X, 20_000, seed=0), shop_model.predict_outputs(X)
    for name in ("price", "sold", "visits"):
        error = (samples[name].mean(0) - outputs[name].mean()) / outputs[name].stddev()
        np.testing.assert_allclose(error, 0, atol=0.03)
        np.testing.assert_allclose(samples[name].std(0), outputs[name].stddev(), rtol=0.08)
    again = shop_model.sample_outputs(X, 20_000, seed=0)
    np.testing.assert_array_equal(again["colour"], samples["colour"])


def test_samples_are_joint_over_outputs_and_rows(shop_model):
    far = np.array([[100.0, 0], [100.0, 0], [900.0, 0]])
    samples = shop_model.sample_outputs(far, 4000, seed=0)
    price = samples["price"]
    correlation = np.corrcoef([price[:, 0], price[:, 1], price[:, 2], samples["sold"][:, 0]])[0]
    assert correlation[1] > 0.8 and abs(correlation[2]) < 0.06 and correlation[3] < -0.4


def test_a_vast_joint_covariance_is_refused_with_its_size(shop_model):
    with pytest.raises(ValueError, match="100,000 rows would take .* GiB"):
        shop_model.sample_outputs(np.zeros((100_000, 2)), 1)


def test_the_learnt_correlation_has_the_signs_of_the_truth(shop_model):
    price = shop_model.output_correlation()["price"]
    assert min(price["visits"], price["colour=red"]) > 0.8
    assert max(price["sold"], price["colour=blue"]) < -0.8


def test_scores_equal_their_definitions(shop_model, shop_test):
    X, Y = shop_test
    Y = Y.assign(price=Y["price"].mask(Y.index < 100), visits=np.nan)
    scores, outputs = gh.evaluate(shop_model, (X, Y)), shop_model.predict_outputs(X)
    errors = (Y["price"] - outputs["price"].mean()).dropna()
    levels = outputs["price"].cdf(Y["price"])[100:]
    expected = {
        "n": 300,
        "nlpd": -np.nanmean(outputs["price"].log_prob(Y["price"])),
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": errors.abs().mean(),
        "coverage90": np.mean(np.abs(levels - 0.5) <= 0.45),
        "accuracy": np.nan,
    }
    assert list(scores) == list(expected)
    assert scores.loc["price"].to_dict() == pytest.approx(expected, nan_ok=True)
    assert 0.85 < expected["coverage90"] < 0.95
    likeliest = np.array(["red", "green", "blue"])[outputs["colour"].mean().argmax(1)]
    assert scores.loc["colour", "accuracy"] == np.mean(likeliest == Y["colour"])
    assert scores.loc["visits", "n"] == 0 and np.isnan(scores.loc["visits", "nlpd"])


def test_a_fitted_model_can_be_copied_and_summarised(shop_model, shop_test):
    expected = shop_model.elbo(shop_test)
    twin = gpflow.utilities.deepcopy(shop_model)
    assert pickle.loads(pickle.dumps(twin)).elbo(shop_test) == expected
    assert "kernel.W" in gpflow.utilities.tabulate_module_summary(shop_model)


def test_a_series_in_another_order_is_matched_by_its_index(shop_model, shop_test):
    X, Y = shop_test
    predictive = shop_model.predict_outputs(X)["price"]
    found = predictive.log_prob(Y["price"].sort_values())
    np.testing.assert_array_equal(found, predictive.log_prob(Y["price"].to_numpy()))

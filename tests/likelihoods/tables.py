"""Tables with censored values, exact zeros and known variances, and models for them."""

import numpy as np
import pandas as pd
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def lifetime_outputs():
    return {"t": lk.Censored(lk.Weibull(), right="alive"), "ill": lk.Bernoulli()}


def lifetimes(rows, seed):
    """Half of the times are cut short, so a fit that ignored the flags would be far too low."""
    rng = np.random.default_rng(seed)
    x, end = rng.uniform(0, 4, rows), rng.uniform(0.2, 2, rows)
    t = np.exp(np.sin(x)) * rng.weibull(2, rows)
    Y = pd.DataFrame({"t": np.minimum(t, end), "alive": t > end, "ill": rng.random(rows) < x / 4})
    Y.loc[::9, "t"] = np.nan
    return pd.DataFrame({"x": x, "ward": rng.choice(list("abcdef"), rows)}), Y


def lifetime_model(X, Y, cls=gh.HeterogeneousSVGP, **options):
    return cls.from_data(X, Y, lifetime_outputs(), num_inducing=10, **options)


def median_errors(model):
    """The errors in the logarithm of the median lifetime, at 50 rows."""
    X = lifetimes(50, 9)[0]
    median = model.predict_outputs(X)["t"].quantile(0.5)
    return np.log(median / np.log(2) ** 0.5) - np.sin(X["x"])


def amounts(rows, seed):
    rng = np.random.default_rng(seed)
    x, se2 = rng.uniform(0, 4, rows), rng.choice([0.0, 9.0], rows)
    Y = {
        "rain": rng.lognormal(np.sin(x), 0.5) * (rng.random(rows) > expit(x - 2)),
        "visits": rng.poisson(8 * np.exp(np.sin(x))) * (rng.random(rows) > 0.3),
        "effect": rng.normal(np.sin(x), np.sqrt(0.04 + se2)),
    }
    return pd.DataFrame({"x": x, "se2": se2}), pd.DataFrame(Y)


def amount_model(X, Y, cls=gh.HeterogeneousSVGP, **options):
    outputs = {
        "rain": lk.Hurdle(lk.LogNormal()),
        "visits": lk.ZeroInflated(lk.NegativeBinomial()),
        "effect": lk.Gaussian(known_variance="se2"),
    }
    return cls.from_data(X, Y, outputs, **{"num_inducing": 8, "num_latent_gps": 2, **options})

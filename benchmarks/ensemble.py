"""Merged modules beside a pooled fit and products of experts, after Sec. 3.3.1 of the thesis.

As in its Table 3, the function of Eq. 3.51 is cut into intervals. Each gets a stock `SVGP` of three
inducing points, and the ensemble has 35. The RMSE is from the true function inside the data's
range, and its ratio is to a pooled `SGPR`'s. The four products of experts are exact GPs that borrow
the pooled fit's hyperparameters. "Free" modules were trained by GPflow's SciPy optimiser, and come
without their data.
"""

from functools import partial

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.stats import norm

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from . import running, tasks
from .experts import combine_experts
from .fitting import PLAIN, fitted, merged


def toy_partitions(count, rows, seed):
    rng, edges = np.random.default_rng(seed), np.linspace(0, 5.5, count + 1)
    inputs = [rng.uniform(*edges[k : k + 2], (rows, 1)) for k in range(count)]
    return [(X, tasks.toy_function(X) + 2 * rng.normal(size=X.shape)) for X in inputs]


def stock_svgp(X, Y):
    Z = np.linspace(X.min(0), X.max(0), 3)
    return gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), Z)


def train_freely(partition):
    tf.get_logger().setLevel("ERROR")  # GPflow retraces for each model, and says so.
    model = stock_svgp(*partition)
    loss = model.training_loss_closure(partition)
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables)
    return model


def pooled_sgpr(data, num_inducing, lengthscale):
    """Its hyperparameters are learnt on at most 20,000 rows, and it then sees all of them."""
    Z = np.linspace(data[0].min(0), data[0].max(0), num_inducing)
    parts = {
        "kernel": gpflow.kernels.RBF(lengthscales=lengthscale),
        "inducing_variable": gpflow.inducing_variables.InducingPoints(Z),
        "mean_function": gpflow.functions.Constant(data[1].mean()),
        "likelihood": gpflow.likelihoods.Gaussian(),
    }
    small = gpflow.models.SGPR(
        tasks.take(data, slice(None, None, 1 + len(data[0]) // 20_001)), **parts
    )
    gpflow.optimizers.Scipy().minimize(small.training_loss, small.trainable_variables)
    return gpflow.models.SGPR(data, **parts)


def scores(models, partitions, pooled, test, truth):
    """NLPD of the test values, and RMSE from the truth. The experts borrow the pooled kernel."""
    X, y = test
    predictions = {
        name: [part.numpy()[:, 0] for part in model.predict_y(X)]
        for name, model in {"pooled": pooled, **models}.items()
    }
    kernel, noise = pooled.kernel, pooled.likelihood.variance.numpy()
    settings = kernel.variance.numpy(), kernel.lengthscales.numpy(), noise
    experts = combine_experts(partitions, X, *settings, pooled.mean_function.c.numpy())
    predictions |= {name: (mean, variance + noise) for name, (mean, variance) in experts.items()}
    table = pd.DataFrame(
        {
            "NLPD": {
                n: -norm.logpdf(y[:, 0], m, v**0.5).mean() for n, (m, v) in predictions.items()
            },
            "RMSE": {
                n: np.mean((m - truth[:, 0]) ** 2) ** 0.5 for n, (m, _) in predictions.items()
            },
        }
    )
    return table.assign(Ratio=table["RMSE"] / table["RMSE"]["pooled"])


def toy_scores(models, partitions, seed):
    X = np.linspace(0, 5.5, 1000)[:, None]
    truth = tasks.toy_function(X)
    y = truth + 2 * np.random.default_rng([seed, 1]).normal(size=X.shape)
    return scores(models, partitions, pooled_sgpr(tasks.pool(partitions), 35, 0.2), (X, y), truth)


def stock_modules(partitions):
    return gh.fit_modules(partitions, stock_svgp, min_rows=1, progress=False)


def merged_toy(modules, **options):
    return merged(modules, num_inducing=35, **options)


def modules_50(options):
    """10,000 rows in 50 modules: medians of five seeds, with the range of the ratios."""
    tables = []
    for seed in options.seeds(5):
        partitions = toy_partitions(50, 200, seed)
        free = [train_freely(partition) for partition in partitions]
        models = {
            "fit_modules": merged_toy(stock_modules(partitions)),
            "free, recovered sites": merged_toy(free),
            "free, plain sites": merged_toy(free, sites="plain"),
        }
        tables.append(toy_scores(models, partitions, seed))
    runs = pd.concat(tables).groupby(level=0, sort=False)
    return runs.median().assign(Least=runs["Ratio"].min(), Most=runs["Ratio"].max())


def modules_250(options):
    """100,000 rows in 250 modules, and the time of fitting them beside a loop with SciPy.

    A third of our time goes on GPflow's building of each model, a third on optimising, and a
    quarter on making the module.
    """
    partitions = toy_partitions(50 if options.quick else 250, 400, seed=0)
    ours, modules = running.timed(stock_modules, partitions)
    theirs, free = running.timed(list, map(train_freely, partitions))
    gains = np.array(
        [
            module.elbo - float(model.elbo(partition))
            for module, model, partition in zip(modules, free, partitions, strict=True)
        ]
    )
    times = {
        "Our seconds": ours,
        "SciPy's seconds": theirs,
        "Ratio": theirs / ours,
        "Median gain in the bound": np.median(gains),
        "Share with no loss": np.mean(gains >= 0),
    }
    models = {"fit_modules": merged_toy(modules), "free, recovered sites": merged_toy(free)}
    return {
        "modules_250": toy_scores(models, partitions, 0),
        "fitting_modules": pd.DataFrame([times], [f"{len(modules)} modules"]),
    }


def modules_5000(options):
    """1,000,000 rows in 5,000 modules, and the time of merging some or all of them."""
    partitions = toy_partitions(500 if options.quick else 5000, 200, seed=0)
    modules, times = stock_modules(partitions), {}
    for stride in (10, 4, 2, 1):
        seconds, ensemble = running.timed(merged_toy, modules[::stride])
        title = f"{len(modules) // stride:,} modules"
        times[title] = {"Seconds": seconds, "Peak GB": running.peak_gigabytes()}
    return {
        "modules_5000": toy_scores({"fit_modules": ensemble}, partitions, 0),
        "merging_modules": pd.DataFrame(times).T,
    }


def sunspot_modules(options):
    """Table 2: 50 modules of six points and an ensemble of 90, scored on held-out months."""

    def build(X, Y):
        plain = PLAIN | {"kernels": [gpflow.kernels.RBF(lengthscales=2.0)]}
        return gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian()], num_inducing=6, **plain)

    train, test = tasks.split(tasks.sunspots(options.data), 0.2, np.random.default_rng(0))
    partitions = tasks.divide(train, range(len(train[0])), 50)
    ensemble = merged(
        gh.fit_modules(partitions, build, min_rows=1, progress=False), num_inducing=90
    )
    return scores({"fit_modules": ensemble}, partitions, pooled_sgpr(train, 90, 3.0), test, test[1])


def banana_modules(options):
    """Banana in four quadrants: the median gap in NLPD to a pooled fit, over five seeds."""

    def classifier(data, num_inducing):
        plain = PLAIN | {"kernels": [gpflow.kernels.RBF()]}
        return fitted(data, [lk.Bernoulli()], num_inducing=num_inducing, **plain)

    rows = []
    for seed in options.seeds(5):
        train, test = tasks.split(tasks.banana(options.data), 0.33, np.random.default_rng(seed))
        parts = [tasks.take(train, (train[0] > 0) @ [1, 2] == quadrant) for quadrant in range(4)]
        local = [classifier(part, 9) for part in parts]
        models = {
            "with data": merged(
                map(partial(gh.GPModule.from_model, min_rows=1), local, parts), num_inducing=25
            ),
            "recovered": merged(local, num_inducing=25),
            "plain": merged(local, num_inducing=25, sites="plain"),
        }
        pooled = tasks.nlpd(classifier(train, 25), test)
        rows.append({name: tasks.nlpd(model, test) - pooled for name, model in models.items()})
    return pd.DataFrame(rows).median().map("{:.4f}".format).to_frame("Gap")

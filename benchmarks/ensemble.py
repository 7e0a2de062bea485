"""Merged modules beside a pooled fit and products of experts, after Sec. 3.3.1 of the thesis."""

import time
import warnings

import gpflow
import numpy as np
import pandas as pd
import tasks
import tensorflow as tf
from experts import combine_experts
from scipy.stats import norm

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def toy_partitions(count, rows, seed):
    rng, edges = np.random.default_rng(seed), np.linspace(0, 5.5, count + 1)
    inputs = [rng.uniform(*edges[k : k + 2], (rows, 1)) for k in range(count)]
    return [(X, tasks.toy_function(X) + 2 * rng.normal(size=X.shape)) for X in inputs]


def stock_svgp(X, Y):
    Z = np.linspace(X.min(0), X.max(0), 3)
    return gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), Z)


def train_freely(partition):
    model = stock_svgp(*partition)
    loss = model.training_loss_closure(partition)
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables)
    return model


def merge(modules, **options):
    ensemble = gh.EnsembleSVGP(modules, **options)
    gh.fit(ensemble, progress=False)
    return ensemble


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
            "nlpd": {
                n: -norm.logpdf(y[:, 0], m, v**0.5).mean() for n, (m, v) in predictions.items()
            },
            "rmse": {
                n: np.mean((m - truth[:, 0]) ** 2) ** 0.5 for n, (m, _) in predictions.items()
            },
        }
    )
    return table.assign(ratio=table["rmse"] / table["rmse"]["pooled"])


def toy_scores(models, partitions, seed):
    X = np.linspace(0, 5.5, 1000)[:, None]
    truth = tasks.toy_function(X)
    y = truth + 2 * np.random.default_rng([seed, 1]).normal(size=X.shape)
    return scores(models, partitions, pooled_sgpr(tasks.pool(partitions), 35, 0.2), (X, y), truth)


def medians(tables):
    return pd.concat(tables).groupby(level=0, sort=False).median().round(3)


def small(options):
    tables = []
    for seed in range(options.seeds):
        partitions = toy_partitions(50, 200, seed)
        stock = [train_freely(partition) for partition in partitions]
        models = {
            "fit_modules": merge(
                gh.fit_modules(partitions, stock_svgp, progress=False), num_inducing=35
            ),
            "stock, recovered": merge(stock, num_inducing=35),
            "stock, plain": merge(stock, num_inducing=35, sites="plain"),
        }
        tables.append(toy_scores(models, partitions, seed))
        print(seed, tables[-1]["ratio"].round(2).to_dict(), flush=True)
    print(medians(tables))


def medium(options):
    partitions = toy_partitions(250, 400, seed=0)
    began = time.perf_counter()
    modules = gh.fit_modules(partitions, stock_svgp, progress=False)
    ours = time.perf_counter() - began

    stride = 5 if options.quick else 1
    began, bounds = time.perf_counter(), []
    stock = [train_freely(partition) for partition in partitions[::stride]]
    theirs = stride * (time.perf_counter() - began)
    print(f"fit_modules {ours:.0f} s, a loop with SciPy {theirs:.0f} s, ratio {theirs / ours:.1f}")
    for module, model, partition in zip(
        modules[::stride], stock, partitions[::stride], strict=True
    ):
        bounds.append(module.elbo - float(model.elbo(partition)))
    print(
        "Our bound less theirs:", pd.Series(bounds).describe([0.05, 0.5, 0.95]).round(3).to_dict()
    )
    models = {"fit_modules": merge(modules, num_inducing=35)}
    if not options.quick:
        models["stock, recovered"] = merge(stock, num_inducing=35)
    print(toy_scores(models, partitions, 0).round(3))


def large(options):
    partitions = toy_partitions(5000, 200, seed=0)
    modules = gh.fit_modules(partitions, stock_svgp, progress=False)
    for stride in (10, 4, 2, 1):
        began = time.perf_counter()
        ensemble = merge(modules[::stride], num_inducing=35)
        seconds, peak = time.perf_counter() - began, tasks.peak_gigabytes()
        print(f"{5000 // stride} modules: {seconds:.1f} s, peak {peak:.2f} GB")
    print(toy_scores({"fit_modules": ensemble}, partitions, 0).round(3))


def sunspots(options):
    def build(X, Y):
        kernels = [gpflow.kernels.RBF(lengthscales=2.0)]
        return gh.HeterogeneousSVGP.from_data(
            X, Y, [lk.Gaussian()], kernels=kernels, num_inducing=6
        )

    train, test = tasks.split(tasks.sunspots(options.data), 0.2, np.random.default_rng(0))
    partitions = [tasks.take(train, rows) for rows in np.array_split(range(len(train[0])), 50)]
    ensemble = merge(gh.fit_modules(partitions, build, progress=False), num_inducing=90)
    pooled = pooled_sgpr(train, 90, 3.0)
    print(scores({"fit_modules": ensemble}, partitions, pooled, test, test[1]).round(3))


def banana(options):
    def fitted(data, num_inducing):
        model = gh.HeterogeneousSVGP.from_data(
            *data, [lk.Bernoulli()], kernels=[gpflow.kernels.RBF()], num_inducing=num_inducing
        )
        gh.fit(model, data, progress=False)
        return model

    rows = []
    for seed in range(options.seeds):
        train, test = tasks.split(tasks.banana(options.data), 0.33, np.random.default_rng(seed))
        parts = [tasks.take(train, (train[0] > 0) @ [1, 2] == quadrant) for quadrant in range(4)]
        local = [fitted(part, 9) for part in parts]
        models = {
            "pooled": fitted(train, 25),
            "with data": merge(map(gh.GPModule.from_model, local, parts), num_inducing=25),
            "recovered": merge(local, num_inducing=25),
            "plain": merge(local, num_inducing=25, sites="plain"),
        }
        rows.append({name: tasks.nlpd(model, test) for name, model in models.items()})
    table = pd.DataFrame(rows)
    print(table.median().round(4), "\nGap:", table.sub(table["pooled"], axis=0).median().round(4))


def main():
    parts = {part.__name__: part for part in (large, medium, small, sunspots, banana)}
    parser = tasks.arguments(__doc__, seeds=5)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--quick", action="store_true", help="time SciPy on a fifth of the parts")
    options = parser.parse_args()
    # Freely trained models are expected to draw warnings, and GPflow retraces for each one.
    warnings.simplefilter("ignore", UserWarning)
    tf.get_logger().setLevel("ERROR")
    for name in options.only:
        print(f"\n{name}", flush=True)
        parts[name](options)


if __name__ == "__main__":
    main()

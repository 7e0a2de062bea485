"""Fine detail and groups beside their rivals."""

import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from . import peers, rivals, running, speed, tasks
from .fitting import fitted, learning_curve, timed_fit

SERIES_ROWS, WIGGLES = 100_000, 2000


def remembered(options, name, measure):
    return running.resumed(options, name, running.in_a_process, measure)


def ours(task, seed=0, **structure):
    model, _, seconds = timed_fit(task[0], task[2], seed, **structure)
    return seconds, tasks.nlpd(model, task[1])


def timed(rival, *arguments):
    seconds, result = running.timed(rival, *arguments)
    return seconds, np.asarray(result).tolist()


def maps(options):
    rows = {}
    for load in (tasks.housing, tasks.housing_in_full, tasks.bikes):
        task, name = load(options.data), load.__name__.replace("_", " ")
        jobs = {
            "Ours": [functools.partial(ours, task, seed) for seed in options.seeds(3)],
            "Without detail": [functools.partial(ours, task, detail=False)],
            "LightGBM": [functools.partial(timed, rivals.lightgbm_nlpd, *task)],
        }
        rows[name] = {}
        for who, each in jobs.items():
            runs = [remembered(options, f"{name} {who} {n}", job) for n, job in enumerate(each)]
            seconds, nlpd = np.median(runs, axis=0)
            rows[name] |= {f"{who}: NLPD": nlpd, f"{who}: seconds": seconds}
        for who in list(jobs)[1:]:
            ratio = rows[name]["Ours: seconds"] / rows[name][f"{who}: seconds"]
            rows[name][f"{who}: our time over its"] = ratio
    return pd.DataFrame(rows)


def our_curve(task, seed):
    return learning_curve(task, seed, is_scored)


def is_scored(step):
    return step > 0 and (step < 10 or step % 4 == 0 or step % 25 == 0)


def peer_curve(peer, task, seed):
    race = speed.RACES["housing"]
    peers.import_torch()  # Off the clock.
    return list(speed.peer_curve(peer, race, task, race.recipes[peer], seed).items())


def neighbour_curve(task):
    return list(rivals.nearest_neighbour_curve(*task, seconds=40).items())


def map_race(options):
    """The seconds to each test NLPD on housing. An empty cell was never reached.

    GPflow and GPyTorch are the tuned peers of `speed.races`, which stop at 3.01 and 3.03. Over half
    of GPflow's seconds go on its first tracing. GPyTorch's nearest-neighbour variational GP has
    three latents, a point at every row, 16 neighbours and Adam, and is stopped after 40 seconds.
    GPBoost has a Vecchia approximation with 20 neighbours, and fits one output at a time.
    """
    task, seeds = tasks.housing(options.data), options.seeds(3)
    jobs = {
        "gpflow_hetero": [functools.partial(our_curve, task, seed) for seed in seeds],
        "GPyTorch": [functools.partial(peer_curve, "GPyTorch", task, seed) for seed in seeds],
        "GPflow": [functools.partial(peer_curve, "GPflow", task, seed) for seed in seeds],
        "LightGBM": [functools.partial(timed, rivals.lightgbm_nlpd, *task)],
    }
    if not options.quick:
        jobs["GPyTorch, nearest neighbours"] = [functools.partial(neighbour_curve, task)]
        jobs["GPBoost"] = [functools.partial(timed, rivals.gpboost_nlpd, *task)]
    figure, ax = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    rows = {}
    for number, (who, each) in enumerate(jobs.items()):
        runs = [remembered(options, f"race {who} {n}", job) for n, job in enumerate(each)]
        curves = [pd.Series(dict(np.reshape(run, (-1, 2)))) for run in runs]
        for n, curve in enumerate(curves):
            marker = "o" if len(curve) == 1 else None
            ax.plot(curve, color=f"C{number}", marker=marker, label="_" * n + who)
        rows[who] = pd.DataFrame(
            {f"Seconds to {target:.2f}": speed.time_to(c, target) for target in (3.03, 2.9, 2.35)}
            | {"Best NLPD": c.min(), "Seconds in all": c.index[-1]}
            for c in curves
        ).median()
    ax.set(xscale="log", xlabel="seconds", ylabel="test NLPD on housing", ylim=(2.1, 3.5))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    figure.savefig(options.figures / "detail_race.png", dpi=110)
    return pd.DataFrame(rows).T.replace(np.inf, np.nan)


def pass_times(task):
    """The median pass, and its batched matrix products alone, in milliseconds."""
    model, seconds, _ = timed_fit(task[0], task[2])
    X, (M, Q), rng = tf.constant(task[0][0]), model.q_mu.shape, np.random.default_rng(0)
    # Each is the shape of A, and how many products with an M x M matrix a pass needs of it.
    shapes = [((Q, len(X), M), 7)]
    for level in model.levels:
        chunks, length = level.members(X).rows.shape
        shapes.append(((chunks * level.W.shape[1], length, level.num_inducing), 2))
    arrays = [[tf.constant(rng.normal(size=s)) for s in (a, (a[0], a[2], a[2]))] for a, _ in shapes]

    @tf.function
    def products(arrays):
        pairs = zip(arrays, shapes, strict=True)
        return [functools.reduce(tf.matmul, [square] * n, A) for (A, square), (_, n) in pairs]

    [alone] = speed.median_seconds(lambda: products(arrays), repeats=30)
    return 1e3 * np.median(np.diff(seconds)), 1e3 * alone, len(seconds)


def a_pass(options):
    """A pass solves for q, and then evaluates the bound and its gradient on all the rows.

    The products are those of its projections with M × M matrices. The rest is mostly kernels,
    quadrature, four conjugate gradients, and summing cells into rows.
    """
    job = functools.partial(pass_times, tasks.housing(options.data))
    whole, products, passes = remembered(options, "pass", job)
    row = {"Passes": passes, "A pass, ms": whole, "Its products, ms": products}
    return pd.DataFrame([row | {"Ratio": whole / products}], ["housing"])


def visits(options):
    train, last, new, outputs = tasks.visits()
    model, rows = fitted(train, outputs, groups={"id": ["year"]}), {}
    for title, test in {"last visits": last, "new patients": new}.items():
        scores = gh.evaluate(model, test)
        for output in list(outputs)[:3]:
            mean, deviation = rivals.mixed_model(train, test, output)
            errors = (test[1][output] - mean).dropna()
            inside = errors.abs() < stats.norm.ppf(0.95) * deviation[test[1][output].notna()]
            rows[f"{output}, {title}"] = {
                "Our RMSE": scores.loc[output, "rmse"],
                "Mixed model's RMSE": np.sqrt(np.mean(errors**2)),
                "Our coverage": scores.loc[output, "coverage90"],
                "Its coverage": inside.mean(),
            }
    return pd.DataFrame(rows).T


def our_ratings(train, test, groups):
    model, _, seconds = timed_fit(train, groups=groups)
    return seconds, model.predict_y(test[0])[0][:, 0].numpy().tolist()


def ratings(options):
    (train, test), groups, rows = tasks.ratings(), ["s", "d"], {}
    for who, job in {
        "Ours": functools.partial(our_ratings, train, test, groups),
        "GPBoost": functools.partial(timed, rivals.gpboost_groups, train, test, groups),
    }.items():
        seconds, found = remembered(options, f"ratings {who}", job)
        error = np.sqrt(np.mean((found - test[1]["y"]) ** 2))
        rows[who] = {"RMSE": error, "Seconds": seconds}
    return pd.DataFrame(rows).T


def one_series(noise):
    """A Matérn 3/2 draw at random times. It crosses zero upwards once in each unit of time."""
    rng, lengthscale = np.random.default_rng(0), np.sqrt(3) / (2 * np.pi)
    times = np.sort(rng.uniform(0, WIGGLES, SERIES_ROWS + 2000))
    stationary, moves = rivals.matern_steps(times, lengthscale)
    values, vectors = np.linalg.eigh(stationary - moves @ stationary @ moves.swapaxes(1, 2))
    shocks = vectors @ (np.sqrt(np.maximum(values, 0)) * rng.normal(size=values.shape))[..., None]
    state, y = np.zeros(2), noise * rng.normal(size=len(times))
    for row, (move, shock) in enumerate(zip(moves, shocks[..., 0], strict=True)):
        state = move @ state + shock
        y[row] += state[0]

    test = rng.permutation(len(y)) < 2000
    mean, variance = rivals.kalman_smoother(times, np.where(test, np.nan, y), lengthscale, noise**2)
    exact = -stats.norm.logpdf(y, mean, np.sqrt(variance + noise**2))[test].mean()
    seconds, nlpd = ours(((times[~test], y[~test]), (times[test], y[test]), None))
    return {"Our NLPD": nlpd, "Exact NLPD": exact, "Gap": nlpd - exact, "Our seconds": seconds}


def long_series(options):
    """A draw of unit variance with 2,000 wiggles, at 100,000 random times.

    The exact GP is a Kalman smoother that knows the true hyperparameters.
    """
    jobs = {f"noise {noise}": functools.partial(one_series, noise) for noise in (0.5, 0.2, 0.05)}
    return pd.DataFrame({n: remembered(options, f"series {n}", job) for n, job in jobs.items()}).T


def one_map(rows):
    """Three outputs on a square whose ripples have about 200 rows each, whatever its size."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, np.sqrt(rows / 200), (rows + 2000, 2))
    waves = 2 * np.pi * rng.normal(size=(2, 20, 2))
    f, g = (sum(np.cos(X @ w + n) for n, w in enumerate(each)) / np.sqrt(10) for each in waves)
    Y = [rng.normal(f, 0.3), rng.random(len(X)) < expit(2 * g), rng.poisson(np.exp((f + g) / 2))]
    data, outputs = (X, np.column_stack(Y)), [lk.Gaussian(), lk.Bernoulli(), lk.Poisson()]
    before = running.peak_gigabytes()
    model, steps, seconds = timed_fit(tasks.take(data, slice(rows)), outputs)
    return {
        "Seconds": seconds,
        "Passes": len(steps),
        "Cells": sum(level.num_cells for level in model.levels),
        "NLPD": tasks.nlpd(model, tasks.take(data, slice(rows, None))),
        "Peak GB": running.peak_gigabytes(),
        "Of those, before the fit": before,
    }


def large_map(options):
    """The peak is that of the whole process, TensorFlow and the data included."""
    sizes = (20_000, 200_000) if options.quick else (100_000, 1_000_000)
    runs = [remembered(options, f"{n} rows", functools.partial(one_map, n)) for n in sizes]
    table = pd.DataFrame(runs, [f"{n:,} rows" for n in sizes])
    return table.assign(**{"Time ratio": table["Seconds"] / table["Seconds"].shift()})

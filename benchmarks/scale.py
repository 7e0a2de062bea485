"""How time and memory grow with each size. Every job runs in a process of its own."""

import time

import numpy as np
import pandas as pd
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from . import running, scoreboard_rivals, tasks
from .fitting import PLAIN, timed_fit

BASE = {"rows": 10_000, "outputs": 5, "inputs": 2, "classes": 0, "inducing": 50}
GROWTH = {"outputs": (5, 50), "inputs": (25, 255), "classes": (3, 30), "inducing": (50, 500)}


def table_of(rows, outputs, inputs, classes):
    """Real, binary and count outputs in turn, or else one of classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, inputs))
    F = np.sin(X[:, :2] @ rng.normal(size=(2, 3))) @ rng.normal(0, 0.7, (3, classes or outputs))
    if classes:
        return X, np.argmax(F + rng.gumbel(size=F.shape), axis=1), [lk.Categorical(classes)]
    families = [
        (lk.Gaussian, lambda f: rng.normal(f, 0.3)),
        (lk.Bernoulli, lambda f: rng.uniform(size=rows) < expit(2 * f)),
        (lk.Poisson, lambda f: rng.poisson(np.exp(f))),
    ] * outputs
    columns = [(family(), draw(f)) for (family, draw), f in zip(families, F.T, strict=False)]
    return X, np.column_stack([y for _, y in columns]), [each for each, _ in columns]


def job(sizes, max_steps):
    inducing, before = sizes.pop("inducing"), running.peak_gigabytes()
    X, Y, outputs = table_of(**sizes)
    began = time.perf_counter()
    latents = 2 if sizes["classes"] else 3
    model = gh.HeterogeneousSVGP.from_data(
        X, Y, outputs, num_latent_gps=latents, num_inducing=inducing, **PLAIN
    )
    history = gh.fit(model, (X, Y), max_steps=max_steps, progress=False)
    model.predict_y(X)
    model.predict_log_density((X, Y))
    step = 1e3 * np.median(np.diff(history.seconds))
    rise = 2**10 * (running.peak_gigabytes() - before)
    return {"Seconds": time.perf_counter() - began, "ms a step": step, "MB": rise}


def default_job(sizes, is_ours=True):
    """A whole fit, and the score of 2,000 further rows."""
    X, Y, outputs = table_of(**sizes | {"rows": sizes["rows"] + 2000})
    train, test = (tasks.take((X, Y), rows) for rows in (slice(2000, None), slice(2000)))
    if is_ours:
        model, _, seconds = timed_fit(train, outputs)
        found = {"seconds": seconds, "nlpd": tasks.nlpd(model, test) / len(outputs)}
    else:
        pairs = ((pd.DataFrame(X).add_prefix("x"), pd.Series(y)) for X, y in (train, test))
        found = scoreboard_rivals.scores(scoreboard_rivals.catboost, "class", *pairs)
    return {"Seconds": found["seconds"], "NLPD": found["nlpd"], "Peak GB": running.peak_gigabytes()}


def default_growth(options):
    """Each second row's time is given over that of the row before it."""
    running.use_one_thread()
    share = 10 if options.quick else 1
    base = {"rows": 10_000 // share, "outputs": 3, "inputs": 5, "classes": 0}
    cases = {
        "30 classes, CatBoost": (base | {"classes": 30}, False),
        "30 classes": (base | {"classes": 30},),
        **{f"{count} outputs": (base | {"outputs": count},) for count in (10, 100)},
        **{f"{n // share:,} rows": (base | {"rows": n // share},) for n in (100_000, 1_000_000)},
    }
    runs = {
        name: running.resumed(options, name, running.in_a_process, default_job, *arguments)
        for name, arguments in cases.items()
    }
    return with_time_ratios(pd.DataFrame(runs).T)


def with_time_ratios(table):
    ratios = table["Seconds"] / table["Seconds"].shift()
    return table.assign(**{"Time ratio": ratios.where(np.arange(len(table)) % 2 == 1)})


def growth(options):
    cases = {
        ("rows", rows): ({"rows": rows, "outputs": 3, "inducing": 100}, 5000)
        for rows in ((10_000, 100_000) if options.quick else (100_000, 1_000_000))
    }
    for name, sizes in GROWTH.items():
        cases |= {(name, size): ({name: size}, 100) for size in sizes}
    runs = {
        f"{size:,} {name}": running.resumed(
            options, f"{size} {name}", running.in_a_process, job, BASE | sizes, max_steps
        )
        for (name, size), (sizes, max_steps) in cases.items()
    }
    return with_time_ratios(pd.DataFrame(runs).T)

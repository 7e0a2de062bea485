"""The time to a good fit, beside stock GPflow and GPyTorch, and where a step's time goes."""

import functools
import itertools
import math
import time
import timeit
from typing import NamedTuple

import gpflow
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import tensorflow as tf

from . import peers, running, tasks
from .fitting import PLAIN, fitted, learning_curve, timed_fit
from .peers import Recipe

PEERS = {"GPflow": peers.stock_gpflow, "GPyTorch": peers.gpytorch}
COLOURS = {"gpflow_hetero": "#1b6ca8", "GPflow": "#d9822b", "GPyTorch": "#5b8c5a"}
MOST_STEPS, SCORE_EVERY = 1200, 25
LIKE_THE_PEERS = {"num_latent_gps": peers.LATENTS, "num_inducing": peers.POINTS, **PLAIN}
CONSTANT_STEPS = Recipe(0.05, 0.01, math.inf)


class Race(NamedTuple):
    """A task, its peers' starting lengthscales, and the test NLPD and best recipe of each peer."""

    load: object
    lengthscales: tuple
    targets: dict
    recipes: dict


RACES = {
    "housing": Race(
        tasks.housing,
        (0.1, 0.3, 1.0),
        {"GPflow": 3.01, "GPyTorch": 3.03},
        {"GPflow": Recipe(0.2, 0.02, 300), "GPyTorch": Recipe(0.2, 0.02, 300)},
    ),
    "bikes": Race(
        tasks.bikes,
        (0.5, 1.0, 2.0),
        {"GPflow": 8.55, "GPyTorch": 8.55},
        {"GPflow": Recipe(0.2, 0.03, 300), "GPyTorch": Recipe(0.1, 0.03, 400)},
    ),
}


def peer_curve(peer, race, task, recipe, seed, most_steps=MOST_STEPS):
    """The seconds and test NLPD every few steps, until the target. Scoring is off the clock."""
    train, test, outputs = task
    began, rng, seconds, curve = time.perf_counter(), np.random.default_rng(seed), 0.0, {}
    step, score = PEERS[peer](len(train[0]), *peers.start(train, outputs, race.lengthscales, rng))
    for count in range(1, most_steps + 1):
        rows = rng.integers(len(train[0]), size=peers.BATCH)
        try:
            step(tasks.take(train, rows), *recipe.sizes(count - 1))
        except (tf.errors.InvalidArgumentError, RuntimeError):
            break  # It diverged.
        if count % SCORE_EVERY == 0:
            seconds += time.perf_counter() - began
            curve[seconds] = score(test)
            began = time.perf_counter()
            if not curve[seconds] > race.targets[peer]:
                break
    return pd.Series(curve, dtype=float)


def our_curve(task, seed):
    def is_scored(step):
        return (step + 1) % SCORE_EVERY == 0

    return pd.Series(dict(learning_curve(task, seed, is_scored, **LIKE_THE_PEERS)))


def time_to(curve, target):
    return min(curve.index[curve <= target], default=math.inf)


def peer_recipes(options):
    """The steps that each recipe needs on the first seed. The fewest go into RACES."""
    grid = list(itertools.starmap(Recipe, itertools.product((0.1, 0.2), (0.02, 0.03), (400, 300))))
    rows = {}
    for (name, race), peer in itertools.product(RACES.items(), PEERS):
        task, fewest = race.load(options.data), MOST_STEPS
        for recipe in grid:
            curve = peer_curve(peer, race, task, recipe, 0, fewest)
            if curve.min() <= race.targets[peer]:
                fewest = len(curve) * SCORE_EVERY
            steps = len(curve) * SCORE_EVERY
            rows[f"{name}, {peer}, {recipe}"] = {"Steps": steps, "Best NLPD": curve.min()}
    return pd.DataFrame(rows).T


def races(options):
    peers.import_torch()  # Off the clock.
    figure, axes = plt.subplots(1, len(RACES), figsize=(9, 3.6), layout="constrained")
    table = {}
    for ax, (name, race) in zip(axes, RACES.items(), strict=True):
        task, runs = race.load(options.data), []
        for seed in options.seeds(3):
            ours = our_curve(task, seed)
            curves = {p: peer_curve(p, race, task, race.recipes[p], seed) for p in PEERS}
            stock, torch = (time_to(curves[p], race.targets[p]) for p in PEERS)
            plain = peer_curve("GPflow", race, task, CONSTANT_STEPS, seed)
            early = time_to(ours, race.targets["GPyTorch"])
            runs.append(
                {
                    "Our NLPD at the end": ours.iloc[-1],
                    "Our seconds to the end": ours.index[-1],
                    "Our seconds to GPflow's target": time_to(ours, race.targets["GPflow"]),
                    "GPflow's seconds to its target": stock,
                    "The same, with constant step sizes": time_to(plain, race.targets["GPflow"]),
                    "Our seconds to GPyTorch's target": early,
                    "GPyTorch's seconds to its target": torch,
                }
            )
            for label, curve in {"gpflow_hetero": ours, **curves}.items():
                ax.plot(curve, color=COLOURS[label], linewidth=1.2, label="_" * seed + label)
        _, whole, part, stock, constant, early, torch = medians = pd.DataFrame(runs).median()
        medians["Ratio: our whole fit / GPflow"] = whole / stock
        medians["Ratio: our whole fit / GPflow with constant step sizes"] = whole / constant
        medians["Ratio: the same target / GPflow"] = part / stock
        medians["Ratio: the same target / GPyTorch"] = early / torch
        table[name] = medians
        best = medians.iloc[0]
        ax.set(title=name, xlabel="seconds", xlim=(0, None), ylim=(best - 0.04, best + 0.45))
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("test NLPD")
    axes[0].legend(frameon=False)
    figure.savefig(options.figures / "speed.png", dpi=110)
    return pd.DataFrame(table)


def median_seconds(*functions, repeats):
    """They take turns, so that a slow spell of the machine slows them all."""
    times = [[timeit.timeit(each, number=1) for each in functions] for _ in range(1 + repeats)]
    return np.median(times[1:], axis=0)


def steps(options):
    """The median time of a step and of a prediction, on the housing task of `races`.

    The ratios for one row and for 2,000 fall on either side of 1 from run to run.
    """
    train, _, outputs = tasks.housing(options.data)
    model, seconds, _ = timed_fit(train, outputs, **LIKE_THE_PEERS)
    rng = np.random.default_rng(0)
    square, wide = (tf.constant(rng.normal(size=(3, 100, n))) for n in (100, peers.BATCH))

    @tf.function
    def products(square, wide):
        """The six products of size M x M x B that automatic differentiation needs."""
        for _ in range(2):
            wide = tf.matmul(square, tf.matmul(square, wide))
            square = tf.matmul(wide, wide, transpose_b=True) * 1e-8
        return square

    copy = peers.stock_model(*peers.start(train, outputs, (1.0,) * 3, rng))
    values = gpflow.utilities.read_values(model)
    del values[".dependence"]
    gpflow.utilities.multiple_assign(copy, values)
    rows = {
        "A step, beside its six large products": (
            np.median(np.diff(seconds)),
            *median_seconds(lambda: products(square, wide), repeats=200),
        )
    }
    for count, repeats in {1: 2000, 2000: 200, 18_000: 50}.items():
        X = tf.constant(train[0][:count])
        calls = [functools.partial(tf.function(m.posterior().predict_f), X) for m in (model, copy)]
        size = "one row" if count == 1 else f"{count:,} rows"
        title = f"Compiled `posterior().predict_f` of {size}, beside GPflow's"
        rows[title] = median_seconds(*calls, repeats=repeats)
    table = 1e3 * pd.DataFrame(rows, ["Our ms", "Their ms"]).T
    table["Ratio"] = table["Our ms"] / table["Their ms"]

    return table


def small_jobs(folder, seed):
    """The seconds that `from_data` and `fit` take on 500 rows, and then on 480 others."""
    train, _, outputs = tasks.housing(folder)
    jobs = np.split(np.arange(980) + 980 * seed, [500])
    return [running.timed(fitted, tasks.take(train, rows), outputs)[0] for rows in jobs]


def repeats(options):
    runs = [running.in_a_process(small_jobs, options.data, seed) for seed in options.seeds(3)]
    table = pd.DataFrame(runs, columns=["First fit, s", "Second fit, s"])
    table["Ratio"] = table["Second fit, s"] / table["First fit, s"]
    return table.median().to_frame("500 rows").T

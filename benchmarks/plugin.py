"""A user's own loop beside `fit`, and single predictions beside a compiled `predict_y`."""

import gpflow
import pandas as pd
import tensorflow as tf

import gpflow_hetero as gh

from . import running, scoreboard_tables
from .fitting import PLAIN, fitted
from .speed import median_seconds

TABLES = "Boston homes", "engine", "car seats", "birth weight", "Saratoga homes"


def looped(data, rate=0.01, gamma=0.05, steps=301, finish_every=None):
    """By default, the loop of the tutorial."""
    model = gh.HeterogeneousSVGP.from_data(*data)
    rows = tf.data.Dataset.from_tensor_slices(model.encode(*data))
    adam = gpflow.keras.tf_keras.optimizers.Adam(rate)
    step = tf.function(lambda batch: gh.natural_gradient_step(model, batch, gamma, adam))
    batches = rows.repeat().shuffle(len(data[0]), seed=0).batch(200).take(steps)
    for count, batch in enumerate(batches):
        if finish_every and count % finish_every == 0:
            gh.finish(model, data)
        step(batch)
    gh.finish(model, data)
    return model


def looped_with_cells(data):
    rate = gpflow.keras.tf_keras.optimizers.schedules.CosineDecay(0.05, 151)
    return looped(data, rate, gamma=0.1, steps=151, finish_every=10)


def one_table(name):
    """On its first split, with outputs of unit spread, as Keras steps in the data's units."""
    (X, Y), (X_test, Y_test) = scoreboard_tables.splits(scoreboard_tables.SOURCES[name])[0]
    train, test = (X, Y / Y.std()), (X_test, Y_test / Y.std())
    ways = fitted, looped, looped_with_cells
    ours, own, with_cells = (gh.evaluate(way(train), test)["nlpd"].mean() for way in ways)
    return {
        "NLPD of `fit`": ours,
        "The loop is behind by": own - ours,
        "With cells, behind by": with_cells - ours,
    }


def own_loop(options):
    cases = {name: (name,) for name in TABLES[: 2 if options.quick else None]}
    return pd.DataFrame(running.in_parallel(options, one_table, cases)).T


def one_row(options):
    (X, Y), rows = scoreboard_tables.load(scoreboard_tables.SOURCES["Saratoga homes"]), {}
    for title, settings in {"Default": {}, "Plain": PLAIN}.items():
        model = fitted((X, Y), **settings)
        row, predict = X[:1], tf.function(model.predict_y)
        encoded = tf.constant(model.encode(row))
        calls = (
            lambda model=model, row=row: model.predict_outputs(row)["price"].mean(),
            lambda predict=predict, encoded=encoded: predict(encoded),
        )
        ours, compiled = median_seconds(*calls, repeats=200)
        rows[title] = {
            "`predict_outputs`: ms": 1e3 * ours,
            "Compiled `predict_y`: ms": 1e3 * compiled,
            "Ratio": ours / compiled,
        }
    return pd.DataFrame(rows).T

"""Streams beside one fit to all their data, after Sec. 3.3.2 and App. E of the thesis."""

import functools
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.streaming.view import StreamGP

from . import running, tasks
from .fitting import PLAIN_STREAM, fitted, streamed

# The thesis's bound cannot carry detail.
WITHOUT_DETAIL = {"num_latent_gps": 3, "detail": False}


def plain(num_inducing):
    return {"num_inducing": num_inducing, **PLAIN_STREAM}


def in_order(data, key, count):
    return tasks.divide(data, np.argsort(key), count)


def toy_data(rows, rng):
    X = rng.uniform(0, 5.5, (rows, 1))
    return X, tasks.toy_function(X) + 2 * rng.normal(size=X.shape)


def toy(folder, rng, blur=0.0):
    train, test = tasks.split(toy_data(3000, rng), 0.3, rng)
    key = train[0][:, 0] + blur * rng.normal(size=len(train[0]))
    return in_order(train, key, 10), test, [lk.Gaussian()], plain(50)


def toy_overlapping(folder, rng):
    return toy(folder, rng, blur=0.4)


def channels(folder, rng):
    X = rng.uniform(0, 1, (1500, 1))
    latents = np.hstack([np.sin(4 * np.pi * X) + 0.5 * np.cos(7 * np.pi * X), np.cos(11 * X + 1)])
    Y = latents @ [[1.0, -0.6, 0.3], [0.4, 0.9, -1.2]] + rng.normal(size=(1500, 3)) * [
        0.2,
        0.3,
        0.4,
    ]
    train, test = tasks.split((X, Y), 0.3, rng)
    options = plain(30) | {"num_latent_gps": 2}
    return in_order(train, train[0][:, 0], 5), test, [lk.Gaussian() for _ in range(3)], options


def channels_in_turn(folder, rng):
    batches, *rest = channels(folder, rng)
    X, Y = tasks.pool(batches)
    return [(X, np.where(np.arange(3) == p, Y, np.nan)) for p in range(3)], *rest


def banana(folder, rng):
    train, test = tasks.split(tasks.banana(folder), 0.33, rng)
    return in_order(train, train[0][:, 0], 4), test, [lk.Bernoulli()], plain(50)


def sunspots(folder, rng):
    """100 months to warm up, and then 1,000 one at a time."""
    train, test = tasks.split(tasks.take(tasks.sunspots(folder), slice(1375)), 0.2, rng)
    rows = [slice(100), *(slice(row, row + 1) for row in range(100, 1100))]
    return [tasks.take(train, each) for each in rows], test, [lk.Gaussian()], plain(60)


def housing_shuffled(folder, rng):
    train, test, outputs = tasks.housing(folder)
    return in_order(train, rng.permutation(len(train[0])), 10), test, outputs, WITHOUT_DETAIL


def housing_swept(folder, rng):
    train, test, outputs = tasks.housing(folder)
    return in_order(train, train[0][:, 1], 10), test, outputs, WITHOUT_DETAIL


STREAMS = {
    "Sec. 3.3.2's toy, disjoint": toy,
    "the same, overlapping": toy_overlapping,
    "three channels together": channels,
    "one channel at a time": channels_in_turn,
    "banana": banana,
    "sunspots, a row at a time": sunspots,
    "housing, shuffled": housing_shuffled,
    "housing, south to north": housing_swept,
}


def first_region(batches, test):
    """The test rows within the first batch's range, and the outputs that it observed."""
    X, Y = batches[0]
    inside = np.all((X.min(0) <= test[0]) & (test[0] <= X.max(0)), axis=1)
    return test[0][inside], np.where(np.isnan(Y).all(0), np.nan, test[1][inside])


def footprint(stream):
    """The size of the stream's file, and this process's resident memory, in MB."""
    with tempfile.TemporaryDirectory() as folder:
        gh.save(stream, Path(folder, "stream"))
        size = Path(folder, "stream").stat().st_size
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return size / 1e6, pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def watch_tracing(stream):
    """A list that gains an entry whenever a graph is built that uses the stream's prior."""
    traces, prior = [], StreamGP.prior

    def counted(self):
        if self.model is stream and not tf.executing_eagerly():
            traces.append(None)
        return prior(self)

    StreamGP.prior = counted
    return traces


def followed(stream, batches, early):
    """Update a stream with each batch, and record its state after every tenth of them."""
    traces, seconds, records, every = watch_tracing(stream), [], [], max(1, len(batches) // 10)
    for step, batch in enumerate(batches):
        seconds.append(running.timed(stream.update, batch)[0])
        if step % every == 0:
            lately = np.median(seconds[-every:])
            records.append((tasks.nlpd(stream, early), lately, *footprint(stream), len(traces)))
    return pd.DataFrame(records, columns=["NLPD", "Seconds", "File MB", "Process MB", "Traces"])


def compare(load, folder):
    batches, test, outputs, options = load(folder, np.random.default_rng(0))
    early = first_region(batches, test)
    model = fitted(tasks.pool(batches), outputs, varying_noise=False, **options)
    target, records = tasks.nlpd(model, test), {}
    scores = {"Updates": len(batches), "Batch fit": target}
    for carry in ("sites", "thesis"):
        stream = gh.ContinualSVGP.from_data(*batches[0], outputs, carry=carry, **options)
        records[carry] = followed(stream, batches, early)
        scores[f"Gap: {carry}"] = tasks.nlpd(stream, test) - target
        first, last = records[carry]["NLPD"].iloc[[0, -1]]
        scores[f"First region: {carry}"] = f"{first:.2f} → {last:.2f}"
    scores["First region: batch fit"] = tasks.nlpd(model, early)
    # The first record includes tracing.
    before, after = records["sites"].iloc[1], records["sites"].iloc[-1]
    costs = {
        "Seconds an update": f"{before['Seconds']:.2f} → {after['Seconds']:.2f}",
        "Rise in memory, MB": after["Process MB"] - before["Process MB"],
        "File, MB": f"{before['File MB']:.2f} → {after['File MB']:.2f}",
        "New traces": after["Traces"] - before["Traces"],
    }
    return scores, costs


def thesis_streams(options):
    """A gap is the stream's test NLPD less that of one fit with as many points, on one seed.

    "Sites" is the default, and "thesis" is `carry="thesis"`. The first batch's region is scored
    after the first and the last update, as in Table 3.3. It loses detail as the same points spread
    wider, as it does in the batch fit.
    """
    names = list(STREAMS)[: 1 if options.quick else None]
    found = {n: running.resumed(options, n, compare, STREAMS[n], options.data) for n in names}
    scores, costs = (pd.DataFrame(each, names) for each in zip(*found.values(), strict=True))
    return {"thesis_streams": scores, "stream_costs": costs[scores["Updates"] > 10]}


def filtering(options):
    """The median update with one row, once a stream has seen 10,000, beside fitting them again."""
    rng = np.random.default_rng(0)
    data, outputs = toy_data(10_000, rng), [lk.Gaussian()]
    refit, _ = running.timed(lambda: fitted(data, outputs, varying_noise=False))
    update = functools.partial(streamed([data], outputs).update, filtering=True)
    seconds = np.median([running.timed(update, toy_data(1, rng))[0] for _ in range(300)])
    times = {"Milliseconds": 1e3 * seconds, "A refit's time over that": refit / seconds}
    return pd.DataFrame([times], ["Filtering one row"])

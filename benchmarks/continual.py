"""Streams beside one fit to all their data, after Sec. 3.3.2 and App. E of the thesis."""

import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
import tensorflow as tf

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.streaming.view import StreamGP

# The thesis's bound cannot carry detail.
WITHOUT_DETAIL = {"num_latent_gps": 3, "detail": False}


def in_order(data, key, count):
    return [tasks.take(data, rows) for rows in np.array_split(np.argsort(key), count)]


def toy_data(rows, rng):
    X = rng.uniform(0, 5.5, (rows, 1))
    return X, tasks.toy_function(X) + 2 * rng.normal(size=X.shape)


def toy(folder, rng, blur=0.0):
    train, test = tasks.split(toy_data(3000, rng), 0.3, rng)
    key = train[0][:, 0] + blur * rng.normal(size=len(train[0]))
    return in_order(train, key, 10), test, [lk.Gaussian()], {"num_inducing": 50}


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
    options = {"num_inducing": 30, "num_latent_gps": 2}
    return in_order(train, train[0][:, 0], 5), test, [lk.Gaussian() for _ in range(3)], options


def channels_in_turn(folder, rng):
    batches, *rest = channels(folder, rng)
    X, Y = tasks.pool(batches)
    return [(X, np.where(np.arange(3) == p, Y, np.nan)) for p in range(3)], *rest


def banana(folder, rng):
    train, test = tasks.split(tasks.banana(folder), 0.33, rng)
    return in_order(train, train[0][:, 0], 4), test, [lk.Bernoulli()], {"num_inducing": 50}


def sunspots(folder, rng):
    """100 months to warm up, and then 1,000 one at a time."""
    train, test = tasks.split(tasks.take(tasks.sunspots(folder), slice(1375)), 0.2, rng)
    rows = [slice(100), *(slice(row, row + 1) for row in range(100, 1100))]
    return [tasks.take(train, each) for each in rows], test, [lk.Gaussian()], {"num_inducing": 60}


def housing_shuffled(folder, rng):
    train, test, outputs = tasks.housing(folder)
    return in_order(train, rng.permutation(len(train[0])), 10), test, outputs, WITHOUT_DETAIL


def housing_swept(folder, rng):
    train, test, outputs = tasks.housing(folder)
    return in_order(train, train[0][:, 1], 10), test, outputs, WITHOUT_DETAIL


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


def compare(batches, test, outputs, options, carries):
    data, early = tasks.pool(batches), first_region(batches, test)
    model = gh.HeterogeneousSVGP.from_data(*data, outputs, **options)
    gh.fit(model, data, progress=False)
    target = tasks.nlpd(model, test)
    print(f"batch fit: {target:.3f}, first region {tasks.nlpd(model, early):.3f}", flush=True)

    for carry in carries:
        stream = gh.ContinualSVGP.from_data(*batches[0], outputs, carry=carry, **options)
        traces = watch_tracing(stream)
        seconds, records, every = [], [], max(1, len(batches) // 10)
        for step, batch in enumerate(batches):
            began = time.perf_counter()
            report = stream.update(batch)
            seconds.append(time.perf_counter() - began)
            if step % every == 0:
                records.append(
                    (
                        tasks.nlpd(stream, early),
                        np.median(seconds[-every:]),
                        *footprint(stream),
                        len(traces),
                    )
                )
        score = tasks.nlpd(stream, test)
        cost = report.approximation_cost
        print(f"{carry}: {score:.3f}, gap {score - target:.3f}, {sum(seconds):.0f} s, {cost=:.3f}")
        table = pd.DataFrame(
            records, columns=["first region", "seconds", "file MB", "process MB", "traces"]
        )
        print(table.T.round(3).to_string(header=False), flush=True)


def filtering():
    rng = np.random.default_rng(0)
    data, outputs = toy_data(10_000, rng), [lk.Gaussian()]
    began = time.perf_counter()
    gh.fit(gh.HeterogeneousSVGP.from_data(*data, outputs), data, progress=False)
    refit = time.perf_counter() - began

    stream = gh.ContinualSVGP.from_data(*data, outputs)
    stream.update(data)
    seconds = []
    for _ in range(300):
        row, began = toy_data(1, rng), time.perf_counter()
        stream.update(row, filtering=True)
        seconds.append(time.perf_counter() - began)
    for name, each in {"median": np.median(seconds), "mean": np.mean(seconds[1:])}.items():
        print(f"refit {refit:.2f} s, {name} update {1e3 * each:.1f} ms, ratio {refit / each:.0f}")


def main():
    streams = (toy, toy_overlapping, channels, channels_in_turn, banana, sunspots)
    streams = {each.__name__: each for each in (*streams, housing_shuffled, housing_swept)}
    names, carries = [*streams, "filtering"], ["sites", "thesis"]
    parser = tasks.arguments(__doc__, seeds=None)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--carry", nargs="+", choices=carries, default=carries)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in options.only:
        print(f"\n{name}", flush=True)
        if name == "filtering":
            filtering()
        else:
            compare(*streams[name](options.data, np.random.default_rng(0)), options.carry)


if __name__ == "__main__":
    main()

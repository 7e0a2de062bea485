"""The ways in which the benchmarks fit this package's models."""

import functools
import time

import gpflow

import gpflow_hetero as gh

from . import tasks

# The thesis's plain model. A stream with such a kernel has one noise in any case.
PLAIN_STREAM = {"kernels": gpflow.kernels.Matern32, "detail": False, "groups": False}
PLAIN = {**PLAIN_STREAM, "varying_noise": False}


def fitted(data, outputs=None, **options):
    return timed_fit(data, outputs, **options)[0]


def timed_fit(data, outputs=None, seed=0, monitor=None, **options):
    """A fitted model, the seconds at the end of each step, and those in all.

    :param monitor: called with the model and the step.
    """
    began = time.perf_counter()
    model = gh.HeterogeneousSVGP.from_data(*data, outputs, seed=seed, **options)
    built, watcher = time.perf_counter() - began, monitor and functools.partial(monitor, model)
    history = gh.fit(model, data, seed=seed, progress=False, monitor=watcher)
    return model, built + history.seconds, time.perf_counter() - began


def learning_curve(task, seed, is_scored, **options):
    """Pairs of seconds and test NLPD, at the steps that `is_scored` accepts and at the end.

    One run is timed, and its twin is scored, since a seed gives the same steps.
    """
    train, test, outputs = task
    model, seconds, total = timed_fit(train, outputs, seed, **options)
    curve = []

    def score(twin, step):
        if is_scored(step):
            curve.append((seconds[step], tasks.nlpd(twin, test)))

    timed_fit(train, outputs, seed, score, **options)
    return [*curve, (total, tasks.nlpd(model, test))]


def merged(modules, **options):
    ensemble = gh.EnsembleSVGP(modules, **options)
    gh.fit(ensemble, progress=False)
    return ensemble


def modules_of(parts, outputs, **options):
    def build(X, Y):
        return gh.HeterogeneousSVGP.from_data(X, Y, outputs)

    return gh.fit_modules(parts, build, progress=False, **options)


def merged_parts(parts, outputs, **options):
    return merged(modules_of(parts, outputs, **options))


def streamed(parts, outputs, **options):
    stream = gh.ContinualSVGP.from_data(*parts[0], outputs, **options)
    for part in parts:
        stream.update(part)
    return stream

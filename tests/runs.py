"""Streams and ensembles, built and trained in one call, and what tests ask of any model."""

import numpy as np

import gpflow_hetero as gh


def streamed(batches, outputs=None, **options):
    stream = gh.ContinualSVGP.from_data(*batches[0], outputs, **options)
    for batch in batches:
        stream.update(batch)
    return stream


def merged(modules, data=None, **options):
    ensemble = gh.EnsembleSVGP(modules, **options)
    assert gh.fit(ensemble, data, progress=False).converged
    return ensemble


def reloaded(thing, folder):
    gh.save(thing, folder / "file.gph")
    return gh.load(folder / "file.gph")


def nlpd(model, data):
    return -np.mean(model.predict_log_density(data))


def state(model):
    return [variable.numpy() for variable in model.variables]


def take(data, rows):
    return tuple(part[rows] for part in data)

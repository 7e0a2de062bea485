"""Fits and updates with a quarter of the usual steps, where convergence is not the point."""

import gpflow_hetero as gh
from tests.fitting import fit

TOLERANCE = 0.05


def fitted(X, Y, outputs=None, **options):
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs, **options)
    fit(model, (X, Y), tolerance=TOLERANCE)
    return model


def streamed(batches, outputs=None, **options):
    stream = gh.ContinualSVGP.from_data(*batches[0], outputs, **options)
    for batch in batches:
        stream.update(batch, tolerance=TOLERANCE)
    return stream


def merged(modules, **options):
    ensemble = gh.EnsembleSVGP(modules, **options)
    fit(ensemble, tolerance=TOLERANCE)
    return ensemble

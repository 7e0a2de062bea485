"""Quick ways to a fitted model.

A small fit is mostly tracing. So a test either takes a few steps untraced, or uses a model of a
form that other tests use too, and shares their graphs.
"""

import warnings

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.planning.choose import read_and_choose
from gpflow_hetero.planning.options import Options
from tests.plain import PLAIN
from tests.settings import eagerly


def small(X, Y, likelihood=None):
    """The plain model in the form that most tests share."""
    outputs = [likelihood or lk.Gaussian()]
    return gh.HeterogeneousSVGP.from_data(X, Y, outputs, num_inducing=10, **PLAIN)


def without_cells(X, Y, outputs=None, groups=None, **options):
    """A model whose detail is searched for and goes into levels, as that of a large map does."""
    options = Options(**{"varying_noise": False} | options, is_sparse=True)
    return gh.HeterogeneousSVGP.from_plan(read_and_choose(X, Y, outputs, (), groups, options))


def fit(model, data=None, **settings):
    return gh.fit(model, data, progress=False, **settings)


def fit_briefly(model, data=None, steps=1, **settings):
    """Untraced. On a small table, the first step finds the best q for the starting parameters."""
    with eagerly(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fit stopped at max_steps")
        return fit(model, data, max_steps=steps, **settings)


def fitted(X, Y, outputs=None, *, steps=None, **options):
    """`from_data` and then `fit`, to convergence or else for a few `steps`."""
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs, **options)
    if steps is None:
        fit(model, (X, Y))
    else:
        fit_briefly(model, (X, Y), steps)
    return model

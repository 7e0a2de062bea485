# %% [markdown]
# # Merge models without their data, with Dask
#
# Eight owners each hold half a year of temperatures, and will not share their rows. Each fits a GP
# where the rows are, and sends back a *module*: a summary of what its data said. The modules merge
# into one model that is about as good as a fit to the pooled rows.
#
# The data is NOAA's daily weather for Seattle, from `vega_datasets`.

# %%
import tempfile
from functools import partial
from pathlib import Path

import gpflow
import pandas as pd
from distributed import Client
from vega_datasets import data

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def load(year, half):
    """One owner's rows. Every fourth day is kept back, to test on."""
    days = data.seattle_weather()
    own = (days["date"].dt.year == year) & ((days["date"].dt.month > 6) == (half == 2))
    rows = days[own & (days.index % 4 > 0)]
    return rows[["date"]], rows[["temp_max"]]


def build(X, Y, num_inducing=20):
    """The plain model, since half a year can show neither a trend nor a yearly season."""
    plain = {"kernels": gpflow.kernels.Matern32, "detail": False, "varying_noise": False}
    return gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian()], num_inducing=num_inducing, **plain)


# %% [markdown]
# ## Fit on the workers
#
# A partition may be a function that loads the rows, so that they never leave the worker. This
# cluster lives in the present process. For a real one, give `Client` the scheduler's address.
# Without `client=`, the partitions are fitted here, one after another.

# %%
partitions = {
    f"{year} H{half}": partial(load, year, half) for year in range(2012, 2016) for half in (1, 2)
}
with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
    modules = gh.fit_modules(partitions, build, client=client, progress=False)

# %% [markdown]
# ## Or send files
#
# An owner who has already fitted a model, ours or GPflow's, makes a module with
# `gh.GPModule.from_model(model, data=(X, Y))` and saves it. Loading a file runs no code from it. A
# module holds only [summaries of five or more rows](../docs/ensembles.md#what-a-module-holds).

# %%
with tempfile.TemporaryDirectory() as folder:
    for name, module in modules.items():
        gh.save(module, Path(folder, f"{name}.gph"))
    received = {path.stem: gh.load(path) for path in sorted(Path(folder).iterdir())}

# %% [markdown]
# ## Merge
#
# `fit` needs no data here. It learns one kernel and one set of inducing points from the modules.

# %%
ensemble = gh.EnsembleSVGP(received, num_inducing=100)
gh.fit(ensemble, progress=False)
ax = gh.plotting.plot_modules(ensemble, received)

# %% [markdown]
# ## Beside a fit to the pooled rows

# %%
X, Y = map(pd.concat, zip(*(rows() for rows in partitions.values()), strict=True))
pooled = build(X, Y, num_inducing=100)
gh.fit(pooled, (X, Y), progress=False)

test, models = data.seattle_weather()[::4], {"ensemble": ensemble, "pooled": pooled}
scores = pd.DataFrame({name: gh.evaluate(m, (test, test)).iloc[0] for name, m in models.items()})
scores.dropna().round(2)

# %%
assert scores.loc["nlpd", "ensemble"] < scores.loc["nlpd", "pooled"] + 0.05

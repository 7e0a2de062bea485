# %% [markdown]
# # Learn from a stream
#
# The weather arrives a quarter at a time, and old rows are thrown away. A `ContinualSVGP` learns
# from each batch once. At the end it still knows the first winter, and predicts about as well as a
# model that was given everything together.
#
# The data is NOAA's daily weather for Seattle, from `vega_datasets`.

# %%
import tempfile
from pathlib import Path

import gpflow
import pandas as pd
from vega_datasets import data

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

days = data.seattle_weather().query("date < '2014'")
days["rain"] = days["precipitation"] > 0
test, train = days[::4], days.drop(days.index[::4])
quarters = dict(list(train.groupby(train["date"].dt.to_period("Q"))))
outputs = {"temp_max": lk.Gaussian(), "rain": lk.Bernoulli()}

# %% [markdown]
# ## An update for each quarter
#
# `from_data` only looks at the first batch's columns and scales, and `update` does the learning.
# We take the [plain model](../docs/model.md#the-plain-model), which holds no rows and has no
# seasons. So its file's size depends only on `num_inducing`, and all that it knows of the first
# winter is what its sites remember.

# %%
path = Path(tempfile.mkdtemp(), "weather.gph")
first = next(iter(quarters.values()))
plain = {"kernels": gpflow.kernels.Matern32, "detail": False, "num_inducing": 70}
stream = gh.ContinualSVGP.from_data(first[["date"]], first, outputs, **plain)

winter, log = test[test["date"] < "2012-04"], {}
for quarter, rows in quarters.items():
    report = stream.update((rows, rows), batch_id=quarter)
    gh.save(stream, path)
    log[quarter] = {
        "points in use": report.num_inducing,
        "surprise": -report.log_density.sum(axis=1).mean(),
        "NLPD of the first winter": gh.evaluate(stream, (winter, winter))["nlpd"].sum(),
    }
log = pd.DataFrame(log).T
log.round(2)

# %% [markdown]
# The *surprise* is each batch's NLPD before it was absorbed. It is high here, since every quarter
# is a forecast. To raise alarms from it, see `examples/watch_a_stream.py`. The first winter loses
# some detail as the same 70 points spread over two years, as it would in any model of that size.

# %%
axes = gh.plotting.plot_outputs(stream, (test, test))

# %% [markdown]
# ## A job that is run twice
#
# The stream remembers the ids of its batches, also in its file, so a retry counts nothing twice. An
# update that fails leaves the stream as it was.

# %%
stream = gh.load(path)
retry = stream.update((rows, rows), batch_id=quarter)
print(retry.skipped)

# %% [markdown]
# ## Beside one fit to all the rows

# %%
batch = gh.HeterogeneousSVGP.from_data(
    train[["date"]], train, outputs, varying_noise=False, **plain
)
gh.fit(batch, (train, train), progress=False)
models = {"stream": stream, "batch": batch}
nlpd = pd.DataFrame({name: gh.evaluate(m, (test, test))["nlpd"] for name, m in models.items()})
nlpd.round(3)

# %% [markdown]
# For a function that drifts, build the stream with `half_life=`. For cheap updates of single rows,
# pass `filtering=True`. [Streams](../docs/streams.md) has the details.

# %%
assert retry.skipped
assert (nlpd["stream"] < nlpd["batch"] + 0.08).all()
remembered, refitted = (gh.evaluate(m, (winter, winter))["nlpd"].sum() for m in models.values())
assert remembered < refitted + 0.15

# %% [markdown]
# # Fill a gap in one output from the others
#
# A thermometer in San Francisco is off for two days. All that is left from that time is a yes/no
# from Seattle: was it warmer than 65 °F? A model of both learns that they rise and fall together,
# and uses the one to fill in the other.
#
# The temperatures are NOAA's hourly records, from `vega_datasets`. The outage is made up.

# %%
import pandas as pd
from matplotlib import pyplot as plt
from vega_datasets import data

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

south, north = (
    table[table["date"].between("2010-07-10", "2010-07-17")]
    for table in (data.sf_temps(), data.seattle_temps())
)
off = south["date"].between("2010-07-13", "2010-07-15")
seen, hidden = south[~off], south[off]

# %% [markdown]
# ## Outputs with their own inputs
#
# The two were not recorded at the same times. `stack_outputs` puts them in one table, with an empty
# cell wherever an output was not observed.

# %%
X, Y = gh.stack_outputs(
    {
        "San Francisco (°F)": (seen[["date"]], seen["temp"]),
        "warm in Seattle": (north[["date"]], north["temp"] > 65),
    }
)
X.join(Y).iloc[[0, 1, -2, -1]]

# %% [markdown]
# ## With and without the link
#
# `independent=True` gives each output a GP of its own, which is the baseline to beat. A daily
# season would fill this gap by itself, so we leave time's terms out to see what the link adds.

# %%
outputs = {"San Francisco (°F)": lk.Gaussian(), "warm in Seattle": lk.Bernoulli()}
options = {"trend": False, "seasons": False, "detail": False}
models = {
    "joint": gh.HeterogeneousSVGP.from_data(X, Y, outputs, **options),
    "independent": gh.HeterogeneousSVGP.from_data(X, Y, outputs, independent=True, **options),
}
figure, axes = plt.subplots(3, sharex=True, figsize=(8, 6.5), layout="constrained")
for ax, (label, model) in zip(axes, models.items(), strict=False):
    gh.fit(model, (X, Y), progress=False)
    gh.plotting.plot_output(model, "San Francisco (°F)", (X, Y), ax=ax)
    ax.plot(hidden["date"], hidden["temp"], "x", color="C1", markersize=4)
    ax.set(title=f"{label}, with the hidden values as crosses", xlabel="")
ax = gh.plotting.plot_output(models["joint"], "warm in Seattle", (X, Y), ax=axes[2])

# %% [markdown]
# The link is learnt from the days on which both were recorded.

# %%
models["joint"].output_correlation().round(2)

# %%
truth = pd.DataFrame({"San Francisco (°F)": hidden["temp"], "warm in Seattle": None})
scores = pd.DataFrame(
    {label: gh.evaluate(model, (hidden, truth)).iloc[0] for label, model in models.items()}
).dropna()
scores.round(2)

# %% [markdown]
# The yes/no restores the daily rhythm, though not the full height of the peaks. These outputs
# share no rows, so only smooth functions of time link them. Those that do can use `given=` too.
# When one quantity is observed in two ways, you can say so instead of learning it, with
# `shared=[["reading", "alarm"]]`.

# %%
assert scores.loc["rmse", "joint"] < 0.6 * scores.loc["rmse", "independent"]
assert scores.loc["nlpd", "joint"] < scores.loc["nlpd", "independent"]

# %% [markdown]
# # Forecast a seasonal series
#
# Give the model a column of dates, and it looks for a trend and for seasons. Here it forecasts five
# years of the carbon dioxide at Mauna Loa, as measured by Keeling and Whorf, and then a year of
# Seattle's weather, from NOAA.

# %%
import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import co2
from vega_datasets import data

import gpflow_hetero as gh

monthly = co2.load().data["1975":].resample("MS").mean().rename_axis("date").reset_index()
past, future = monthly[monthly["date"] < "1997"], monthly[monthly["date"] >= "1997"]

# %% [markdown]
# ## Fit, and predict at later dates
#
# The summary says what `from_data` found. Missing months need no special care.

# %%
model = gh.HeterogeneousSVGP.from_data(past[["date"]], past[["co2"]])
gh.fit(model, (past, past), progress=False)
model.summary()

# %%
scores = gh.evaluate(model, (future, future))
scores[["rmse", "coverage90"]].round(2)

# %% [markdown]
# The simplest rival repeats the last year.

# %%
repeated = np.sqrt(np.mean((np.resize(past["co2"][-12:], len(future)) - future["co2"]) ** 2))
print(f"Repeating the last year has an RMSE of {repeated:.2f} ppm.")

# %% [markdown]
# The interval widens with the horizon, since the slope and the level may both change.

# %%
forecast, recent = model.predict_outputs(future)["co2"], past[-48:]
figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
ax.fill_between(future["date"], *forecast.quantile([0.05, 0.95]), alpha=0.25, label="90% interval")
ax.plot(future["date"], forecast.mean(), label="forecast")
ax.plot(recent["date"], recent["co2"], ".", color="0.6", label="seen")
ax.plot(future["date"], future["co2"], "k.", label="what happened")
ax.set_ylabel("carbon dioxide, ppm")
_ = ax.legend(frameon=False, ncols=2)

# %% [markdown]
# ## What the series is made of
#
# The trend, the season and the rest add up to the fitted curve.

# %%
_ = gh.plotting.plot_components(model, "co2", (past, past))

# %% [markdown]
# ## Outputs of other types
#
# Any output can have a season. This model learns the highest temperature and the chance of rain
# together. We name the season and rule out a trend, since three years say little about the climate.

# %%
weather = data.seattle_weather().assign(rain=lambda days: days["precipitation"] > 0)
seen, next_year = weather[weather["date"] < "2015"], weather[weather["date"] >= "2015"]
seattle = gh.HeterogeneousSVGP.from_data(
    seen[["date"]], seen[["temp_max", "rain"]], seasons=["365.25D"], trend=False
)
gh.fit(seattle, (seen, seen), progress=False)
_ = gh.plotting.plot_outputs(seattle, (next_year, next_year))

# %%
assert scores.loc["co2", "rmse"] < 0.5 * repeated
assert gh.evaluate(seattle, (next_year, next_year)).loc["temp_max", "rmse"] < 4.0

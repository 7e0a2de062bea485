# %% [markdown]
# # Follow patients over repeated visits
#
# Each of 150 patients came between one and nine times. At each visit the clinic measured lung
# function and counted recent flare-ups. Patients differ in their level and in how fast they
# decline. `groups=` gives each one a curve, much as a mixed model would. The data is generated.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

rng = np.random.default_rng(0)
who = np.repeat(np.arange(150), rng.integers(1, 10, 150))
level, slope, age = rng.normal(0, 10, 150), rng.normal(0, 1.5, 150), rng.uniform(40, 75, 150)
visits = pd.DataFrame({"patient": [f"P{n:03}" for n in who], "age": age[who]})
visits["year"] = visits.groupby("patient").cumcount() + rng.uniform(0, 0.5, len(who))
health = level[who] + (slope[who] - 2) * visits["year"] - 0.4 * (visits["age"] - 60)
visits["lung"] = 75 + health + rng.normal(0, 3, len(who))
visits["flare-ups"] = rng.poisson(np.exp(-health / 20))

# Hold out the last visit of everyone who came at least three times.
years = visits.groupby("patient")["year"]
last = (years.transform("max") == visits["year"]) & (years.transform("size") >= 3)
train, test = visits[~last], visits[last]

# %% [markdown]
# ## A curve for each patient
#
# `groups="patient"` would give each patient only a level. The global part of the model learns the
# population's decline, and the effect of age.

# %%
outputs = {"lung": lk.Gaussian(), "flare-ups": lk.Poisson()}
model = gh.HeterogeneousSVGP.from_data(
    train[["patient", "year", "age"]], train, outputs, groups={"patient": ["year"]}
)
gh.fit(model, (train, train), progress=False)
scores = gh.evaluate(model, (test, test))
scores[["nlpd", "rmse", "coverage90"]].round(2)

# %% [markdown]
# The simplest rival repeats each patient's previous value.

# %%
previous = train.groupby("patient")["lung"].last()[test["patient"]].to_numpy()
repeated = np.sqrt(np.mean((test["lung"] - previous) ** 2))
print(f"Repeating the previous value has an RMSE of {repeated:.2f}.")

# %% [markdown]
# ## Known patients, and a new one
#
# Dots are training visits, and the cross is the held-out one. A label that the model has not seen
# gets the population's curve, with the spread between patients.

# %%
counts = test.assign(seen=test["patient"].map(train["patient"].value_counts()))
shown = [*counts.sort_values("seen")["patient"].iloc[[0, -1]], "someone new"]
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(9, 3), layout="constrained")
for ax, patient in zip(axes, shown, strict=True):
    own = visits[visits["patient"] == patient]
    rows = pd.DataFrame({"patient": patient, "year": np.linspace(0, 9, 50)})
    lung = model.predict_outputs(rows.assign(age=own["age"].mean() if len(own) else 60))["lung"]
    ax.fill_between(rows["year"], lung.quantile(0.05), lung.quantile(0.95), alpha=0.25)
    ax.plot(rows["year"], lung.mean())
    ax.plot(own["year"][:-1], own["lung"][:-1], "k.", own["year"][-1:], own["lung"][-1:], "kx")
    ax.set(title=patient, xlabel="year")
_ = axes[0].set_ylabel("lung function")

# %% [markdown]
# ## Who is doing worst?
#
# `group_effects` gives each patient's departure from the population. For the count, it is a change
# in the log of the rate.

# %%
effects = model.group_effects("patient", at={"year": 2})
effects.sort_values(("lung", "mean")).head().round(2)

# %%
assert scores.loc["lung", "rmse"] < 0.9 * repeated
assert np.corrcoef(effects["lung", "mean"], level + 2 * slope)[0, 1] > 0.9

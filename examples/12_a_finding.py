# %% [markdown]
# # A study across sites
#
# Does a drug lower blood pressure? Four hospitals have records, and none may share a row. Doctors
# gave the drug most often to patients of unusual weight, who also have the highest pressure. So the
# comparison is confounded, and along a curve.
#
# The records are generated. The drug lowers the pressure by 6 mmHg in women and by 3 in men.

# %%
import numpy as np
import pandas as pd
from scipy.special import expit

import gpflow_hetero as gh

rng = np.random.default_rng(0)


def records(hospital, baseline, enthusiasm, rows=300):
    age, bmi = rng.normal(60, 10, rows), rng.normal(27, 4, rows)
    sex, strain = rng.choice(["female", "male"], rows), ((bmi - 27) / 4) ** 2
    treated = rng.random(rows) < expit(enthusiasm + 0.8 * (strain - 1))
    pressure = baseline + 0.4 * (age - 60) + 4 * strain + rng.normal(0, 6, rows)
    pressure -= treated * np.where(sex == "female", 6, 3)
    X = pd.DataFrame({"drug": np.where(treated, "yes", "no"), "age": age, "bmi": bmi, "sex": sex})
    return X.assign(hospital=hospital), pd.DataFrame({"pressure": pressure})


hospitals = {
    "North": records("North", 130, -1.0),
    "East": records("East", 134, -0.3),
    "South": records("South", 138, 0.3),
    "West": records("West", 141, 1.0),
}

# %% [markdown]
# ## A module from each
#
# Each hospital fits its own model, and hands over a module, which holds nothing about fewer than
# five patients. Naming the hospital as a group gives each its own baseline in the merge.

# %%
modules = {}
for name, data in hospitals.items():
    model = gh.HeterogeneousSVGP.from_data(*data, [gh.likelihoods.Gaussian()], groups="hospital")
    gh.fit(model, data, progress=False)
    modules[name] = gh.GPModule.from_model(model)

# %% [markdown]
# ## One ensemble
#
# `effect` gives every patient each treatment in turn, and compares the averages. With `None` for
# X, it averages over rows that stand in for the modules' patients.

# %%
ensemble = gh.EnsembleSVGP(modules)
gh.fit(ensemble, progress=False)
overall = gh.effect(ensemble, None, "drug", level=0.95)["pressure"]
overall.round(1)

# %% [markdown]
# The true average is −4.5. Least squares misses it even with all the rows, since a straight line in
# the weight cannot adjust for a curve.

# %%
X, Y = (pd.concat(each, ignore_index=True) for each in zip(*hospitals.values(), strict=True))
design = pd.get_dummies(X, drop_first=True).assign(constant=1).astype(float)
straight = pd.Series(np.linalg.lstsq(design, Y["pressure"], rcond=None)[0], design.columns)
round(straight["drug_yes"], 1)

# %% [markdown]
# ## A forest plot
#
# `by=` gives each subgroup its own effect. `contrast` is its difference from the first subgroup's,
# and has an interval too.

# %%
by_sex = gh.effect(ensemble, None, "drug", by="sex", level=0.95)
_ = gh.plotting.plot_effect(by_sex)
by_sex["pressure"].xs("yes", level="drug").round(1)

# %% [markdown]
# For a number, `effect` gives a curve, which is zero at the median. This is the one that the
# ensemble has adjusted for.

# %%
_ = gh.plotting.plot_effect(gh.effect(ensemble, None, "bmi"))

# %%
assert overall.loc["yes", "lower"] < -4.5 < overall.loc["yes", "upper"] < straight["drug_yes"]
assert by_sex.loc[("male", "yes"), ("pressure", "contrast_lower")] > 0

# %% [markdown]
# # Draw a detailed map
#
# Soil was sampled at 5,000 places, most of them near three towns. Its acidity changes over a few
# hundred metres, and worms follow it. The default model notices that a hundred inducing points are
# too few for this, and adds fine detail. The data is generated, so that we know the true map.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

rng = np.random.default_rng(0)
waves = rng.normal(size=(2, 60)) * np.geomspace(0.3, 3, 60)


def true_ph(places):
    return 6.5 + 0.12 * np.cos(np.asarray(places) @ waves + np.arange(60)).sum(axis=1)


towns = np.array([[3, 4], [8, 14], [15, 7]])[rng.integers(3, size=3500)]
places = np.vstack([towns + rng.normal(0, 2, towns.shape), rng.uniform(0, 20, (3000, 2))])
lake = np.linalg.norm(places - [15, 15], axis=1) < 3
places = rng.permutation(places[~lake & (np.abs(places - 10) < 10).all(axis=1)])[:6000]
soil = pd.DataFrame(places, columns=["east", "north"])
soil["ph"] = true_ph(places) + rng.normal(0, 0.15, len(soil))
soil["worms"] = rng.poisson(np.exp(true_ph(places) - 5))
train, test = soil[:5000], soil[5000:]

# %% [markdown]
# ## Fit with and without detail
#
# The summary says what `from_data` found. You could name the inputs yourself, with
# `detail=["east", "north"]`.

# %%
warnings.filterwarnings("ignore", "The fit misses detail")  # True of the second model.

outputs, models = {"ph": lk.Gaussian(), "worms": lk.Poisson()}, {}
for name, detail in {"with detail": "auto", "without": False}.items():
    models[name] = gh.HeterogeneousSVGP.from_data(
        train[["east", "north"]], train, outputs, detail=detail
    )
    gh.fit(models[name], (train, train), progress=False)
models["with detail"].summary()

# %%
scores = pd.concat({name: gh.evaluate(model, (test, test)) for name, model in models.items()})
scores[["nlpd", "rmse", "coverage90"]].round(2)

# %% [markdown]
# ## The maps
#
# The last panel is the model's uncertainty about the true pH. It is least near the towns, and
# greatest in the lake, where nothing was sampled.

# %%
side = np.linspace(0, 20, 160)
grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
mean, variance = (part.numpy()[:, 0] for part in models["with detail"].predict_f(grid))
panels = {
    "true pH": true_ph(grid),
    "without detail": models["without"].predict_f(grid)[0].numpy()[:, 0],
    "with detail": mean,
    "its standard deviation": np.sqrt(variance),
}
figure, axes = plt.subplots(2, 2, figsize=(8.5, 7), layout="constrained")
for ax, (title, values) in zip(axes.flat, panels.items(), strict=True):
    colours = {"cmap": "magma"} if "deviation" in title else {"vmin": 4.5, "vmax": 8.5}
    image = ax.imshow(values.reshape(160, 160), origin="lower", extent=(0, 20, 0, 20), **colours)
    ax.set(title=title, xlabel="east, km", ylabel="north, km")
    figure.colorbar(image)

# %%
assert scores.loc[("with detail", "ph"), "rmse"] < 0.7 * scores.loc[("without", "ph"), "rmse"]
assert 0.85 < scores.loc[("with detail", "ph"), "coverage90"] < 0.97

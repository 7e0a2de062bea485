# %% [markdown]
# # Your own likelihood, training loop and TensorBoard
#
# Wind speeds are often taken to follow a Weibull distribution. We write our own in two ways, and
# train the model in a hand-written `tf.function` loop that logs to TensorBoard.
#
# The data is NOAA's daily weather for Seattle, from `vega_datasets`.

# %%
import tempfile
from pathlib import Path

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import stats
from vega_datasets import data

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

days = data.seattle_weather()
# Keras steps in the data's own units, so give it columns of about unit size.
days["season"] = days["date"].dt.dayofyear / 366
days["rain"] = days["precipitation"] > 0
train, test = days[days["date"] < "2015"], days[days["date"] >= "2015"]

# %% [markdown]
# ## From a TensorFlow Probability distribution
#
# Name a link for each argument that should vary with the inputs. Each then gets a function of its
# own.

# %%
weibull = lk.FromDistribution(tfp.distributions.Weibull, scale="exp", concentration="exp")

# %% [markdown]
# ## From scratch
#
# A Weibull of shape two is a Rayleigh distribution. A [subclass](../docs/extending.md) gives its
# density, moments and draws for function values `F [..., N, 1]`, and a place to start from.


# %%
class Rayleigh(lk.OutputLikelihood):
    """y ~ Rayleigh with scale exp f."""

    support = (0.0, np.inf)

    def __init__(self):
        super().__init__(latent_dim=1)

    def _log_density(self, X, F, y):
        return tf.math.log(y) - 2 * F[..., 0] - 0.5 * y**2 * tf.exp(-2 * F[..., 0])

    def _moments(self, X, F):
        return np.sqrt(np.pi / 2) * tf.exp(F), (2 - np.pi / 2) * tf.exp(2 * F)

    def _cdf(self, X, F, y):
        return -np.expm1(-0.5 * y**2 * np.exp(-2 * F[..., 0]))

    def sample(self, X, F, rng):
        return rng.rayleigh(np.exp(F[..., 0]))

    def _start(self, X, y):
        return [0.5 * np.log(np.mean(y**2) / 2) if len(y) else 0.0], [0.3]


# %% [markdown]
# ## The loop
#
# `natural_gradient_step` moves the variational distribution, and hands the other gradients from the
# same backward pass to a Keras optimiser. GPflow's `NaturalGradient` and `training_loss_closure`
# work too. The monitor is a plain `gpflow.monitor.Monitor`. After the loop, `finish` learns
# whatever else `fit` would have.


# %%
def trained(wind, log_dir):
    outputs = {"wind": wind, "rain": lk.Bernoulli()}
    model = gh.HeterogeneousSVGP.from_data(
        train[["season"]], train, outputs, num_inducing=12, detail=False
    )
    rows = tf.data.Dataset.from_tensor_slices(model.encode(train, train))
    batches = rows.repeat().shuffle(len(train), seed=0).batch(200)
    adam = gpflow.keras.tf_keras.optimizers.Adam(0.01)
    monitor = gh.monitor.tensorboard_monitor(
        log_dir, model, (train, train), validation=(test, test), figures_every=150
    )

    @tf.function
    def step(count, batch):
        loss = gh.natural_gradient_step(model, batch, gamma=0.05, optimizer=adam)
        monitor(count, elbo=-loss)

    for count, batch in batches.take(301).enumerate():
        step(count, batch)
    gh.finish(model, (train, train))
    return model


logs = Path(tempfile.mkdtemp())
models = {
    name: trained(wind, logs / name)
    for name, wind in {"Weibull": weibull, "Rayleigh": Rayleigh()}.items()
}

# %% [markdown]
# Point `tensorboard --logdir` at `logs` to compare the two runs' bounds, scores, hyperparameters
# and figures. `gh.fit(model, data, log_dir=...)` writes the same logs without a loop of your own.
#
# The Weibull can narrow in summer, while the Rayleigh's spread is tied to its mean.

# %%
for name, model in models.items():
    gh.plotting.plot_output(model, "wind", (test, test)).set_title(name)

# %%
nlpd = {name: gh.evaluate(m, (test, test)).loc["wind", "nlpd"] for name, m in models.items()}
all_year = stats.weibull_min(*stats.weibull_min.fit(train["wind"], floc=0))
nlpd["one Weibull for all year"] = -all_year.logpdf(test["wind"]).mean()
print(*(f"{score:.3f} {name}" for name, score in nlpd.items()), sep="\n")

assert min(nlpd, key=nlpd.get) == "Weibull"
assert len(list(logs.glob("*/events.*"))) == 2

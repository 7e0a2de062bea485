# %% [markdown]
# # Moving from `SwitchedLikelihood` or the authors' GPy code
#
# We fit the same two outputs, a real value and a count, in stock GPflow and then here.

# %%
import gpflow
import numpy as np

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

rng = np.random.default_rng(0)


def observe(rows):
    """The inputs and values of each output. Both follow one curve."""
    x_level, x_count = rng.uniform(0, 6, (2, rows, 1))
    level = np.sin(2 * x_level) + 0.3 * rng.normal(size=x_level.shape)
    return [(x_level, level), (x_count, rng.poisson(np.exp(1 - np.sin(2 * x_count))))]


train, test = observe(60), observe(500)

# %% [markdown]
# ## In stock GPflow
#
# The outputs are stacked, and an index column in both X and Y says which is which.


# %%
def with_index(pairs):
    return tuple(
        np.vstack([np.c_[pair[part], np.full(len(pair[0]), p)] for p, pair in enumerate(pairs)])
        for part in (0, 1)
    )


coregion = gpflow.kernels.Coregion(output_dim=2, rank=1, active_dims=[1])
coregion.W.assign(rng.normal(size=(2, 1)))
stock = gpflow.models.SVGP(
    gpflow.kernels.Matern32(active_dims=[0]) * coregion,
    gpflow.likelihoods.SwitchedLikelihood(
        [gpflow.likelihoods.Gaussian(), gpflow.likelihoods.Poisson()]
    ),
    with_index([(np.linspace(0, 6, 20),) * 2] * 2)[0],
)
gpflow.set_trainable(stock.inducing_variable, False)
result = gpflow.optimizers.Scipy().minimize(
    stock.training_loss_closure(with_index(train)), stock.trainable_variables
)

# %% [markdown]
# ## Here
#
# Y has a column for each output, with NaN where it was not observed. There are no index columns.
# To compare like with like, we give it the same kind of kernel.

# %%
X, Y = gh.stack_outputs(train)
model = gh.HeterogeneousSVGP.from_data(
    X, Y, [lk.Gaussian(), lk.Poisson()], kernels=gpflow.kernels.Matern32, num_inducing=20
)
gh.fit(model, (X, Y), progress=False)
axes = gh.plotting.plot_outputs(model, (X, Y))

# %%
theirs = -np.mean(stock.predict_log_density(with_index(test)))
ours = -np.mean(model.predict_log_density(gh.stack_outputs(test)))
print(f"Test NLPD: {theirs:.3f} with SwitchedLikelihood, and {ours:.3f} here")

# %% [markdown]
# | With `SwitchedLikelihood` | Here |
# |---|---|
# | index columns in X, Y and Z | a column of Y for each output |
# | `kernel * Coregion(rank=R)` | `kernels=[kernel] * R`, and a further latent for each `kappa` |
# | likelihoods of one function | any likelihoods, GPflow's own included |
# | `predict_f` at each index in turn | `predict_outputs(X)[name]` |
#
# ## Changing only the class
#
# If you already use a multi-output kernel, the constructor takes what `SVGP` takes, and the rest of
# your code stays as it is.

# %%
kernel = gpflow.kernels.LinearCoregionalization([gpflow.kernels.Matern32()], W=[[1.0], [-1.0]])
likelihood = gh.HeterogeneousLikelihood(
    [gpflow.likelihoods.Gaussian(), gpflow.likelihoods.Poisson()]
)
points = gpflow.inducing_variables.SharedIndependentInducingVariables(
    gpflow.inducing_variables.InducingPoints(np.linspace(0, 6, 20)[:, None])
)
bounds = [
    float(cls(kernel, likelihood, points, num_latent_gps=1).elbo((X, Y)))
    for cls in (gpflow.models.SVGP, gh.HeterogeneousSVGP)
]
print(bounds)

# %% [markdown]
# ## From the authors' GPy code
#
# The code that accompanies the papers, HetMOGP, is built on GPy. Its ideas carry over like this:
#
# | There | Here |
# |---|---|
# | a list of inputs and a list of outputs | `gh.stack_outputs(list(zip(Xs, Ys)))` |
# | a list of likelihoods, and metadata about their functions | the list alone |
# | Q latents and M inducing points | `num_latent_gps=Q` or `kernels=`, and `num_inducing=M` |
# | variational EM, or stochastic training | `gh.fit`, which chooses by the size of the job |
# | a test score from Monte Carlo samples | `gh.evaluate`, which is deterministic |
#
# Three of its likelihoods have other conventions than ours:
#
# - Its `Categorical` numbers the classes from 1, and ours from 0. Keep your data and list the
#   labels: `Categorical(K=3)` becomes `lk.Categorical([1, 2, 3])`.
# - Its `Gaussian(sigma=0.5)` takes a standard deviation, which stays fixed. Ours takes a variance,
#   and learns it. To match, make `noise = lk.Gaussian(variance=0.5**2)` and call
#   `gpflow.set_trainable(noise, False)`.
# - The second function of its `HetGaussian` is a log variance. Ours is a log standard deviation,
#   which is half of that.
#
# Its test score is a sum divided by the number of samples, and ours is a mean over rows, so
# compare orderings and not values. Fitted GPy models cannot be loaded. One page lists
# [where the methods differ](../docs/architecture.md#where-we-differ).

# %%
assert ours < theirs + 0.02
assert np.isclose(*bounds)

"""Stock GPflow and GPyTorch with natural gradients, set up as their users would."""

import functools
import math
import sys
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.keras import tf_keras
from scipy.cluster.vq import kmeans2

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

LATENTS, POINTS, BATCH = 3, 100, 500


class Recipe(NamedTuple):
    """Step sizes that warm up, and fall to a tenth over the second half of `horizon` steps."""

    natural: float
    adam: float
    horizon: float

    def sizes(self, step):
        fall = np.clip(2 * step / self.horizon - 1, 0, 1)
        factor = min(1, (step + 1) / 15) * (1 - 0.9 * fall)
        return self.natural * factor, self.adam * factor


def start(train, outputs, lengthscales, rng):
    """The likelihood, inducing points, lengthscales, W and mean that both peers start from."""
    X, likelihood = train[0], gh.HeterogeneousLikelihood(gpflow.utilities.deepcopy(outputs))
    Z = kmeans2(X[rng.permutation(len(X))[:3000]], POINTS, minit="++", seed=rng)[0]
    W = rng.normal(0, 0.15, (likelihood.latent_dim, LATENTS))
    scales = np.outer(lengthscales, np.ones(X.shape[1]))
    return likelihood, Z, scales, W, likelihood.function_start(*train)[0]


def stock_model(likelihood, Z, lengthscales, W, mean):
    kernels = [gpflow.kernels.Matern32(lengthscales=each) for each in lengthscales]
    points = [gpflow.inducing_variables.InducingPoints(Z.copy()) for _ in kernels]
    return gpflow.models.SVGP(
        gpflow.kernels.LinearCoregionalization(kernels, W),
        likelihood,
        gpflow.inducing_variables.SeparateIndependentInducingVariables(points),
        mean_function=gpflow.functions.Constant(mean),
        num_latent_gps=len(kernels),
    )


def stock_gpflow(num_data, *parts):
    """A training step and a test score. The likelihoods are ours, with their closed forms."""
    model = stock_model(*parts)
    model.num_data = num_data
    gpflow.set_trainable([model.q_mu, model.q_sqrt], False)
    gamma = tf.Variable(0.0, dtype=tf.float64)
    natural, adam = gpflow.optimizers.NaturalGradient(gamma), tf_keras.optimizers.Adam()

    @tf.function
    def compiled(batch):
        natural.minimize(lambda: model.training_loss(batch), [(model.q_mu, model.q_sqrt)])
        adam.minimize(lambda: model.training_loss(batch), model.trainable_variables)

    def step(batch, natural_size, adam_size):
        gamma.assign(natural_size)
        adam.learning_rate.assign(adam_size)
        compiled(tuple(map(tf.constant, batch)))

    return step, lambda test: -float(np.mean(model.predict_log_density(test)))


def import_torch():
    # Triton, which only GPUs need, crashes when it is imported after TensorFlow.
    sys.modules["triton"] = None
    import gpytorch
    import torch._dynamo

    return gpytorch, torch


@functools.cache
def hermite_rule():
    return np.polynomial.hermite_e.hermegauss(20)


def torch_expected_log_prob(likelihood, means, variances, Y, log_dispersions):
    """The mean over the rows of E[log p(y | f)], up to a constant."""
    torch = sys.modules["torch"]
    nodes, weights = map(torch.tensor, hermite_rule())

    def expect(function, m, v):
        return function(m[:, None] + v[:, None].sqrt() * nodes) @ weights / weights.sum()

    def expected_log_prob(output, m, v, y, log_dispersion):
        softplus = torch.nn.functional.softplus
        if isinstance(output, lk.HetGaussian):
            return -m[1] - 0.5 * ((y - m[0]) ** 2 + v[0]) * torch.exp(2 * (v[1] - m[1]))
        if isinstance(output, lk.Bernoulli):
            return y * m[0] - expect(softplus, m[0], v[0])
        if isinstance(output, lk.Gamma):
            a, b = torch.exp(m + v / 2)
            return a * (m[1] + y.log()) - b * y - expect(lambda f: f.exp().lgamma(), m[0], v[0])
        size, logit = torch.exp(-log_dispersion), m[0] + log_dispersion
        arrangements = (y + size).lgamma() - size.lgamma()
        return arrangements + y * logit - (y + size) * expect(softplus, logit, v[0])

    columns = likelihood.outputs.values(), map(list, likelihood.function_indices), torch.tensor(Y.T)
    return sum(
        expected_log_prob(output, means.T[own], variances.T[own], y, log_dispersion).mean()
        for output, own, y, log_dispersion in zip(*columns, log_dispersions, strict=True)
    )


def gpytorch(num_data, likelihood, Z, lengthscales, W, mean):
    """The same. One backward pass serves both optimisers, and the latents are mixed by hand."""
    gp, torch = import_torch()
    torch.manual_seed(0)
    shape = torch.Size([LATENTS])

    class Latents(gp.models.ApproximateGP):
        def __init__(self):
            q = gp.variational.NaturalVariationalDistribution(POINTS, batch_shape=shape)
            points = torch.tensor(np.stack([Z] * LATENTS))
            super().__init__(gp.variational.VariationalStrategy(self, points, q))
            self.kernel = gp.kernels.MaternKernel(1.5, ard_num_dims=Z.shape[1], batch_shape=shape)
            self.W, self.offset = (torch.nn.Parameter(torch.tensor(a)) for a in (W, mean))
            self.log_dispersion = torch.nn.Parameter(torch.zeros(len(likelihood.outputs)))

        def forward(self, X):
            return gp.distributions.MultivariateNormal(X[..., 0] * 0, self.kernel(X))

        def functions(self, X):
            u = self(torch.tensor(X))
            return self.offset + u.mean.T @ self.W.T, u.variance.T @ self.W.T**2

    model = Latents().double()
    model.kernel.lengthscale = torch.tensor(lengthscales[:, None])
    natural = gp.optim.NGD(model.variational_parameters(), num_data=num_data)
    adam = torch.optim.Adam(model.hyperparameters())

    def step(batch, natural_size, adam_size):
        natural.param_groups[0]["lr"], adam.param_groups[0]["lr"] = natural_size, adam_size
        model.zero_grad()
        m, v = model.functions(batch[0])
        fit = torch_expected_log_prob(likelihood, m, v, batch[1], model.log_dispersion)
        (model.variational_strategy.kl_divergence().sum() / num_data - fit).backward()
        natural.step()
        adam.step()

    def score(test):
        with torch.no_grad():
            for output, value in zip(
                likelihood.outputs.values(), model.log_dispersion, strict=True
            ):
                if isinstance(output, lk.NegativeBinomial):
                    output.dispersion.assign(math.exp(value))
            m, v = (part.numpy() for part in model.functions(test[0]))
        return -float(np.mean(likelihood.predict_log_density(test[0], m, v, test[1])))

    return step, score

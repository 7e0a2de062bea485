"""The time to a good fit on California housing, beside stock GPflow with natural gradients."""

import time

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from gpflow.keras import tf_keras
from scipy.cluster.vq import kmeans2
from tasks import arguments, housing, nlpd

import gpflow_hetero as gh

STOCK_TARGET, STOCK_PATIENCE = 3.01, 120.0


def run_ours(train, test, outputs, seed):
    began = time.perf_counter()
    model = gh.HeterogeneousSVGP.from_data(
        *train, outputs, num_latent_gps=3, num_inducing=100, seed=seed
    )
    gh.fit(model, train, seed=seed, progress=False)
    return time.perf_counter() - began, nlpd(model, test)


def run_stock(train, test, outputs, seed):
    """GPflow's own recipe, given our closed-form likelihoods. Scoring is not timed.

    It gives up after STOCK_PATIENCE seconds, and the time ratio is then an upper limit.
    """
    began = time.perf_counter()
    rng = np.random.default_rng(seed)
    X = train[0]
    Z = kmeans2(X[rng.permutation(len(X))[:3000]], 100, minit="++", seed=seed)[0]
    likelihood = gh.HeterogeneousLikelihood(outputs)
    kernel = gpflow.kernels.LinearCoregionalization(
        [gpflow.kernels.Matern32(lengthscales=[scale, scale]) for scale in (0.1, 0.3, 1.0)],
        W=rng.normal(0, 0.15, (likelihood.latent_dim, 3)),
    )
    points = [gpflow.inducing_variables.InducingPoints(Z.copy()) for _ in range(3)]
    model = gpflow.models.SVGP(
        kernel,
        likelihood,
        gpflow.inducing_variables.SeparateIndependentInducingVariables(points),
        mean_function=gpflow.functions.Constant(np.zeros(likelihood.latent_dim)),
        num_latent_gps=3,
        num_data=len(X),
    )
    gpflow.set_trainable([model.q_mu, model.q_sqrt], False)
    natural, adam = gpflow.optimizers.NaturalGradient(0.05), tf_keras.optimizers.Adam(0.01)

    @tf.function
    def step(batch):
        natural.minimize(lambda: model.training_loss(batch), [(model.q_mu, model.q_sqrt)])
        adam.minimize(lambda: model.training_loss(batch), model.trainable_variables)

    seconds, score = 0.0, np.inf
    while score > STOCK_TARGET and seconds < STOCK_PATIENCE:
        for _ in range(100):
            rows = rng.integers(len(X), size=500)
            step(tuple(tf.constant(part[rows]) for part in train))
        seconds += time.perf_counter() - began
        score = nlpd(model, test)
        began = time.perf_counter()
    return seconds, score


def main():
    options = arguments(__doc__).parse_args()
    task = housing(options.data)
    runs = pd.DataFrame(
        [(*run_ours(*task, seed), *run_stock(*task, seed)) for seed in range(options.seeds)],
        columns=["our seconds", "our NLPD", "stock seconds", "stock NLPD"],
    ).rename_axis("seed")
    runs["time ratio"] = runs["our seconds"] / runs["stock seconds"]
    runs.loc["median"] = runs.median()
    print(runs.round(3).to_string())


if __name__ == "__main__":
    main()

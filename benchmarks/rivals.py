"""What people use in our place on tables with fine detail or groups."""

import time

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from gpflow_hetero import likelihoods as lk

from . import peers

THREADS, FOLDS = 2, 5


def boosted(X, y, X_test, objective, trees=3000, **changes):
    """The out-of-fold predictions, and the mean test prediction, of five models stopped early."""
    import lightgbm

    settings = {"num_leaves": 63, "max_bin": 1023, "learning_rate": 0.1, "objective": objective}
    settings |= {"num_threads": THREADS, "verbose": -1, "seed": 0} | changes
    own = np.empty((len(y), changes["num_class"]) if "num_class" in changes else len(y))
    fold, test = np.arange(len(y)) % FOLDS, 0.0
    for held in (fold == k for k in range(FOLDS)):
        rows = lightgbm.Dataset(X[~held], y[~held])
        watch = {"valid_sets": [rows.create_valid(X[held], y[held])]}
        stop = [lightgbm.early_stopping(50, verbose=False)]
        model = lightgbm.train(settings, rows, trees, **watch, callbacks=stop)
        own[held], test = model.predict(X[held]), test + model.predict(X_test) / FOLDS
    return own, test


def negative_binomial(y, own, mean):
    """About some test means, with the dispersion that suits the out-of-fold predictions of y."""
    size = optimize.minimize_scalar(
        lambda size: -stats.nbinom.logpmf(y, size, size / (size + own)).sum(), bounds=(0.1, 1000)
    ).x
    return stats.nbinom(size, size / (size + mean))


def lightgbm_nlpd(train, test, outputs):
    """A second set of models predicts the spread. Counts get one dispersion."""
    total = 0.0
    for output, y, truth in zip(outputs.values(), train[1].T, test[1].T, strict=True):

        def fit(target, objective):
            return boosted(train[0], target, test[0], objective)

        if isinstance(output, lk.Bernoulli):
            densities = stats.bernoulli.logpmf(truth, fit(y, "binary")[1])
        elif isinstance(output, lk.NegativeBinomial):
            densities = negative_binomial(y, *fit(y, "poisson")).logpmf(truth)
        elif isinstance(output, lk.Gamma):
            own, mean = fit(y, "gamma")
            shape = 1 / fit(np.square(y / own - 1) + 1e-6, "gamma")[1]
            densities = stats.gamma.logpdf(truth, shape, scale=mean / shape)
        else:
            own, mean = fit(y, "l2")
            variance = fit(np.square(y - own) + 1e-6, "gamma")[1]
            densities = stats.norm.logpdf(truth, mean, np.sqrt(variance))
        total -= densities.mean()
    return total


def gpboost_nlpd(train, test, outputs):
    """A Vecchia approximation with 20 neighbours, for one output at a time."""
    import gpboost

    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    total, ones = 0.0, [np.ones((len(data[0]), 1)) for data in (train, test)]
    for output, y, truth in zip(outputs.values(), train[1].T, test[1].T, strict=True):
        family = {lk.Bernoulli: "bernoulli_logit", lk.Gamma: "gamma"}.get(type(output), "gaussian")
        model = gpboost.GPModel(
            gp_coords=train[0],
            cov_function="matern",
            cov_fct_shape=1.5,
            gp_approx="vecchia",
            num_neighbors=20,
            likelihood=family,
            num_parallel_threads=THREADS,
        )
        model.fit(y.copy(), ones[0])  # It would misread a column that is not contiguous.
        found = model.predict(
            gp_coords_pred=test[0],
            X_pred=ones[1],
            predict_var=True,
            predict_response=family == "gaussian",
        )
        if family == "gaussian":
            total -= stats.norm.logpdf(truth, found["mu"], np.sqrt(found["var"])).mean()
            continue
        f = found["mu"] + np.sqrt(found["var"]) * nodes[:, None]
        if family == "gamma":
            shape = np.ravel(model.get_aux_pars())[0]
            densities = stats.gamma.pdf(truth, shape, scale=np.exp(f) / shape)
        else:
            densities = stats.bernoulli.pmf(truth, special.expit(f))
        total -= np.log(weights @ densities / weights.sum()).mean()
    return total


def gpboost_groups(train, test, groups):
    """The test predictions of crossed random intercepts, with the other inputs as factors."""
    import gpboost

    factors = pd.concat([train[0], test[0]]).drop(columns=groups).astype("category")
    design = pd.get_dummies(factors, drop_first=True).assign(one=1).to_numpy(float)
    fixed, fixed_test = np.split(design, [len(train[0])])
    model = gpboost.GPModel(group_data=train[0][groups], num_parallel_threads=THREADS)
    model.fit(train[1].to_numpy(float).ravel(), fixed)
    return model.predict(group_data_pred=test[0][groups], X_pred=fixed_test)["mu"]


def mixed_model(train, test, output):
    """The mean and standard deviation of visits, from a random intercept and slope."""
    import statsmodels.formula.api as smf

    table = pd.concat(train, axis=1).dropna(subset=output)
    fit = smf.mixedlm(f"{output} ~ year + age + sex + trt", table, "~year", groups="id").fit()
    ids, slopes = test[0]["id"], np.column_stack([np.ones(len(test[0])), test[0]["year"]])
    effects = np.array([fit.random_effects.get(each, np.zeros(2)) for each in ids])
    covariances = np.array([fit.random_effects_cov.get(each, fit.cov_re) for each in ids])
    variance = fit.scale + np.einsum("ni,nij,nj->n", slopes, covariances, slopes)
    return fit.predict(test[0]).to_numpy() + (effects * slopes).sum(axis=1), np.sqrt(variance)


def matern_steps(times, lengthscale):
    """The stationary covariance of a Matérn 3/2 process and its slope, and each transition."""
    rate, gaps = np.sqrt(3) / lengthscale, np.diff(times, prepend=times[0])[:, None, None]
    moves = np.exp(-rate * gaps) * (np.eye(2) + gaps * np.array([[rate, 1], [-(rate**2), -rate]]))
    return np.diag([1, rate**2]), moves


def kalman_smoother(times, y, lengthscale, noise):
    """The exact GP's mean and variance of f at sorted times, where y may be NaN."""
    stationary, moves = matern_steps(times, lengthscale)
    mean, cov, states = np.zeros(2), stationary, []
    for move, value in zip(moves, y, strict=True):
        ahead = mean, cov = move @ mean, stationary + move @ (cov - stationary) @ move.T
        if not np.isnan(value):
            gain = cov[0] / (cov[0, 0] + noise)
            mean, cov = mean + gain * (value - mean[0]), cov - np.outer(gain, cov[0])
        states.append((ahead, (mean, cov)))
    smoothed = [(mean[0], cov[0, 0])]
    for k in range(len(y) - 2, -1, -1):
        (own_mean, own_cov), (next_mean, next_cov) = states[k][1], states[k + 1][0]
        gain = np.linalg.solve(next_cov, moves[k + 1] @ own_cov).T
        mean, cov = own_mean + gain @ (mean - next_mean), own_cov + gain @ (cov - next_cov) @ gain.T
        smoothed.append((mean[0], cov[0, 0]))
    return np.array(smoothed[::-1]).T


def nearest_neighbour_curve(train, test, outputs, seconds, rate=0.05, neighbours=16):
    """The test NLPD against time of GPyTorch's nearest-neighbour variational GP (Wu et al., 2022).

    Its latents have a point at every row, and are mixed as in the other GPyTorch peer.
    """
    gp, torch = peers.import_torch()
    torch.manual_seed(0)
    began, rng = time.perf_counter(), np.random.default_rng(0)
    likelihood, _, _, W, mean = peers.start(train, outputs, (1.0,) * peers.LATENTS, rng)
    # It needs distinct points, and districts share their rounded positions.
    X, shape = torch.tensor(train[0] + 2e-3 * rng.normal(size=train[0].shape)), [peers.LATENTS]

    class Latents(gp.models.ApproximateGP):
        def __init__(self):
            q = gp.variational.MeanFieldVariationalDistribution(len(X), torch.Size(shape))
            points = X.expand(*shape, *X.shape)
            strategy = gp.variational.NNVariationalStrategy
            super().__init__(strategy(self, points, q, neighbours, peers.BATCH))
            self.covar_module = gp.kernels.MaternKernel(0.5, batch_shape=torch.Size(shape))
            self.mean_module = gp.means.ZeroMean(torch.Size(shape))
            self.W, self.offset = (torch.nn.Parameter(torch.tensor(a)) for a in (3 * W, mean))

        def forward(self, X):
            return gp.distributions.MultivariateNormal(self.mean_module(X), self.covar_module(X))

        def functions(self, X):
            u = self.variational_strategy(X, prior=False)
            return self.offset + u.mean.T @ self.W.T, u.variance.T @ self.W.T**2

    model = Latents().double()
    model.covar_module.lengthscale = 0.1
    adam, strategy = torch.optim.Adam(model.parameters(), rate), model.variational_strategy
    curve, used = {}, 0.0
    while used < seconds:
        model.train()
        for _ in range(100):
            adam.zero_grad()
            m, v = model.functions(None)
            Y = train[1][strategy.current_training_indices.numpy()]
            fit = peers.torch_expected_log_prob(likelihood, m, v, Y, torch.zeros(len(outputs)))
            (strategy.kl_divergence().sum() / len(X) - fit).backward()
            adam.step()
        used += time.perf_counter() - began
        with torch.no_grad():
            model.eval()
            m, v = model.functions(torch.tensor(test[0]).expand(*shape, *test[0].shape))
        densities = likelihood.predict_log_density(test[0], m.numpy(), v.numpy(), test[1])
        curve[used], began = -float(np.mean(densities)), time.perf_counter()
    return pd.Series(curve)

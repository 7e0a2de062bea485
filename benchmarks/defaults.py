"""The defaults on real series and small tables."""

import numpy as np
import pandas as pd
from scipy import stats

import gpflow_hetero as gh

from . import real_data, running, tasks
from .fitting import fitted

ORIGINS, Z90 = 4, stats.norm.ppf(0.95)


def our_forecast(train, test):
    predictive = fitted((train[["date"]], train[["y"]])).predict_outputs(test)["y"]
    return predictive.mean(), *predictive.quantile([0.05, 0.95])


def ets_forecast(train, test, season):
    """A damped additive trend. The season is additive or multiplicative, by the lower AICc."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    y = train["y"].astype(float).reset_index(drop=True)
    forms = [("add", "add"), ("mul", "mul")][: 1 + (y.min() > 0)]
    start = "heuristic" if season > 24 else "estimated"
    models = [ETSModel(y, e, "add", True, s, season, start) for e, s in forms]
    best = min((model.fit(disp=False) for model in models), key=lambda fit: fit.aicc)
    found = best.get_prediction(
        len(y), len(y) + len(test) - 1, rng=np.random.default_rng(0)
    ).summary_frame(0.1)
    return found[["mean", "pi_lower", "pi_upper"]].to_numpy().T


def forecasts(folder, name):
    """RMSEs as ratios to that of repeating the last season, and coverages, over rolling origins."""
    table, season, horizon = real_data.series(folder)[name]()
    found = {"Naive": [], "Ours": [], "ETS": []}
    for end in len(table) - horizon * np.arange(ORIGINS, 0, -1):
        train, test = table[:end], table[end : end + horizon]
        found["Naive"].append([np.resize(train["y"][-season:], horizon)] * 3)
        found["Ours"].append(our_forecast(train, test))
        found["ETS"].append(ets_forecast(train, test, season))
    truth = table["y"].to_numpy()[-ORIGINS * horizon :]
    found = {who: np.hstack(each) for who, each in found.items()}
    errors = {who: np.sqrt(np.mean((each[0] - truth) ** 2)) for who, each in found.items()}
    scores = {}
    for who in ("Ours", "ETS"):
        scores[f"{who}: RMSE ratio"] = errors[who] / errors["Naive"]
        scores[f"{who}: coverage"] = np.mean((found[who][1] <= truth) & (truth <= found[who][2]))
    return scores


def linear_rival(train, test):
    """Each row's NLPD under Bayesian ridge regression, or a logistic one tuned on five folds."""
    from sklearn import linear_model, pipeline, preprocessing

    design = pd.get_dummies(pd.concat([train[0], test[0]])).to_numpy(float)
    (X, X_test), y, truth = (
        np.split(design, [len(train[0])]),
        *(np.ravel(each[1]) for each in (train, test)),
    )
    if set(y) == {0, 1}:
        model = linear_model.LogisticRegressionCV(scoring="neg_log_loss")
        model = pipeline.make_pipeline(preprocessing.StandardScaler(), model).fit(X, y)
        return -stats.bernoulli.logpmf(truth, model.predict_proba(X_test)[:, 1]), None
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.BayesianRidge())
    mean, deviation = model.fit(X, y).predict(X_test, return_std=True)
    return -stats.norm.logpdf(truth, mean, deviation), abs(truth - mean) < Z90 * deviation


def cross_validated(name, seeds):
    data, rows = real_data.small_table(name), []
    for seed in seeds:
        for each in real_data.folds(len(data[0]), seed=seed):
            train, test = (tasks.take(data, chosen) for chosen in each)
            ours, (nlpd, inside) = (
                gh.evaluate(fitted(train), test).iloc[0],
                linear_rival(train, test),
            )
            rows.append(
                {
                    "Our NLPD": ours["nlpd"],
                    "Linear NLPD": nlpd.mean(),
                    "Behind by": ours["nlpd"] - nlpd.mean(),
                    "Our coverage": ours.get("coverage90", np.nan),
                    "Linear coverage": np.nan if inside is None else inside.mean(),
                }
            )
    return pd.DataFrame(rows).mean().to_dict()


def long_forecast(name):
    """Beside least squares on a polynomial and three yearly harmonics."""
    train, test, degree = real_data.LONG[name]()

    def design(table):
        years = (table["date"] - train["date"].mean()).to_numpy() / pd.Timedelta("365.25D")
        angles = 2 * np.pi * np.outer(years, [1, 2, 3])
        return np.hstack([np.vander(years, degree + 1), np.cos(angles), np.sin(angles)])

    simple = design(test) @ np.linalg.lstsq(design(train), train["y"], rcond=None)[0]
    (mean, low, high), truth = our_forecast(train, test), test["y"].to_numpy()
    return {
        "Our RMSE": np.sqrt(np.mean((mean - truth) ** 2)),
        "Our coverage": np.mean((low <= truth) & (truth <= high)),
        "Harmonics' RMSE": np.sqrt(np.mean((simple - truth) ** 2)),
    }


def measured(options, measure, cases):
    chosen = dict(list(cases.items())[: 4 if options.quick else None])
    return pd.DataFrame(running.in_parallel(options, measure, chosen)).T


def means_of_halves(table):
    """The means are geometric for ratios."""
    halves = np.where(table.index.isin(real_data.TUNED_ON), "Tuned on", "Kept aside")
    means = {name: stats.gmean if "ratio" in name else "mean" for name in table}
    return table.groupby(halves, sort=False).agg(means)


def years_ahead(options):
    return measured(options, long_forecast, {name: (name,) for name in real_data.LONG})


def series(options):
    cases = {name: (options.data, name) for name in real_data.series(options.data)}
    table = measured(options, forecasts, cases)
    return {"series": means_of_halves(table), "each_series": table}


def small_tables(options):
    cases = {name: (name, options.seeds(2)) for name in real_data.TABLES}
    table = measured(options, cross_validated, cases)
    return {"small_tables": means_of_halves(table), "each_small_table": table}

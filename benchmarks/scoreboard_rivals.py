"""A regularised GLM and LightGBM, each with a whole predictive distribution."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import linear_model, metrics
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from . import rivals

PENALTIES = np.geomspace(1e4, 1e-4, 9)


def with_calendar(X):
    """A date as its day, its weekday, and two harmonics of the year."""
    if "date" not in X:
        return X
    days = (X["date"] - pd.Timestamp(0)).dt.days
    waves = {
        f"{f.__name__}{k}": f(2 * np.pi * k * days / 365.25)
        for f in (np.sin, np.cos)
        for k in (1, 2)
    }
    return X.assign(date=days, weekday=pd.Categorical(days % 7, range(7)), **waves)


def glm(X, y, X_test, objective):
    """As `rivals.boosted`, with the ridge penalty that does best on five folds."""
    labels = list(X.select_dtypes("category"))
    scaler = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    scaler.fit(X.drop(columns=labels).assign(one=1.0))
    design, test = (
        np.hstack(
            [scaler.transform(each.drop(columns=labels).assign(one=1.0))]
            + [pd.get_dummies(each[name]) for name in labels]
        )
        for each in (X, X_test)
    )

    def predict(penalty, rows, at):
        if objective == "l2":
            return linear_model.Ridge(penalty).fit(design[rows], y[rows]).predict(at)
        if objective == "poisson":
            model = linear_model.PoissonRegressor(alpha=penalty / len(rows), max_iter=300)
            return model.fit(design[rows], y[rows]).predict(at)
        model = linear_model.LogisticRegression(C=1 / penalty, max_iter=300)
        chances = np.zeros((len(at), y.max() + 1))
        chances[:, np.unique(y[rows])] = model.fit(design[rows], y[rows]).predict_proba(at)
        return chances

    folds = list(KFold(rivals.FOLDS, shuffle=True, random_state=0).split(y))
    order = np.argsort(np.concatenate([held for _, held in folds]))
    own = {
        penalty: np.concatenate([predict(penalty, rows, design[held]) for rows, held in folds])[
            order
        ]
        for penalty in PENALTIES
    }
    losses = {"l2": metrics.mean_squared_error, "poisson": metrics.mean_poisson_deviance}
    best = min(own, key=lambda penalty: losses.get(objective, metrics.log_loss)(y, own[penalty]))
    return own[best], predict(best, np.arange(len(y)), test)


def lightgbm(X, y, X_test, objective):
    """Its leaves may be small on a small table, and it has a rate of 0.05."""
    settings = {"min_data_in_leaf": int(np.clip(len(y) / 20, 2, 20)), "learning_rate": 0.05}
    settings |= {"num_leaves": 31, "max_bin": 255, "feature_fraction": 0.8}
    if objective == "multiclass":
        settings["num_class"] = y.max() + 1
    return rivals.boosted(X, y, X_test, objective, **settings)


def scores(learner, kind, train, test):
    """One output's NLPD, its RMSE or accuracy, and the coverage of its 90% intervals."""
    (X, y), (X_test, truth) = ((with_calendar(X), y) for X, y in (train, test))
    if kind == "class":
        codes, classes = pd.factorize(y)
        chances, truth = learner(X, codes, X_test, "multiclass")[1], classes.get_indexer(truth)
        nlpd = -np.log(np.maximum(chances[np.arange(len(truth)), truth], 1e-6)).mean()
        return {"nlpd": nlpd, "accuracy": np.mean(chances.argmax(axis=1) == truth)}

    y, truth = y.to_numpy(float), truth.to_numpy(float)
    if kind == "count":
        own, mean = learner(X, y, X_test, "poisson")
        predictive = rivals.negative_binomial(y, own, mean)
    else:
        target = np.log(y) if kind == "amount" else y
        own, mean = learner(X, target, X_test, "l2")
        variance = np.mean(squares := np.square(target - own))
        if learner is lightgbm:
            variance *= learner(X, squares / variance + 1e-6, X_test, "gamma")[1]
        spread = np.sqrt(variance)
        predictive = (
            stats.lognorm(spread, 0, np.exp(mean)) if kind == "amount" else stats.norm(mean, spread)
        )
    return {
        "nlpd": -np.mean(predictive.logpmf(truth) if kind == "count" else predictive.logpdf(truth)),
        "rmse": np.sqrt(np.mean(np.square(truth - predictive.mean()))),
        "coverage90": np.mean((predictive.ppf(0.05) <= truth) & (truth <= predictive.ppf(0.95))),
    }

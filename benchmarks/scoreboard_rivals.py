"""A regularised GLM, LightGBM and CatBoost, each with a whole predictive distribution."""

import time
from typing import NamedTuple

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
TREES, PATIENCE = 2000, 50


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
    settings = {"min_data_in_leaf": 10, "learning_rate": 0.05, "num_leaves": 31, "max_bin": 255}
    if objective == "multiclass":
        settings["num_class"] = y.max() + 1
    return rivals.boosted(X, y, X_test, objective, TREES, num_threads=1, **settings)


def catboost(X, y, X_test, objective):
    """As `rivals.boosted`."""
    import catboost

    labels, count = list(X.select_dtypes("category")), int(y.max()) + 1
    X, X_test = (T.assign(**{name: T[name].cat.codes for name in labels}) for T in (X, X_test))
    settings = {"iterations": TREES, "learning_rate": 0.08, "early_stopping_rounds": PATIENCE}
    settings |= {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    if objective == "multiclass":
        own, kind = np.empty((len(y), count)), "Probability"
        many = {"loss_function": "MultiClass", "classes_count": count}
        settings |= many if count > 2 else {"loss_function": "Logloss"}
    else:
        own, kind = np.empty(len(y)), "Exponent" if objective == "poisson" else "RawFormulaVal"
        settings["loss_function"] = "Poisson" if objective == "poisson" else "RMSE"
    fold, test = np.arange(len(y)) % rivals.FOLDS, 0.0
    for held in (fold == k for k in range(rivals.FOLDS)):
        rows, watched = (catboost.Pool(X[each], y[each], labels) for each in (~held, held))
        model = catboost.CatBoost(settings).fit(rows, eval_set=watched)
        own[held] = model.predict(watched, kind)
        test += model.predict(X_test, kind) / rivals.FOLDS
    return own, test


class Amount(NamedTuple):
    """The distribution of exp(z). A t has no such mean, so the errors' own stands in for it."""

    z: object
    errors: np.ndarray

    def logpdf(self, y):
        return self.z.logpdf(np.log(y)) - np.log(y)

    def ppf(self, share):
        return np.exp(self.z.ppf(share))

    def mean(self):
        return np.exp(self.z.median()) * np.exp(self.errors).mean()


def boosted_errors(X, errors, own, X_test, mean):
    """A Student-t about each test mean, whose spread LightGBM predicts from the errors."""
    sizes = np.log(np.abs(errors) + 0.1 * errors.std())
    found = lightgbm(X.assign(prediction=own), sizes, X_test.assign(prediction=mean), "l2")
    spread, test_spread = np.exp(found[0]), np.exp(found[1])
    df, _, scale = stats.t.fit((errors / spread)[:: 1 + len(errors) // 10_000], floc=0)
    return stats.t(df, mean, scale * test_spread)


def scores(learner, kind, train, test):
    """One output's NLPD, its RMSE or accuracy, and the coverage of its 90% intervals.

    The processor's seconds are those of the five folds alone.
    """
    (X, y), (X_test, truth) = ((with_calendar(X), y) for X, y in (train, test))
    if kind == "class":
        target, classes = pd.factorize(y)
    else:
        y, truth = y.to_numpy(float), truth.to_numpy(float)
        target = np.log(y) if kind == "amount" else y
    began, objective = time.process_time(), {"class": "multiclass", "count": "poisson"}
    own, mean = learner(X, target, X_test, objective.get(kind, "l2"))
    found = {"seconds": time.process_time() - began}

    if kind == "class":
        truth = classes.get_indexer(truth)
        nlpd = -np.log(np.maximum(mean[np.arange(len(truth)), truth], 1e-6)).mean()
        return found | {"nlpd": nlpd, "accuracy": np.mean(mean.argmax(axis=1) == truth)}
    if kind == "count":
        predictive = rivals.negative_binomial(y, own, mean)
    elif learner is glm:
        predictive = stats.norm(mean, np.sqrt(np.mean(np.square(target - own))))
    else:
        predictive = boosted_errors(X, target - own, own, X_test, mean)
    if kind == "amount":
        predictive = Amount(predictive, target - own)
    centre = mean if kind == "value" else predictive.mean()
    return found | {
        "nlpd": -np.mean(predictive.logpmf(truth) if kind == "count" else predictive.logpdf(truth)),
        "rmse": np.sqrt(np.mean(np.square(truth - centre))),
        "coverage90": np.mean((predictive.ppf(0.05) <= truth) & (truth <= predictive.ppf(0.95))),
    }

"""The defaults on small real tables."""

import numpy as np
import pandas as pd
from scipy import stats

import gpflow_hetero as gh

from . import real_data, running, tasks
from .fitting import fitted

Z90 = stats.norm.ppf(0.95)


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


def small_tables(options):
    names = list(real_data.TABLES)[: 4 if options.quick else None]
    cases = {name: (name, options.seeds(2)) for name in names}
    table = pd.DataFrame(running.in_parallel(options, cross_validated, cases)).T
    halves = np.where(table.index.isin(real_data.TUNED_ON), "Tuned on", "Kept aside")
    return {"small_tables": table.groupby(halves, sort=False).mean(), "each_small_table": table}

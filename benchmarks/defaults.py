"""The defaults on real series and small tables, for docs/default_figures.md."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import real_data
import tasks
from performance import write_table
from scipy import stats

import gpflow_hetero as gh

ORIGINS, Z90 = 4, stats.norm.ppf(0.95)


def fitted(X, Y):
    model = gh.HeterogeneousSVGP.from_data(X, Y)
    gh.fit(model, (X, Y), progress=False)
    return model


def our_forecast(train, test):
    predictive = fitted(train[["date"]], train[["y"]]).predict_outputs(test)["y"]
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


def forecasts(series, with_ets=True):
    """RMSEs as ratios to that of repeating the last season, and coverages, over rolling origins."""
    (table, season, horizon), found = series, {"Naive": [], "Ours": []} | {"ETS": []}
    for end in len(table) - horizon * np.arange(ORIGINS, 0, -1):
        train, test = table[:end], table[end : end + horizon]
        found["Naive"].append([np.resize(train["y"][-season:], horizon)] * 3)
        found["Ours"].append(our_forecast(train, test))
        found["ETS"].append(ets_forecast(train, test, season) if with_ets else found["Naive"][-1])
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


def cross_validated(data, repeats=2):
    rows = []
    for seed in range(repeats):
        for each in real_data.folds(len(data[0]), seed=seed):
            train, test = (tasks.take(data, chosen) for chosen in each)
            ours, (nlpd, inside) = (
                gh.evaluate(fitted(*train), test).iloc[0],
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


def long_forecast(train, test, degree):
    """Beside least squares on a polynomial and three yearly harmonics."""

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


def measure(job):
    options, name = job
    warnings.simplefilter("ignore")

    def anew():
        if name in real_data.LONG:
            return long_forecast(*real_data.LONG[name]())
        if name in real_data.TABLES:
            return cross_validated(real_data.small_table(name), 1 if options.quick else 2)
        return forecasts(real_data.series(options.data)[name]())

    return tasks.resumed(options.resume, name, anew)


def measured(options, names):
    with tasks.one_thread_each() as pool:
        found = pool.map(measure, [(options, name) for name in names], 1)
    return pd.DataFrame(found, index=list(names))


def in_halves(options, names):
    """Each half's rows, and their means, which are geometric for ratios."""
    table, parts = measured(options, list(names)[: 4 if options.quick else None]), []
    for tuned, half in reversed(list(table.groupby(table.index.isin(real_data.TUNED_ON)))):
        means = half.apply(lambda c: stats.gmean(c) if "ratio" in c.name else c.mean())
        title = "**Mean of those tuned on**" if tuned else "**Mean of those kept aside**"
        parts += [half, means.to_frame(title).T]
    return pd.concat(parts)


def years_ahead(options):
    return measured(options, real_data.LONG)


def series(options):
    return in_halves(options, real_data.series(options.data))


def small_tables(options):
    return in_halves(options, real_data.TABLES)


def write_tables(description, tables, page_name, quick, needs_data=True):
    """The command line of a benchmark that fills a page. `quick` says what `--quick` runs."""
    parts = {each.__name__: each for each in tables}
    parser = tasks.arguments(description, needs_data, seeds=0)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--resume", type=Path, help="a folder that keeps each measurement")
    options = parser.parse_args()
    page = None if options.quick else options.docs / page_name
    for name in options.only:
        write_table(page, name, parts[name](options))


if __name__ == "__main__":
    tables = years_ahead, series, small_tables
    write_tables(__doc__, tables, "default_figures.md", "four series and four tables")

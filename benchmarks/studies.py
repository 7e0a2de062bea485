"""Generated studies whose effects are known, and the regression that a statistician would fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

from gpflow_hetero import likelihoods as lk


class Study(NamedTuple):
    """A table with the columns `treated` and `y`.

    :ivar truth: the effect, or its log on a scale of ratios.
    :ivar peer: fits a formula to the table. The effect is its coefficient of `term`.
    :ivar sites: the column by which the rows are divided, if they are.
    """

    table: pd.DataFrame
    truth: float
    likelihood: object = None
    scale: str = "difference"
    peer: Callable = smf.ols
    groups: str | None = None
    by: str | None = None
    sites: str | None = None

    @property
    def inputs(self):
        return self.table.drop(columns=["y", "alive"], errors="ignore")


def covariates(rng, rows, width):
    return pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("z")


def chance(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def weak(rng):
    Z = covariates(rng, 400, 20)
    treated = (Z.sum(axis=1) + 2 * rng.normal(size=400) > 0).astype(int)
    return Study(Z.assign(treated=treated, y=0.1 * Z.sum(axis=1) + rng.normal(size=400)), 0.0)


def strong(rng):
    Z = covariates(rng, 400, 5)
    treated = chance(rng, 1.5 * Z.z0 + Z.z1)
    y = 0.5 * treated + 2 * Z.z0 + Z.z1 - 0.5 * Z.z2 + rng.normal(size=400)
    return Study(Z.assign(treated=treated, y=y), 0.5)


def curved(rng, rows=400):
    Z = covariates(rng, rows, 5)
    bends = 0.7 * (Z.z0**2 - 1) + np.sin(2 * Z.z1) + 0.5 * Z.z2 * Z.z3
    treated = chance(rng, bends + 0.5 * Z.z4)
    y = 0.5 * treated + bends + 0.5 * Z.z4 + rng.normal(size=rows)
    return Study(Z.assign(treated=treated, y=y), 0.5)


def subgroups(rng):
    Z, old = covariates(rng, 400, 4), (np.arange(400) < 100).astype(int)
    treated = chance(rng, 0.5 * Z.z0)
    y = Z.z0 + treated * (0.5 + 0.5 * old) + rng.normal(size=400)
    return Study(Z.assign(old=old, treated=treated, y=y), 1.0, by="old")


def groups(rng):
    patient, age = np.repeat(np.arange(60), 5), rng.normal(size=60)
    table = covariates(rng, 300, 2).assign(patient=patient, age=age[patient])
    table["treated"] = chance(rng, 0.7 * age)[patient]
    y = 0.5 * (table.treated + table.age + table.z0) + rng.normal(size=60)[patient]

    def peer(formula, table):
        return smf.mixedlm(formula.replace(" + patient", ""), table, groups="patient")

    return Study(table.assign(y=y + rng.normal(size=300)), 0.5, peer=peer, groups="patient")


def confounded(rng, rows):
    """Inputs with a treatment, and the part of a linear predictor that is not the treatment's."""
    Z = covariates(rng, rows, 5)
    return Z.assign(treated=chance(rng, 0.7 * Z.z0 + 0.4 * Z.z1)), 0.5 * Z.z0 + 0.2 * (Z.z1 - Z.z2)


def counts(rng):
    X, f = confounded(rng, 400)
    y = rng.poisson(np.exp(0.7 + f - 0.3 * X.treated))
    return Study(X.assign(y=y), -0.3, lk.Poisson(), "ratio", smf.poisson)


def yes_or_no(rng):
    X, f = confounded(rng, 600)
    y = chance(rng, -0.8 + 1.5 * f + 0.6 * X.treated)
    return Study(X.assign(y=y), 0.6, lk.Bernoulli(), "odds", smf.logit)


def survival(rng):
    X, f = confounded(rng, 400)
    time = (rng.exponential(size=400) / np.exp(f - 0.5 * X.treated)) ** (1 / 1.5)
    end = rng.uniform(0.2, 3, 400)

    def peer(formula, table):
        return smf.phreg(formula, table, status=~table.alive)

    table = X.assign(y=np.minimum(time, end), alive=time > end)
    return Study(table, -0.5, lk.Censored(lk.Weibull(), right="alive"), "hazard", peer)


def at_sites(rng, study, step):
    """Four sites, where those that have higher values keep more of their treated."""
    table = study.table
    leaning = table.treated + rng.normal(size=len(table))
    site = pd.qcut(leaning, 4, labels=False)
    table = table.assign(site=site.map("site {}".format), y=table.y + step * site)
    return study._replace(table=table, groups="site", sites="site")


def sites(rng):
    X, f = confounded(rng, 600)
    y = 0.5 * X.treated + 2 * f + rng.normal(size=600)
    return at_sites(rng, Study(X.assign(y=y), 0.5, lk.Gaussian()), 0.5)


def curved_sites(rng):
    return at_sites(rng, curved(rng, 800)._replace(likelihood=lk.Gaussian()), 0.5)


def yes_or_no_sites(rng):
    X, f = confounded(rng, 800)
    study = at_sites(rng, Study(X.assign(y=0), 0.6, lk.Bernoulli(), "odds", smf.logit), 0.3)
    y = chance(rng, study.table.y - 1.2 + 1.5 * f + 0.6 * X.treated)
    return study._replace(table=study.table.assign(y=y))


SETTINGS = {
    "20 weak confounders": weak,
    "Strong confounders": strong,
    "Curved confounding": curved,
    "A subgroup": subgroups,
    "Patients with visits": groups,
    "Counts": counts,
    "Yes or no": yes_or_no,
    "Survival": survival,
    "Four sites, merged": sites,
    "Four sites, curved": curved_sites,
    "Four sites, yes or no": yes_or_no_sites,
}

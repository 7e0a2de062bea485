"""The data sets that several benchmarks share. docs/benchmarks.md says where to get the files."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from gpflow_hetero import likelihoods as lk


def arguments(description, needs_data=True):
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of data files")
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds to run")
    return parser


def standardise(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def housing(folder):
    """Training data, test data and outputs: value, age and income from a district's position."""
    table = pd.read_csv(folder / "california_housing.csv")
    X = standardise(table[["longitude", "latitude"]].to_numpy())
    Y = np.column_stack(
        [
            standardise(np.log(table["median_house_value"].to_numpy())),
            table["housing_median_age"] > 30,
            table["median_income"],
        ]
    )
    test, train = np.split(np.random.default_rng(0).permutation(len(X)), [2000])
    outputs = {"value": lk.HetGaussian(), "old": lk.Bernoulli(), "income": lk.Gamma()}
    return (X[train], Y[train]), (X[test], Y[test]), outputs


def nlpd(model, data):
    """The mean negative log predictive density of a row."""
    return -float(np.mean(model.predict_log_density(data)))

import numpy as np
import pandas as pd
import pytest

from tests.fitting import fitted


@pytest.fixture(scope="session")
def months():
    """Twelve years of a rising line and a yearly wave, with their true values."""
    table = pd.DataFrame({"month": pd.date_range("2001", periods=144, freq="MS")})
    years = np.arange(144) / 12
    table["trend"], table["season"] = 50 + 2 * years, 4 * np.sin(2 * np.pi * years)
    table["sales"] = table["trend"] + table["season"] + np.random.default_rng(1).normal(0, 0.5, 144)
    return table


@pytest.fixture(scope="session")
def monthly_model(months):
    """Fitted to the first ten years."""
    return fitted(months[["month"]][:120], months[["sales"]][:120])

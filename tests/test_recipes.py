import functools
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from tests.settings import eagerly

PAGE = Path(__file__).parents[1] / "docs" / "index.md"


@pytest.mark.filterwarnings("ignore::gpflow_hetero.FitWarning")
def test_the_recipes_run_and_find_the_truth(monkeypatch):
    for name, steps in {"fit": 3, "cross_validate": 1}.items():
        brief = functools.partial(getattr(gh, name), max_steps=steps)
        monkeypatch.setattr(gh, name, eagerly()(brief))

    rng, n = np.random.default_rng(0), np.arange(120)
    table = pd.DataFrame({"patient": n // 4, "week": n % 4, "month": n % 12 + 1})
    table["arm"] = np.where(table["patient"] % 2, "treated", "control")
    table[["age", "lon", "lat", "score", "weight"]] = rng.normal(size=(120, 5))
    table["weight"] = (70 + table["age"] + table["weight"]).mask(n % 5 == 0)
    table["visits"] = rng.poisson(np.exp(1 + table["age"] / 2))
    table["date"], table["holiday"] = pd.date_range("2024-01-01", periods=120), n % 17 == 0
    table["sales"] = rng.poisson(np.where(table["date"].dt.dayofweek < 5, 20, 60))

    names = {"table": table}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    plt.close("all")
    assert abs(names["estimate"] - 70) < 3 * names["error"] < 0.6
    forecast = names["forecast"]
    true = np.where(forecast["date"].dt.dayofweek < 5, 20, 60)
    assert forecast["low"].lt(true).all() and forecast["high"].gt(true).all()

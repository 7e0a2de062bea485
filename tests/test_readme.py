import functools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import gpflow_hetero as gh

README = Path(__file__).parents[1] / "README.md"


@pytest.mark.filterwarnings("ignore::gpflow_hetero.FitWarning")
def test_the_readmes_code_runs_and_predicts_well(monkeypatch):
    monkeypatch.setattr(gh, "fit", functools.partial(gh.fit, max_steps=10))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    scores, economy = names["scores"], names["test"]["Miles_per_Gallon"]
    assert scores.loc["Miles_per_Gallon", "rmse"] < 0.5 * economy.std()
    assert 0.02 < np.mean(economy < names["at_least"]) < 0.2


def test_the_example_of_watching_a_stream_ends_as_it_claims():
    runpy.run_path(str(README.parent / "examples" / "watch_a_stream.py"), run_name="__main__")

import re
import runpy
from pathlib import Path

import numpy as np

README = Path(__file__).parents[1] / "README.md"


def test_the_readmes_code_runs_and_predicts_well():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    scores, temperatures = names["scores"], names["test"]["temp_max"]
    assert scores.loc["temp_max", "rmse"] < 0.55 * temperatures.std()
    assert 0.9 < np.mean(temperatures < names["warm_day"]) < 0.99


def test_the_example_of_watching_a_stream_ends_as_it_claims():
    runpy.run_path(str(README.parent / "examples" / "watch_a_stream.py"), run_name="__main__")

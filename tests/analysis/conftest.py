import numpy as np
import pandas as pd
import pytest

from tests.fitting import fitted


@pytest.fixture(scope="session")
def trial():
    """Forty patients with six visits each. A patient keeps one treatment."""
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    X = pd.DataFrame({"patient": patient, "dose": rng.normal(size=240)})
    X["arm"] = np.where(patient % 2, "treated", "control")
    y = 3.0 * (patient % 2) + X["dose"] + 2 * rng.normal(size=40)[patient] + rng.normal(size=240)
    return X, y.rename("score")


@pytest.fixture(scope="session")
def trial_model(trial):
    return fitted(*trial, groups="patient")

"""The models are fitted once and shared, so tests must not change them."""

import warnings

import pytest

from tests.fitting import fit, fitted, without_cells
from tests.local.problems import CLINIC, COHORT, CURVES, LAND, MARKER, draw_clinic, draw_land
from tests.runs import streamed, take


@pytest.fixture(scope="session")
def land():
    return draw_land(2500, 0), draw_land(800, 1)


@pytest.fixture(scope="session")
def land_model(land):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The fit misses detail")
        fit(model := without_cells(*land[0], LAND), land[0])
    return model


@pytest.fixture(scope="session")
def clinics():
    """Three sets of different patients."""
    return [draw_clinic(120, seed, prefix) for seed, prefix in enumerate("pqr")]


@pytest.fixture(scope="session")
def clinic_model(clinics):
    return fitted(*clinics[0], CLINIC, **CURVES)


@pytest.fixture(scope="session")
def visits(clinics):
    X, Y = clinics[0]
    return take((X, Y[["marker"]]), X["patient"] < "p040")


@pytest.fixture(scope="session")
def followed(visits):
    """A stream whose patients arrive over time, in no order of their labels."""
    spans = [(0, 0.3), (0.3, 2), (2, 4)]
    batches = [take(visits, visits[0]["year"].between(*ends)) for ends in spans]
    return streamed(batches, MARKER, **COHORT)

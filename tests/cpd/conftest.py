import pytest

from gpflow_hetero.cpd.routines.monitor import RoutineMonitor


@pytest.fixture
def uncalibrated(monkeypatch):
    """Alarms come at a probability of 0.99, which spares the bootstrap of a threshold."""
    monkeypatch.setattr(RoutineMonitor, "_calibrated_threshold", lambda self, _: self.threshold)

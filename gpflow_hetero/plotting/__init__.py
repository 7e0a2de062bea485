"""Matplotlib figures. Each function draws on `ax`, or on new axes, and returns them."""

from ..extras import require_extra

require_extra("plot", "matplotlib")

from .changes import plot_day_profiles, plot_run_lengths  # noqa: E402
from .components import plot_components  # noqa: E402
from .diagnostics import plot_calibration, plot_correlation, plot_history  # noqa: E402
from .effects import plot_effect  # noqa: E402
from .modules import plot_modules  # noqa: E402
from .outputs import plot_output, plot_outputs  # noqa: E402
from .routines import plot_change, plot_classes, plot_days, plot_routine  # noqa: E402

__all__ = [
    "plot_calibration",
    "plot_change",
    "plot_classes",
    "plot_components",
    "plot_correlation",
    "plot_day_profiles",
    "plot_days",
    "plot_effect",
    "plot_history",
    "plot_modules",
    "plot_output",
    "plot_outputs",
    "plot_routine",
    "plot_run_lengths",
]

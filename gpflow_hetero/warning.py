"""The package's warnings. Filter them by class, as in `simplefilter("error", gh.DataWarning)`."""

import inspect
import warnings
from collections.abc import Iterable

# A warning is shown at the first line outside these, which is the user's.
_LIBRARIES = ("gpflow_hetero", "contextlib", "gpflow", "check_shapes", "sklearn", "tensorflow")


class DataWarning(UserWarning):
    """The data may not mean what it is taken to mean."""


class FitWarning(UserWarning):
    """A fit, an update or a merge may be poor, or its intervals too narrow or too wide."""


class UsageWarning(UserWarning):
    """A call ignores part of what it was given, or does something that may not be intended."""


def warn(message: str, category: type[Warning]) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_each(messages: Iterable[str], category: type[Warning]) -> None:
    for message in messages:
        warn(message, category)

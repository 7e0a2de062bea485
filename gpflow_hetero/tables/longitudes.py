"""Longitudes, whose seam must not run through the data."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

_NAME = re.compile(r"(.*[\W_])?(lon|lng)([\W_].*)?|.*longitude.*", re.IGNORECASE)
_TURN, _LEAST_GAIN = 360.0, 10.0


def western_edge(name: str, x: np.ndarray, names: Collection[str]) -> float | None:
    """For a longitude that crosses its own seam, where the other convention starts: 0 or -180."""
    # Without a latitude, "long" may be a length.
    has_partner = name.lower().replace("long", "lat") in {n.lower() for n in names} - {name.lower()}
    x = x[_are_degrees(x)]
    if not ((_NAME.fullmatch(name) or has_partner) and len(x)):
        return None
    edge = min((0.0, -180.0), key=lambda west: np.ptp(east_of(x, west)))
    return edge if np.ptp(east_of(x, edge)) < np.ptp(x) - _LEAST_GAIN else None


def east_of(x: Any, west: float, where: Callable[..., Any] = np.where) -> Any:
    """A marker such as -999 stays as it is. With `tf.where`, it takes tensors."""
    return where(_are_degrees(x), x - _TURN * ((x - west) // _TURN), x)


def _are_degrees(x: np.ndarray) -> np.ndarray:
    return (x >= -_TURN / 2) & (x <= _TURN)

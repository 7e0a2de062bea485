"""Distance travelled and presence at home, from GPS fixes (Sec. 5.1.1)."""

from typing import Any

import numpy as np
import pandas as pd

from .records import Slots, checked, dates_of, in_zone, slot_hours, slots_of
from .series import reject_cells
from .values import require_positive

_EARTH_RADIUS = 6_371_000.0
_NIGHT_ENDS = 6


def mobility(
    fixes: pd.DataFrame,
    home: tuple[float, float] | None = None,
    *,
    radius: float = 50.0,
    slots: Slots = "1h",
    latitude: str = "latitude",
    longitude: str = "longitude",
) -> pd.DataFrame:
    """A row for each slot that has a fix, with the columns `log_distance` and `at_home`.

    `log_distance` is log(1 + metres). A leg belongs to the slot in which it ends. A leg longer in
    time than a slot is left out, since nothing says when it was travelled.

    :param home: its latitude and longitude in degrees. By default, where most night hours were
        spent. The result's `attrs["home"]` holds it.
    :param radius: in metres. A slot is at home if any of its fixes is this near.
    :param slots: as for `to_days`.
    """
    require_positive(radius=radius)
    table = checked(fixes, {latitude: "real", longitude: "real"}).dropna()
    places, times = table.to_numpy(), table.index
    reject_cells(np.abs(places) > [90, 180], places, "degrees of latitude or longitude", table)
    if table.empty:
        raise ValueError("There are no fixes with both a latitude and a longitude.")
    home = _infer_home(places, times, radius) if home is None else home
    if np.shape(home) != (2,) or not np.all(np.abs(home) <= [90, 180]):
        raise ValueError(f"home must be a latitude and a longitude in degrees, not {home!r}.")

    starts, lengths = _slots(times, slot_hours(slots))
    legs = np.where(times[1:] - times[:-1] <= lengths[1:], _metres(places[1:], places[:-1]), np.nan)
    groups = pd.DataFrame(
        {"metres": np.append(np.nan, legs), "at_home": _metres(places, np.array(home)) <= radius},
        starts,
    ).groupby(level=0)
    result = pd.DataFrame(
        {
            "log_distance": np.log1p(groups["metres"].sum(min_count=1)),
            "at_home": groups["at_home"].any(),
        }
    )
    result.attrs["home"] = tuple(map(float, home))
    return result


def _slots(times: pd.DatetimeIndex, hours: np.ndarray) -> tuple[pd.Index, pd.Index]:
    """The start and the length of each time's slot."""
    slot, edges = slots_of(times, hours), pd.to_timedelta([*hours, 24], unit="h").round("s")
    clock, lengths = dates_of(times) + edges[slot], edges[slot + 1] - edges[slot]
    # When the clocks go back, a slot of an hour or less occurs twice. Keep the two apart.
    own = times - (times.tz_localize(None) - clock)
    short = (lengths <= pd.Timedelta(hours=1)) & (own.tz_localize(None) == clock)
    return own.where(short, in_zone(clock, times.tz)), lengths


def _metres(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """The haversine distance between points [..., 2] in degrees."""
    here, there = np.radians(here), np.radians(there)
    squares = np.sin(0.5 * (here - there)) ** 2
    chord = squares[..., 0] + np.cos(here[..., 0]) * np.cos(there[..., 0]) * squares[..., 1]
    return 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(np.minimum(chord, 1.0)))


def _infer_home(places: np.ndarray, times: pd.DatetimeIndex, radius: float) -> Any:
    night = times.hour < _NIGHT_ENDS
    if not night.any():
        raise ValueError(
            f"No fix was taken before {_NIGHT_ENDS}:00 to show where home is. Pass home=."
        )
    # One fix for each hour, as phones report more often on the move.
    hourly = places[night][~times[night].tz_localize(None).floor("h").duplicated()]
    candidates = hourly[:: 1 + len(hourly) // 300]
    near = _metres(candidates[:, None], hourly) <= 2 * radius
    return np.median(hourly[near[near.sum(axis=1).argmax()]], axis=0)

"""Distance travelled and presence at home, from GPS fixes (Sec. 5.1.1)."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ....warning import DataWarning, warn
from ...validation import reject_cells, require_positive
from .data_checks import warn_of_several_people
from .frames import as_floats, in_order, indexed_by_time
from .slots import Slots, dates_of, in_zone, slot_hours, slots_of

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
    jitter: float | None = None,
) -> pd.DataFrame:
    """A row for each slot that has a fix, with the columns `log_distance` and `at_home`.

    `log_distance` is log(1 + metres). A leg belongs to the slot in which it ends. A leg longer in
    time than a slot is left out, since nothing says when it was travelled. Fixes at (0, 0), and
    legs that are faster than an airliner, are left out with a warning.

    :param home: its latitude and longitude in degrees. By default, where most night hours were
        spent. The result's `attrs["home"]` holds it.
    :param radius: in metres. A slot is at home if any of its fixes is this near.
    :param slots: as for `to_days`.
    :param jitter: in metres. A phone has not moved until it is further than this from where it
        rested. By default it is judged from the fixes at night, and `attrs["jitter"]` holds it.
    """
    require_positive(radius=radius)
    if jitter is not None and not 0 <= jitter < math.inf:
        raise ValueError(f"jitter must be a distance of at least 0 metres, not {jitter!r}.")
    fixes = indexed_by_time(fixes)
    if isinstance(fixes, pd.DataFrame) and not {latitude, longitude} <= set(fixes.columns):
        raise ValueError(
            f"The fixes need one column {latitude!r} and one column {longitude!r}, but have "
            f"{list(fixes.columns)}. Name yours with latitude= and longitude=."
        )
    table = in_order(as_floats(fixes, {latitude: "real", longitude: "real"})).dropna()
    table = _without_failed_fixes(table)
    warn_of_several_people(fixes, table, "Call mobility for each, and then use by=.")
    places, times = table.to_numpy(), table.index
    reject_cells(np.abs(places) > [90, 180], places, "degrees of latitude or longitude", table)
    if table.empty:
        raise ValueError("There are no fixes with both a latitude and a longitude.")
    home = _infer_home(places, times, radius) if home is None else home
    if np.shape(home) != (2,) or not np.all(np.abs(home) <= [90, 180]):
        raise ValueError(f"home must be a latitude and a longitude in degrees, not {home!r}.")

    starts, lengths = _slots(times, slot_hours(slots))
    jitter = _night_jitter(places, times) if jitter is None else jitter
    rests, gaps = places[_resting_places(places, jitter)], times[1:] - times[:-1]
    _warn_if_sparse(gaps, lengths[1:])
    legs = np.where(gaps <= lengths[1:], _metres(rests[1:], rests[:-1]), np.nan)
    legs = _without_jumps(legs, times)
    metres = pd.Series(np.append(np.nan, legs), starts).groupby(level=0).sum(min_count=1)
    at_home = pd.Series(_metres(places, np.array(home)) <= radius, starts).groupby(level=0).any()
    result = pd.DataFrame({"log_distance": np.log1p(metres), "at_home": at_home})
    result.attrs.update(home=tuple(map(float, home)), jitter=float(jitter))
    return result


def _without_failed_fixes(table: pd.DataFrame) -> pd.DataFrame:
    failed = (table == 0).all(axis=1).to_numpy()
    if failed.any():
        warn(
            f"{failed.sum()} fix(es) at (0, 0) are left out, starting with {table.index[failed][0]}"
            ". Devices write that when they have no position.",
            DataWarning,
        )
    return table[~failed]


def _without_jumps(legs: np.ndarray, times: pd.DatetimeIndex) -> np.ndarray:
    # An airliner covers 350 m a second, and a poor fix may be 1,000 m off.
    jumps = legs > 1000.0 + 350.0 * np.diff(times.asi8) / 1e9
    if jumps.any():
        warn(
            f"{jumps.sum()} leg(s) are faster than an airliner and are left out, starting with the "
            f"one that ends at {times[1:][jumps][0]}. Look for wrong fixes there.",
            DataWarning,
        )
    return np.where(jumps, np.nan, legs)


def _night_jitter(places: np.ndarray, times: pd.DatetimeIndex) -> float:
    legs = _metres(places[1:], places[:-1])[times.hour[1:] < _NIGHT_ENDS]
    usual = np.median(legs) if len(legs) else 0.0
    # Under Gaussian noise, one leg in 5,000 is 3.5 times as long as the median one.
    return float(np.clip(3.5 * usual, 30.0, 150.0))


def _resting_places(places: np.ndarray, jitter: float) -> list[int]:
    """For each fix, the latest one that moved beyond the jitter. So a slow walk still adds up."""
    north, east = np.radians(places).T
    directions = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    points, rests = (_EARTH_RADIUS * np.column_stack(directions)).tolist(), [0]
    for fix, point in enumerate(points[1:], 1):
        rests.append(fix if math.dist(point, points[rests[-1]]) > jitter else rests[-1])
    return rests


def _warn_if_sparse(gaps: pd.TimedeltaIndex, lengths: pd.Index) -> None:
    if len(gaps) and (share := np.mean(gaps >= lengths)) > 0.25:
        warn(
            f"The fixes are sparse: {share:.0%} of them come a whole slot or more after the one "
            "before, so log_distance misses travel. Use longer slots=, or at_home alone.",
            DataWarning,
        )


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

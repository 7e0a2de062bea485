"""Values that JSON lacks and that tables use as labels: dates, durations and the like."""

import datetime as dt
import functools
import re
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd

from . import frames


class Codec(NamedTuple):
    cls: type
    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]


def _split_zone(value: Any) -> str | float | None:
    """A time zone's name if it has one, or else its offset in seconds at that moment."""
    name = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
    # dateutil keeps only the path that it read the zone from.
    path = str(getattr(value.tzinfo, "_filename", "")).rpartition("zoneinfo/")[2]
    name = name or (path if path and path in _zones() else None)
    offset = value.utcoffset()
    return name or (None if offset is None else offset.total_seconds())


def _join_zone(zone: str | float | None) -> dt.tzinfo | None:
    if not isinstance(zone, str):
        return None if zone is None else dt.timezone(dt.timedelta(seconds=zone))
    # ZoneInfo would turn any name into a path or an import.
    if zone not in _zones():
        raise ValueError(f"the time zone {zone!r} is not known here")
    return zoneinfo.ZoneInfo(zone)


_zones = functools.cache(zoneinfo.available_timezones)


def _join_timestamp(instant: Any, zone: str | float | None) -> pd.Timestamp:
    stamp = pd.Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_join_zone(zone))


# The names that pandas gave a period's unit before 2.2, and those that files use.
_PERIOD_UNITS = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


def _portable(freq: str) -> str:
    """A frequency such as "2A-DEC" as "2Y-DEC"."""
    return re.sub("[A-Za-z]+", lambda unit: _PERIOD_UNITS.get(unit[0], unit[0]), freq, count=1)


def _join_period(ordinal: int, name: str) -> pd.Period:
    freq: Any = _portable(name)
    # Years alone have no name that every version of pandas reads.
    if year := re.fullmatch(r"(\d*)Y-(\w+)", freq):
        freq = pd.offsets.YearEnd(int(year[1] or 1), month=_MONTHS.index(year[2]) + 1)
    return pd.Period(ordinal=ordinal, freq=freq)


def _clock(cls: type[dt.datetime] | type[dt.time]) -> Codec:
    return Codec(
        cls,
        lambda v: (v.replace(tzinfo=None).isoformat(), _split_zone(v), v.fold),
        lambda text, zone, fold: cls.fromisoformat(text).replace(
            tzinfo=_join_zone(zone), fold=fold
        ),
    )


CODECS = {
    "bytes": Codec(bytes, lambda v: (v.hex(),), bytes.fromhex),
    "complex": Codec(complex, lambda v: (v.real, v.imag), complex),
    "decimal": Codec(Decimal, lambda v: (str(v),), Decimal),
    "slice": Codec(slice, lambda v: (v.start, v.stop, v.step), slice),
    "date": Codec(dt.date, lambda v: (v.isoformat(),), dt.date.fromisoformat),
    "datetime": _clock(dt.datetime),
    "time": _clock(dt.time),
    "timedelta": Codec(dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds), dt.timedelta),
    "pd.Timestamp": Codec(pd.Timestamp, lambda v: (v.asm8, _split_zone(v)), _join_timestamp),
    "pd.Timedelta": Codec(pd.Timedelta, lambda v: (v.asm8,), pd.Timedelta),
    "pd.Interval": Codec(pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "pd.Period": Codec(pd.Period, lambda v: (v.ordinal, _portable(v.freqstr)), _join_period),
    "pd.NaT": Codec(type(pd.NaT), lambda v: (), lambda: pd.NaT),
    "pd.NA": Codec(type(pd.NA), lambda v: (), lambda: pd.NA),
    **{tag: Codec(*parts) for tag, parts in frames.CODECS.items()},
}
TAGS = {codec.cls: tag for tag, codec in CODECS.items()}

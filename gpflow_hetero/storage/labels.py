"""Values that JSON lacks and that tables use as labels: dates, durations and the like."""

import datetime as dt
import functools
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd


class Codec(NamedTuple):
    cls: type
    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]


def _split_zone(value: Any) -> str | float | None:
    """A time zone's name if it has one, or else its offset in seconds at that moment."""
    name = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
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
    "pd.Period": Codec(
        pd.Period,
        lambda v: (v.ordinal, v.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "pd.NaT": Codec(type(pd.NaT), lambda v: (), lambda: pd.NaT),
    "pd.NA": Codec(type(pd.NA), lambda v: (), lambda: pd.NA),
}
TAGS = {codec.cls: tag for tag, codec in CODECS.items()}

"""Reading the argument `holidays=`."""

import difflib
from collections import defaultdict
from typing import Any

import numpy as np

from ..extras import require_extra
from ..kernels.dates import Calendar
from ..tables.columns import quote

_YEARS = range(1950, 2100)


def calendar_of(place: Any) -> Calendar:
    """The public holidays of a country, or of a part of one."""
    if place is None:
        return Calendar()
    if not isinstance(place, str):
        raise TypeError(f"holidays takes a country's code, such as 'US' or 'DE-BY', not {place!r}.")
    require_extra("holidays", "holidays")
    import holidays

    listed = holidays.country_holidays(*_codes(place), years=_YEARS)
    by_name = defaultdict(list)
    for date in sorted(listed):
        for name in ("any holiday", *listed.get_list(date)):
            by_name[name].append(np.datetime64(date, "D").astype(float))
    return Calendar(by_name)


def _codes(place: str) -> tuple[str, str | None]:
    import holidays

    country, _, part = place.replace("_", "-").partition("-")
    countries = holidays.list_supported_countries()
    if country.upper() not in countries:
        known = {code: code for code in countries}
        known |= {name.upper(): code for name, code, *_ in holidays.registry.COUNTRIES.values()}
        near = difflib.get_close_matches(country.upper(), known, 5, 0.4)
        codes = list(dict.fromkeys(known[name] for name in near))
        advice = f"Did you mean {quote(codes)}?" if codes else "Give one such as 'US'."
        raise ValueError(f"holidays names {place!r}, which is no country's code. {advice}")
    parts = {code.upper(): code for code in countries[country.upper()]}
    if part and part.upper() not in parts:
        near = difflib.get_close_matches(part.upper(), parts, len(parts) or 1, 0.0)
        raise ValueError(
            f"holidays names {place!r}, but {country!r} has no part {part!r}. "
            + (f"The nearest are {quote([parts[n] for n in near])}." if near else "Leave that out.")
        )
    return country.upper(), parts.get(part.upper())

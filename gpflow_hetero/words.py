"""Counts, lists and titles, as a sentence has them."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Iterable[str], most: int = 12) -> str:
    """Those that differ, or the first few of them and a count of the rest."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > most:
        distinct[most - 1 :] = [f"{len(distinct) - most + 1} more"]
    *first, last = distinct
    return f"{', '.join(first)} and {last}" if first else last


def in_a_sentence(title: str) -> str:
    """A title such as "Module 'A'" without its capital, but with the user's own."""
    return title[:1].lower() + title[1:]

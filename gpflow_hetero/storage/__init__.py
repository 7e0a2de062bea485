"""Models and modules as files that are safe to load. The format is in docs/saving.md."""

from . import catalogue
from .declarations import FLAG, INTEGER, NUMERIC, OPTIONAL, saved, saved_base
from .files import load, save
from .registry import register
from .versions import State, added, migration, renamed

__all__ = [
    "FLAG",
    "INTEGER",
    "NUMERIC",
    "OPTIONAL",
    "State",
    "added",
    "load",
    "migration",
    "register",
    "renamed",
    "save",
    "saved",
    "saved_base",
]

catalogue.register_all()

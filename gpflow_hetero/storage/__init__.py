"""Models and modules as files that are safe to load. The format is in docs/saving.md."""

from . import catalogue as _catalogue
from .files import load, save
from .registry import register

__all__ = ["load", "register", "save"]

_catalogue.register_all()

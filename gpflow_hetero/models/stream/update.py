"""The public import path of `UpdateReport`."""

from ...streaming.report import UpdateReport

__all__ = ["UpdateReport"]

"""Noticing a forked process in which TensorFlow would hang, as its threads were not copied."""

import os

from .internals import has_started
from .warning import UsageWarning, warn

_MESSAGE = (
    "This process was forked after TensorFlow had started, and TensorFlow hangs in such a process. "
    'Spawn workers instead, with multiprocessing.get_context("spawn").'
)
_lost_threads = False


def is_forked() -> bool:
    return _lost_threads


def refuse_if_forked() -> None:
    if _lost_threads:
        raise RuntimeError(_MESSAGE)


def warn_if_forked() -> None:
    """For work that may be small enough to need no threads."""
    if _lost_threads:
        warn(_MESSAGE, UsageWarning)


def _note_fork() -> None:
    global _lost_threads
    _lost_threads = has_started()


if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=_note_fork)

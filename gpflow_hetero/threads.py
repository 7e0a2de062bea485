"""Keeping NumPy's threads out of TensorFlow's way."""

import functools
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy's matrices here are small, and its idle threads spin on TensorFlow's cores."""
    return _controller().limit(limits=1, user_api="blas")

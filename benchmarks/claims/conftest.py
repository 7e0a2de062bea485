"""Claims about the accuracy of converged fits, which are too slow for `make test`.

Run them with `python -m pytest benchmarks/claims`. They use the tests' data, and leave TensorFlow's
settings as users have them.
"""

from tests.conftest import (  # noqa: F401
    curve,
    rng,
    shop_model,
    shop_outputs,
    shop_test,
    shop_train,
)
from tests.defaults.conftest import months  # noqa: F401

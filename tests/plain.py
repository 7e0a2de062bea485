"""The arguments of `from_data` that give the thesis's plain model, which is also the quickest."""

import gpflow

PLAIN_STREAM = {"kernels": gpflow.kernels.Matern32, "detail": False, "groups": False}
PLAIN = {**PLAIN_STREAM, "varying_noise": False}

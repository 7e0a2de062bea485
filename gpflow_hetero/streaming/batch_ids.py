"""The ids of the batches that a stream has absorbed."""

import hashlib

import gpflow
import numpy as np

from ..state import state_variable
from ..storage import NUMERIC, saved

REMEMBERED = 10_000


@saved("Ledger", digests=NUMERIC, count=NUMERIC)
class BatchIds(gpflow.Module):
    """64-bit hashes of the latest ids, so that its size is fixed and it holds no user text."""

    def __init__(self) -> None:
        super().__init__()
        self.digests = state_variable(np.zeros(REMEMBERED), np.int64)
        self.count = state_variable(0, np.int64)

    def has(self, batch_id: object) -> bool:
        return batch_id is not None and _hash(batch_id) in self.digests.numpy()

    def add(self, batch_id: object) -> None:
        self.count.assign_add(1)
        if batch_id is not None:
            self.digests.assign(np.append(self.digests.numpy()[1:], _hash(batch_id)))


def _hash(batch_id: object) -> int:
    if type(batch_id).__str__ is object.__str__ and type(batch_id).__repr__ is object.__repr__:
        raise TypeError(
            f"A {type(batch_id).__name__} has no text that would be the same in another process. "
            "Use a string, a number or a date as the batch_id."
        )
    digest = hashlib.blake2b(str(batch_id).encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)

"""How fast this machine reads memory: the floor under a product of one row."""

import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

_REPEATS = 4


@numba.njit(nogil=True)
def _read(words: np.ndarray) -> int:
    """In four streams, which a core fetches faster than one."""
    first, second, third, fourth = words[0], words[1], words[2], words[3]
    total = 0
    for _ in range(_REPEATS):
        for i in range(len(first)):
            total += first[i] ^ second[i] ^ third[i] ^ fourth[i]
    return total


class Reader:
    """An array of `nbytes`, in huge pages where NumPy gets them, and threads that share it."""

    def __init__(self, nbytes: int, threads: int) -> None:
        self._parts = np.ones((threads, 4, nbytes // (32 * threads)), np.int64)
        self.seconds()

    def seconds(self) -> float:
        """The time to read it once."""
        with ThreadPoolExecutor(len(self._parts)) as pool:
            start = time.perf_counter()
            list(pool.map(_read, self._parts))
            return (time.perf_counter() - start) / _REPEATS

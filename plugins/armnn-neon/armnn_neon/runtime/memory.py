"""Memory as kernels need it: aligned, and readable a little way past its end."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

ALIGNMENT = 64
SLACK = 256
"""How far a kernel may read past the end of any buffer, unless it is marked `exact`."""


def aligned_bytes(count: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts a cache line and is followed by `SLACK` readable bytes."""
    space = np.zeros(count + ALIGNMENT + SLACK, np.uint8)
    start = -space.ctypes.data % ALIGNMENT
    return space[start : start + count]


def aligned_copy(values: ArrayLike) -> NDArray[np.uint8]:
    """The bytes of `values` in row-major order, in such memory."""
    array = np.asarray(values)
    content = aligned_bytes(array.nbytes)
    content.view(array.dtype).reshape(array.shape)[...] = array
    return content

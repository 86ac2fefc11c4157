"""A cache of keys or values, with new positions after its own."""

import numpy as np

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.reduction import task_rows
from armnn_neon.simd import Pointer, Value, at_most, clamp, loop
from armnn_neon.simd.threads import call


@exact_kernel
def append_to_cache(
    task: Value,
    cache: Pointer,
    new: Pointer,
    lengths: Pointer,
    target: Pointer,
    units: Value,
    band: Value,
    heads: Value,
    counts: tuple[Value, Value, Value],
    width: Value,
) -> None:
    """A unit is one head of one sequence, and a position `width` bytes.

    `counts` are the positions of the cache, of `new` and of the target.
    """
    past, count, size = counts
    for unit in task_rows(task, units, band):
        sequence, head, start = unit // heads, unit % heads, target + unit * size * width
        length = clamp(lengths[sequence].to(np.int64), 0, at_most(past, size - count))
        call("memmove", start.address, (cache + unit * past * width).address, length * width)
        for index in loop(count):
            source = new + ((sequence * count + index) * heads + head) * width
            call("memmove", (start + (length + index) * width).address, source.address, width)
        end = length + count
        call("memset", (start + end * width).address, 0, (size - end) * width)

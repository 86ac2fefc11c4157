"""Copies between the caller's arrays and the arena."""

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import Pointer, Value, at_most
from armnn_neon.simd.threads import call


@exact_kernel
def copy_bytes(task: Value, source: Pointer, target: Pointer, count: Value, chunk: Value) -> None:
    """Copy the task's chunk of `count` bytes."""
    start = task * chunk
    length = at_most(count - start, chunk)
    call("memmove", (target + start).address, (source + start).address, length)

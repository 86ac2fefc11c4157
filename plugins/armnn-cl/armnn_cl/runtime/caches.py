"""Attention's caches, which stay on the device while they are a session's state."""

import weakref
from collections.abc import Sequence

import pyopencl as cl

from armnn_core.backend import Array

from .plan import Extent, Sized


class ResidentCaches:
    """The inputs that kernels append to, as the host does to its own arrays after each run.

    The copy in the arena is current if the last run succeeded, had the same array in the same
    place, and left as many positions as this one expects. After a reset, or for another session,
    the array is another one.
    """

    def __init__(self, queue: cl.CommandQueue, inputs: Sequence[int]) -> None:
        self._queue, self._inputs = queue, inputs
        self._held: dict[int, tuple[weakref.ref[Array], Extent, int]] = {}

    def forget(self) -> None:
        self._held = {}

    def refresh(self, arena: cl.Buffer, sized: Sized, arrays: Sequence[Array]) -> list[object]:
        """Start the uploads that a run needs. Keep the result until it ends."""
        held, self._held = self._held, {}
        pending: list[object] = []
        for i, (before, _) in zip(self._inputs, sized.caches):
            known, array, extent = held.get(i), arrays[i], sized.extents[i]
            if extent.size and not (
                known and known[0]() is array and known[1:] == (extent, before)
            ):
                pending.append(
                    cl.enqueue_copy(
                        self._queue, arena, array, dst_offset=extent.offset, is_blocking=False
                    )
                )
        return pending

    def confirm(self, sized: Sized, arrays: Sequence[Array]) -> None:
        """Note that a run with these inputs has succeeded."""
        self._held = {
            i: (weakref.ref(arrays[i]), sized.extents[i], after)
            for i, (_, after) in zip(self._inputs, sized.caches)
        }

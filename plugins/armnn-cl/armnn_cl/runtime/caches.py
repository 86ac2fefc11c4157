"""Attention's caches, which stay on the device while they are a session's state."""

import weakref
from collections.abc import Sequence
from operator import call, is_

import pyopencl as cl

from armnn_core.backend import Array

from .plan import Extent, Sized


class ResidentCaches:
    """The inputs that kernels append to, as the host does to its own arrays after each run.

    The copies in the arena are current if the last run succeeded, had the same arrays in the same
    places, and left as many positions as this one expects. After a reset, or for another session,
    the arrays are others.
    """

    def __init__(self, queue: cl.CommandQueue, inputs: Sequence[int]) -> None:
        self._queue, self._inputs = queue, inputs
        self._arrays: list[weakref.ref[Array]] = []
        self._last: tuple[list[Extent], list[int]] | None = None
        """The extents and the positions that the last run left."""
        self._next: tuple[list[Extent], list[int]] | None = None

    def forget(self) -> None:
        self._last = None

    def refresh(self, arena: cl.Buffer, sized: Sized, arrays: Sequence[Array]) -> list[object]:
        """Start the uploads that a run needs. Keep the result until it ends."""
        caches = [arrays[i] for i in self._inputs]
        extents = [sized.extents[i] for i in self._inputs]
        last, self._last, self._next = self._last, None, (extents, sized.filled)
        if last == (extents, sized.held) and all(map(is_, caches, map(call, self._arrays))):
            return []
        self._arrays = list(map(weakref.ref, caches))
        return [
            cl.enqueue_copy(self._queue, arena, cache, dst_offset=offset, is_blocking=False)
            for cache, (_, offset, size) in zip(caches, extents)
            if size
        ]

    def confirm(self) -> None:
        """Note that the run has succeeded."""
        self._last = self._next

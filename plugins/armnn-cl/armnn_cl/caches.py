"""Attention's caches, which stay on the device while they are a session's state."""

import weakref
from collections.abc import Sequence

import pyopencl as cl

from armnn_core.backend import Array

from .launch import Region
from .plan import Sized
from .transfers import Transfer


class ResidentCaches:
    """The inputs that kernels append to, as the host does to its own arrays after each run.

    The copy in the arena is current if the last run succeeded, had the same array, and left as many
    positions as this one expects. After a reset, or for another session, the array is another one.
    """

    def __init__(self, queue: cl.CommandQueue, inputs: Sequence[int]) -> None:
        self._queue, self._inputs = queue, inputs
        self._arena: cl.Buffer | None = None
        self._ends: list[tuple[Region, int]] = []
        self._positions: list[tuple[int, int]] = []
        self._held: dict[int, tuple[weakref.ref[Array], int]] = {}

    def aim(self, arena: cl.Buffer | None, sized: Sized) -> None:
        ends = [sized.ends[i] for i in self._inputs]
        if arena is not self._arena or ends != self._ends:
            self._held = {}
        self._arena, self._ends, self._positions = arena, ends, sized.caches

    def refresh(self, arrays: Sequence[Array]) -> list[object]:
        """Start the uploads that a run needs. Keep the result until it ends."""
        held, self._held, pending = self._held, {}, []
        for i, ((_, offset), size), (before, _) in zip(self._inputs, self._ends, self._positions):
            known = held.get(i)
            if size and not (known and known[0]() is arrays[i] and known[1] == before):
                pending.append(Transfer(self._queue, Region(self._arena, offset)).upload(arrays[i]))
        return pending

    def confirm(self, arrays: Sequence[Array]) -> None:
        """Note that a run with these inputs has succeeded."""
        pairs = zip(self._inputs, self._positions)
        self._held = {i: (weakref.ref(arrays[i]), after) for i, (_, after) in pairs}

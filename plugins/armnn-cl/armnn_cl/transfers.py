"""Copies between the caller's arrays and the device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from armnn_core.backend import Array

from .launch import Region

Bytes = NDArray[np.uint8]

# One core fills pinned memory several times more slowly than the bus drains it, so a large
# array goes in pieces, a thread for each, and a piece is sent as soon as it is ready. More threads
# than these lose as much in waking as they gain.
_MOST_PIECES = 4
_LEAST_PIECE_SIZE = 2 << 20
_copiers = ThreadPoolExecutor(_MOST_PIECES - 1, "armnn-cl-copy")


class Transfer:
    """Moves one tensor straight to or from a device that shares the host's memory."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._region = Region(None)

    def resize(self, region: Region, size: int) -> None:
        """The next arrays have ``size`` bytes, more than 0, and their place is ``region``."""
        self._region = region

    def upload(self, array: Array) -> object:
        """Start the copy. Dropping the result waits for it, so keep it until the run ends."""
        return self._send(_bytes(array), 0)

    def download(self, array: Array) -> object:
        """Start the copy, which ``collect`` completes. Keep the result as for ``upload``."""
        memory, offset = self._region
        return cl.enqueue_copy(
            self._queue, _bytes(array), memory, src_offset=offset, is_blocking=False
        )

    def collect(self, array: Array) -> None:
        """Complete a download once the queue has finished."""

    def _send(self, data: Bytes, start: int) -> object:
        memory, offset = self._region
        return cl.enqueue_copy(
            self._queue, memory, data, dst_offset=offset + start, is_blocking=False
        )


class PinnedTransfer(Transfer):
    """Moves one tensor through page-locked memory, which a discrete GPU reads at bus speed."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(queue)
        self._pinned = self._staging = np.empty(0, np.uint8)
        self._pieces: list[slice] = []

    def resize(self, region: Region, size: int) -> None:
        super().resize(region, size)
        if size > self._pinned.size:
            self._pinned = self._pin(max(size, 2 * self._pinned.size))
        self._staging = self._pinned[:size]
        step = max(_LEAST_PIECE_SIZE, -(-size // _MOST_PIECES))
        self._pieces = [slice(at, at + step) for at in range(0, size, step)]

    def upload(self, array: Array) -> object:
        pieces = self._copy(self._staging, _bytes(array))
        return [self._send(self._staging[piece], piece.start) for piece in pieces]

    def download(self, array: Array) -> object:
        return super().download(self._staging)

    def collect(self, array: Array) -> None:
        list(self._copy(_bytes(array), self._staging))

    def _pin(self, size: int) -> Bytes:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        access = cl.map_flags.READ | cl.map_flags.WRITE
        memory = cl.Buffer(self._queue.context, flags, size)
        return cl.enqueue_map_buffer(self._queue, memory, access, 0, (size,), np.uint8)[0]

    def _copy(self, target: Bytes, source: Bytes) -> Iterator[slice]:
        """Yield each piece once it is copied."""

        def copy(piece: slice) -> slice:
            target[piece] = source[piece]
            return piece

        helped = [_copiers.submit(copy, piece) for piece in self._pieces[1:]]
        try:
            yield copy(self._pieces[0])
            for future in helped:
                yield future.result()
        finally:
            if helped:
                wait(helped)


def _bytes(array: Array) -> Bytes:
    return array.reshape(-1).view(np.uint8)

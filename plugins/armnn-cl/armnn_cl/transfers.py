"""Copies between the caller's arrays and the device."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from armnn_core.backend import Array

from .launch import Region

Bytes = NDArray[np.uint8]

# One core fills pinned memory several times more slowly than the bus drains it. So a few threads
# share a large array, and each sends a piece while it copies its next.
_THREADS = 6
_PIECES_PER_THREAD = 2
_LEAST_PIECE_SIZE = 1 << 20
_helpers = ThreadPoolExecutor(_THREADS - 1, "armnn-cl-copy")


class Transfer:
    """Moves one tensor straight to or from a device that shares the host's memory."""

    def __init__(self, queue: cl.CommandQueue, region: Region) -> None:
        self._queue = queue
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

    def __init__(self, queue: cl.CommandQueue, region: Region, size: int) -> None:
        super().__init__(queue, region)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        access = cl.map_flags.READ | cl.map_flags.WRITE
        pinned = cl.Buffer(queue.context, flags, size)
        self._staging: Bytes = cl.enqueue_map_buffer(queue, pinned, access, 0, (size,), np.uint8)[0]
        step = max(_LEAST_PIECE_SIZE, -(-size // (_THREADS * _PIECES_PER_THREAD)))
        pieces = [slice(at, at + step) for at in range(0, size, step)]
        self._shares = [
            pieces[at : at + _PIECES_PER_THREAD] for at in range(0, len(pieces), _PIECES_PER_THREAD)
        ]

    def upload(self, array: Array) -> object:
        source = _bytes(array)

        def send(piece: slice) -> object:
            self._staging[piece] = source[piece]
            return self._send(self._staging[piece], piece.start)

        return self._for_each_piece(send)

    def download(self, array: Array) -> object:
        return super().download(self._staging)

    def collect(self, array: Array) -> None:
        target = _bytes(array)
        self._for_each_piece(lambda piece: np.copyto(target[piece], self._staging[piece]))

    def _for_each_piece(self, work: Callable[[slice], object]) -> object:
        own, *others = self._shares
        if not others:
            return [work(piece) for piece in own]
        helped = [_helpers.submit(list, map(work, share)) for share in others]
        try:
            return [work(piece) for piece in own], [future.result() for future in helped]
        finally:
            wait(helped)


def _bytes(array: Array) -> Bytes:
    return array.reshape(-1).view(np.uint8)

"""Copies between the caller's arrays and the device."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import accumulate
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from armnn_core.backend import Array

from .device import ALIGNMENT, Device
from .faults import driver_call
from .launch import Region

Bytes = NDArray[np.uint8]

# One core fills pinned memory several times more slowly than the bus drains it, so a large
# array goes in pieces, a thread for each, and a piece is sent as soon as it is ready. More threads
# than these lose as much in waking as they gain.
_MOST_PIECES = 4
_LEAST_PIECE_SIZE = 2 << 20
_copiers = ThreadPoolExecutor(_MOST_PIECES - 1, "armnn-cl-copy")


class DeviceTensor:
    """A tensor that stays on the device between workloads, or between runs."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.memory = device.allocate(self.nbytes, "a tensor")
        self._context = device.context

    def __array__(self, *_: object, **__: object) -> Array:
        array = np.empty(self.shape, self.dtype)
        if self.nbytes:
            with driver_call("reading a tensor"):
                cl.enqueue_copy(cl.CommandQueue(self._context), array, self.memory)
        return array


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

    def on_device(self, tensor: DeviceTensor, *, inwards: bool) -> object:
        """Start a copy from or to a tensor that is on the device already."""
        (memory, offset), count = self._region, tensor.nbytes
        if inwards:
            return cl.enqueue_copy(
                self._queue, memory, tensor.memory, byte_count=count, dst_offset=offset
            )
        return cl.enqueue_copy(
            self._queue, tensor.memory, memory, byte_count=count, src_offset=offset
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

    def __init__(self, queue: cl.CommandQueue, region: Region, staging: Bytes) -> None:
        super().__init__(queue, region)
        self._staging, size = staging, staging.size
        step = max(_LEAST_PIECE_SIZE, -(-size // _MOST_PIECES))
        self._pieces = [slice(at, at + step) for at in range(0, size, step)]
        self._shaped: Array = staging
        """The staging memory as the latest array that came back."""

    def upload(self, array: Array) -> object:
        if len(self._pieces) == 1:
            self._staging[:] = _bytes(array)
            return self._send(self._staging, 0)
        pieces = self._copy(self._staging, _bytes(array))
        return [self._send(self._staging[piece], piece.start) for piece in pieces]

    def download(self, array: Array) -> object:
        return super().download(self._staging)

    def collect(self, array: Array) -> None:
        if len(self._pieces) > 1:
            list(self._copy(_bytes(array), self._staging))
            return
        if self._shaped.shape != array.shape or self._shaped.dtype != array.dtype:
            self._shaped = self._staging.view(array.dtype).reshape(array.shape)
        array[...] = self._shaped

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
            wait(helped)


class PinnedMemory:
    """One block of page-locked memory for the uploads or the downloads of a session."""

    def __init__(self, queue: cl.CommandQueue, room_for: Callable[[int, int], int]) -> None:
        self._queue, self._room_for = queue, room_for
        self._block: Bytes = np.empty(0, np.uint8)

    def transfers(self, ends: Sequence[tuple[Region, int]]) -> list[Transfer]:
        """One for each place and number of bytes. They replace the earlier ones."""
        *starts, total = _starts(ends)
        if total > self._block.size:
            self._block = self._pin(self._room_for(total, self._block.size))
        return [
            PinnedTransfer(self._queue, region, self._block[start : start + size])
            for (region, size), start in zip(ends, starts)
        ]

    def first_bytes(self, count: int) -> Bytes:
        """Of the block, in which the latest `transfers` follow one another."""
        return self._block[:count]

    def _pin(self, size: int) -> Bytes:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        access = cl.map_flags.READ | cl.map_flags.WRITE
        memory = cl.Buffer(self._queue.context, flags, size)
        block: Bytes = cl.enqueue_map_buffer(self._queue, memory, access, 0, (size,), np.uint8)[0]
        block.fill(0)  # Its pages are then mapped, which no later call has to wait for.
        return block


class _Transfers:
    """Those of one direction. Each moves the array with some number in a run's list."""

    def __init__(self, queue: cl.CommandQueue, pinned: PinnedMemory | None) -> None:
        self._queue, self._pinned = queue, pinned
        self._aimed: object = None
        self._each: list[tuple[int, Transfer]] = []

    def aim(self, arena: cl.Buffer | None, ends: Mapping[int, tuple[Region, int]]) -> None:
        """Take the place and the bytes of each array."""
        if (arena, ends) != self._aimed:
            self._aimed = None
            self._prepare(
                {i: (Region(x.memory or arena, x.offset), n) for i, (x, n) in ends.items() if n}
            )
            self._aimed = arena, ends

    def _prepare(self, ends: Mapping[int, tuple[Region, int]]) -> None:
        if self._pinned:
            transfers = self._pinned.transfers(list(ends.values()))
        else:
            transfers = [Transfer(self._queue, region) for region, _ in ends.values()]
        self._each = list(zip(ends, transfers))


class Uploads(_Transfers):
    def start(self, arrays: Sequence[Array]) -> list[object]:
        """Keep the result until the run ends."""
        return [
            transfer.on_device(x, inwards=True)
            if isinstance(x := arrays[i], DeviceTensor)
            else transfer.upload(x)
            for i, transfer in self._each
        ]


class Downloads(_Transfers):
    """Arrays that lie side by side come in one transfer, since each costs as much as a launch."""

    _whole: tuple[Region, Bytes] | None = None

    def start(self, arrays: Sequence[Array]) -> list[object]:
        """Keep the result until the run ends."""
        if self._whole and DeviceTensor not in map(type, arrays):
            region, staging = self._whole
            return [Transfer(self._queue, region).download(staging)]
        return [
            transfer.on_device(x, inwards=False)
            if isinstance(x := arrays[i], DeviceTensor)
            else transfer.download(x)
            for i, transfer in self._each
        ]

    def collect(self, arrays: Sequence[Array]) -> None:
        """Complete the downloads once the queue has finished."""
        for i, transfer in self._each:
            if not isinstance(arrays[i], DeviceTensor):
                transfer.collect(arrays[i])

    def _prepare(self, ends: Mapping[int, tuple[Region, int]]) -> None:
        super()._prepare(ends)
        self._whole = None
        if self._pinned and len(ends) > 1:
            (memory, first), _ = next(iter(ends.values()))
            *starts, _ = _starts(ends.values())
            if [x for x, _ in ends.values()] == [Region(memory, first + at) for at in starts]:
                last = list(ends.values())[-1][1]
                self._whole = Region(memory, first), self._pinned.first_bytes(starts[-1] + last)


def _starts(ends: Iterable[tuple[Region, int]]) -> Iterator[int]:
    """Where each would begin if they followed one another, and where the last would end."""
    return accumulate((size + -size % ALIGNMENT for _, size in ends), initial=0)


def _bytes(array: Array) -> Bytes:
    return array.reshape(-1).view(np.uint8)

"""Copies between the caller's arrays and the device."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from armnn_core import RuntimeException
from armnn_core.backend import Array

from .device import ALIGNMENT, Device
from .faults import driver_call
from .plan import Extent
from .reserves import Reserve

Bytes = NDArray[np.uint8]

# One core fills pinned memory several times more slowly than the bus drains it, so a large array
# goes in pieces, a thread for each. More threads lose as much in waking as they gain. They leave
# the sending to the caller's: once another has used the queue, NVIDIA's launches take longer.
_PIECE, _MOST_THREADS = 3 << 20, 4
_helpers = ThreadPoolExecutor(_MOST_THREADS - 1, "armnn-cl-copy")


class DeviceTensor:
    """A tensor that stays on the device between workloads, or between runs."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.memory = device.allocate(self.nbytes, "a tensor")
        self._device = device

    def __array__(self, *_: object, **__: object) -> Array:
        content = self._device.download(self.memory)
        return content[: self.nbytes].view(self.dtype).reshape(self.shape)


@dataclass
class _Span:
    """Arrays that lie side by side on the device. One transfer moves them, through `staging`."""

    memory: int
    offset: int
    staging: Bytes
    parts: list[tuple[int, Array]]
    """Each array's number, and its place in `staging`."""


class _Transfers:
    """Those of one direction, for the arrays that have these `numbers` in a run's list.

    A discrete GPU reads page-locked memory at bus speed, so there they are staged in a block of
    it. Other devices, and one that cannot spare such a block, copy straight from the arrays.
    """

    def __init__(
        self,
        device: Device,
        queue: cl.CommandQueue,
        numbers: Sequence[int],
        *,
        is_staged: bool,
        has_headroom: bool,
    ) -> None:
        self._queue, self._numbers = queue, numbers
        pin = partial(_pinned, device, queue)
        self._staging = Reserve(pin, has_headroom=has_headroom) if is_staged else None
        self._routed_for: object = None
        self._need = 0
        self._on_device: list[int] = []
        self._direct: list[int] = []
        self._spans: list[_Span] = []

    def release(self) -> None:
        self._routed_for, self._spans = None, []
        if self._staging:
            self._staging.release()

    def _route(self, extents: Sequence[Extent], arrays: Sequence[Array]) -> None:
        """Decide how each array goes, unless all is as in the last run."""
        case = extents, [(type(arrays[i]), arrays[i].shape) for i in self._numbers]
        is_new, self._routed_for = case != self._routed_for, None
        if is_new:
            moving = sorted((i for i in self._numbers if extents[i].size), key=extents.__getitem__)
            self._on_device = [i for i in moving if isinstance(arrays[i], DeviceTensor)]
            self._direct = [i for i in moving if not isinstance(arrays[i], DeviceTensor)]
            self._spans, self._need = [], sum(_aligned(extents[i].size) for i in self._direct)
        if self._staging and (self._need or self._staging.block is not None):
            if not self._staging.suits(self._need):
                self._direct += [i for span in self._spans for i, _ in span.parts]
                self._spans = []
                with suppress(RuntimeException):
                    self._staging.replace(self._need)
            if self._direct and self._staging.block is not None:
                self._spans = _spans(self._staging.block, self._direct, extents, arrays)
                self._direct = []
        self._routed_for = case


class Uploads(_Transfers):
    def start(
        self, memories: Sequence[cl.Buffer], extents: Sequence[Extent], arrays: Sequence[Any]
    ) -> list[object]:
        """Dropping the result waits for the copies, so keep it until the run ends."""
        self._route(extents, arrays)
        pending: list[object] = []

        def send(memory: int, offset: int, content: Array) -> None:
            copy = cl.enqueue_copy(
                self._queue, memories[memory], content, dst_offset=offset, is_blocking=False
            )
            pending.append(copy)

        for span in self._spans:
            if span.staging.size >= 2 * _PIECE:
                content = _bytes(arrays[span.parts[0][0]])
                first, *others = _pieces(content.size, _MOST_THREADS + 1)
                send(span.memory, span.offset, content[first])  # A thread of the driver stages it.
                self._queue.flush()
                for piece in _copied(span.staging, content, others):
                    send(span.memory, span.offset + piece.start, span.staging[piece])
                continue
            for i, part in span.parts:
                part[...] = arrays[i]
            send(span.memory, span.offset, span.staging)
        for i in self._direct:
            send(*extents[i][:2], arrays[i])
        for i in self._on_device:
            memory, offset, size = extents[i]
            ends = memories[memory], arrays[i].memory
            cl.enqueue_copy(self._queue, *ends, byte_count=size, dst_offset=offset)
        return pending


class Downloads(_Transfers):
    def start(
        self, memories: Sequence[cl.Buffer], extents: Sequence[Extent], arrays: Sequence[Any]
    ) -> list[object]:
        """Keep the result as for uploads."""
        self._route(extents, arrays)
        for i in self._on_device:
            memory, offset, size = extents[i]
            ends = arrays[i].memory, memories[memory]
            cl.enqueue_copy(self._queue, *ends, byte_count=size, src_offset=offset)
        copies = [(span.staging, span.memory, span.offset) for span in self._spans]
        copies += [(arrays[i], *extents[i][:2]) for i in self._direct]
        return [
            cl.enqueue_copy(self._queue, to, memories[memory], src_offset=offset, is_blocking=False)
            for to, memory, offset in copies
        ]

    def collect(self, arrays: Sequence[Array]) -> None:
        """Complete the downloads once the queue has finished."""
        for span in self._spans:
            if span.staging.size >= 2 * _PIECE:
                pieces = _pieces(span.staging.size, _MOST_THREADS)
                list(_copied(_bytes(arrays[span.parts[0][0]]), span.staging, pieces))
                continue
            for i, part in span.parts:
                arrays[i][...] = part


def _spans(
    block: Bytes, numbers: Sequence[int], extents: Sequence[Extent], arrays: Sequence[Array]
) -> list[_Span]:
    """Each transfer costs as much as a launch, so small neighbours share one."""
    spans: list[_Span] = []
    first = start = 0  # In the block: of the last span, and of the next array.
    for i in numbers:
        memory, offset, size = extents[i]
        joins = spans and (memory, offset) == (spans[-1].memory, spans[-1].offset + start - first)
        if not joins or start + size - first > _PIECE:
            spans.append(_Span(memory, offset, block, []))
            first = start
        spans[-1].staging = block[first : start + size]
        spans[-1].parts.append((i, np.ndarray(arrays[i].shape, arrays[i].dtype, block, start)))
        start += _aligned(size)
    return spans


def _pieces(size: int, most: int) -> list[slice]:
    step = _aligned(-(-size // min(size // _PIECE, most)))
    return [slice(at, at + step) for at in range(0, size, step)]


def _copied(target: Bytes, source: Bytes, pieces: Sequence[slice]) -> Iterator[slice]:
    """Yield each piece once it is copied."""

    def copy(piece: slice) -> slice:
        target[piece] = source[piece]
        return piece

    helped = [_helpers.submit(copy, piece) for piece in pieces[1:]]
    try:
        yield copy(pieces[0])
        for future in helped:
            yield future.result()
    finally:
        wait(helped)


def _pinned(device: Device, queue: cl.CommandQueue, size: int) -> Bytes:
    size = max(size, ALIGNMENT)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
    access = cl.map_flags.READ | cl.map_flags.WRITE
    with driver_call("allocating pinned memory"):
        queue.finish()  # The driver frees an earlier block only once it has unmapped it.
        memory = device.buffer(flags, size, "pinned memory")
        block: Bytes = cl.enqueue_map_buffer(queue, memory, access, 0, (size,), np.uint8)[0]
    block.fill(0)  # Its pages are then mapped, which no later call has to wait for.
    return block


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def _bytes(array: Array) -> Bytes:
    return array.reshape(-1).view(np.uint8)

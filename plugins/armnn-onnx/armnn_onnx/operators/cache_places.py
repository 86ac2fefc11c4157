"""Where each sequence's positions lie in a cache of GroupQueryAttention."""

from typing import NamedTuple

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, settled

from ..call import Call


class Room(NamedTuple):
    """How many positions the past and the present have room for."""

    past: int
    present: int
    window: int | None = None
    """Given if the cache drops its oldest positions. It keeps at least this many."""


class Places(NamedTuple):
    """For each sequence, in int32: in which row its queries start, each is, and they end."""

    starts: Value
    rows: Value
    ends: Value
    dropped: Value | None = None
    """How many positions were dropped before this step, which is the position of row 0."""
    dropping: Value | None = None
    """How many more this step drops."""


def room_for(call: Call, length: int, past: int, count: int, *, is_padded: bool) -> Room:
    """A cache grows by the new positions, unless it was made with room for them.

    A sliding one grows only to its window. ONNX Runtime wants it that large from the start.
    """
    if call.flag("sliding_window_cache"):
        window = call.integer("local_window_size", -1)
        call.require(window > 0, "sliding_window_cache needs a local_window_size")
        size = sizes.maximum(past, window)
        if is_padded or settled(length <= size) is not True:
            return Room(past, size, window)
    grows = settled(sizes.equal(length, past + count)) is True
    return Room(past, past + count if grows else sizes.maximum(length, past))


def places_in(
    call: Call, room: Room, last: Value, counts: Value | None, batch: int, count: int
) -> Places:
    """For `count` queries, of which only `counts` may be real."""
    call.require(sizes.equal(last.size, batch), "seqlens_k must have the batch's size")
    ends = last.reshape(batch).cast(np.int32) + 1
    given = counts.reshape(batch) if counts else call.numbers(count, np.int32)
    starts, steps = (ends - given).maximum(0), call.positions(count).cast(np.int32)
    most, size = (call.numbers(x, np.int32) for x in (room.past, room.present))
    if room.window is None:
        starts = _checked(call, starts, (starts > most) | (ends > size) | (ends < 0))
        return Places(starts, starts.unsqueeze(1) + steps, ends)
    # A full cache drops all but the positions that the next query sees.
    stride = size - (room.window - 1)
    before, after = (((x - size).maximum(0) + stride - 1) / stride * stride for x in (starts, ends))
    starts = _checked(call, starts - before, (starts - before > most) | (ends < 0))
    return Places(starts, starts.unsqueeze(1) + steps, ends - before, before, after - before)


def slid(call: Call, x: Value, axis: int, firsts: Value, size: int) -> Value:
    """`size` items along `axis`, from each sequence's own first. The last one fills what lacks."""
    items = firsts.unsqueeze(1) + call.positions(size).cast(np.int32)
    items = items.minimum(call.numbers(x.shape[axis] - 1, np.int32))
    x = x.broadcast_to((firsts.size, *x.shape[1:]))
    return x.apply(layers.Gather(axis=axis, batch_dims=1), items)


def _checked(call: Call, starts: Value, is_beyond: Value) -> Value:
    return starts + call.zero_unless(is_beyond, "seqlens_k counts positions that the cache lacks")

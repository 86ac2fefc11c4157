"""Operators that copy elements to other places: joining, repeating, padding and shuffling."""

import math
from collections.abc import Sequence
from functools import partial

from armnn_core import layers
from armnn_core.compiler.parsing import (
    Value,
    broadcast_shapes,
    concatenate,
    maximum,
    stack,
    with_size,
)

from ..call import Call, Operand, Rule
from ..element_types import rounded
from .views import diagonal as _diagonal
from .views import move_axes

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def convert(call: Call, x: Value) -> Value:
    declared = call.type_of("x")
    return x if declared and declared.dtype == call.result.dtype else rounded(x, call.result.dtype)


def convert_like(call: Call, x: Value, other: Value) -> Value:
    del other  # The result has its type.
    return convert(call, x)


def cat(call: Call, tensors: Sequence[Value], dim: int = 0) -> Value:
    """A tensor of shape (0,) fits whatever the others' shapes are."""
    parts = [call.operand(x) for x in tensors if x.shape != (0,)] or tensors[:1]
    axis = call.axis(dim, parts[0].rank) if parts[0].shape != (0,) else 0
    return concatenate([x for x in parts if x.shape[axis] != 0] or parts, axis)


def stack_(call: Call, tensors: Sequence[Value], dim: int = 0) -> Value:
    return stack(list(map(call.operand, tensors)), call.axis(dim, tensors[0].rank + 1))


def _with_rank(x: Value, rank: int) -> Value:
    return x.reshape(*[1] * (rank - x.rank), *x.shape)


def repeat(x: Value, repeats: Sequence[int]) -> Value:
    y = _with_rank(x, len(repeats))
    for axis, count in enumerate(repeats, y.rank - len(repeats)):
        y = _repeated(y, axis, count, inner=False)
    return y


def _repeated(x: Value, axis: int, count: int, *, inner: bool) -> Value:
    """`inner` repeats each element in place, and else the whole axis follows itself."""
    if count == 1:
        return x
    spread = x.unsqueeze(new := axis + inner)
    return spread.broadcast_to(with_size(spread.shape, new, count)).flatten(axis, axis + 2)


def repeat_interleave(
    call: Call, x: Value, repeats: Operand, dim: int | None = None, output_size: int | None = None
) -> Value:
    x, axis = (x.flatten(), 0) if dim is None else (x, call.axis(dim, x.rank))
    if not isinstance(repeats, Value):
        return _repeated(x, axis, repeats, inner=True)  # type: ignore[arg-type]
    return x.take(owners(call, repeats.flatten().broadcast_to([x.shape[axis]]), output_size), axis)


def owners(call: Call, repeats: Value, output_size: int | None = None) -> Value:
    """Each index `i`, `repeats[i]` times: the number of runs that have ended at each place."""
    counts = repeats.cast("int64")
    total = call.size(counts.reduce("sum", [0]), "length") if output_size is None else output_size
    ends, ones = counts.apply(layers.CumulativeSum()), call.full(counts.shape, 1, "int64")
    marks = call.full([total + 1], 0, "int64")
    marks = marks.apply(layers.ScatterElements(reduction="sum"), ends, ones)
    return marks.apply(layers.CumulativeSum()).window(0, 0, total)


def flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    axes = call.axes(dims, max(x.rank, 1))
    return x.sliced(*(slice(None, None, -1 if axis in axes else 1) for axis in range(x.rank)))


def roll(call: Call, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    y = x if dims else x.flatten()
    for shift, dim in zip(shifts, dims or [0], strict=True):
        size = y.shape[axis := call.axis(dim, y.rank)]
        if size != 0 and (moved := shift % size) != 0:
            y = concatenate(
                [y.window(axis, size - moved, moved), y.window(axis, 0, size - moved)], axis
            )
    return y.reshape(*x.shape)


def _pad(
    call: Call, x: Value, pad: Sequence[int], mode: str = "constant", value: Operand | None = None
) -> Value:
    """The pairs start at the last axis. A negative amount cuts."""
    fits = len(pad) % 2 == 0 and len(pad) <= 2 * x.rank and mode in _PAD_MODES
    call.require(fits, f"it cannot pad {x.shape} by {pad} in mode {mode}")
    pairs = [*[(0, 0)] * (x.rank - len(pad) // 2), *reversed(list(zip(pad[::2], pad[1::2])))]
    added = tuple((maximum(before, 0), maximum(after, 0)) for before, after in pairs)
    if mode == "circular" and added != tuple(pairs):
        raise call.unsupported("negative amounts of circular padding")
    if mode == "constant":
        y = x.pad(added, None if value in (None, 0) else call.stored(value))
    else:
        y = x.apply(layers.Pad(added, mode=_PAD_MODES[mode]))
    for axis, (before, after) in enumerate(pairs):
        y = y.window(axis, maximum(-before, 0), x.shape[axis] + before + after)
    return y


def _border(call: Call, x: Value, padding: Sequence[int], mode: str) -> Value:
    return _pad(call, x, padding, mode)


def _permuted_last(x: Value, shape: Sequence[int], order: Sequence[int]) -> Value:
    """The last three axes, split into `shape` and put in `order`, after one axis for the others."""
    return x.reshape(math.prod(x.shape[:-3]), *shape).permute(0, *(axis + 1 for axis in order))


def pixel_shuffle(x: Value, upscale_factor: int) -> Value:
    *outer, channels, height, width = x.shape
    n, channels = upscale_factor, channels // upscale_factor**2
    y = _permuted_last(x, (channels, n, n, height, width), (0, 3, 1, 4, 2))
    return y.reshape(*outer, channels, height * n, width * n)


def pixel_unshuffle(x: Value, downscale_factor: int) -> Value:
    *outer, channels, height, width = x.shape
    n, height, width = downscale_factor, height // downscale_factor, width // downscale_factor
    y = _permuted_last(x, (channels, height, n, width, n), (0, 2, 4, 1, 3))
    return y.reshape(*outer, channels * n * n, height, width)


def channel_shuffle(x: Value, groups: int) -> Value:
    grouped = x.reshape(*with_size(x.shape, 1, groups, x.shape[1] // groups))
    return grouped.move_axis(1, 2).flatten(1, 3)


def meshgrid(tensors: Sequence[Value], indexing: str = "ij") -> list[Value]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [tensors[axis].size for axis in axes]
    return [x.along(axis, len(axes)).broadcast_to(shape) for x, axis in zip(tensors, axes)]


def _diagonal_offsets(call: Call, rows: int, columns: int) -> Value:
    return call.positions(columns, 1, 2) - call.positions(rows, 0, 2)


def triangle(call: Call, x: Value, diagonal: int = 0, *, upper: bool) -> Value:
    offsets, limit = _diagonal_offsets(call, *x.shape[-2:]), call.numbers(diagonal)
    return (offsets >= limit if upper else offsets <= limit).select(x, 0)


def diag_embed(call: Call, x: Value, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    size = x.shape[-1] + abs(offset)
    columns = x.pad_axis(-1, max(offset, 0), max(-offset, 0)).unsqueeze(-2)
    matrices = _diagonal_offsets(call, size, size).equals(offset).select(columns, 0)
    return move_axes(call, matrices, [-2, -1], [dim1, dim2])


def difference(
    call: Call,
    x: Value,
    n: int = 1,
    dim: int = -1,
    prepend: Value | None = None,
    append: Value | None = None,
) -> Value:
    y = cat(call, [part for part in (prepend, x, append) if part], dim) if n else x
    for _ in range(n):
        later, earlier = y.part(dim, 1, None), y.part(dim, 0, -1)
        y = later.differs(earlier) if y.dtype == bool else later - earlier
    return y


RULES: dict[str, Rule] = {
    "_to_copy to.device to.dtype to.dtype_layout": convert,
    "broadcast_tensors": lambda tensors: [
        x.broadcast_to(broadcast_shapes(*(y.shape for y in tensors))) for x in tensors
    ],
    "cat concat concatenate": cat,
    "channel_shuffle": channel_shuffle,
    "constant_pad_nd": lambda call, x, pad, value=0: _pad(call, x, pad, value=value),
    "copy": lambda call, x, src: call.stored(src).broadcast_to(x.shape),
    "diag": lambda call, x, diagonal=0: (diag_embed if x.rank == 1 else _diagonal)(
        call, x, diagonal
    ),
    "diag_embed": diag_embed,
    "diff": difference,
    "flip": flip,
    "fliplr": lambda x: x.flip(1),
    "flipud": lambda x: x.flip(0),
    "hstack": lambda call, tensors: cat(
        call, [_with_rank(x, 1) for x in tensors], int(tensors[0].rank > 1)
    ),
    "meshgrid": meshgrid,
    "pad": _pad,
    "pixel_shuffle": pixel_shuffle,
    "pixel_unshuffle": pixel_unshuffle,
    "reflection_pad1d reflection_pad2d reflection_pad3d": partial(_border, mode="reflect"),
    "repeat": repeat,
    "repeat_interleave": repeat_interleave,
    "repeat_interleave.Tensor": owners,
    "replication_pad1d replication_pad2d replication_pad3d": partial(_border, mode="replicate"),
    "roll": roll,
    "stack": stack_,
    "tile": lambda x, dims: repeat(x, dims),
    "tril": partial(triangle, upper=False),
    "triu": partial(triangle, upper=True),
    "type_as to.other": convert_like,
    "vstack": lambda call, tensors: cat(call, [_with_rank(x, 2) for x in tensors]),
}

"""Operators that show a tensor, or parts of it, in another shape or order."""

import itertools
import math
from collections.abc import Sequence

from armnn_core import layers
from armnn_core.compiler.parsing import (
    Value,
    ceil_divide,
    equal,
    maximum,
    minimum,
    select,
    with_size,
)

from ..call import Call, Rule

ORDER_KEEPING = (
    *("_unsafe_view", "alias", "contiguous", "detach", "dropout", "flatten", "reshape", "squeeze"),
    *("to", "unflatten", "unsqueeze", "view"),
)
"""Views that have all elements, in the same order."""


def reshape(call: Call, x: Value, shape: Sequence[int]) -> Value:
    if -1 in shape:
        axis = shape.index(-1)
        others = math.prod(with_size(tuple(shape), axis))
        shape = with_size(tuple(shape), axis, x.size // others if others != 0 else 0)
    call.require(minimum(0, *shape) >= 0, f"{tuple(shape)} is not a shape")
    return x.reshape(*shape)


def flatten(call: Call, x: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    rank = max(x.rank, 1)
    return x.flatten(call.axis(start_dim, rank), call.axis(end_dim, rank) + 1)


def unflatten(call: Call, x: Value, dim: int, sizes: Sequence[int]) -> Value:
    axis = call.axis(dim, x.rank)
    known = math.prod(size for size in sizes if size != -1)
    parts = [x.shape[axis] // known if size == -1 else size for size in sizes]
    return x.reshape(*with_size(x.shape, axis, *parts))


def squeeze(call: Call, x: Value, dim: int | Sequence[int] | None = None) -> Value:
    """An open axis stays even when it has size 1, as tracing has assumed."""
    declared = call.type_of("x")
    assert declared
    dims = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = call.axes(dims, max(x.rank, 1))
    sizes = enumerate(zip(x.shape, declared.shape))
    return x.reshape(*(size for axis, (size, stated) in sizes if stated != 1 or axis not in axes))


def transpose(call: Call, x: Value, dim0: int, dim1: int) -> Value:
    first, second = (call.axis(dim, max(x.rank, 1)) for dim in (dim0, dim1))
    swapped = {first: second, second: first}
    return x.permute(*(swapped.get(axis, axis) for axis in range(x.rank)))


def move_axes(
    call: Call, x: Value, source: int | Sequence[int], destination: int | Sequence[int]
) -> Value:
    lists = ([dims] if isinstance(dims, int) else dims for dims in (destination, source))
    moved = dict(zip(*(call.axes(dims, max(x.rank, 1)) for dims in lists), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    return x.permute(*(moved[axis] if axis in moved else next(others) for axis in range(x.rank)))


def expand(x: Value, size: Sequence[int]) -> Value:
    own = (1,) * (len(size) - x.rank) + x.shape
    return x.broadcast_to(old if new == -1 else new for old, new in zip(own, size))


def from_start(index: int, size: int) -> int:
    return select(index < 0, index + size, index)


def select_(call: Call, x: Value, dim: int, index: int) -> Value:
    axis = call.axis(dim, x.rank)
    return x.at(axis, from_start(index, x.shape[axis]))


def slice_(
    call: Call,
    x: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    call.require(step > 0, "its step must be positive")
    return x.part(call.axis(dim, x.rank), start, end, step)


def narrow(call: Call, x: Value, dim: int, start: int, length: int) -> Value:
    axis = call.axis(dim, x.rank)
    return x.window(axis, from_start(start, x.shape[axis]), length)


def split_with_sizes(x: Value, split_sizes: Sequence[int], dim: int = 0) -> list[Value]:
    return x.apply_many(layers.Splitter(tuple(split_sizes), axis=dim))


def split(call: Call, x: Value, split_size: int | list[int], dim: int = 0) -> list[Value]:
    """Tracing has fixed the number of parts."""
    if isinstance(split_size, list):
        return split_with_sizes(x, split_size, dim)
    whole, size = len(call.node.outputs) - 1, x.shape[call.axis(dim, x.rank)]
    rest = size - whole * split_size
    problem = f"it does not give {whole + 1} parts of {x.shape}"
    call.require((rest <= split_size) & ((rest > 0) | equal(size, 0)), problem)
    return split_with_sizes(x, [split_size] * whole + [rest], dim)


def chunk(call: Call, x: Value, chunks: int, dim: int = 0) -> list[Value]:
    return split(call, x, ceil_divide(x.shape[call.axis(dim, x.rank)], chunks), dim)


def split_into_sections(call: Call, x: Value, sections: int, dim: int = 0) -> list[Value]:
    call.require(equal(sections, len(call.node.outputs)), "it has another number of results")
    each, rest = divmod(x.shape[call.axis(dim, x.rank)], sections)
    return split_with_sizes(x, [each + select(i < rest, 1, 0) for i in range(sections)], dim)


def split_at(call: Call, x: Value, indices: Sequence[int], dim: int = 0) -> list[Value]:
    axis = call.axis(dim, x.rank)
    return [x.part(axis, *ends) for ends in itertools.pairwise([None, *indices, None])]


def unbind(call: Call, x: Value, dim: int = 0) -> list[Value]:
    parts = split_with_sizes(x, [1] * len(call.node.outputs), dim)
    return [part.squeeze(dim) for part in parts]


def diagonal(call: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    matrices = move_axes(call, x, [dim1, dim2], [-2, -1])
    rows, columns = matrices.shape[-2:]
    top, left = max(-offset, 0), max(offset, 0)
    count = maximum(minimum(rows - top, columns - left), 0)
    places = call.positions(count) * call.numbers(columns + 1) + call.numbers(top * columns + left)
    return matrices.flatten(x.rank - 2).take(places, -1)


def unfold(call: Call, x: Value, dimension: int, size: int, step: int) -> Value:
    if not x.rank:
        return x.reshape(1).window(0, 0, size)
    axis = call.axis(dimension, x.rank)
    call.require((size <= x.shape[axis]) & (step > 0), f"no window of {size} fits {x.shape}")
    starts = call.positions((x.shape[axis] - size) // step + 1, 0, 2) * call.numbers(step)
    return x.take(starts + call.positions(size), axis).move_axis(axis + 1, -1)


def as_strided(
    call: Call,
    x: Value,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Value:
    declared = call.type_of("x")
    assert declared
    if (order := declared.layout.dense_order()) is None or declared.layout.offset:
        raise call.unsupported("strided views of a part of a tensor")
    memory = x.permute(*order).flatten()
    places = call.numbers(first := storage_offset or 0)
    for axis, (count, step) in enumerate(zip(size, stride, strict=True)):
        places = places + call.positions(count, axis, len(size)) * call.numbers(step)
    last = first + sum((count - 1) * step for count, step in zip(size, stride))
    if 0 not in size and not last < x.size:
        raise call.unsupported("strided views beyond the end of a tensor")
    return memory.take(places, 0)


def _unchanged(x: Value) -> Value:
    return x


_VIEWS: dict[str, Rule] = {
    "alias detach lift_fresh": _unchanged,
    "as_strided": as_strided,
    "diagonal": diagonal,
    "expand": expand,
    "narrow": narrow,
    "permute": lambda call, x, dims: x.permute(*call.axes(dims, x.rank)),
    "select": select_,
    "slice": slice_,
    "split": split,
    "split_with_sizes": split_with_sizes,
    "squeeze": squeeze,
    "t": lambda x: x.permute(*reversed(range(x.rank))),
    "transpose": transpose,
    "unbind": unbind,
    "unfold": unfold,
    "unsqueeze": lambda call, x, dim: x.unsqueeze(call.axis(dim, x.rank + 1)),
    "view": lambda call, x, size: reshape(call, x, size),
}
RULES: dict[str, Rule] = {
    **_VIEWS,
    **{f"{name}_copy": rule for names, rule in _VIEWS.items() for name in names.split()},
    "_unsafe_view": _VIEWS["view"],
    "atleast_1d.default": lambda x: x if x.rank else x.reshape(1),
    "atleast_2d.default": lambda x: x.reshape(*[1] * (2 - x.rank), *x.shape),
    "broadcast_to": expand,
    "chunk unsafe_chunk": chunk,
    "clone conj contiguous positive real resolve_conj resolve_neg": _unchanged,
    "expand_as": lambda x, other: x.broadcast_to(other.shape),
    "flatten": flatten,
    "mT adjoint": lambda call, x: transpose(call, x, -2, -1),
    "movedim moveaxis": move_axes,
    "numpy_T matrix_H": _VIEWS["t"],
    "ravel": lambda x: x.flatten(),
    "reshape": reshape,
    "reshape_as view_as": lambda x, other: x.reshape(*other.shape),
    "swapaxes": lambda call, x, axis0, axis1: transpose(call, x, axis0, axis1),
    "swapdims": transpose,
    "tensor_split.indices": split_at,
    "tensor_split.sections": split_into_sections,
    "unflatten": unflatten,
    "unsafe_split": split,
}

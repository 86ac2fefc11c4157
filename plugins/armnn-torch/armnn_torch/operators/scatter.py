"""Operators that give a copy of a tensor with some elements replaced."""

from collections.abc import Sequence

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, broadcast_shapes, concatenate, equal, with_size

from ..call import Call, Operand, Rule
from ..graph import inverse_order
from .arithmetic import as_number
from .indexing import Indexing, not_negative
from .views import diagonal, from_start

_REDUCTIONS = {
    None: "none",
    "add": "sum",
    "sum": "sum",
    "mean": "sum",
    "multiply": "product",
    "prod": "product",
    "amax": "max",
    "amin": "min",
}


def scatter(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    src: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    call.require(reduce in _REDUCTIONS, f"{reduce} is not a reduction")
    axis, reduction = call.axis(dim, x.rank), _REDUCTIONS[reduce]
    if index.size == 0:
        return x
    places, updates, y = (
        not_negative(call, index, x.shape[axis]),
        as_number(call, src),
        as_number(call, x),
    )
    for other, size in enumerate(index.shape if updates.rank else ()):
        updates = updates.window(other, 0, size)

    def placed(base: Value, values: Value, how: str) -> Value:
        descriptor = layers.ScatterElements(axis=axis, reduction=how)
        return base.apply(descriptor, places, values.broadcast_to(index.shape))

    if not include_self:  # Any one of the updates is neutral to their maximum and minimum.
        neutral = {"sum": y.like(0), "product": y.like(1)}.get(reduction, updates)
        y = placed(y, neutral, "none")
    y = placed(y, updates, reduction)
    if reduce != "mean":
        return y
    counts = placed(call.full(x.shape, include_self, y.dtype), y.like(1), "sum").maximum(1)
    return y / counts if y.dtype.kind == "f" else y.apply(layers.FloorDivision(), counts)


def _put_slices(x: Value, axis: int, index: Value, updates: Value, reduction: str) -> Value:
    shape = with_size(x.shape, axis, index.size)
    places = index.along(axis, x.rank).broadcast_to(shape)
    descriptor = layers.ScatterElements(axis=axis, reduction=reduction)
    return x.apply(descriptor, places, updates.broadcast_to(shape))


def index_add(
    call: Call, x: Value, dim: int, index: Value, source: Value, alpha: Operand = 1
) -> Value:
    axis, updates = call.axis(dim, x.rank), as_number(call, source)
    updates = updates if alpha == 1 else updates * as_number(call, alpha)
    places = not_negative(call, index, x.shape[axis])
    return _put_slices(as_number(call, x), axis, places, updates, "sum")


def index_copy(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    axis = call.axis(dim, x.rank)
    return _put_slices(x, axis, not_negative(call, index, x.shape[axis]), source, "none")


def index_fill(call: Call, x: Value, dim: int, index: Value, value: Operand) -> Value:
    return _put_slices(x, call.axis(dim, x.rank), index, call.stored(value), "none")


def index_put(
    call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    y, updates = (as_number(call, v) if accumulate else call.operand(v) for v in (x, values))
    *before, mask = indices
    if mask and mask.dtype == bool and updates.size == 1 and not any(before):
        # `x[mask] = 0` needs no list of places, whose length would depend on data.
        covered = x.shape[len(before) : len(before) + mask.rank]
        call.require_shape(mask.shape, covered, f"the mask {mask.shape} does not fit {x.shape}")
        chosen = mask.reshape(*mask.shape, *[1] * (x.rank - len(before) - mask.rank))
        return chosen.select(y + updates.reshape() if accumulate else updates.reshape(), y)
    found = Indexing.of(call, x, indices)
    y, order = y.permute(*found.order), found.result_order()
    shape = (*found.shape, *y.shape[len(found.axes) :])
    updates = updates.reshape(*updates.shape[max(updates.rank - len(shape), 0) :])
    updates = updates.broadcast_to(shape[axis] for axis in order).permute(*inverse_order(order))
    descriptor = layers.ScatterNd(reduction="sum" if accumulate else "none")
    return y.apply(descriptor, found.coordinates(), updates).permute(*inverse_order(found.order))


def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    """The n-th place of the mask takes element n of the source, behind which a 0 is put first."""
    shape = broadcast_shapes(x.shape, mask.shape)
    ranks = mask.broadcast_to(shape).flatten().cast(np.int64).apply(layers.CumulativeSum())
    picked = call.operand(source).flatten().pad_axis(0, 1, 0).take(ranks, 0)
    return mask.select(picked.reshape(*shape), x)


def _spliced(x: Value, axis: int, first: int, src: Value) -> Value:
    stop = first + src.shape[axis]
    parts = x.window(axis, 0, first), src, x.window(axis, stop, x.shape[axis] - stop)
    return concatenate([part for part in parts if part.shape[axis] != 0] or [x], axis)


def slice_scatter(
    call: Call,
    x: Value,
    src: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    axis = call.axis(dim, x.rank)
    run = layers.StridedSlice.of([x.shape[axis]], slice(start, end, step))  # type: ignore[arg-type]
    (first,), (count,) = run.begin, run.shape
    call.require(src.rank == x.rank and equal(src.shape[axis], count), f"{src.shape} does not fit")
    if step == 1:
        return _spliced(x, axis, first, src.cast(x.dtype))
    places = call.positions(count) * call.numbers(step) + call.numbers(first)
    return _put_slices(x, axis, places, src.cast(x.dtype), "none")


def select_scatter(call: Call, x: Value, src: Value, dim: int, index: int) -> Value:
    axis = call.axis(dim, x.rank)
    return _spliced(x, axis, from_start(index, x.shape[axis]), src.cast(x.dtype).unsqueeze(axis))


def diagonal_scatter(
    call: Call, x: Value, src: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    places = diagonal(call, call.positions(x.size).reshape(*x.shape), offset, dim1, dim2)
    flat = x.flatten().apply(layers.ScatterElements(), places.flatten(), src.flatten())
    return flat.reshape(*x.shape)


RULES: dict[str, Rule] = {
    "_unsafe_index_put index_put": index_put,
    "diagonal_scatter": diagonal_scatter,
    "index_add": index_add,
    "index_copy": index_copy,
    "index_fill": index_fill,
    "masked_scatter": masked_scatter,
    "scatter scatter_reduce": scatter,
    "scatter.value scatter.value_reduce": lambda call, x, dim, index, value, reduce=None: scatter(
        call, x, dim, index, value, reduce
    ),
    "scatter_add": lambda call, x, dim, index, src: scatter(call, x, dim, index, src, "sum"),
    "select_scatter": select_scatter,
    "slice_scatter": slice_scatter,
}

"""Operators that make a tensor from shapes and a few numbers."""

import math

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import (
    Shape,
    Value,
    broadcast_shapes,
    ceil_divide,
    is_open,
    minimum,
    resolve_axis,
)
from armnn_core.formulas.indices import accumulated

from ..conversions import relabel
from ..node import LOWEST, Node, Rule, require, require_shape


def _numbers(node: Node, values: int | Shape) -> Value:
    if is_open(*np.array(values, object).flat) and node.result.dtype in ("int32", "int64"):
        return node.numbers(values, node.result.dtype)
    return node.numbers(values, np.int64).cast(node.result.dtype)


def zeros(like: Value, shape: Shape) -> Value:
    """Stored zeros, with the type of `like`."""
    return relabel(like.like(0), like.info.quantization).broadcast_to(shape)


def broadcast_args(node: Node) -> Value:
    return _numbers(node, broadcast_shapes(node.sizes(0, "shape"), node.sizes(1, "shape")))


def fill(node: Node) -> Value:
    return node.input(1).reshape().broadcast_to(node.sizes(0, "shape"))


def range_of(node: Node) -> Value:
    start, _, step = operands = [node.input(position) for position in range(3)]
    require(
        start.dtype.kind in "fi" and all((x.size, x.dtype) == (1, start.dtype) for x in operands),
        "it takes three numbers of one type",
    )
    if step.data is None or (start.dtype.kind == "f" and not all(x.is_constant for x in operands)):
        return _computed_range(node, *(x.reshape() for x in operands))
    require(stride := step.data.item(), "the step must not be 0")
    if start.dtype.kind == "f":
        first, stop = (node.values(i, "range").ravel()[0] for i in (0, 1))
        with np.errstate(all="ignore"):
            steps = float((stop - first) / stride)
        require(math.isfinite(steps), f"it cannot count from {first} to {stop} by {stride}")
        count = math.ceil(steps)
    else:
        first, stop = (node.sizes(i, "range", 1, LOWEST)[0] for i in (0, 1))
        count = ceil_divide(stop - first if stride > 0 else first - stop, abs(stride))
    require(count >= 0, f"steps of {stride} lead away from {stop}")
    return node.table(
        accumulated, first, stride, count, start.dtype, shape=(count,), dtype=start.dtype
    )


def _computed_range(node: Node, start: Value, limit: Value, step: Value) -> Value:
    """A step of 0 gives a length of -1, which fails the run."""
    behind = start - limit
    is_float = start.dtype.kind == "f"
    behind = (behind / step).floor() if is_float else behind.apply(layers.FloorDivision(), step)
    count = step.equals(0).select(-1, -behind)
    (length,) = node.sizes_in(count.cast(np.int64).tensor, "length")
    return start + node.arange(length, start.dtype) * step


def one_hot(node: Node) -> Value:
    indices, depth = node.input(), node.sizes(1, "depth", 1)[0]
    axis = resolve_axis(node.options.axis, indices.rank + 1)
    node.check_size((*indices.shape[:axis], depth, *indices.shape[axis:]), node.result.dtype)
    classes = node.arange(depth, indices.dtype).along(axis, indices.rank + 1)
    is_hot = indices.unsqueeze(axis).equals(classes)
    return is_hot.select(node.input(2).reshape(), node.input(3).reshape())


def _with_diagonal(node: Node, matrices: Value, diagonals: Value) -> Value:
    require(matrices.rank >= 2, f"it takes matrices, not shape {matrices.shape}")
    *batch, rows, columns = matrices.shape
    require_shape(
        diagonals.shape,
        (*batch, minimum(rows, columns)),
        f"diagonals {diagonals.shape} do not fit matrices {matrices.shape}",
    )
    on_diagonal = node.arange(rows).unsqueeze(1).equals(node.arange(columns))
    lines = diagonals.pad_axis(-1, 0, rows - diagonals.shape[-1]).reshape(*batch, rows, 1)
    return on_diagonal.select(lines, matrices)


def matrix_diag(node: Node) -> Value:
    x = node.input()
    return _with_diagonal(node, zeros(x, x.shape + x.shape[-1:]), x)


RULES: dict[str, Rule] = {
    "BROADCAST_ARGS": broadcast_args,
    "FILL": fill,
    "MATRIX_DIAG": matrix_diag,
    "MATRIX_SET_DIAG": lambda node: _with_diagonal(node, node.input(0), node.input(1)),
    "ONE_HOT": one_hot,
    "RANGE": range_of,
    "RANK": lambda node: _numbers(node, node.input().rank),
    "SHAPE": lambda node: _numbers(node, node.input().shape),
    "ZEROS_LIKE": lambda node: zeros(node.input(), node.input().shape),
}

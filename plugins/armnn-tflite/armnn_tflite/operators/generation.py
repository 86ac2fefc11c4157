"""Operators that make a tensor from shapes and a few numbers."""

import math

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.compiler.parsing import (
    Array,
    DType,
    Shape,
    broadcast_shapes,
    ceil_divide,
    is_open,
    minimum,
    resolve_axis,
)

from ..node import LOWEST, Node, Rule, require, require_shape


def _numbers(node: Node, values: int | Shape) -> Tensor:
    if is_open(*np.array(values, object).flat) and node.result.dtype in ("int32", "int64"):
        return node.network.sizes(values, node.result.dtype, node.name)
    return node.cast(node.network.sizes(values, np.int64, node.name), node.result.dtype)


def zeros(node: Node, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Stored zeros, with the type of `like`."""
    return node.broadcast(node.constant(np.zeros((), like.dtype), like.quantization), shape)


def broadcast_args(node: Node) -> Tensor:
    return _numbers(node, broadcast_shapes(node.sizes(0, "shape"), node.sizes(1, "shape")))


def fill(node: Node) -> Tensor:
    return node.broadcast(node.reshape(node.input(1), ()), node.sizes(0, "shape"))


def range_of(node: Node) -> Tensor:
    start, _, step = operands = [node.input(position) for position in range(3)]
    require(
        start.dtype.kind in "fi"
        and all((x.info.size, x.dtype) == (1, start.dtype) for x in operands),
        "it takes three numbers of one type",
    )
    if step.data is None or (start.dtype.kind == "f" and not all(x.is_constant for x in operands)):
        return _computed_range(node, *(node.reshape(x, ()) for x in operands))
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
        _counted, first, stride, count, start.dtype, shape=(count,), dtype=start.dtype
    )


def _counted(first: float, step: float, count: int, dtype: DType) -> Array:
    terms = np.full(count, step, dtype)
    terms[:1] = first
    return np.cumsum(terms, dtype=dtype)  # TFLite, too, rounds after every step.


def _computed_range(node: Node, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    """A step of 0 gives a length of -1, which fails the run."""
    add = node.add
    gap = add(layers.Subtraction(), start, limit)
    if start.dtype.kind == "f":
        behind = add(layers.Floor(), add(layers.Division(), gap, step))
    else:
        behind = add(layers.FloorDivision(), gap, step)
    count = add(layers.Select(), add(layers.Equal(), step, 0), -1, add(layers.Negate(), behind))
    (length,) = node.sizes_in(node.cast(count, np.int64), "length")
    offsets = add(layers.Multiplication(), node.arange(length, start.dtype), step)
    return add(layers.Addition(), start, offsets)


def one_hot(node: Node) -> Tensor:
    indices, depth = node.input(), node.sizes(1, "depth", 1)[0]
    axis = resolve_axis(node.options.axis, indices.info.rank + 1)
    before, after = indices.shape[:axis], indices.shape[axis:]
    node.check_size((*before, depth, *after), node.result.dtype)
    classes = node.reshape(node.arange(depth, indices.dtype), (depth, *[1] * len(after)))
    is_hot = node.add(layers.Equal(), node.reshape(indices, (*before, 1, *after)), classes)
    on, off = (node.reshape(node.input(position), ()) for position in (2, 3))
    return node.add(layers.Select(), is_hot, on, off)


def _with_diagonal(node: Node, matrices: Tensor, diagonals: Tensor) -> Tensor:
    require(matrices.info.rank >= 2, f"it takes matrices, not shape {matrices.shape}")
    *batch, rows, columns = matrices.shape
    require_shape(
        diagonals.shape,
        (*batch, minimum(rows, columns)),
        f"diagonals {diagonals.shape} do not fit matrices {matrices.shape}",
    )
    row_numbers = node.reshape(node.arange(rows), (rows, 1))
    on_diagonal = node.add(layers.Equal(), row_numbers, node.arange(columns))
    if (missing := rows - diagonals.shape[-1]) != 0:
        diagonals = node.add(layers.Pad(((0, 0),) * len(batch) + ((0, missing),)), diagonals)
    lines = node.reshape(diagonals, (*batch, rows, 1))
    return node.add(layers.Select(), on_diagonal, lines, matrices)


def matrix_diag(node: Node) -> Tensor:
    x = node.input()
    return _with_diagonal(node, zeros(node, x, x.shape + x.shape[-1:]), x)


RULES: dict[str, Rule] = {
    "BROADCAST_ARGS": broadcast_args,
    "FILL": fill,
    "MATRIX_DIAG": matrix_diag,
    "MATRIX_SET_DIAG": lambda node: _with_diagonal(node, node.input(0), node.input(1)),
    "ONE_HOT": one_hot,
    "RANGE": range_of,
    "RANK": lambda node: _numbers(node, node.input().info.rank),
    "SHAPE": lambda node: _numbers(node, node.input().shape),
    "ZEROS_LIKE": lambda node: zeros(node, node.input(), node.input().shape),
}

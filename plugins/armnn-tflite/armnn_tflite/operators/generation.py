"""Operators that make a tensor from shapes and a few numbers."""

import math

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.parsing import broadcast_shapes, resolve_axis

from ..node import Node, Rule, require


def _numbers(node: Node, values: object) -> Tensor:
    return node.cast(node.constant(np.array(values, np.int64)), node.result.dtype)


def zeros(node: Node, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Stored zeros, with the type of `like`."""
    return node.broadcast(node.constant(np.zeros((), like.dtype), like.quantization), shape)


def broadcast_args(node: Node) -> Tensor:
    return _numbers(node, broadcast_shapes(node.integers(0, "shape"), node.integers(1, "shape")))


def fill(node: Node) -> Tensor:
    return node.broadcast(node.reshape(node.input(1), ()), node.integers(0, "shape"))


def range_of(node: Node) -> Tensor:
    dtype = node.input().dtype
    operands = [node.values(i, what) for i, what in enumerate(("start", "limit", "step"))]
    require(
        dtype.kind in "fi" and all((x.size, x.dtype) == (1, dtype) for x in operands),
        "it takes three numbers of one type",
    )
    start, limit, step = (x.ravel()[0] for x in operands)
    require(step != 0, "the step must not be 0")
    if dtype.kind == "f":
        with np.errstate(all="ignore"):
            steps = float((limit - start) / step)
        require(math.isfinite(steps), f"it cannot count from {start} to {limit} by {step}")
        count = math.ceil(steps)
    else:
        count = -((int(start) - int(limit)) // int(step))
    require(count >= 0, f"steps of {step} lead away from {limit}")
    node.check_size((count,), dtype)
    terms = np.full(count, step)
    terms[:1] = start
    return node.constant(np.cumsum(terms, dtype=dtype))  # TFLite, too, rounds after every step.


def one_hot(node: Node) -> Tensor:
    indices, depth = node.input(), node.integer(1, "depth")
    axis = resolve_axis(node.options.axis, indices.info.rank + 1)
    before, after = indices.shape[:axis], indices.shape[axis:]
    node.check_size((*before, depth, *after), node.result.dtype)
    classes = node.arange(depth, indices.dtype).reshape(depth, *[1] * len(after))
    is_hot = node.add(layers.Equal(), node.reshape(indices, (*before, 1, *after)), classes)
    on, off = (node.reshape(node.input(position), ()) for position in (2, 3))
    return node.add(layers.Select(), is_hot, on, off)


def _with_diagonal(node: Node, matrices: Tensor, diagonals: Tensor) -> Tensor:
    require(matrices.info.rank >= 2, f"it takes matrices, not shape {matrices.shape}")
    *batch, rows, columns = matrices.shape
    require(
        diagonals.shape == (*batch, min(rows, columns)),
        f"diagonals {diagonals.shape} do not fit matrices {matrices.shape}",
    )
    on_diagonal = node.add(layers.Equal(), node.arange(rows)[:, None], node.arange(columns))
    lines = node.reshape(diagonals, (*batch, rows, 1) if rows <= columns else (*batch, 1, columns))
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

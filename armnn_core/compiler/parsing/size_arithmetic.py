"""Layers applied to arrays of sizes, so that an exporter's shape arithmetic becomes expressions.

Such an array has the dtype `object`. A bool is 0 or 1.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...graph.expressions import indicator
from ...graph.sizes import bounds, equal, is_open, maximum, minimum, select
from ...graph.subgraph import Layer
from ...graph.tensor import Array
from .float_arithmetic import apply_to_floats, is_ordinary

MAX_ELEMENTS = 64

# These move elements without looking at them, so CpuRef's functions serve.
_MOVING = frozenset(
    ["BroadcastTo", "Gather", "Merger", "Permute", "Reshape", "Splitter", "StridedSlice"]
)


def _absolute(x: int) -> int:
    return maximum(x, -x)


def _truncated_quotient(a: int, b: int) -> int:
    quotient = _absolute(a) // _absolute(b) if b != 0 else 0
    return select(a * b >= 0, quotient, -quotient)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Addition": operator.add,
    "Subtraction": operator.sub,
    "Multiplication": operator.mul,
    "Division": _truncated_quotient,
    "FloorDivision": lambda a, b: a // b if b != 0 else 0,
    "FloorModulo": lambda a, b: select(equal(b, 0), 0, a % b if b != 0 else 0),
    "Remainder": lambda a, b: select(equal(b, 0), 0, a - _truncated_quotient(a, b) * b),
    "Maximum": maximum,
    "Minimum": minimum,
    "Negate": operator.neg,
    "Abs": _absolute,
    "Equal": lambda a, b: indicator(equal(a, b)),
    "NotEqual": lambda a, b: 1 - indicator(equal(a, b)),
    "Less": lambda a, b: indicator(a < b),
    "LessEqual": lambda a, b: indicator(a <= b),
    "Greater": lambda a, b: indicator(a > b),
    "GreaterEqual": lambda a, b: indicator(a >= b),
    "Select": lambda condition, a, b: select(condition > 0, a, b),
    "Cast": lambda x: x,
}
_LOGICAL: dict[str, Callable[..., Any]] = {"And": minimum, "Or": maximum, "Not": lambda x: 1 - x}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": operator.add,
    "product": operator.mul,
    "max": maximum,
    "min": minimum,
}


def apply_to_sizes(
    layer: Layer, arrays: Sequence[Array], move: Callable[..., Sequence[Array]]
) -> Sequence[Array] | None:
    """The layer's outputs, or None if a backend must compute them. `move` is CpuRef's function."""
    tensors = layer.inputs + layer.outputs
    if any(x.dtype.kind not in "fiub" or x.quantization for x in tensors):
        return None
    if not all(map(is_ordinary, arrays)):
        return None
    if layer.type in _MOVING:
        return _moved(layer, arrays, move)
    operands = [as_sizes(array) for array in arrays]
    if any(x.dtype.kind == "f" for x in tensors):
        return None if (floats := apply_to_floats(layer, operands)) is None else [floats]
    if layer.type == "Reduce" and operands[0].size:
        result = _reduced(layer, operands[0])
    elif function := _function_of(layer):
        result = np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)
    else:
        return None
    return [result] if all(_fits(x, layer.output.dtype) for x in result.flat) else None


def as_sizes(array: Array) -> Array:
    """With Python's integers as its elements."""
    return (array.astype(np.uint8) if array.dtype == bool else array).astype(object)


def _moved(
    layer: Layer, arrays: Sequence[Array], move: Callable[..., Sequence[Array]]
) -> Sequence[Array] | None:
    """CpuRef moves the numbers of the elements."""
    moved = arrays[:1] if layer.type == "Gather" else arrays
    if any(is_open(*array.flat) for array in arrays[len(moved) :]):
        return None
    elements = np.concatenate([as_sizes(array).ravel() for array in moved])
    ends = np.cumsum([array.size for array in moved])
    numbers = [np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(moved, ends)]
    results = move(layer, *numbers, *arrays[len(moved) :])
    return [elements[x.astype(np.intp).ravel()].reshape(x.shape) for x in results]


def _reduced(layer: Layer, x: Array) -> Array:
    axes = layer.descriptor.axes
    count = math.prod(x.shape[axis] for axis in axes)
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, count)
    results = [functools.reduce(_REDUCTIONS[layer.descriptor.function], row) for row in rows]
    return np.array(results, object).reshape(layer.output.shape)


def _function_of(layer: Layer) -> Callable[..., Any] | None:
    if layer.output.dtype == bool:
        if layer.type == "Cast":
            return lambda x: 1 - indicator(equal(x, 0))
        if layer.type in _LOGICAL:
            return _LOGICAL[layer.type]
    return _ELEMENTWISE.get(layer.type)


def _fits(size: int, dtype: np.dtype[Any]) -> bool:
    """Whether the tensor's integers hold it without wrapping, which for open sizes is a guard."""
    if dtype.kind == "b":
        return True
    limits = np.iinfo(dtype)
    if is_open(size) and getattr(size, "sample", None) is None:
        # No tensor is large enough for a size that depends on data to wrap in 32 bits.
        return dtype.itemsize >= 4 and (dtype.kind == "i" or bounds(size)[0] >= 0)
    return bool((size >= limits.min) & (size <= limits.max))

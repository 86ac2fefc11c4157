"""Operators whose values come from attributes and shapes."""

import math

import numpy as np

from ..call import Call, Rule
from ..values import Value


def constant(call: Call) -> Value:
    for name in "value", "sparse_value":
        if call.has(name):
            return call.emitter.constant(call.attribute(name, np.ndarray))
    for kind, dtype in (int, np.int64), (float, np.float32):
        if call.has(name := f"value_{kind.__name__}"):
            return call.constant(call.attribute(name, kind), dtype)
        if call.has(f"{name}s"):
            return call.constant(call.items(f"{name}s", kind), dtype)
    raise call.error("it has no numeric value, and strings are not supported")


def constant_of_shape(call: Call, shape: Value) -> Value:
    value = call.attribute("value", np.ndarray, np.zeros(1, np.float32))
    sizes = call.integers("shape", shape)
    call.require_size(sizes, value.dtype)
    return call.constant(value).reshape().broadcast_to(sizes)


def shape_of(call: Call, x: Value) -> Value:
    return call.constant(x.shape[call.integer("start", 0) : call.integer("end", x.rank)], np.int64)


def range_(call: Call, start: Value, limit: Value, delta: Value) -> Value:
    first, stop, step = (call.known_scalar(x, "range") for x in (start, limit, delta))
    steps = (stop - first) / step if step else math.nan
    call.require(math.isfinite(steps), f"it cannot count from {first} to {stop} by {step}")
    is_float = start.dtype.kind == "f"
    count = max(math.ceil(steps) if is_float else -((first - stop) // step), 0)
    call.require_size([count])
    return call.constant(first + np.arange(count) * step, start.dtype)


def eye_like(call: Call, x: Value) -> Value:
    call.require_rank(x, 2, 2)
    offsets = call.positions(x.shape[1], 1, 2) - call.positions(x.shape[0], 0, 2)
    return offsets.equals(call.integer("k", 0)).cast(call.dtype("dtype", x.dtype))


def non_zero(call: Call, x: Value) -> Value:
    """Older exporters count with it, over constants."""
    if (data := x.data) is None:
        raise call.error("its output's shape depends on data, which is not supported")
    call.require_size((x.rank, int(np.count_nonzero(data))))
    return call.constant(np.argwhere(data).T, np.int64)


RULES: dict[str, Rule] = {
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "EyeLike": eye_like,
    "NonZero": non_zero,
    "Range": range_,
    "Shape": shape_of,
    "Size": lambda call, x: call.constant(x.size, np.int64),
}

"""Operators whose values come from attributes and shapes."""

import math
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import STRING, Value
from armnn_core.formulas.indices import evenly_spaced

from ..call import Call, Rule
from ..narrowed import Narrowed


def constant(call: Call) -> Value:
    for name in "value", "sparse_value":
        if call.has(name):
            return call.tensor(name)
    kind: type[Any]
    for kind, dtype in (int, np.int64), (float, np.float32), (str, STRING):
        if call.has(name := "value_string" if kind is str else f"value_{kind.__name__}"):
            return call.constant(call.attribute(name, kind), dtype)
        if call.has(f"{name}s"):
            return call.constant(call.items(f"{name}s", kind), dtype)
    raise call.error("it has no value")


def constant_of_shape(call: Call, shape: Value) -> Value:
    value = call.tensor("value", np.zeros(1, np.float32))
    wanted = call.sizes_in("shape", shape)
    call.require_size(wanted, value.dtype)
    filled = value.reshape().broadcast_to(wanted)
    return Narrowed(filled, value.kind) if isinstance(value, Narrowed) else filled


def shape_of(call: Call, x: Value) -> Value:
    return call.numbers(x.shape[call.integer("start", 0) : call.integer("end", x.rank)])


def range_(call: Call, start: Value, limit: Value, delta: Value) -> Value:
    call.ignore("stash_type")  # No count is made in fewer bits than float32 has.
    operands = start, limit, delta
    for x in operands:
        call.require(x.size == 1 and x.dtype == start.dtype, f"it cannot count with {x.info}")
    count = sizes.maximum(_steps(call, *(x.reshape() for x in operands)), 0)
    first, step = (call.emitter.network.known_sizes(x.tensor) for x in (start, delta))
    if first is not None and step is not None:
        if start.dtype.kind == "i" and delta.scalar == 1:  # The core knows these as positions.
            bounds = first.item(), first.item() + count
            return call.table(np.arange, *bounds, shape=[count], dtype=start.dtype)
        return call.table(
            evenly_spaced, first.item(), step.item(), count, shape=[count], dtype=start.dtype
        )
    base, stride = (
        x.reshape().widened() if x.dtype.kind == "f" else x.reshape() for x in (start, delta)
    )
    return (call.positions(count).cast(base.dtype) * stride + base).cast(start.dtype)


def _steps(call: Call, start: Value, limit: Value, delta: Value) -> int:
    """How many steps reach the limit. It is negative if they lead away."""
    first, stop, step = start.scalar, limit.scalar, delta.scalar
    if first is not None and stop is not None and step is not None:
        steps = (stop - first) / step if step else math.nan
        call.require(math.isfinite(steps), f"it cannot count from {first} to {stop} by {step}")
        return math.ceil(steps) if start.dtype.kind == "f" else -int((first - stop) // step)
    if step is None or not step:
        moves = call.size_in("step", delta.differs(0).cast(np.int32), most=1)
        call.require(moves > 0, "its step must not be 0")
    if start.dtype.kind == "f":
        span = limit if first == 0 else limit.widened() - start.widened()
        exact = span if step == 1 else span.cast(np.float64) / delta.cast(np.float64)
        count = exact.apply(layers.Ceil()).cast(np.int64)
    elif step == 1:
        count = limit if first == 0 else limit.cast(np.int64) - start.cast(np.int64)
    else:
        span = start.cast(np.int64) - limit.cast(np.int64)
        count = -span.apply(layers.FloorDivision(), delta.cast(np.int64))
    return call.size_in("length", count, least=-(2**63))


def eye_like(call: Call, x: Value) -> Value:
    call.require_rank(x, 2, 2)
    offsets = call.positions(x.shape[1], 1, 2) - call.positions(x.shape[0], 0, 2)
    return offsets.equals(call.integer("k", 0)).cast(call.dtype("dtype", x.dtype))


RULES: dict[str, Rule] = {
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "EyeLike": eye_like,
    "Range": range_,
    "Shape": shape_of,
    "Size": lambda call, x: call.numbers(x.size),
}

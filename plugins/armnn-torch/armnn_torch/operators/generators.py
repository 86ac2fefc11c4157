"""Operators that make a tensor from sizes and numbers."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import RandomKey, Value, maximum

from ..call import Call, Operand, Rule

RANDOM = ("rand", "rand_like", "randn", "randn_like", "randperm")
"""These draw other numbers than PyTorch's generator would."""


def full(call: Call, size: Sequence[int], fill_value: Operand) -> Value:
    call.require_size(size, call.dtype)
    return call.stored(fill_value).reshape().broadcast_to(size)


def new_full(call: Call, x: Value, size: Sequence[int], fill_value: Operand) -> Value:
    del x  # The result has its type.
    return full(call, size, fill_value)


def _filling(name: str, number: int) -> dict[str, Rule]:
    return {
        name: lambda call, size: full(call, size, number),
        f"{name}_like": lambda call, x: full(call, x.shape, number),
        f"new_{name}": lambda call, x, size: new_full(call, x, size, number),
    }


def empty_strided(call: Call, size: Sequence[int], stride: Sequence[int]) -> Value:
    del stride  # Only `as_strided` could tell, which reads it from the tensor's type.
    return full(call, size, 0)


def arange(call: Call, end: Operand, start: Operand = 0, step: Operand = 1) -> Value:
    if not any(isinstance(x, float | Value) for x in (start, end, step)):
        return call.stored(_integers(call, start, end, step))  # type: ignore[arg-type]
    first, last, stride = (call.operand(x, np.float64) for x in (start, end, step))
    count = call.size(((last - first) / stride).apply(layers.Ceil()).cast(np.int64), "length")
    return call.stored(call.positions(maximum(count, 0)).cast(np.float64) * stride + first)


def _integers(call: Call, start: int, end: int, step: int) -> Value:
    call.require(step != 0, "its step must not be 0")
    count = maximum(-((start - end) // step), 0)
    if step == 1:  # The core knows these as positions, and so finds causal masks.
        return call.table(np.arange, start, start + count, shape=[count])
    return call.positions(count) * call.numbers(step) + call.numbers(start)


def linspace(call: Call, start: Operand, end: Operand, steps: int) -> Value:
    """The second half is counted back from the end, which so comes out exactly."""
    first, last = (call.operand(x).cast(np.float64) for x in (start, end))
    intervals = call.numbers(maximum(steps - 1, 1)).cast(np.float64)
    step, places = (last - first) / intervals, call.positions(steps).cast(np.float64)
    is_early = places < call.numbers(maximum(steps // 2, 1)).cast(np.float64)
    return call.stored(is_early.select(first + places * step, last - (intervals - places) * step))


def eye(call: Call, n: int, m: int | None = None) -> Value:
    return call.positions(n, 0, 2).equals(call.positions(n if m is None else m, 1, 2))


def _draw(call: Call, size: Sequence[int], distribution: str) -> Value:
    call.require_size(size, np.float32)
    key = call.emitter.add(RandomKey(()))
    return key.apply(layers.Random(tuple(size), distribution=distribution))


def uniform(call: Call, size: Sequence[int]) -> Value:
    """With no more bits than the result's type has, so that rounding cannot reach 1."""
    levels = math.ldexp(1, {"float16": 11, "bfloat16": 8}.get(call.result.dtype, 24))
    return (_draw(call, size, "uniform") * levels).floor() / levels


RULES: dict[str, Rule] = {
    **_filling("empty", 0),
    **_filling("ones", 1),
    **_filling("zeros", 0),
    "arange": arange,
    "empty_strided": empty_strided,
    "eye": eye,
    "fill": lambda call, x, value: full(call, x.shape, value),
    "full": full,
    "full_like": lambda call, x, fill_value: full(call, x.shape, fill_value),
    "linspace": linspace,
    "new_full": new_full,
    "rand": uniform,
    "rand_like": lambda call, x: uniform(call, x.shape),
    "randn": lambda call, size: _draw(call, size, "normal"),
    "randn_like": lambda call, x: _draw(call, x.shape, "normal"),
    "randperm": lambda call, n: _draw(call, [n], "uniform").apply_many(layers.TopK(n))[1],
    "scalar_tensor": lambda call, s: call.stored(s),
    "zero": lambda call, x: full(call, x.shape, 0),
}

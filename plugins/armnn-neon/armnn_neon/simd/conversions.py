"""Conversions that are defined for every value."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_neon.runtime.target import HALF_ARITHMETIC, instruction_set, processor
from armnn_neon.simd.arithmetic import at_most, clamp, select
from armnn_neon.simd.values import Value, constant

# float16 has 13 fraction bits fewer than float32, and an exponent bias that is less by 112.
_EXTRA_BITS, _EXTRA_BIAS = 13, 112
_HALF_SIGN, _HALF_INFINITY, _HALF_NAN = 0x8000, 0x7C00, 0x7E00


def cast(value: Value, dtype: DTypeLike) -> Value:
    """Floats truncate and saturate, NaN giving 0; integers wrap."""
    target: np.dtype[Any] = np.dtype(dtype)
    is_arm = instruction_set().family == "arm"
    if value.dtype == np.float16:
        value = value.to(np.float32) if is_arm else _from_half(value)
    if target == np.float16:
        return value.to(np.float32).to(target) if is_arm else _to_half(value.to(np.float32))
    if value.dtype.kind != "f" or target.kind not in "iu":
        return value.to(target)
    limits = np.iinfo(target)
    beyond = float(limits.max + 1)
    fitting = clamp(value, limits.min, float(np.nextafter(beyond, 0, dtype=value.dtype)))
    whole = select(value.differs(value), 0, fitting).to(target if target.itemsize > 2 else np.int32)
    return select(value >= beyond, limits.max, whole).to(target)


def converts_float16() -> bool:
    """Whether one instruction makes float32 of float16."""
    return instruction_set().family == "arm" or "f16c" in processor().features


def multiplies_float16() -> bool:
    """Whether one instruction multiplies and adds a whole register of float16."""
    return processor().features >= HALF_ARITHMETIC


def as_float32(stored: Value) -> Value:
    """A float as it is stored: uint16 stands for bfloat16. A NaN may change its bits."""
    if stored.dtype == np.uint16:
        return (stored.to(np.uint32) << 16).view(np.float32)
    return stored.to(np.float32) if converts_float16() else cast(stored, np.float32)


def _from_half(value: Value) -> Value:
    """By integer operations, as not every processor has an instruction for it."""
    bits = value.view(np.uint16).to(np.int32)
    size = bits & (_HALF_SIGN - 1)
    bias = select(
        size >= _HALF_INFINITY, constant(2 * _EXTRA_BIAS, np.int32, bits.lanes), _EXTRA_BIAS
    )
    normal = (size << _EXTRA_BITS) + (bias << 23)
    subnormal = (size.to(np.float32) * 2.0**-24).view(np.int32)
    return (select(size < 0x400, subnormal, normal) | (bits & _HALF_SIGN) << 16).view(np.float32)


def _to_half(value: Value) -> Value:
    bits = value.view(np.uint32)
    size = bits & 0x7FFFFFFF
    ties_to_even = (size >> _EXTRA_BITS & 1) + (1 << _EXTRA_BITS - 1) - 1
    normal = at_most((size + ties_to_even >> _EXTRA_BITS) - (_EXTRA_BIAS << 10), _HALF_INFINITY)
    # Around 0.5, float32 has the spacing of subnormal float16, so the addition does the rounding.
    subnormal = (size.view(np.float32) + 0.5).view(np.uint32) & 0xFFFF
    half = select(size.view(np.float32) < 2.0**-14, subnormal, normal)
    half = select(value.differs(value), _HALF_NAN, half) | bits >> 16 & _HALF_SIGN
    return half.to(np.uint16).view(np.float16)

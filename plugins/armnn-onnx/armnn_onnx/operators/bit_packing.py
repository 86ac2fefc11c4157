"""Pack and Unpack. Codes are the digits of numbers, whose bits are then cut into words."""

from typing import NamedTuple

import numpy as np

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value

from ..call import Call, Rule


class _Code(NamedTuple):
    radix: int
    digits: int
    """How many codes make one number."""

    @property
    def bits(self) -> int:
        """Those of one number."""
        return int(self.radix**self.digits - 1).bit_length()


def _code(call: Call) -> _Code:
    if call.has("bits"):
        call.require(1 <= call.integer("bits") <= 8, "bits must be 1 to 8")
        return _Code(2 ** call.integer("bits"), 1)
    radix, digits = call.integer("radix"), call.integer("group_size")
    fits = 2 <= radix <= 256 and 0 < digits < 64 and radix**digits < 2**63
    call.require(fits, f"{digits} digits of radix {radix} do not fit an int64")
    return _Code(radix, digits)


def _powers(x: Value, radix: int, digits: int) -> Value:
    return x.emitter.constant(np.array([radix**place for place in range(digits)], np.int64))


def _joined(x: Value, radix: int, digits: int) -> Value:
    """The numbers whose digits lie along the last axis, lowest first."""
    count = sizes.ceil_divide(x.shape[-1], digits)
    groups = x.pad_axis(-1, 0, count * digits - x.shape[-1]).reshape(*x.shape[:-1], count, digits)
    return (groups * _powers(x, radix, digits)).reduce("sum", [x.rank], keep_dims=False)


def _digits(x: Value, radix: int, digits: int) -> Value:
    """The inverse of `_joined`."""
    return (x.unsqueeze(-1) / _powers(x, radix, digits) % radix).flatten(x.rank - 1)


def pack(call: Call, x: Value) -> Value:
    code, axis = _code(call), call.axis(call.integer("axis", -1), x.rank)
    dtype = call.dtype("output_type", np.uint8)
    call.require(dtype in ("uint8", "uint32"), f"its words cannot be {dtype}")
    bits = _digits(_joined(x.move_axis(axis, -1).cast(np.int64), *code), 2, code.bits)
    return _joined(bits, 2, 8 * dtype.itemsize).cast(dtype).move_axis(-1, axis)


def unpack(call: Call, x: Value, count: Value) -> Value:
    code, axis = _code(call), call.axis(call.integer("axis", -1), x.rank)
    call.require(x.dtype in ("uint8", "uint32"), f"its words cannot be {x.dtype}")
    length, word = call.size_in("count", count), 8 * x.dtype.itemsize
    used = sizes.ceil_divide(length, code.digits) * code.bits
    fits = sizes.equal(x.shape[axis], sizes.ceil_divide(used, word))
    call.require(fits, f"{x.info} does not hold {length} codes along axis {axis}")
    bits = _digits(x.move_axis(axis, -1).cast(np.int64), 2, word).window(-1, 0, used)
    codes = _digits(_joined(bits, 2, code.bits), *code).window(-1, 0, length)
    return codes.cast(np.uint8).move_axis(-1, axis)


RULES: dict[str, Rule] = {"Pack": pack, "Unpack": unpack}

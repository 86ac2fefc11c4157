"""Exact dot products of small integers, and the way back from float32 to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from armnn_neon.runtime.target import instruction_set
from armnn_neon.simd.arithmetic import (
    at_least,
    at_most,
    clamp,
    concatenate,
    elementwise,
    in_order,
    multiply_add,
    type_suffix,
    widened,
)
from armnn_neon.simd.values import Operand, Pointer, Value, alike, call_symbol, constant, llvm_type

T = TypeVar("T")

_INT32 = np.dtype(np.int32)


@dataclass(frozen=True)
class Product:
    """A multiply-accumulate instruction.

    Each column of a sum gains the dot product of `group` consecutive inputs, the same for every
    column, and `group` consecutive weights. An integer column is one lane. A float column is
    `group` lanes, to be added up at the end, which fills a register when columns are few.
    """

    input: str
    weight: str
    group: int
    temporaries: int = 0
    """The registers that it needs beside its operands."""
    rows: int = 1
    """2 for a product of matrices, whose register of sums is two rows by two columns."""

    @property
    def sum(self) -> str:
        """The dtype that is accumulated."""
        return self.input if self.input.startswith("float") else "int32"

    @property
    def lanes(self) -> int:
        """Those of a register of sums."""
        return instruction_set().lanes * (2 if self.input == "float16" else 1)

    @property
    def columns(self) -> int:
        """The columns in one register."""
        return self.lanes // (self.group if self.input == "float32" else 1)

    @property
    def holds_inputs(self) -> bool:
        """Whether a tile keeps its inputs in registers, rather than its weights.

        Arm multiplies by one element of a register, and there a load that repeats a value takes
        a multiplier's place. On x86 that load is free.
        """
        return instruction_set().family == "arm" and self.columns == self.lanes

    @property
    def steps_per_load(self) -> int:
        """How many consecutive groups of a row's inputs one register supplies, in turn."""
        return 4 if self.holds_inputs and self.rows == 1 else 1

    def registers(self, rows: int, vectors: int) -> int:
        """The registers that a tile needs: for its sums, its operands and the instruction."""
        if self.holds_inputs:
            return (rows + -rows % self.rows) * (vectors + 1) + 2
        return (rows + 1) * vectors + 1 + self.temporaries

    def operands(self, inputs: Sequence[Pointer], steps: int) -> Iterator[list[Value]]:
        """For each of `steps` groups, the inputs for each row of sums, from one load a row."""
        whole = f"i{self.group * inputs[0].dtype.itemsize}" if self.group > 1 else self.input
        held = [row.view(whole).load(steps) for row in inputs]
        if self.rows == 2:
            yield [in_order(concatenate(pair)).view(self.input) for pair in _pairs(held)]
            return
        if steps == 1:  # As one lane among zeros, it is not turned into a load that repeats.
            held = [in_order(x.shuffle([0, 1, 1, 1], constant(0, whole))) for x in held]
        for step in range(steps):
            yield [x.shuffle([step] * self.columns).view(self.input) for x in held]

    def as_accumulated(self, sums: list[list[Value]]) -> list[list[Value]]:
        """Rows of registers, in the layout that `accumulate` keeps."""
        if self.rows == 1:
            return sums
        return [[x for pair in zip(*rows) for x in _swap_halves(*pair)] for rows in _pairs(sums)]

    def as_rows(self, sums: list[list[Value]], count: int) -> list[list[Value]]:
        """The `count` rows of registers that `as_accumulated` was given."""
        if self.rows == 1:
            return sums
        pairs = (zip(*map(_swap_halves, row[::2], row[1::2])) for row in sums)
        return [list(row) for pair in pairs for row in pair][:count]

    def broadcast(self, inputs: Pointer) -> Value:
        """One group of inputs for every column."""
        if (nbytes := self.group * inputs.dtype.itemsize) > 8 or self.group == 1:
            return widened(inputs.load(self.group), self.columns * self.group)
        return inputs.view(f"i{nbytes}").load().splat(self.columns).view(self.input)

    def by_column(self, total: Value) -> Value:
        """A finished sum, with one lane for each column."""
        # LLVM must not make this vhaddps, which would confine the sums to 16 of 32 registers.
        group = total.lanes // self.columns
        for level in range(group.bit_length() - 1):
            total += in_order(total.shuffle([lane ^ 1 << level for lane in range(total.lanes)]))
        return total[::group] if group > 1 else total

    def accumulate(self, total: Value, inputs: Value, weights: Value) -> Value:
        """Add the products to a sum of one register."""
        if inputs.lanes == total.lanes:
            return multiply_add(inputs.to(self.sum), weights.to(self.sum), total)
        bits = 32 * total.lanes
        if self.rows == 2:
            return _call("aarch64.neon.smmla.v4i32.v16i8", total, total, inputs, weights)
        if instruction_set().family == "arm":
            return _call("aarch64.neon.sdot.v4i32.v16i8", total, total, weights, inputs)
        if self.temporaries:
            name = "x86.avx512.pmaddw.d.512" if bits == 512 else "x86.avx2.pmadd.wd"
            if self.group == 4:
                pairs = "avx512.pmaddubs.w.512" if bits == 512 else "avx2.pmadd.ub.sw"
                ones = constant(1, np.int16, 2 * total.lanes)
                inputs, weights = _call(f"x86.{pairs}", ones, inputs, weights), ones
            return total + _call(name, total, inputs, weights)
        name = f"x86.avx512.{'vpdpbusd' if self.group == 4 else 'vpdpwssd'}.{bits}"
        return _call(name, total, total, inputs.view(_INT32), weights.view(_INT32))


def _pairs(rows: Sequence[T]) -> Iterator[tuple[T, T]]:
    """Rows two at a time. An odd last one is paired with itself."""
    return zip(rows[::2], [*rows[1::2], rows[-1]])


def _swap_halves(first: Value, second: Value) -> tuple[Value, Value]:
    """The low halves of two registers of four lanes, and their high halves."""
    return first.shuffle([0, 1, 4, 5], second), first.shuffle([2, 3, 6, 7], second)


FLOAT_PRODUCT = Product("float32", "float32", 1)
FLOAT16_PRODUCT = Product("float16", "float16", 1)
FLOAT16_RUN = 64
"""So many float16 products are summed before they join the total, which then rounds less often."""
_WIDENING = Product("int16", "int16", 1)
_PAIRS = Product("int16", "int16", 2, temporaries=1)
_QUADS = Product("uint8", "int8", 4, temporaries=2)
_VNNI = (Product("uint8", "int8", 4), Product("int16", "int16", 2))
_SDOT = (Product("int8", "int8", 4), _WIDENING)
_SMMLA = Product("int8", "int8", 8, rows=2)

# For each instruction set, the product of bytes and that of 16-bit words. AVX2's own product of
# bytes, vpmaddubsw, saturates, so there bytes are widened.
_INTEGER_PRODUCTS = {
    "avx512-vnni": _VNNI,
    "avx512": (_PAIRS, _PAIRS),
    "avx2-vnni": _VNNI,
    "avx2": (_PAIRS, _PAIRS),
    "neon-i8mm": _SDOT,
    "neon-dot": _SDOT,
    "neon": (_WIDENING, _WIDENING),
    "portable": (_WIDENING, _WIDENING),
}


def integer_product(*, bytes_suffice: bool) -> Product:
    """The fastest exact product, for operands that fit in bytes or for those that need words."""
    of_bytes, of_words = _INTEGER_PRODUCTS[instruction_set().name]
    return of_bytes if bytes_suffice else of_words


def matrix_product(*, bytes_suffice: bool, largest_weight: int = 128) -> Product:
    """As `integer_product`, for a kernel in which all rows meet the same weights.

    Quantizers have a "reduced range" of weights up to 64, with which vpmaddubsw cannot saturate.
    """
    if largest_weight <= 64 and integer_product(bytes_suffice=bytes_suffice) is _PAIRS:
        return _QUADS
    if bytes_suffice and instruction_set().name == "neon-i8mm":
        return _SMMLA
    return integer_product(bytes_suffice=bytes_suffice)


def stack_bytes(rows: Sequence[Value]) -> list[Value]:
    """Up to four registers of bytes as four of int32, whose byte `i` comes from `rows[i]`.

    The bytes of missing rows are arbitrary.
    """
    lanes = rows[0].lanes // 4
    if len(rows) == 1:
        return [rows[0].view(np.uint8)[i * lanes : (i + 1) * lanes].to(_INT32) for i in range(4)]
    # Interleaving is cheap only within 128-bit parts, so each part first gets its own elements.
    order = [part + quarter * lanes // 4 for part in range(lanes // 4) for quarter in range(4)]
    spread = [in_order(row.view(_INT32).shuffle(order)).view(np.uint8) for row in rows]
    first, second, third, fourth = (spread * 2)[:4]
    pairs = zip(_interleave_parts(first, second), _interleave_parts(third, fourth))
    return [
        quad.view(_INT32)
        for low, high in pairs
        for quad in _interleave_parts(low.view(np.uint16), high.view(np.uint16))
    ]


def _interleave_parts(first: Value, second: Value) -> Iterator[Value]:
    """Alternate the lanes of the low halves of each 128-bit part, then of the high halves."""
    part = 16 // first.dtype.itemsize
    for half in 0, part // 2:
        lanes = [at + half + i for at in range(0, first.lanes, part) for i in range(part // 2)]
        yield in_order(first.shuffle([x for i in lanes for x in (i, i + first.lanes)], second))


def _call(name: str, result: Value, *operands: Value) -> Value:
    return result.like(call_symbol(f"llvm.{name}", result.ir.type, [x.ir for x in operands]))


def round_to_int32(value: Value) -> Value:
    """Round float32 to the nearest integer, ties to even. Magnitudes must be below 2**22."""
    target = instruction_set()
    result = Value(None, _INT32, value.lanes)
    kind = llvm_type(_INT32, value.lanes)
    if target.family == "arm" and value.lanes == target.lanes:
        name = f"llvm.aarch64.neon.fcvtns.v4i32.{type_suffix(value)}"
        return result.like(call_symbol(name, kind, [value.ir]))
    if target.family == "x86" and value.lanes == target.lanes == 8:
        return result.like(call_symbol("llvm.x86.avx.cvt.ps2dq.256", kind, [value.ir]))
    if target.family == "x86" and value.lanes == target.lanes == 16:
        every_lane, current_rounding = llvm_type(np.dtype(np.int16))(-1), llvm_type(_INT32)(4)
        operands = [value.ir, kind(None), every_lane, current_rounding]
        return result.like(call_symbol("llvm.x86.avx512.mask.cvtps2dq.512", kind, operands))
    # Floats of this size are one apart, so the addition rounds, and the low bits are the integer.
    shift = np.float32(1.5 * 2**23)
    return (value + float(shift)).view(_INT32) - int(shift.view(_INT32))


def quantize(
    values: Sequence[Value],
    dtype: DTypeLike,
    zero_point: Operand,
    low: Operand,
    high: Operand,
    *,
    fit_int32: bool = False,
    flip: Value | None = None,
) -> list[Value]:
    """`clip(round_half_even(value) + zero_point, low, high)` as 8-bit or 16-bit integers.

    The values are float32 without NaN, of at most one register each. Bytes are cheapest in fours,
    and if the values are known to `fit_int32`. The bits of `flip` are inverted in each result.
    """
    kind = np.dtype(dtype)
    zero_point, low, high = (x.to(_INT32) for x in alike(zero_point, low, high))
    floor, ceiling = ((bound - zero_point).to(np.float32) for bound in (low, high))
    family, lanes = instruction_set().family, instruction_set().lanes
    if family == "any" or kind.itemsize > 1:
        whole = [(round_to_int32(clamp(x, floor, ceiling)) + zero_point).to(kind) for x in values]
        return whole if flip is None else [x ^ flip for x in whole]
    # What is too negative converts to the least int32, and the saturating packs keep it least.
    # Arm's conversion saturates at the top too.
    fit_int32 = fit_int32 or family == "arm"
    pack = _narrow_bytes if family == "arm" else _pack_bytes
    bounded = values if fit_int32 else [at_most(value, ceiling) for value in values]
    rounded = [round_to_int32(widened(value, lanes)) for value in bounded]
    results = []
    for first in range(0, len(values), 4):
        four = (rounded[first : first + 4] * 4)[:4]
        packed = at_least(pack(four, kind, zero_point), low.to(kind))
        packed = at_most(packed, high.to(kind)) if fit_int32 else packed
        packed = packed if flip is None else packed ^ flip
        for position, value in enumerate(values[first : first + 4]):
            results.append(packed[position * lanes : position * lanes + value.lanes])
    return results


def _narrow_bytes(four: list[Value], dtype: np.dtype[Any], zero_point: Value) -> Value:
    """Four Arm registers of int32, plus the zero point, saturated into one of bytes."""
    words = [
        elementwise("sadd.sat", _narrow("sqxtn", pair, np.int16), zero_point.to(np.int16))
        for pair in (four[:2], four[2:])
    ]
    return saturate_to_bytes(words, dtype)


def saturate_to_bytes(words: Sequence[Value], dtype: np.dtype[Any]) -> Value:
    """Two Arm registers of int16 as one of bytes."""
    return _narrow("sqxtn" if dtype.kind == "i" else "sqxtun", words, dtype)


def _narrow(instruction: str, halves: Sequence[Value], result: DTypeLike) -> Value:
    half = constant(0, result, halves[0].lanes)
    name = f"aarch64.neon.{instruction}.{type_suffix(half)}"
    return concatenate([_call(name, half, x) for x in halves])


def _pack_bytes(four: list[Value], dtype: np.dtype[Any], zero_point: Value) -> Value:
    """Four x86 registers of int32, plus the zero point, saturated into one of bytes."""
    lanes = four[0].lanes

    def pack(instruction: str, first: Value, second: Value, result: DTypeLike) -> Value:
        name = f"x86.avx512.{instruction}.512" if lanes == 16 else f"x86.avx2.{instruction}"
        return _call(name, first.view(result), first, second)

    front, back = (
        elementwise("sadd.sat", pack("packssdw", first, second, np.int16), zero_point.to(np.int16))
        for first, second in (four[:2], four[2:])
    )
    packed = pack("packsswb" if dtype.kind == "i" else "packuswb", front, back, dtype)
    # Packing works within 128-bit parts, each of which now has four bytes of every source.
    order = [4 * part + source for source in range(4) for part in range(lanes // 4)]
    return in_order(packed.view(_INT32).shuffle(order)).view(dtype)

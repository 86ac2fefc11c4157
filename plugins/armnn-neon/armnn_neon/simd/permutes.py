"""Operations across the lanes of vectors: table lookups, transposition and search."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import xor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_neon.runtime.target import instruction_set, processor
from armnn_neon.simd import ir
from armnn_neon.simd.arithmetic import (
    at_most,
    concatenate,
    elementwise,
    opaque,
    select,
    type_suffix,
    widened,
)
from armnn_neon.simd.control import branch, loop, stack_array
from armnn_neon.simd.values import (
    BOOL,
    INDEX,
    Pointer,
    Value,
    builder,
    call_symbol,
    constant,
    llvm_type,
)

PART_BYTES = 16
"""Wider registers are made of parts of this size, and moves within a part are the cheap ones."""


def pieces(value: Value, lanes: int) -> list[Value]:
    """A vector as several of at most `lanes` lanes."""
    return [value[start : start + lanes] for start in range(0, value.lanes, lanes)]


def arrange_table(values: NDArray[Any]) -> NDArray[Any]:
    """The results for the indices 0, 1, 2, ... in the form that `look_up` reads."""
    if instruction_set().family != "x86" or _byte_lookup(values.dtype, len(values)) is None:
        return values
    rows = values.reshape(2, 8, PART_BYTES)
    differences = np.concatenate([rows[:, :1], rows[:, 1:] ^ rows[:, :-1]], axis=1)
    return np.concatenate([values, differences.ravel()])  # For `_look_up_by_shuffles`.


def look_up(table: Pointer, indices: Value) -> Value:
    """The entries of an arranged table that has one for each value of unsigned `indices`."""
    if indices.lanes == 1:
        return table[indices]
    method = _byte_lookup(table.dtype, 256**indices.dtype.itemsize)
    if method is None:
        positions, results = (stack_array(x.dtype, indices.lanes) for x in (indices, table))
        positions.store(indices)
        for first in loop(indices.lanes, step=8):
            for lane in range(min(indices.lanes, 8)):
                results[first + lane] = table[positions[first + lane]]
        return results.load(indices.lanes)
    width = 4 * instruction_set().lanes
    found = [method(table.view(np.uint8), widened(x, width)) for x in pieces(indices, width)]
    return concatenate(found)[: indices.lanes].view(table.dtype)


def _byte_lookup(dtype: np.dtype[Any], entries: int) -> Callable[[Pointer, Value], Value] | None:
    target = instruction_set()
    if dtype.itemsize > 1 or entries > 256 or target.family == "any":
        return None
    if target.family == "arm":
        return _look_up_in_quarters
    permutes_bytes = target.lanes == 16 and "avx512vbmi" in processor().features
    return _look_up_in_halves if permutes_bytes else _look_up_by_shuffles


def _bytes_from(name: str, *operands: Value) -> Value:
    last = operands[-1]
    return last.like(call_symbol(f"llvm.{name}", last.ir.type, [x.ir for x in operands]))


def _look_up_in_quarters(table: Pointer, indices: Value) -> Value:
    """`tbx` reads 64 entries, and leaves alone the lanes whose index is beyond them."""
    result = indices
    for first in range(0, 256, 64):
        rows = pieces((table + first).load(64), PART_BYTES)
        result = _bytes_from("aarch64.neon.tbx4.v16i8", result, *rows, indices - first)
    return result


def _look_up_in_halves(table: Pointer, indices: Value) -> Value:
    rows = [(table + first).load(64) for first in range(0, 256, 64)]
    low, high = (
        _bytes_from("x86.avx512.vpermi2var.qi.512", front, indices, back)
        for front, back in (rows[:2], rows[2:])
    )
    return select(indices.view(np.int8) < 0, high, low)


def _look_up_by_shuffles(table: Pointer, indices: Value) -> Value:
    """`vpshufb` reads a row of 16 entries, or gives 0 for a negative index.

    So all rows up to an index's own contribute, and each holds its difference from the last.
    """
    name = "x86.avx512.pshuf.b.512" if indices.lanes == 64 else "x86.avx2.pshuf.b"

    def row(start: int) -> Value:
        return widened((table + 256 + start).load(PART_BYTES), indices.lanes)

    starts = range(0, 128, PART_BYTES)
    low, high = (
        reduce(xor, (_bytes_from(name, row(half + at), (indices & 127) - at) for at in starts))
        for half in (0, 128)
    )
    return select(indices.view(np.int8) < 0, high, low)


def transposed(rows: Sequence[Value]) -> list[Value]:
    """Transpose each of the squares that lie side by side in `rows`, a power of two of them."""
    side, lanes = len(rows), rows[0].lanes
    half = side // 2
    orders = [
        [at + start + i // 2 + i % 2 * lanes for at in range(0, lanes, side) for i in range(side)]
        for start in (0, half)
    ]
    for _ in range(side.bit_length() - 1):
        rows = [a.shuffle(order, b) for a, b in zip(rows[:half], rows[half:]) for order in orders]
    return list(rows)


def any_true(conditions: Value) -> Value:
    """Whether any lane holds."""
    mask = builder().bitcast(conditions.ir, ir.IntType(conditions.lanes))
    return Value(builder().icmp_unsigned("!=", mask, mask.type(0)), BOOL)


def first_true(conditions: Value) -> Value:
    """The number of the first of at most 32 lanes that holds, or 32 if none does."""
    mask = builder().bitcast(conditions.ir, ir.IntType(conditions.lanes))
    bits = Value(builder().zext(mask, ir.IntType(64)), INDEX) | 1 << 32
    return elementwise("ctpop", ~bits & bits - 1)


def has_masks() -> bool:
    """Whether `store_first` is one instruction."""
    return instruction_set().lanes == 16


def store_first(target: Pointer, value: Value, count: Value) -> None:
    """Write the first `count` lanes of a value, or all if it has no more."""
    if has_masks() and value.lanes > 1:
        lanes = 1 << (value.lanes - 1).bit_length()
        bits = (
            constant(-1).view(np.uint64) >> (64 - at_most(count, value.lanes)).view(np.uint64)
        ).ir
        mask = builder().bitcast(builder().trunc(bits, ir.IntType(lanes)), llvm_type(BOOL, lanes))
        whole = widened(value, lanes)
        name = f"llvm.masked.store.{type_suffix(whole)}.p0"
        call_symbol(name, ir.VoidType(), [whole.ir, target.ir, ir.IntType(32)(1), mask])
        return
    for is_whole in branch(count >= value.lanes):
        if is_whole:
            target.store(value)
            continue
        held = stack_array(value.dtype, value.lanes)
        held.store(value)
        for lane in loop(count):
            held_lane = held + opaque(lane)  # Or LLVM would call memcpy.
            target[lane] = held_lane.load()

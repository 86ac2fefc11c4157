"""Operations on values that Python has no operator for."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from armnn_neon.runtime.target import instruction_set
from armnn_neon.simd import ir
from armnn_neon.simd.control import loop
from armnn_neon.simd.values import (
    Operand,
    Pointer,
    Value,
    alike,
    builder,
    call_symbol,
    llvm_type,
)

Chosen = TypeVar("Chosen", Value, Pointer)


def type_suffix(value: Value) -> str:
    """How LLVM spells a type in the name of an intrinsic, such as `v8f32`."""
    element = f"{'f' if value.dtype.kind == 'f' else 'i'}{8 * value.dtype.itemsize}"
    return element if value.lanes == 1 else f"v{value.lanes}{element}"


def elementwise(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose operands and result have one type, such as `sqrt` or `fabs`."""
    values = alike(*operands)
    first = values[0]
    symbol = f"llvm.{name}.{type_suffix(first)}"
    return first.like(call_symbol(symbol, first.ir.type, [value.ir for value in values]))


def multiply_add(left: Operand, right: Operand, addend: Operand) -> Value:
    """`left * right + addend`, fused where the processor can. Nothing else is ever fused."""
    left, right, addend = alike(left, right, addend)
    if left.dtype.kind == "f":
        return elementwise("fmuladd", left, right, addend)
    return left * right + addend


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """`chosen` in the lanes where the condition holds."""
    lanes = max(value.lanes for value in (condition, *alike(chosen, otherwise)))
    first, second = (value.splat(lanes) for value in alike(chosen, otherwise))
    return first.like(builder().select(condition.ir, first.ir, second.ir))


def select_pointer(condition: Value, chosen: Pointer, otherwise: Pointer) -> Pointer:
    """One of two pointers, without a branch."""
    return chosen.like(builder().select(condition.ir, chosen.ir, otherwise.ir))


def at_least(value: Operand, bound: Operand) -> Value:
    """The larger of the two, in one instruction. A NaN in `value` stays; `bound` has none."""
    value, bound = alike(value, bound)
    if value.dtype.kind == "f" and instruction_set().family == "arm":
        return elementwise("maximum", value, bound)
    return select(bound > value, bound, value)


def at_most(value: Operand, bound: Operand) -> Value:
    """The smaller of the two, in one instruction. A NaN in `value` stays; `bound` has none."""
    value, bound = alike(value, bound)
    if value.dtype.kind == "f" and instruction_set().family == "arm":
        return elementwise("minimum", value, bound)
    return select(bound < value, bound, value)


def clamp(value: Operand, low: Operand, high: Operand) -> Value:
    """`value` within bounds. A NaN stays."""
    return at_most(at_least(value, low), high)


def concatenate(values: Sequence[Value]) -> Value:
    """The lanes of several values as one vector."""
    if len(values) == 1:
        return values[0]
    half = (len(values) + 1) // 2
    front, back = concatenate(values[:half]), concatenate(values[half:])
    width = max(front.lanes, back.lanes)
    lanes = [*range(front.lanes), *range(width, width + back.lanes)]
    return widened(front, width).shuffle(lanes, widened(back, width))


def widened(value: Value, lanes: int) -> Value:
    """A vector repeated until it has `lanes` lanes."""
    if value.lanes == lanes:
        return value
    return value.shuffle([lane % value.lanes for lane in range(lanes)])


def lane_numbers(lanes: int) -> Value:
    """0, 1, 2, ... as int32."""
    dtype = np.dtype(np.int32)
    content = list(range(lanes)) if lanes > 1 else 0
    return Value(ir.Constant(llvm_type(dtype, lanes), content), dtype, lanes)


def fold_lanes(value: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Combine the lanes, a power of two of them, into a scalar."""
    while value.lanes > 1:
        half = value.lanes // 2
        value = combine(value[:half], value[half:])
    return value


def lanes_within(count: int, most: int | None = None) -> int:
    """The widest vector, a power of two up to one register or `most`, that `count` fills."""
    return min(most or instruction_set().lanes, 1 << max(count.bit_length() - 1, 0))


def covering(count: Value, width: Operand) -> Iterator[Value]:
    """Loop over the starts of blocks of `width` that cover `count` items, at least `width`.

    The last block overlaps the one before it, so there is no remainder to handle, no mask, and
    no access out of bounds.
    """
    for start in loop(count, step=width, nonempty=True):
        yield at_most(start, count - width)


def prefetch(pointer: Pointer) -> None:
    """Start to bring a cache line to the second-level cache. Any address is allowed."""
    read, second_level, data = (ir.IntType(32)(flag) for flag in (0, 2, 1))
    call_symbol("llvm.prefetch.p0", ir.VoidType(), [pointer.ir, read, second_level, data])


def opaque(held: Chosen) -> Chosen:
    """The same scalar or pointer, with its origin hidden from the optimiser.

    LLVM would otherwise turn a pointer that steps through a tile into one register for each
    step, and run out of registers.
    """
    signature = ir.FunctionType(held.ir.type, [held.ir.type])
    hidden = builder().asm(signature, "", "=r,0", [held.ir], side_effect=False)
    hidden.attributes.add("nounwind")
    hidden.attributes.add("readnone")
    return held.like(hidden)


def vacate_registers(count: int) -> None:
    """Keep the vectors that are in use here out of Arm's first `count` registers."""
    clobbered = ",".join(f"~{{v{number}}}" for number in range(count))
    signature = ir.FunctionType(ir.VoidType(), [])
    builder().asm(signature, "", clobbered, [], side_effect=True).attributes.add("nounwind")


def in_order(value: Value) -> Value:
    """The same vector, computed before whatever the kernel does next.

    A tile that fills the register file spills if LLVM is free to reorder it.
    """
    target = instruction_set()
    if target.family == "any" or value.lanes * value.dtype.itemsize != 4 * target.lanes:
        return value
    constraints = "=v,0" if target.family == "x86" else "=w,0"
    signature = ir.FunctionType(value.ir.type, [value.ir.type])
    pinned = builder().asm(signature, "", constraints, [value.ir], side_effect=True)
    pinned.attributes.add("nounwind")
    return value.like(pinned)

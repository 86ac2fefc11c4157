"""Atomic operations on 64-bit integers, and calls out of a kernel."""

from armnn_neon.runtime.target import instruction_set
from armnn_neon.simd import ir
from armnn_neon.simd.values import (
    BOOL,
    INDEX,
    Operand,
    Pointer,
    Value,
    as_index,
    builder,
    call_symbol,
    llvm_type,
)


def atomic_load(pointer: Pointer) -> Value:
    """Read a word, and see all that its writer wrote before it."""
    return Value(builder().load_atomic(pointer.ir, "acquire", 8, typ=llvm_type(INDEX)), INDEX)


def atomic_store(pointer: Pointer, value: Operand) -> None:
    """Write a word after all earlier writes."""
    typed = builder().inttoptr(pointer.address.ir, llvm_type(INDEX).as_pointer())
    builder().store_atomic(as_index(value).ir, typed, "release", 8)


def atomic_add(pointer: Pointer, amount: Operand) -> None:
    """Add to a word after all earlier writes."""
    builder().atomic_rmw("add", pointer.ir, as_index(amount).ir, "acq_rel")


def atomic_replace(pointer: Pointer, expected: Operand, value: Operand) -> Value:
    """Write a word if it is as expected, and say whether it was."""
    old, new = as_index(expected).ir, as_index(value).ir
    outcome = builder().cmpxchg(pointer.ir, old, new, "acq_rel", "acquire")
    return Value(builder().extract_value(outcome, 1), BOOL)


def pause() -> None:
    """Wait a few dozen cycles in a spin loop."""
    if instruction_set().family == "arm":
        call_symbol("llvm.aarch64.isb", ir.VoidType(), [ir.IntType(32)(15)])
    else:
        call_symbol("llvm.x86.sse2.pause", ir.VoidType(), [])


def call(function: str | Value, *arguments: Operand) -> Value:
    """Call a C function, by name or address, whose arguments and result fit in 64-bit words."""
    words = [as_index(argument).ir for argument in arguments]
    if isinstance(function, str):
        return Value(call_symbol(function, llvm_type(INDEX), words), INDEX)
    signature = ir.FunctionType(llvm_type(INDEX), [llvm_type(INDEX)] * len(words))
    callee = builder().inttoptr(function.ir, signature.as_pointer())
    return Value(builder().call(callee, words), INDEX)

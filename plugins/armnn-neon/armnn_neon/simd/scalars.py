"""Arithmetic on 64-bit scalars that must not wrap."""

from armnn_neon.simd import ir
from armnn_neon.simd.values import BOOL, INDEX, Value, builder, call_symbol, llvm_type


def with_overflow(operation: str, a: Value, b: Value) -> tuple[Value, Value]:
    """The result of "sadd", "ssub" or "smul", and whether it has overflowed."""
    kind = ir.LiteralStructType([llvm_type(INDEX), llvm_type(BOOL)])
    pair = call_symbol(f"llvm.{operation}.with.overflow.i64", kind, [a.ir, b.ir])
    return a.like(builder().extract_value(pair, 0)), Value(builder().extract_value(pair, 1), BOOL)


def saturated_int64(x: Value) -> Value:
    """A double, cut toward 0. NaN gives 0."""
    return Value(call_symbol("llvm.fptosi.sat.i64.f64", llvm_type(INDEX), [x.ir]), INDEX)

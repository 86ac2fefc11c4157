"""bfloat16, which is the upper half of a float32 and is held as uint16, and its products."""

from dataclasses import dataclass

import numpy as np

from armnn_neon.runtime.target import instruction_set, processor
from armnn_neon.simd.arithmetic import select
from armnn_neon.simd.integers import Product
from armnn_neon.simd.values import Value, call_symbol, llvm_type

BFLOAT16 = "uint16"
_QUIET_NAN = 0x7FC00000


@dataclass(frozen=True)
class Bfloat16Product(Product):
    """Its sums are float32. It takes subnormal operands and sums for 0."""

    @property
    def sum(self) -> str:
        return "float32"

    def accumulate(self, total: Value, inputs: Value, weights: Value) -> Value:
        """llvmlite has no such type, so these are the intrinsics' forms that take integers."""
        if instruction_set().family == "arm":
            name, operand = "aarch64.neon.bfmmla.v4f32.v16i8", "uint8"
        else:
            name, operand = "x86.avx512bf16.dpbf16ps.512", "int32"
        operands = [total.ir, inputs.view(operand).ir, weights.view(operand).ir]
        return total.like(call_symbol(f"llvm.{name}", total.ir.type, operands))


_PRODUCTS = {
    "avx512bf16": Bfloat16Product(BFLOAT16, BFLOAT16, 2),
    "bf16": Bfloat16Product(BFLOAT16, BFLOAT16, 4, rows=2),
}


def bfloat16_product() -> Product | None:
    """The processor's, if it has one."""
    return next((x for feature, x in _PRODUCTS.items() if feature in processor().features), None)


def to_bfloat16(value: Value) -> Value:
    """The nearest to float32, ties to even. A subnormal one may become 0, as in a product."""
    lanes = instruction_set().lanes
    if "avx512bf16" in processor().features and value.lanes == 2 * lanes:
        name, kind = "llvm.x86.avx512bf16.cvtne2ps2bf16.512", np.dtype(BFLOAT16)
        halves = [value[lanes:].ir, value[:lanes].ir]
        return Value(call_symbol(name, llvm_type(kind, value.lanes), halves), kind, value.lanes)
    bits = value.view(np.uint32)
    nearest = bits + (bits >> 16 & 1) + 0x7FFF
    return (select(value.differs(value), _QUIET_NAN, nearest) >> 16).to(BFLOAT16)


def converted(value: Value, dtype: np.dtype[np.generic]) -> Value:
    """As `Value.to`, where uint16 stands for bfloat16."""
    is_rounded = value.dtype == np.float32 and dtype == BFLOAT16
    return to_bfloat16(value) if is_rounded else value.to(dtype)

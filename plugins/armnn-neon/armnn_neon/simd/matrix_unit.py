"""Intel's AMX: eight registers that each hold a matrix, and instructions that multiply them.

A register has `side` rows of `side` 32-bit cells. A cell is one sum, or one group of a `Product`'s
operands: four bytes, or two bfloat16. So a register of weights is `side` steps of a packed block.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from armnn_neon.runtime.target import AMX, instruction_set, processor
from armnn_neon.simd import ir
from armnn_neon.simd.control import stack_array
from armnn_neon.simd.integers import Product
from armnn_neon.simd.values import Operand, Pointer, Value, as_index, call_symbol, constant

_MULTIPLICATIONS = {("uint8", "int8"): "tdpbusd", ("uint16", "uint16"): "tdpbf16ps"}
_REGISTERS = 8
# A configuration has a palette's number, then each register's bytes in a row, and its rows.
_CONFIGURATION_BYTES, _WIDTHS_AT, _HEIGHTS_AT = 64, 16, 48


@dataclass(frozen=True)
class MatrixUnit:
    """Its registers are known by their numbers. A stride counts the elements from row to row."""

    @property
    def side(self) -> int:
        return instruction_set().lanes

    def multiplies(self, product: Product) -> bool:
        return (product.input, product.weight) in _MULTIPLICATIONS

    @contextmanager
    def configured(self) -> Iterator[None]:
        """The block may use the registers. The thread then gets its own configuration back.

        Other libraries configure a thread once, and rely on that. A thread that had none releases
        the registers so, which spares the system saving them.
        """
        theirs, ours = (stack_array(np.uint8, _CONFIGURATION_BYTES) for _ in range(2))
        ours.store(constant(0, np.uint8, _CONFIGURATION_BYTES))
        ours[0] = 1
        (ours + _WIDTHS_AT).view(np.uint16).store(constant(4 * self.side, np.uint16, _REGISTERS))
        (ours + _HEIGHTS_AT).store(constant(self.side, np.uint8, _REGISTERS))
        self.execute("sttilecfg", theirs)
        self.execute("ldtilecfg", ours)
        yield
        self.execute("ldtilecfg", theirs)

    def clear(self, register: int) -> None:
        self.execute("tilezero", register)

    def load(self, register: int, source: Pointer, stride: Operand, *, once: bool = False) -> None:
        """What is read only `once` for a while does not displace the first-level cache's lines."""
        instruction = "tileloaddt164" if once else "tileloadd64"
        self.execute(instruction, register, source, as_index(stride * source.dtype.itemsize))

    def store(self, register: int, target: Pointer, stride: Operand) -> None:
        self.execute("tilestored64", register, target, as_index(stride * target.dtype.itemsize))

    def accumulate(self, product: Product, sums: int, inputs: int, weights: int) -> None:
        self.execute(_MULTIPLICATIONS[product.input, product.weight], sums, inputs, weights)

    def execute(self, instruction: str, *operands: int | Value | Pointer) -> None:
        arguments = [ir.IntType(8)(x) if isinstance(x, int) else x.ir for x in operands]
        call_symbol(f"llvm.x86.{instruction}", ir.VoidType(), arguments)


def matrix_unit() -> MatrixUnit | None:
    """The processor's, if it has one that this process may use."""
    return MatrixUnit() if processor().features >= AMX else None

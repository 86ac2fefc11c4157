"""Instructions for products, in terms of those that every processor has. After Intel's manual.

The emulated matrix unit has as many rows and cells as a vector register has lanes, so with AVX-512
it has AMX's size.
"""

import contextlib
from dataclasses import dataclass
from unittest import mock

import numpy as np

from armnn_neon.lowering import attention, bfloat16, matmul, matrix_gemm, packing
from armnn_neon.simd import Product, Variable, constant, loop, stack_array
from armnn_neon.simd.bfloat16 import Bfloat16Product
from armnn_neon.simd.conversions import as_float32
from armnn_neon.simd.matrix_unit import MatrixUnit
from tests.support import catalogue


@dataclass(frozen=True)
class SpelledOut(Product):
    """The dot product of four bytes."""

    def accumulate(self, total, inputs, weights):
        products = inputs.to(np.int32) * weights.to(np.int32)
        return sum((products[member::4] for member in range(4)), total)


@dataclass(frozen=True)
class SpelledOutPairs(Bfloat16Product):
    """The dot product of two bfloat16."""

    def accumulate(self, total, inputs, weights):
        products = as_float32(inputs) * as_float32(weights)
        return total + products[1::2] + products[::2]


BYTES, PAIRS = SpelledOut("uint8", "int8", 4), SpelledOutPairs("uint16", "uint16", 2)
_state = {}  # That of the kernel which is being traced.


@dataclass(frozen=True)
class SpelledOutUnit(MatrixUnit):
    """A register has the rows that its configuration gives it, or none if that is invalid."""

    def execute(self, instruction, *operands):
        getattr(self, f"_{instruction}")(*operands)

    def _sttilecfg(self, target):
        _state["cells"] = stack_array(np.int32, 8 * self.side**2)
        _state["rows"] = [Variable(constant(0)) for _ in range(8)]
        target.store(constant(0, np.uint8, 64))

    def _ldtilecfg(self, source):
        for register, rows in enumerate(_state["rows"]):
            width = (source + 16).view(np.uint16)[register]
            is_valid = source[0].equals(1) & width.equals(4 * self.side)
            rows.value = source[48 + register].to(np.int64) * is_valid.to(np.int64)

    def _rows(self, register):
        for row in loop(_state["rows"][register].value):
            yield row, self._row(register, row)

    def _row(self, register, row):
        return _state["cells"] + (row + register * self.side) * self.side

    def _tilezero(self, register):
        for _, cells in self._rows(register):
            cells.store(constant(0, np.int32, self.side))

    def _tileloadd64(self, register, source, stride):
        for row, cells in self._rows(register):
            cells.store((source.view(np.uint8) + row * stride).view(np.int32).load(self.side))

    _tileloaddt164 = _tileloadd64

    def _tilestored64(self, register, target, stride):
        for row, cells in self._rows(register):
            (target.view(np.uint8) + row * stride).view(np.int32).store(cells.load(self.side))

    def _tdpbusd(self, *registers):
        self._multiply(BYTES, *registers)

    def _tdpbf16ps(self, *registers):
        self._multiply(PAIRS, *registers)

    def _multiply(self, product, sums, inputs, weights):
        for row, cells in self._rows(sums):
            totals = cells.view(product.sum)
            for step, groups in self._rows(weights):
                left = self._row(inputs, row)[step].splat(self.side).view(product.input)
                right = groups.load(self.side).view(product.weight)
                totals.store(product.accumulate(totals.load(self.side), left, right))


@contextlib.contextmanager
def emulated_matrix_unit():
    """In this block CpuAcc plans as for AMX, whose kernels this processor's list may lack."""

    def of_bytes(original):
        return lambda **given: BYTES if given["bytes_suffice"] else original(**given)

    with (
        mock.patch.object(matrix_gemm, "matrix_unit", SpelledOutUnit),
        mock.patch.multiple(attention, matrix_unit=SpelledOutUnit, bfloat16_product=lambda: PAIRS),
        mock.patch.object(catalogue, "unlisted", lambda _: set()),
        mock.patch.object(bfloat16, "bfloat16_product", lambda: PAIRS),
        mock.patch.object(packing, "matrix_product", of_bytes(packing.matrix_product)),
        mock.patch.object(matmul, "integer_product", of_bytes(matmul.integer_product)),
    ):
        yield

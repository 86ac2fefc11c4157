"""Unsigned weights of 4 or 8 bits, read from 32-bit words: as floats, or by integer products.

A register of words has one word for each column, and the first weight is in a word's lowest bits.
Arm multiplies signed bytes, so there a weight of 8 bits is stored less 128, as int8.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_neon.runtime.target import instruction_set
from armnn_neon.simd.arithmetic import in_order
from armnn_neon.simd.integers import Product, integer_product, matrix_product
from armnn_neon.simd.values import Pointer, Value, call_symbol, constant

Sums = list[list[Value]]

_FRACTION_BITS, _EXPONENT_BIAS = 23, 127


def stored_shift(bits: int) -> int:
    """What is taken from each weight before it is stored."""
    return 128 if bits == 8 and instruction_set().family == "arm" else 0


def unsigned_weights(words: Value, bits: int) -> Value:
    """Stored words, with that given back."""
    return words ^ 0x01010101 * shift if (shift := stored_shift(bits)) else words


def centred_floats(words: Value, bits: int, zero_point: Value) -> Iterator[Value]:
    """Each weight less a float32 zero point, exactly, for one mask and one subtraction.

    A weight stays where it is in a float's fraction, under the exponent that makes its unit 1.
    """
    words = unsigned_weights(words, bits)
    for first in range(0, 32, 2 * bits):  # Each position in the fraction needs two constants.
        any_exponent = in_order(_under_full_exponent(words, first))
        for shift in 0, bits:
            power = _FRACTION_BITS - shift
            mask = power + _EXPONENT_BIAS << _FRACTION_BITS | (1 << bits) - 1 << shift
            yield (any_exponent & mask).view(np.float32) - (zero_point + 2.0**power)


def _under_full_exponent(words: Value, first: int) -> Value:
    """At least 16 bits from `first` on, as the fraction of a float whose exponent is all ones."""
    exponent = constant(0xFF << _FRACTION_BITS, words.dtype, words.lanes)
    if first == 16 and instruction_set().family == "arm":  # One instruction in place of two.
        count = 2 * words.lanes
        order = [x for high in range(1, count, 2) for x in (high, count + high)]
        return words.view(np.uint16).shuffle(order, exponent.view(np.uint16)).view(words.dtype)
    return words >> first | exponent


@dataclass(frozen=True)
class PackedProduct:
    """Exact sums of products of such weights and inputs from -127 to 127."""

    bits: int
    instruction: Product
    narrow: bool = False
    """Whether sums are made by `vpmaddubsw`, in 16 bits. They hold 32 products of 4-bit weights."""

    @property
    def input(self) -> str:
        """The dtype in which it reads its inputs."""
        return "int16" if self.instruction.input == "int16" else "int8"

    def input_order(self, count: int) -> list[int]:
        """The order in which `steps` gives weights: a word's even ones may precede its odd ones."""
        if self.bits == 8 and self.input == "int8":
            return list(range(count))
        return np.arange(count).reshape(-1, 16 // self.bits, 2).swapaxes(1, 2).ravel().tolist()

    def steps(self, words: Iterator[list[Value]]) -> Iterator[list[Value]]:
        """The registers of weights for each group of inputs, from registers of words."""
        groups = (list(group) for row in words for group in zip(*map(self._split, row)))
        if self.instruction.rows == 1:
            return groups
        orders = [0, 4, 1, 5], [2, 6, 3, 7]
        return (
            [a.shuffle(order, b) for a, b in zip(first, second) for order in orders]
            for first, second in zip(groups, groups)
        )

    def sums(
        self,
        inputs: Sequence[Pointer],
        count: int,
        steps: Iterator[list[Value]],
        offsets: Callable[[int], list[Value]],
    ) -> Iterator[list[Value]]:
        """For each row, two registers: the products of `count` inputs, plus `offsets(row)`."""
        product, zero = self.instruction, constant(0, np.int32, instruction_set().lanes)
        # A sum can start from its offset at no cost only if one instruction adds to it as it lies.
        is_late = self.narrow or product.temporaries or product.rows > 1
        rows = range(len(inputs))
        totals = product.as_accumulated([[zero, zero] if is_late else offsets(i) for i in rows])
        for operands in self._operands(inputs, count):
            weights = next(steps)
            for row, operand in zip(totals, operands):
                row[:] = [in_order(self._accumulate(x, operand, w)) for x, w in zip(row, weights)]
        for i, row in enumerate(product.as_rows(totals, len(inputs))):
            if self.narrow:
                yield [offset - _negated_pairs(x) for x, offset in zip(row, offsets(i))]
            else:
                yield [offset + x for x, offset in zip(row, offsets(i))] if is_late else row

    def _split(self, words: Value) -> list[Value]:
        if self.bits == 4 and instruction_set().family == "arm":
            return [words & 0x0F0F0F0F, (words.view(np.uint8) >> 4).view(np.uint32)]
        if self.bits == 4:
            return [words & 0x0F0F0F0F, words >> 4 & 0x0F0F0F0F]
        if self.input == "int16":
            return [words & 0x00FF00FF, (words.view(np.uint16) >> 8).view(np.uint32)]
        return [words]

    def _operands(self, inputs: Sequence[Pointer], count: int) -> Iterator[Iterator[Value]]:
        product = self.instruction
        for first in range(0, count, product.group * product.steps_per_load):
            rows = [row + first for row in inputs]
            if product.holds_inputs:
                yield from map(iter, product.operands(rows, product.steps_per_load))
            else:
                yield map(product.broadcast, rows)

    def _accumulate(self, total: Value, inputs: Value, weights: Value) -> Value:
        weights = weights.view(inputs.dtype)
        if self.narrow:
            total = total.view(np.int16)
            name = "avx512.pmaddubs.w.512" if total.lanes == 32 else "avx2.pmadd.ub.sw"
            pairs = call_symbol(f"llvm.x86.{name}", total.ir.type, [weights.ir, inputs.ir])
            return total + total.like(pairs)
        if instruction_set().family == "x86":  # Its first operand is the unsigned one.
            inputs, weights = weights, inputs
        return self.instruction.accumulate(total, inputs, weights)


def _negated_pairs(words: Value) -> Value:
    """Less the sums of neighbours. A register of -1 needs no place between uses, as 1 would."""
    zero, ones = constant(0, np.int32, words.lanes // 2), constant(-1, np.int16, words.lanes)
    return integer_product(bytes_suffice=False).accumulate(zero, words, ones)


def packed_product(bits: int, rows: int) -> PackedProduct | None:
    """The product for a tile of `rows`, unless floats are as fast on this processor."""
    instruction = (matrix_product if rows > 1 else integer_product)(bytes_suffice=True)
    if instruction.group == 1:
        return None
    if bits == 4 and instruction.input == "int16":
        return PackedProduct(bits, Product("int8", "uint8", 4), narrow=True)
    return PackedProduct(bits, instruction)

"""Weights that stay packed, as kernels read them.

A panel is two registers' worth of columns: that many rows of the file's weights, with their 32-bit
words interleaved. Words are [panel][word][column], and scales and zero points are
[panel][block][column]. Where columns do not divide into panels, the last overlaps the one before.
Each block is padded to whole spans, and a kernel's innermost loop takes one span at a time.
Float weights are one block without a scale, and each is a word of its own dtype.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.stored import Floats, Indices
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    instruction_set,
    lane_numbers,
    loop,
    select,
    stack_array,
)
from armnn_neon.simd.conversions import as_float32
from armnn_neon.simd.packed import centred_floats, unsigned_weights


def panel_columns() -> int:
    return 2 * instruction_set().lanes


@dataclass(frozen=True)
class Format:
    """What a kernel is compiled for."""

    bits: int
    span: int
    """The weights of a column in one iteration of the innermost loop."""

    @property
    def words(self) -> int:
        """Those of one column in one span."""
        return self.span * self.bits // 32 if self.bits <= 8 else self.span


class Span(NamedTuple):
    """A span of a panel. The lists have a register for each half of the columns."""

    words: Pointer
    scales: Floats | Pointer | None
    zero_points: Pointer | Value | None
    format: Format

    def registers(self) -> Iterator[list[Value]]:
        """Its words, in order."""
        lanes, columns = instruction_set().lanes, panel_columns()
        for first in range(0, self.format.words * columns, columns):
            yield [(self.words + first + half).load(lanes) for half in (0, lanes)]

    def scale(self, half: int) -> Value:
        lanes = instruction_set().lanes
        if self.scales is None:
            return constant(1, np.float32, lanes)
        if isinstance(self.scales, Floats):
            return self.scales.read(half * lanes, lanes)
        return (self.scales + half * lanes).load(lanes)

    def zero_point(self, half: int) -> Value:
        """As int32."""
        if isinstance(self.zero_points, Value):
            return self.zero_points
        assert self.zero_points
        lanes = instruction_set().lanes
        return (self.zero_points + half * lanes).load(lanes).to(np.int32)

    def floats(self) -> Iterator[tuple[Value, ...]]:
        """Its weights less their zero points, in order. They are not scaled."""
        if self.zero_points is None:
            yield from (tuple(map(as_float32, row)) for row in self.registers())
            return
        zeros = [self.zero_point(half).to(np.float32) for half in range(2)]
        for row in self.registers():
            yield from zip(*(centred_floats(x, self.format.bits, z) for x, z in zip(row, zeros)))


class Panels(NamedTuple):
    """A matrix of packed weights."""

    words: Any
    scales: Any

    zero_points: Any
    """An int32 if they are all the same."""
    columns: Any
    blocks: Any
    spans: Any
    """Those in each block, or None for one."""
    format: Format

    @property
    def span_count(self) -> Any:
        """Those in a column."""
        return self.blocks if self.spans is None else self.blocks * self.spans

    def first_column(self, panel: Value) -> Value:
        width = panel_columns()
        return at_most(panel * width, self.columns - at_most(self.columns, width))

    @property
    def panel_words(self) -> Any:
        return self.span_count * self.format.words * panel_columns()

    def beside(self, span: Span, panels: Value) -> Span:
        """The same span, so many panels on."""
        blocks = panels * self.blocks * panel_columns()
        scales, zeros = (_moved(x, blocks) for x in (span.scales, span.zero_points))
        return Span(span.words + panels * self.panel_words, scales, zeros, self.format)

    def walk(self, panel: Value) -> Iterator[Span]:
        """Loop over the spans of a panel."""
        width = panel_columns()
        words, first = Variable(self.words + panel * self.panel_words), panel * self.blocks * width
        for block in loop(first + self.blocks * width, start=first, step=width, nonempty=True):
            scales, zeros = (_moved(x, block) for x in (self.scales, self.zero_points))
            for _ in [0] if self.spans is None else loop(self.spans, nonempty=True):
                yield Span(words.value, scales, zeros, self.format)
                words.value += self.format.words * width


def _moved(operand: Any, offset: Value) -> Any:
    if isinstance(operand, Floats):
        return operand.at(offset)
    return operand + offset if isinstance(operand, Pointer) else operand


@exact_kernel
def gather_rows(
    task: Value,
    indices: Indices,
    count: Value,
    chunk: Value,
    weights: Panels,
    block_size: Value,
    depth: Value,
    target: Pointer,
    check: Check,
) -> None:
    """The real values of the columns that `indices` name. One out of range is reported."""
    for row in loop(at_most((task + 1) * chunk, count), start=task * chunk):
        given = indices.read(row)
        index = select(given < 0, given + weights.columns, given)
        outside = (index < 0) | (index >= weights.columns)
        check.report(outside, given, weights.columns)
        index = select(outside, 0, index)
        panel = index // panel_columns()
        column, real = index - weights.first_column(panel), target + row * depth
        words = weights.words + panel * weights.panel_words + column
        if weights.scales is None:
            for position in loop(depth):
                word = words[position * panel_columns()]
                real[position] = word if word.dtype == real.dtype else as_float32(word)
            continue
        for block in loop(weights.blocks):
            entry = (panel * weights.blocks + block) * panel_columns() + column
            scale, zero = weights.scales.read(entry), weights.zero_points
            zero = zero[entry].to(np.int32) if isinstance(zero, Pointer) else zero
            source, first = (
                words + block * (weights.panel_words // weights.blocks),
                block * block_size,
            )
            length = at_most(block_size, depth - first)
            _dequantize(source, weights.format.bits, scale, zero, real + first, length)


def _dequantize(
    words: Pointer, bits: int, scale: Value, zero_point: Value, target: Pointer, length: Value
) -> None:
    """The first `length` weights of a block of one column."""
    per_word = 32 // bits
    shifts, held = (
        (lane_numbers(per_word) * bits).view(np.uint32),
        stack_array(np.float32, per_word),
    )
    for start in loop(length, step=per_word):
        word = unsigned_weights(words[start // per_word * panel_columns()], bits)
        values = word.splat(per_word) >> shifts & 2**bits - 1
        real = (values.view(np.int32) - zero_point).to(np.float32) * scale
        for is_whole in branch(start + per_word <= length):
            (target + start if is_whole else held).store(real)
            for lane in [] if is_whole else loop(length - start):
                target[start + lane] = held[lane]

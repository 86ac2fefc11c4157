"""Weights that stay packed, as kernels read them.

A panel is two registers' worth of columns: that many rows of the file's weights, with their 32-bit
words interleaved. Words are [panel][word][column], and scales and zero points are
[panel][block][column]. Where columns do not divide into panels, the last overlaps the one before.
Each block is padded to whole spans, and a kernel's innermost loop takes one span at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.faults import Check
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    instruction_set,
    lane_numbers,
    loop,
    prefetch,
    select,
    stack_array,
    when,
)
from armnn_neon.simd.conversions import cast
from armnn_neon.simd.packed import centred_floats

PREFETCH_BYTES = 2048
"""How far ahead weights are fetched: about what arrives from memory within its latency."""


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
        return self.span * self.bits // 32


class Span(NamedTuple):
    """A span of a panel. The lists have a register for each half of the columns."""

    words: Pointer
    scales: Pointer
    zero_points: Pointer | Value
    format: Format

    def registers(self) -> Iterator[list[Value]]:
        """Its words, in order."""
        lanes, columns = instruction_set().lanes, panel_columns()
        for first in range(0, self.format.words * columns, columns):
            if first * 4 % 64 == 0:
                for line in range(0, columns * 4, 64):
                    prefetch((self.words + first).view(np.uint8) + line + PREFETCH_BYTES)
            yield [(self.words + first + half).load(lanes) for half in (0, lanes)]

    def scale(self, half: int) -> Value:
        lanes = instruction_set().lanes
        return as_float32((self.scales + half * lanes).load(lanes))

    def zero_point(self, half: int) -> Value:
        """As int32."""
        if isinstance(self.zero_points, Value):
            return self.zero_points
        lanes = instruction_set().lanes
        return (self.zero_points + half * lanes).load(lanes).to(np.int32)

    def floats(self) -> Iterator[tuple[Value, ...]]:
        """Its weights less their zero points, in order. They are not scaled."""
        zeros = [self.zero_point(half).to(np.float32) for half in range(2)]
        for row in self.registers():
            yield from zip(*(centred_floats(x, self.format.bits, z) for x, z in zip(row, zeros)))


class Panels(NamedTuple):
    """A matrix of packed weights."""

    words: Any
    scales: Any
    """float32, float16, or bfloat16 as uint16."""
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

    def walk(self, panel: Value) -> Iterator[Span]:
        """Loop over the spans of a panel."""
        width = panel_columns()
        size = self.format.words * width
        words = Variable(self.words + panel * self.span_count * size)
        first = panel * self.blocks * width
        for block in loop(first + self.blocks * width, start=first, step=width, nonempty=True):
            scales, zeros = self.scales + block, self.zero_points
            prefetch(scales + PREFETCH_BYTES // size * width // 2)
            zeros = zeros + block if isinstance(zeros, Pointer) else zeros
            for _ in [0] if self.spans is None else loop(self.spans, nonempty=True):
                yield Span(words.value, scales, zeros, self.format)
                words.value += size


def as_float32(stored: Value) -> Value:
    if stored.dtype == np.uint16:
        return (stored.to(np.uint32) << 16).view(np.float32)
    return cast(stored, np.float32)


@exact_kernel
def gather_rows(
    task: Value,
    indices: Pointer,
    count: Value,
    chunk: Value,
    weights: Panels,
    block_size: Value,
    depth: Value,
    target: Pointer,
    check: Check,
) -> None:
    """The real values of the columns that `indices` name. One out of range is reported."""
    width, bits = panel_columns(), weights.format.bits
    per_word = 32 // bits
    shifts = (lane_numbers(per_word) * bits).view(np.uint32)
    words_per_block = weights.span_count // weights.blocks * weights.format.words
    held = stack_array(np.float32, per_word)
    for row in loop(at_most((task + 1) * chunk, count), start=task * chunk):
        given = indices[row].to(np.int64)
        index = select(given < 0, given + weights.columns, given)
        outside = (index < 0) | (index >= weights.columns)
        check.report(outside, given, weights.columns)
        index = select(outside, 0, index)
        panel = index // width
        column = index - weights.first_column(panel)
        for block in loop(weights.blocks):
            number = panel * weights.blocks + block
            scale, zero = as_float32(weights.scales[number * width + column]), weights.zero_points
            zero = zero[number * width + column].to(np.int32) if isinstance(zero, Pointer) else zero
            words = weights.words + number * words_per_block * width + column
            first = block * block_size
            length = at_most(block_size, depth - first)
            for start in loop(length, step=per_word):
                values = words[start // per_word * width].splat(per_word) >> shifts & 2**bits - 1
                real = (values.view(np.int32) - zero).to(np.float32) * scale
                place = target + row * depth + first + start
                with when(start + per_word <= length):
                    place.store(real)
                with when(start + per_word > length):
                    held.store(real)
                    for lane in loop(length - start):
                        place[lane] = held[lane]

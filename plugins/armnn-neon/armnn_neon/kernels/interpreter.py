"""Runs an elementwise program that was never compiled, one instruction at a time over a chunk.

Each instruction is a routine: a loop of one primitive on one dtype. The routines use the functions
that a compiled program does, so both give the same bits.

A script is the words of `HEADER`, then five for each instruction (its routine, its target and three
operands), then its literals. An operand is an offset from one of the places.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.grid import Vectors, ladder
from armnn_neon.kernels.programs import WITH_CONSTANT, compute
from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    instruction_set,
    loop,
    select,
    select_pointer,
    stack_array,
    while_,
)
from armnn_neon.simd.threads import call
from armnn_neon.simd.tracing import Variant

DType = np.dtype[Any]

HEADER = ("interpreter", "instructions", "chunk")
INSTRUCTION_WORDS = 5
FRAME_BYTES = 24 * 1024
"""The room for the chunks of all the values that a program holds at once."""

# The places. The first is no address, but the number of the elements before the present chunk.
_START, FRAME, SCRIPT, TARGET, FIRST_INPUT = range(5)
_IS_SCALAR, _MOVES = 1, 2

_SIGNLESS = {"add", "subtract", "multiply", "negate", "equal", "shift_left"}
_SIGNLESS |= {"and", "or", "xor", "not"}
_SAME_AS = {"at_least": "maximum", "at_most": "minimum", "quantize_moderate": "quantize"}


def operand(place: int, offset: int = 0, *, is_scalar: bool = False, moves: bool = False) -> int:
    """An operand's word. One that `moves` is a whole tensor, and the others are one chunk."""
    return offset << 16 | place << 2 | _IS_SCALAR * is_scalar | _MOVES * moves


class Script(NamedTuple):
    """A program as an argument of a general kernel."""

    words: Any

    def run(self, places: Pointer, count: Operand) -> None:
        """Compute `count` elements, at least 1. The target and the inputs are in `places`."""
        call(self.words[0], self.words.data.address, count, places.address)

    def between(self, target: Pointer, sources: list[Pointer], count: Operand) -> None:
        places = stack_array(np.int64, FIRST_INPUT + len(sources))
        for place, pointer in enumerate([target, *sources], TARGET):
            places[place] = pointer.address
        self.run(places, count)

    def apply(self, value: Value) -> Value:
        """The result of a program that keeps the dtype."""
        held = _spilled(value)
        self.between(held, [held], value.lanes)
        return held.load(value.lanes)


class Interpreted(NamedTuple):
    """A `Stream` of any dtype, whose program is a script. `dtype` is that of what it reads."""

    data: Any
    itemsize: Any
    script: Script
    dtype: Any

    def at(self, offset: Operand) -> "Interpreted":
        return self._replace(data=self.data + offset * self.itemsize)

    def reader(self, lanes: int) -> Callable[[Operand], Value]:
        return partial(self.read, lanes=lanes)

    def read(self, offset: Operand, lanes: int) -> Value:
        result = stack_array(self.dtype, lanes)
        self.script.between(result, [self.at(offset).data], lanes)
        return result.load(lanes)

    def write(self, offset: Operand, *inputs: Value) -> None:
        lanes = inputs[0].lanes
        self.script.between(self.at(offset).data, [_spilled(x.splat(lanes)) for x in inputs], lanes)


def _spilled(value: Value) -> Pointer:
    held = stack_array(value.dtype, value.lanes)
    held.store(value)
    return held


def _interpret(script: Value, count: Value, address: Value) -> None:
    words, places = Pointer.at(script, np.int64), Pointer.at(address, np.int64)
    header = dict(zip(HEADER, (words[i] for i in range(len(HEADER)))))
    places[FRAME], places[SCRIPT] = stack_array(np.uint8, FRAME_BYTES).address, script
    for start in loop(count, step=header["chunk"], nonempty=True):
        places[_START] = start
        for index in loop(header["instructions"], nonempty=True):
            instruction = words + len(HEADER) + index * INSTRUCTION_WORDS
            size = at_most(count - start, header["chunk"])
            call(instruction[0], instruction.address, size, address)


INTERPRETER = Variant("interpret", "", _interpret)


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


@cache
def routine(primitive: str, result: DType, *operands: DType) -> Variant:
    """The function for an instruction. Those that differ only in name share one."""
    primitive, last = _SAME_AS.get(primitive, primitive), operands[-1]
    if primitive == "cast" and result.kind in "iu" and last.kind in "iub":
        is_cut = last.kind != "b" and last.itemsize >= result.itemsize
        result, operands = unsigned(result), (unsigned(last) if is_cut else last,)
    elif primitive == "lookup" or (primitive == "cast" and result == last):
        result, operands = unsigned(result), (unsigned(last),)
    elif primitive == "select" and result.kind != "b":
        result, operands = unsigned(result), (operands[0], unsigned(last), unsigned(last))
    elif primitive in _SIGNLESS and last.kind == "i":
        result = result if result.kind == "b" else unsigned(result)
        operands = tuple(map(unsigned, operands))
    details = " ".join(x.str for x in (result, *operands))
    return Variant(primitive, details, partial(_apply, primitive, result, operands))


def _located(instruction: Value, index: int, places: Value, dtype: DType) -> tuple[Pointer, Value]:
    """Where an operand's chunk starts, and whether it is one value that stands for all."""
    word, table = Pointer.at(instruction, np.int64)[1 + index], Pointer.at(places, np.int64)
    start = Pointer.at(table[(word & 0xFFFF) >> 2] + (word >> 16), dtype)
    moved = select((word & _MOVES).differs(0), table[_START], 0)
    return start + moved, (word & _IS_SCALAR).differs(0)


def _apply(
    primitive: str,
    result: DType,
    operands: tuple[DType, ...],
    instruction: Value,
    count: Value,
    places: Value,
) -> None:
    """No vector overlaps another, so the target may be an operand of the same size."""
    lanes = instruction_set().lanes
    quantizes = primitive.startswith("quantize")
    packs_bytes = (quantizes or primitive == "lookup") and result.itemsize == 1
    widths = (4 * lanes, lanes, 1) if packs_bytes else (lanes, 1)
    target, _ = _located(instruction, 0, places, result)
    sources = []
    for index, dtype in enumerate(operands, 1):
        start, is_scalar = _located(instruction, index, places, dtype)
        stored = start.view(unsigned(dtype)).load()
        repeated = _spilled(stored.splat(widths[0])).view(dtype)
        sources.append((select_pointer(is_scalar, repeated, start), select(is_scalar, 0, -1)))
    given: Value | Pointer | None = None
    if primitive in WITH_CONSTANT:
        # A zero point has 32 bits or 64. The low half of its word is right for the first.
        word = _located(instruction, 1 + len(operands), places, np.dtype(np.int64))[0].load()
        narrow = (result if quantizes else operands[0]).itemsize < 4
        given = word.to(np.int32) if narrow else word
        given = Pointer.at(word, result) if primitive == "lookup" else given
    done = Variable(constant(0))
    for width in widths:
        for first in loop(count - (width - 1), start=done.value, step=width):
            values = [(source + (first & mask)).load(width) for source, mask in sources]
            (target + first).store(compute(primitive, result, values, given))
        done.value = count & -width


@cache
def spread(itemsize: int) -> Variant:
    """The routine that fetches a chunk of an input which is broadcast over short rows.

    Its literals are the length of a row, the input's stride between rows, and that along them.
    """
    return Variant("spread", str(itemsize), partial(_spread, np.dtype(f"u{itemsize}")))


def _spread(dtype: DType, instruction: Value, count: Value, places: Value) -> None:
    target, source = (_located(instruction, index, places, dtype)[0] for index in (0, 1))
    literals, _ = _located(instruction, 2, places, np.dtype(np.int64))
    columns, stride, step = (literals[index] for index in range(3))
    start = Pointer.at(places, np.int64)[_START]
    row, column = Variable(source + start // columns * stride), Variable(start % columns)
    done, vectors = Variable(constant(0)), ladder(4 * instruction_set().lanes // dtype.itemsize)
    with while_(lambda: done.value < count):
        run = at_most(columns - column.value, count - done.value)
        for offset, values in _run(row.value + column.value * step, step, run, vectors):
            (target + done.value + offset).store(values)
        done.value += run
        row.value, column.value = row.value + stride, constant(0)


def _run(
    source: Pointer, step: Value, count: Value, vectors: Vectors
) -> Iterator[tuple[Value, Value]]:
    for repeats in branch(step.equals(0)):
        for start, lanes in vectors.blocks(count):
            yield start, source.load().splat(lanes) if repeats else (source + start).load(lanes)

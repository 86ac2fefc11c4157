"""Bytecode computes as Python does, and stores as NumPy does."""

import math
import operator
import struct
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from armnn_core.backend import sizes
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import assembling
from armnn_neon.bytecode.numbers import INT64
from armnn_neon.bytecode.statements import Registers, Variable, load, loop, store, when_changed
from armnn_neon.kernels.opcodes import Op
from armnn_neon.runtime.bytecode import DONE, OVERFLOW, REASON
from tests.neon.interpreting import interpret

FUNCTIONS = {
    **{x: x for x in (operator.add, operator.sub, operator.mul)},
    **{x: x for x in (operator.lt, operator.le, operator.eq, operator.ne)},
    sizes.floor_divide: numbers.floor_divide,
    min: numbers.smallest,
    max: numbers.largest,
}
WORDS = st.integers(*INT64) | st.integers(-9, 9)


@cache
def native(function):
    """From two words to the one that `function` computes, or None if that overflows."""
    with assembling() as assembler:
        words = Registers(3)
        words[2] = function(words[0], words[1])
        assembler.emit(Op.RETURN, DONE)
    code = assembler.finish()

    def run(a, b):
        registers = interpret(code, {words.first: a, words.first + 1: b})
        return None if registers[REASON] == OVERFLOW else registers.item(words.first + 2)

    return run


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda x: x.__name__)
@settings(max_examples=100)
@given(WORDS, WORDS)
@example(INT64[0], -1)
@example(INT64[1], 0)
def test_arithmetic_is_exact_or_reports_an_overflow(function, a, b):
    expected = function(a, b)
    fits = INT64[0] <= expected <= INT64[1]
    assert native(FUNCTIONS[function])(a, b) == (expected if fits else None)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
@pytest.mark.parametrize("value", [0, 1, -1, 300, -70_000, 2**33 + 5])
def test_a_stored_number_is_cast_and_loaded_again(dtype, value):
    def through_memory(number, address):
        store(address, 8, number, dtype)
        return numbers.whole(load(address, 8, dtype))

    memory, expected = np.zeros(24, np.uint8), np.array([value]).astype(dtype)
    assert native(through_memory)(value, memory.ctypes.data) == expected.item()
    assert memory.tobytes() == bytes(8) + expected.tobytes().ljust(16, b"\0")


@pytest.mark.parametrize(("value", "expected"), [(2.5, 1), (-1.0, 0), (math.inf, 1), (math.nan, 0)])
def test_nan_is_within_no_bounds(value, expected):
    is_within = native(lambda x, _: numbers.is_within(numbers.any_float(x.register), 0, math.inf))
    assert is_within(*struct.unpack("qq", struct.pack("dd", value, 0))) == expected


def test_a_copy_of_a_variable_keeps_its_value():
    def fibonacci(count, _):
        a, b = Variable(0), Variable(1)
        for _index in loop(count):
            a.value, b.value = b.value, a.value + b.value
        return a.value

    assert [native(fibonacci)(n, 0) for n in (0, 1, 10, 100)] == [0, 1, 55, None]


def test_a_block_runs_again_only_for_other_keys():
    def changes(count, period):
        found = Variable(0)
        for index in loop(count):
            with when_changed(index // period):
                found.value += 1
        return found.value

    assert [native(changes)(10, period) for period in (1, 3, 99)] == [10, 4, 1]

"""The interpreter, its routines, and the kernel that applies it to tensors."""

import numpy as np

from armnn_neon.catalogue.samples import (
    DTYPES,
    FLAG,
    GRID,
    INTEGERS,
    SCRIPT,
    UNSIGNED,
    Variants,
    scratch,
    variant,
)
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.elementwise import Scripted, map_elements
from armnn_neon.kernels.interpreter import INTERPRETER, routine, spread

_BOOL, _FLOAT, _DOUBLE = map(np.dtype, (bool, np.float32, np.float64))
_NUMBERS = [*INTEGERS, _FLOAT, _DOUBLE]
# The primitives whose operands have one dtype, how many those are, and the dtypes.
_PRIMITIVES = [
    ("negate abs", 1, _NUMBERS),
    ("add subtract multiply divide remainder", 2, _NUMBERS),
    ("maximum minimum equal less less_equal", 2, [_BOOL, *_NUMBERS]),
    ("floor rint sqrt exp log tanh erf sin cos", 1, [_FLOAT, _DOUBLE]),
    ("power atan2", 2, [_FLOAT, _DOUBLE]),
    ("not", 1, [_BOOL, *INTEGERS]),
    ("and or xor", 2, [_BOOL, *INTEGERS]),
    ("shift_left shift_right", 2, INTEGERS),
]


def _arithmetic() -> Variants:
    for names, count, dtypes in _PRIMITIVES:
        for name in names.split():
            is_comparison = name in ("equal", "less", "less_equal")
            yield from (routine(name, _BOOL if is_comparison else x, *[x] * count) for x in dtypes)
    yield from (routine("select", x, _BOOL, x, x) for x in DTYPES)


def _conversions() -> Variants:
    yield from (routine("cast", result, source) for result in DTYPES for source in DTYPES)
    for stored in INTEGERS:
        yield routine("quantize", stored, _FLOAT)
        yield routine("dequantize", _FLOAT, stored)
        yield from (routine("lookup", stored, index) for index in UNSIGNED[:2])
        if stored.itemsize == 1:
            yield routine("dequantize_scaled", _FLOAT, stored, _FLOAT)
            yield routine("quantize_scaled", stored, _FLOAT, _FLOAT)
            yield routine("quantize_moderate_scaled", stored, _FLOAT, _FLOAT)


def _maps() -> Variants:
    yield INTERPRETER
    yield from (spread(x.itemsize) for x in UNSIGNED)
    program = Scripted(Listed(), SCRIPT, FLAG, scratch(np.int64))
    yield variant(map_elements, grid=GRID, program=program)


LISTS = (_arithmetic, _conversions, _maps)

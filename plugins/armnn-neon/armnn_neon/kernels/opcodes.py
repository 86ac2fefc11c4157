"""The instructions of bytecode.

An instruction sets its `target` register from the registers `a`, `b` and `c`, unless its operation
says otherwise.
"""

from enum import IntEnum, auto

import numpy as np

INSTRUCTION = np.dtype([(name, np.int32) for name in ("op", "target", "a", "b", "c")])

LOADED = tuple(map(np.dtype, ("i8", "u1", "i1", "u2", "i2", "u4", "i4", "f4")))
STORED = tuple(map(np.dtype, ("i8", "i1", "i2", "i4", "f4")))


class Op(IntEnum):
    """The operations."""

    MOVE = 0
    SELECT = auto()
    ADD = auto()
    """This and the next three return if they overflow."""
    SUBTRACT = auto()
    MULTIPLY = auto()
    FLOOR_DIVIDE = auto()
    """`x // 0` is 0."""
    MINIMUM = auto()
    MAXIMUM = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    FLOAT_ADD = auto()
    FLOAT_SUBTRACT = auto()
    FLOAT_MULTIPLY = auto()
    FLOAT_DIVIDE = auto()
    FLOAT_LESS = auto()
    FLOAT_AT_MOST = auto()
    SQRT = auto()
    FLOOR = auto()
    RINT = auto()
    TO_FLOAT = auto()
    TO_INTEGER = auto()
    JUMP = auto()
    """To the instruction `target`."""
    JUMP_IF = auto()
    JUMP_UNLESS = auto()
    JUMP_BACK = auto()
    """As `JUMP`, unless the run is to stop."""
    RETURN = auto()
    """For the reason `target`."""
    COPY = auto()
    """`memmove(a, b, c)`."""
    CLEAR = auto()
    """`memset(a, 0, b)`."""
    PATCH = auto()
    """Apply `b` patches at `a` to the registers from `c`. Their terms start at `target`."""
    STEPS = auto()
    """Run `a` steps, which lie in the registers from `target`."""
    STORE = auto()
    """Write `c` at the address `a + b`. This is the first of an operation for each of `STORED`."""
    LOAD = STORE + len(STORED)  # type: ignore[operator]
    """Read at `a + b`, with an operation for each of `LOADED`."""

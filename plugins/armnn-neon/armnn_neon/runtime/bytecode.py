"""Bytecode: how branches, loops and arithmetic on sizes run natively, with no compiler at hand.

It works on registers of 64 bits, which hold integers, addresses and doubles. An instruction sets
its `target` register from the registers `a`, `b` and `c`, unless its operation says otherwise.
`armnn_neon.bytecode` writes it, and `kernels/bytecode.py` runs it.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

INSTRUCTION = np.dtype([(name, np.int32) for name in ("op", "target", "a", "b", "c")])

PATCH = np.dtype([("constant", np.int64), *((x, np.int32) for x in ("word", "a", "b", "c"))])
"""A word of a part's records becomes the constant plus three of the part's terms."""

POSITION, REASON, ORIGIN, FIXED_REGISTERS = range(4)
"""The first registers: the next instruction, the reason for a return, and their address."""

DONE, OVERFLOW = range(2)
"""Reasons. Any other is a request: whoever runs the code may answer it, and let the code go on."""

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


class Bytecode(NamedTuple):
    """A finished program."""

    instructions: NDArray[np.void]
    constants: NDArray[np.int64]
    """The registers below 0."""
    register_count: int
    """Of the others, which are 0 before the first run."""

    def new_registers(self) -> NDArray[np.int64]:
        """Those from 0 on, as a view of them all."""
        words = np.zeros(len(self.constants) + self.register_count, np.int64)
        words[: len(self.constants)] = self.constants
        return words[len(self.constants) :]

"""Bytecode: how branches, loops and arithmetic on sizes run natively, with no compiler at hand.

It works on registers of 64 bits, which hold integers, addresses and doubles. `armnn_neon.bytecode`
writes it, `kernels/opcodes.py` lists its instructions, and `kernels/bytecode.py` runs it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PATCH = np.dtype([("constant", np.int64), *((x, np.int32) for x in ("word", "a", "b", "c"))])
"""A word of a part's records becomes the constant plus three of the part's terms."""

POSITION, REASON, ORIGIN, FIXED_REGISTERS = range(4)
"""The first registers: the next instruction, the reason for a return, and their address."""

DONE, OVERFLOW = range(2)
"""Reasons. Any other is a request: whoever runs the code may answer it, and let the code go on."""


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

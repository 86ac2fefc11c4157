"""Runs bytecode that a test has assembled."""

import numpy as np

from armnn_neon.compiler.library import images_of
from armnn_neon.kernels.bytecode import INTERPRET
from armnn_neon.runtime import images
from armnn_neon.runtime.records import BINDING
from armnn_neon.runtime.runner import native_run


def interpret(code, words):
    """The registers after it has returned. `words` has the values that some start with."""
    registers = code.new_registers()
    registers[list(words)] = list(words.values())
    work = code.instructions.ctypes.data, registers.ctypes.data
    dispatch, stop = images.load(images_of([INTERPRET])), np.zeros(1, np.int64)
    native_run(dispatch, work, np.zeros(0, BINDING), stop, None, 1)((), ())
    return registers

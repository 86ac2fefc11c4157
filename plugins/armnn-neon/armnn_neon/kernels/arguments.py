"""Arguments that let one general kernel serve every layer, and a specialised one serve some better.

A step has one record of arguments, which both kernels read. So to specialise a step is only to
change the function that it calls.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.simd import Operand, Pointer, Value, stack_array, when
from armnn_neon.simd.threads import call
from armnn_neon.simd.tracing import Variant

Field = Buffer | Scratch | Variant | np.generic | int
"""What fills one 8-byte field of a record. A `Variant` gives its function's address."""


@dataclass(slots=True)
class Tiered:
    """One argument for the general kernel, and another for the specialised one."""

    general: Any
    special: Any


class Known:
    """A size or a flag. The general kernel reads it; the specialised one has it compiled in."""

    __slots__ = ("value",)

    def __init__(self, value: int | bool | np.integer[Any]) -> None:
        self.value = np.bool_(value) if isinstance(value, bool) else value


@dataclass(slots=True)
class Anywhere:
    """A `Buffer` or a `Scratch`, for a kernel that should not be compiled once for each."""

    memory: Buffer | Scratch


class Listed:
    """Any number of fields, which the kernel sees as `Words`."""

    __slots__ = ("fields",)

    def __init__(self, fields: Iterable[Field] = ()) -> None:
        self.fields = list(fields)


@dataclass(frozen=True)
class Words:
    """The fields of a `Listed`, as `count` 64-bit integers."""

    data: Pointer
    count: Value
    scratch: Value

    def __getitem__(self, index: Operand) -> Value:
        return self.data[index]

    def call(self, *given: Operand) -> None:
        """Run a `Kernel.subroutine`, unless the list is empty. Its task points to `given`."""
        with when(self.count > 0):
            values = stack_array(np.int64, len(given))
            for index, value in enumerate(given):
                values[index] = value
            call(self[0], (self.data + 1).address, values.address, self.scratch)

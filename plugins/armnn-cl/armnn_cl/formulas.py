"""Elementwise programs as OpenCL source."""

from typing import NamedTuple

from armnn_core.backend import Program

from .launch import Buffer, Value
from .plan import Plan


class Formula(NamedTuple):
    """A C function ``formula(FORWARD, x0, x1, ...)``, and the arguments that it adds to a launch.

    It takes one element of each of the program's inputs, and returns the element to store.
    Halves go in and out as floats.
    """

    code: str
    reads: dict[str, Buffer]
    values: dict[str, Value]


def translate(plan: Plan, program: Program) -> Formula:
    raise NotImplementedError

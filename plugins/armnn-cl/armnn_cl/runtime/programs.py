"""Building OpenCL programs, once per process and once per machine."""

import re
import threading
from contextlib import suppress
from functools import lru_cache

import pyopencl as cl

from armnn_core import ArmnnException
from armnn_core.backend import DiskCache

from . import driver

_PROGRAMS_KEPT = 1024

SM_90A = "// sm_90a: "
"""Begins a line of inline PTX that needs this target, which no option of NVIDIA's compiler selects.

The line passes through the compiler as a comment. NVIDIA's binaries are PTX, so the program is then
built again from that text, with the target changed and the line uncovered.
"""


class Programs:
    """The built programs of one device, by source text or binary."""

    def __init__(
        self, context: cl.Context, binaries: DiskCache | None, language: str = "1.2"
    ) -> None:
        self._context = context
        self._binaries = binaries
        # Never a relaxed-math option: integer layers must give CpuRef's bits.
        self._options = f"-w -cl-std=CL{language}"
        self._built = lru_cache(_PROGRAMS_KEPT)(self._load_or_build)
        self._building = threading.Lock()

    def get(self, code: str | bytes) -> cl.Program:
        # Drivers build one program at a time in any case, and some crash when asked for two.
        with self._building:
            return self._built(code)

    def saved(self, program: cl.Program) -> str | bytes:
        """What `get` makes it from again. A driver that keeps its own binaries gets the source."""
        return program.binaries[0] if self._binaries else program.source

    def _load_or_build(self, source: str | bytes) -> cl.Program:
        if isinstance(source, bytes):
            return self._from_binary(source)
        key = f"{self._options}\n{source}"
        if self._binaries and (binary := self._binaries.get(key)):
            # A driver may refuse what an earlier build of it wrote.
            with suppress(cl.Error, ArmnnException):
                return self._from_binary(binary)
        program = driver.build(driver.create_program(self._context, source), self._options)
        if SM_90A in source:
            text = re.sub(rb"(?m)^\.target sm_90\b", b".target sm_90a", program.binaries[0])
            program = self._from_binary(text.replace(SM_90A.encode(), b""))
        if self._binaries:
            self._binaries.put(key, program.binaries[0])
        return program

    def _from_binary(self, binary: bytes) -> cl.Program:
        program = cl.Program(self._context, self._context.devices, [binary])
        return driver.build(program, self._options)

"""Building OpenCL programs, once per process and once per machine."""

import threading
from contextlib import suppress
from functools import lru_cache

import pyopencl as cl

from armnn_core import ArmnnException
from armnn_core.backend import DiskCache

from . import driver

_PROGRAMS_KEPT = 1024


class Programs:
    """The built programs of one device, by source text."""

    def __init__(
        self, context: cl.Context, binaries: DiskCache | None, language: str = "1.2"
    ) -> None:
        self._context = context
        self._binaries = binaries
        # Never a relaxed-math option: integer layers must give CpuRef's bits.
        self._options = f"-w -cl-std=CL{language}"
        self._built = lru_cache(_PROGRAMS_KEPT)(self._load_or_build)
        self._building = threading.Lock()

    def get(self, source: str) -> cl.Program:
        # Drivers build one program at a time in any case, and some crash when asked for two.
        with self._building:
            return self._built(source)

    def _load_or_build(self, source: str) -> cl.Program:
        key = f"{self._options}\n{source}"
        if self._binaries and (binary := self._binaries.get(key)):
            # A driver may refuse what an earlier build of it wrote.
            with suppress(cl.Error, ArmnnException):
                program = cl.Program(self._context, self._context.devices, [binary])
                return driver.build(program, self._options)
        program = driver.build(driver.create_program(self._context, source), self._options)
        if self._binaries:
            self._binaries.put(key, program.binaries[0])
        return program

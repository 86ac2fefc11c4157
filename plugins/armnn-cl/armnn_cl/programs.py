"""Building OpenCL programs, once per process and once per machine."""

import threading
import warnings
from contextlib import suppress
from functools import lru_cache

import pyopencl as cl
from pyopencl import invoker

from armnn_core.backend import DiskCache

_PROGRAMS_KEPT = 1024

# NVIDIA's compiler logs a remark for every program, even with -w.
warnings.filterwarnings("ignore", "Non-empty compiler output", cl.CompilerWarning)

# For every kernel object, PyOpenCL generates a Python module whose source it never frees, in a time
# that grows with their number. The module depends only on the arguments, so one serves them all.
if generate := getattr(invoker, "_generate_enqueue_and_set_args_module", None):
    invoker._generate_enqueue_and_set_args_module = lru_cache(_PROGRAMS_KEPT)(generate)


class Programs:
    """The built programs of one device, by source text."""

    def __init__(self, context: cl.Context, binaries: DiskCache | None) -> None:
        self._context = context
        self._binaries = binaries
        # Never a relaxed-math option: integer layers must give CpuRef's bits.
        self._options = ["-w", "-cl-std=CL1.2"]
        self._built = lru_cache(_PROGRAMS_KEPT)(self._load_or_build)
        self._building = threading.Lock()

    def get(self, source: str) -> cl.Program:
        # Drivers build one program at a time in any case, and some crash when asked for two.
        with self._building:
            return self._built(source)

    def _load_or_build(self, source: str) -> cl.Program:
        if self._binaries is None:
            return self._build(cl.Program(self._context, source))
        key = f"{self._options}\n{source}"
        if binary := self._binaries.get(key):
            # A driver may refuse what an earlier build of it wrote.
            with suppress(cl.Error):
                return self._build(cl.Program(self._context, self._context.devices, [binary]))
        program = self._build(cl.Program(self._context, source))
        self._binaries.put(key, program.binaries[0])
        return program

    def _build(self, program: cl.Program) -> cl.Program:
        # False turns off PyOpenCL's own cache, which waits on lock files.
        program.build(self._options, cache_dir=False)
        return program

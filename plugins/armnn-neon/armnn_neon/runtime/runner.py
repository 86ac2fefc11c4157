"""Steps or bytecode as a built-in function of Python: one native call, without the GIL."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_neon.runtime.pool import POOL
from armnn_neon.runtime.records import RUN
from armnn_neon.runtime.schedule import Words

Run = Callable[[Sequence[NDArray[Any]], Sequence[NDArray[Any]]], None]

_FAST_CALL = 0x80  # METH_FASTCALL
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_OBJECTS = (None, InterruptedError, POOL.start_workers)
_definitions: dict[int, Words] = {}


def native_run(
    dispatch: Sequence[int],
    work: tuple[int, int],
    bindings: NDArray[np.void],
    stop: Words,
    memory: object,
    threads: int,
) -> Run:
    """The function that does the `work` of a `RUN`. It keeps `memory`, all that it uses, alive.

    `dispatch` has the addresses of that function's code and of a worker's. The function raises
    `InterruptedError` if another thread sets `stop` while it runs.
    """
    if threads > 1:
        POOL.prepare(threads, dispatch[1])
    tables = *work, bindings.ctypes.data, len(bindings)
    # NumPy's C API puts the address of an array's data right after the object's header.
    rest = threads, POOL.address, stop.ctypes.data, object.__basicsize__, *map(id, _OBJECTS)
    record = np.array([(*tables, *rest)], RUN)
    owner = (record.ctypes.data, record, bindings, stop, memory)
    run: Run = _new_builtin(_method_definition(dispatch[0]), owner, None)
    return run


def _method_definition(function: int) -> int:
    """A `PyMethodDef`: name, function, flags and documentation, followed by the name's text."""
    if function not in _definitions:
        words = np.array([0, function, _FAST_CALL, 0, int.from_bytes(b"run", "little")], np.int64)
        words[0] = words[-1:].ctypes.data
        _definitions.setdefault(function, words)  # Of two racing threads, one wins for good.
    return int(_definitions[function].ctypes.data)

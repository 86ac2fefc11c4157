"""A table of steps as a built-in function of Python: one native call, without the GIL."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_neon.compiler.library import function_address, once
from armnn_neon.runtime import pool
from armnn_neon.simd import Pointer, Value, Variable, branch, constant, loop, when
from armnn_neon.simd.threads import call

Run = Callable[[Sequence[NDArray[Any]], Sequence[NDArray[Any]]], None]

BINDING = pool.words("field", "side", "position", "offset")
"""Before a run, `field` gets an address within one of the inputs (side 0) or outputs (side 1)."""

_PROGRAM = pool.words("steps", "step_count", "bindings", "binding_count", "pool", "none")
_FAST_CALL = 0x80  # METH_FASTCALL
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def _array_data(array: Value) -> Value:
    """The `data` of a NumPy array, which its C API puts right after the object's header."""
    return Pointer.at(array + object.__basicsize__, np.int64).load()


def _run(owner: Value, sides: Value, _: Value) -> Value:
    program = Pointer.at(_array_data(call("PyTuple_GetItem", owner, 0)), _PROGRAM).record()
    bound = Variable(constant(True, bool))
    for index in loop(program.binding_count):
        binding = (Pointer.at(program.bindings, BINDING) + index).record()
        with when(bound.value):
            arrays = Pointer.at(sides, np.int64)[binding.side]
            array = call("PySequence_GetItem", arrays, binding.position)
            bound.value = array.differs(0)
            with when(bound.value):
                Pointer.at(binding.field, np.int64).store(_array_data(array) + binding.offset)
                call("Py_DecRef", array)
    result = Variable(constant(0))  # Null passes on the exception of a missing array.
    with when(bound.value):
        interpreter = call("PyEval_SaveThread")
        _run_steps(Pointer.at(program.steps, pool.STEP), program.step_count, program.pool)
        call("PyEval_RestoreThread", interpreter)
        call("Py_IncRef", program.none)
        result.value = program.none
    return result.value


def _run_steps(steps: Pointer, count: Value, workers: Value) -> None:
    helped = Variable(constant(False, bool))
    with when(workers.differs(0)):
        helped.value = pool.take(workers)
    for index in loop(count):
        step = (steps + index).record()
        for shared in branch(helped.value & (step.threads > 1)):
            if shared:
                pool.share(workers, steps + index)
            else:
                for task in loop(step.tasks):
                    pool.run_task(step, task, 0)
    with when(helped.value):
        pool.give_back(workers)


@once
def _method_definition() -> NDArray[np.int64]:
    """A `PyMethodDef`: name, function, flags and documentation, followed by the name's text."""
    name = int.from_bytes(b"run", "little")
    definition = np.array([0, function_address("run", "", _run), _FAST_CALL, 0, name], np.int64)
    definition[0] = definition[-1:].ctypes.data
    return definition


def own_functions(*, threaded: bool) -> list[int]:
    """The addresses of what a run needs besides its kernels."""
    return [int(_method_definition()[1]), *([pool.worker_function()] if threaded else [])]


def native_run(steps: NDArray[np.void], bindings: NDArray[np.void], memory: object) -> Run:
    """The function that runs `steps`. It keeps `memory`, all that they point to, alive."""
    threads = int(steps["threads"].max(initial=1))
    workers = 0
    if threads > 1:
        pool.shared_pool().grow(threads)
        workers = pool.shared_pool().address
    fields = (steps.ctypes.data, len(steps), bindings.ctypes.data, len(bindings), workers, id(None))
    definition = _method_definition()
    owner = (np.array([fields], _PROGRAM), steps, bindings, memory)
    run: Run = _new_builtin(definition.ctypes.data, owner, None)
    return run

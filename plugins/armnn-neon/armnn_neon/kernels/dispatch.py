"""The native code around the kernels: the function that Python calls for a run, and a worker's."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from armnn_neon.kernels import teams, waiting
from armnn_neon.runtime import records
from armnn_neon.simd import Pointer, Value, Variable, at_most, branch, constant, loop, when
from armnn_neon.simd.threads import atomic_load, atomic_store, call
from armnn_neon.simd.tracing import Variant

_MILLISECONDS_BETWEEN_SIGNALS = 20


def run_steps(
    address: Value, count: Value, leader: teams.Leader, stop: Pointer, poll: Callable[[], None]
) -> None:
    """Run the steps in order, with a `poll` before each task, until `stop` is set."""
    steps = Pointer.at(address, records.STEP)
    for index in loop(count):
        with when(atomic_load(stop).equals(0)):
            step = (steps + index).record()
            size = leader.threads_for(step)
            for shared in branch(size > 1):
                if shared:
                    leader.share(steps + index, size, poll)
                    continue
                for task in loop(step.tasks):
                    poll()
                    with when(atomic_load(stop).equals(0)):
                        teams.run_task(step, task, 0)


class _Signals:
    """Lets Python's main thread run its signal handlers during a run. One may raise: Ctrl-C's."""

    def __init__(self, pool: teams.Pool, interpreter: Value, stop: Pointer) -> None:
        self._interpreter, self._stop = interpreter, stop
        self.raised = Variable(constant(False, bool))
        self._is_main = (
            call("PyThread_get_thread_ident")
            .to(np.uint32)
            .equals(pool.read("main_thread").to(np.uint32))
        )
        self._due = Variable(waiting.milliseconds() + _MILLISECONDS_BETWEEN_SIGNALS)

    def poll(self) -> None:
        is_wanted = self._is_main & ~self.raised.value
        with when(is_wanted), when((now := waiting.milliseconds()) >= self._due.value):
            call("PyEval_RestoreThread", self._interpreter)
            # A busy Python thread keeps the GIL for 5 ms. Asking less often then costs 4%, not 20%.
            waited = at_most(waiting.milliseconds() - now, 5)
            self._due.value = now + _MILLISECONDS_BETWEEN_SIGNALS * (1 + waited)
            with when(call("PyErr_CheckSignals").to(np.int32).differs(0)):
                self.raised.value = constant(True, bool)
                atomic_store(self._stop, 1)
            call("PyEval_SaveThread")


def _bind(run: SimpleNamespace, sides: Pointer) -> Value:
    """Point the steps at the caller's arrays. If one is missing, Python has an exception."""
    bound = Variable(constant(True, bool))
    for index in loop(run.binding_count):
        binding = (Pointer.at(run.bindings, records.BINDING) + index).record()
        with when(bound.value):
            array = call("PySequence_GetItem", sides[binding.side], binding.position)
            bound.value = array.differs(0)
            with when(bound.value):
                data = Pointer.at(array + run.data_offset, np.int64).load()
                Pointer.at(binding.field, np.int64).store(data + binding.offset)
                call("Py_DecRef", array)
    return bound.value


def built_in(work: Callable[..., None], owner: Value, sides: Value, _: Value) -> Value:
    """A built-in function of inputs and outputs. A result of 0 passes on an exception.

    `work` takes the arguments of `run_steps`, of which the first two come from the `RUN` record.
    """
    address = call("PyLong_AsVoidPtr", call("PyTuple_GetItem", owner, 0))
    run = Pointer.at(address, records.RUN).record()
    pool, stop = teams.Pool(run.pool), Pointer.at(run.stop, np.int64)
    result = Variable(constant(0))
    with when(_bind(run, Pointer.at(sides, np.int64))):
        atomic_store(stop, 0)
        interpreter = call("PyEval_SaveThread")
        signals, leader = _Signals(pool, interpreter, stop), teams.Leader(pool, run.threads, stop)
        work(run.first, run.second, leader, stop, signals.poll)
        leader.leave()
        call("PyEval_RestoreThread", interpreter)
        with when(~signals.raised.value):
            result.value = _outcome(run, pool, stop)
    return result.value


def _outcome(run: SimpleNamespace, pool: teams.Pool, stop: Pointer) -> Value:
    result = Variable(constant(0))
    for is_stopped in branch(atomic_load(stop).differs(0)):
        if is_stopped:
            call("PyErr_SetNone", run.interrupted)
            continue
        for lacks_workers in branch(pool.read("needed") > pool.read("workers")):
            if lacks_workers:
                result.value = call("PyObject_CallNoArgs", run.start_workers)
            else:
                call("Py_IncRef", run.none)
                result.value = run.none
    return result.value


RUN = Variant("run", "", partial(built_in, run_steps))
SERVE = Variant("serve", "", teams.serve)
RUNTIME = (RUN, SERVE)

"""The worker threads of this process. `kernels/teams.py` says how callers share them."""

import contextlib
import ctypes
import os
import sys
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_neon.runtime import cores, records
from armnn_neon.runtime.locking import LOCK

_WORD = ctypes.c_size_t


def _allocate_for_good(nbytes: int) -> NDArray[Any]:
    """Zeroed cache lines, never freed: a worker may be spinning when the interpreter exits."""
    allocate = ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD)(("PyMem_RawCalloc", ctypes.pythonapi))
    space = allocate(nbytes + records.LINE, 1)
    lines = (ctypes.c_char * nbytes).from_address(space + -space % records.LINE)
    return np.frombuffer(memoryview(lines), np.uint8)


def _slowdown_table() -> int:
    if not (slowdowns := cores.slowdowns()):
        return 0
    table = _allocate_for_good(8 * records.MAX_CORES).view(np.int64)
    table[:] = [slowdowns.get(core, 0) for core in range(records.MAX_CORES)]
    return int(table.ctypes.data)


class Pool:
    """Daemon threads that never return to Python, started as they are first needed."""

    def __init__(self) -> None:
        self._memory = _allocate_for_good(records.POOL_BYTES)
        self.address: int = self._memory.ctypes.data
        self._header = self._memory[: records.WANTS_AT].view(records.POOL)[0]
        self._workers = self._memory[records.WORKERS_AT : records.TEAMS_AT].view(records.WORKER)
        self._header["main_thread"] = threading.main_thread().ident
        self._serve, self._slowdowns, self._threads = 0, 0, 1
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._restart)

    def prepare(self, threads: int, serve: int) -> None:
        """Have the workers for one run on so many threads. `serve` is the address of their code."""
        if threads > self._threads:
            with LOCK:
                if not self._serve:
                    self._serve, self._slowdowns = serve, _slowdown_table()
                most = max(self._header["cores"], threads, cores.thread_count(None))
                self._header["cores"], self._header["needed"] = most, threads - 1
                self.start_workers()
                self._threads = max(self._threads, threads)

    def start_workers(self) -> None:
        """A run calls this at its end, if several callers at once could have used more."""
        header = self._header
        with LOCK, contextlib.suppress(RuntimeError):  # The system may refuse more threads.
            needed, header["needed"] = int(header["needed"]), 0
            for number in range(header["workers"] + 1, needed + 1):
                # Nobody waits for a worker that failed to start, but no two may share a number.
                header["workers"] = number
                self._start_worker(number)

    def _start_worker(self, number: int) -> None:
        semaphore = ctypes.PYFUNCTYPE(_WORD)(("PyThread_allocate_lock", ctypes.pythonapi))()
        ctypes.pythonapi.PyThread_acquire_lock(_WORD(semaphore), 1)
        self._workers["semaphore"][number] = semaphore
        serve = ctypes.CFUNCTYPE(_WORD, _WORD, _WORD, _WORD)(self._serve)
        arguments = (self.address, number, self._slowdowns)
        threading.Thread(target=serve, args=arguments, name=f"CpuAcc-{number}", daemon=True).start()

    def _restart(self) -> None:
        """A forked child has none of its parent's threads, and so none of their runs."""
        header = self._header
        self._memory[records.WANTS_AT : records.TEAMS_AT + header["teams"] * records.TEAM_BYTES] = 0
        header["needed"], header["workers"] = self._threads - 1, 0
        header["main_thread"] = threading.get_ident()
        self.start_workers()


POOL = Pool()

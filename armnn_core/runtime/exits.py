"""Stops other threads between runs when Python exits.

A daemon thread that is inside a driver while Python finalizes can abort the process.
"""

import atexit
import os
import threading
import weakref

_PATIENCE_SECONDS = 10

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_gate = threading.RLock()


def hold_at_exit(lock: threading.RLock) -> None:
    """`lock` is held during runs. Once the exit has begun, other threads stop here."""
    with _gate:
        _locks.add(lock)


class _Finale:
    """Acts when `atexit` lets go of it, so after every exit handler: those may wait for runs."""

    is_due = False

    def announce(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        if self.is_due:
            _gate.acquire()
            for lock in list(_locks):
                lock.acquire(timeout=_PATIENCE_SECONDS)


def _forget_other_threads() -> None:
    """A forked child has none of them, so the locks that they held stay held."""
    global _gate
    _gate = threading.RLock()
    for lock in list(_locks):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            _locks.discard(lock)


atexit.register(_Finale().announce)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)

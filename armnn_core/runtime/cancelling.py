"""Stops a run whose time is up, or whose caller has cancelled it.

One thread looks at all such runs a hundred times a second, and ends when there are none.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from numbers import Real
from typing import Self, TypeVar

from ..backend.interface import ControlWorkload, Workload
from ..exceptions import CancelledException, InvalidArgumentException
from ..plugins.host import logger

T = TypeVar("T")

_PERIOD = 0.01


class Watch:
    """A context manager for one run."""

    def __init__(self, timeout: float | None, cancel: threading.Event | None) -> None:
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise InvalidArgumentException(f"timeout is {timeout!r}, not a number of seconds")
        if cancel is not None and not hasattr(cancel, "is_set"):
            raise InvalidArgumentException(f"cancel is {cancel!r}, not a threading.Event")
        self._timeout, self._cancel, self._start = timeout, cancel, time.monotonic()
        self._reason = ""
        self._lock = threading.RLock()
        self._workload: Workload | ControlWorkload | None = None

    def check(self) -> None:
        """Raise if the run must stop."""
        if self._must_stop():
            raise CancelledException(self._reason) from None

    def run(
        self, workload: Workload | ControlWorkload, method: Callable[..., T], *arguments: object
    ) -> T:
        """Call one of the workload's methods, and interrupt it if the run must stop."""
        self.check()
        try:
            self._workload = workload
            result = method(*arguments)
        finally:
            with self._lock:
                self._workload = None
        if self._reason:  # It may have been interrupted, and left its outputs unfinished.
            self.check()
        return result

    def poll(self) -> None:
        with self._lock:
            if self._workload and self._must_stop():
                self._workload.interrupt()

    def _must_stop(self) -> bool:
        if self._cancel is not None and self._cancel.is_set():
            self._reason = "the run was cancelled"
        elif self._timeout is not None and time.monotonic() - self._start >= self._timeout:
            self._reason = f"the run had not ended after {self._timeout} s"
        return bool(self._reason)

    def __enter__(self) -> Self:
        _watchdog.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _watchdog.watches.discard(self)


class _Watchdog:
    def __init__(self) -> None:
        self.watches: set[Watch] = set()
        self._lock, self._is_awake = threading.RLock(), False

    def add(self, watch: Watch) -> None:
        with self._lock:
            if not self._is_awake:
                threading.Thread(target=self._patrol, name="armnn watchdog", daemon=True).start()
                self._is_awake = True
            self.watches.add(watch)

    def _patrol(self) -> None:
        while True:
            time.sleep(_PERIOD)
            with self._lock:
                if not (watches := self.watches.copy()):
                    self._is_awake = False
                    return
            for watch in watches:
                try:
                    watch.poll()
                except Exception as error:
                    logger.warning("a run could not be interrupted: %r", error)


_watchdog = _Watchdog()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _Watchdog.__init__(_watchdog))

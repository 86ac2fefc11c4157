"""Working memory that grows with the sizes of a call, and shrinks when they stay small."""

import contextlib
import ctypes
import mmap
import sys
import threading
import weakref
from time import monotonic

import numpy as np

from armnn_neon.runtime.locking import LOCK
from armnn_neon.runtime.memory import SLACK, aligned_bytes

_LEAST_MAPPED_BYTES = 128 << 10
_LEAST_HUGE_BYTES = 4 << 20
_LEAST_SURPLUS_BYTES = 1 << 20
FIRST_DELAY = 0.25
_LONGEST_DELAY = 60.0


class Arena:
    """Memory whose content lasts for one run.

    Large ones are mapped, so that the system gets them back as soon as they are dropped. Pages
    beyond the need go back a delay after it has shrunk. If they are soon needed again, the delay
    grows: calls that alternate between 1 and 100 images then keep the memory for 100.
    """

    def __init__(self) -> None:
        self.memory = aligned_bytes(0)
        self._pages: mmap.mmap | None = None
        self._needed = 0
        self._used = 0
        """The bytes that runs may have touched."""
        self._recent = 0
        """The largest need since the timer was started."""
        self._timer: threading.Timer | None = None
        self._delay, self._last_shrink = FIRST_DELAY, -np.inf

    def reserve(self, nbytes: int) -> bool:
        """Have so many bytes from now on, and say whether `memory` has moved."""
        if nbytes == self._needed:
            return False
        with LOCK:
            # Doubling keeps a growing input from allocating on every call.
            if moves := nbytes > len(self.memory):
                self._allocate(max(nbytes, 2 * len(self.memory)))
            self._needed, self._recent = nbytes, max(self._recent, nbytes)
            if nbytes > self._used + _LEAST_SURPLUS_BYTES:
                if monotonic() - self._last_shrink < 16 * self._delay:
                    self._delay = min(4 * self._delay, _LONGEST_DELAY)
                self._last_shrink = -np.inf
            self._used = max(self._used, nbytes)
            if self._has_surplus(nbytes) and not (self._timer and self._timer.is_alive()):
                self._start_timer()
        return moves

    def _has_surplus(self, nbytes: int) -> bool:
        return self._used > nbytes + max(nbytes // 8, _LEAST_SURPLUS_BYTES)

    def _allocate(self, nbytes: int) -> None:
        if nbytes < _LEAST_MAPPED_BYTES:
            self.memory = aligned_bytes(nbytes)
            return
        try:
            self._pages = _mapped(nbytes + SLACK)
        except (OSError, OverflowError) as error:
            raise MemoryError(f"CpuAcc cannot get {nbytes:,} bytes of working memory") from error
        self.memory = np.frombuffer(self._pages, np.uint8, nbytes)

    def _start_timer(self) -> None:
        self._recent, shrink = self._needed, weakref.WeakMethod(self._shrink)
        self._timer = threading.Timer(self._delay, lambda: (method := shrink()) and method())
        self._timer.name, self._timer.daemon = "CpuAcc-arena", True
        with contextlib.suppress(RuntimeError):  # The system may refuse more threads.
            self._timer.start()

    def _shrink(self) -> None:
        """A run may be in progress, within the bytes that it has reserved."""
        with LOCK:
            self._timer = None
            if self._pages and self._has_surplus(self._recent):
                start = -(-self._recent // mmap.PAGESIZE) * mmap.PAGESIZE
                _discard(self._pages, start)
                self._used, self._last_shrink = self._recent, monotonic()
            if self._has_surplus(self._needed):
                self._start_timer()


if sys.platform == "win32":

    def _mapped(nbytes: int) -> mmap.mmap:
        return mmap.mmap(-1, nbytes)

    def _discard(pages: mmap.mmap, start: int) -> None:
        tail = np.frombuffer(pages, np.uint8)[start:]
        span = ctypes.c_void_p(tail.ctypes.data), ctypes.c_size_t(len(tail))
        reset, read_write = 0x80000, 0x04
        ctypes.windll.kernel32.VirtualAlloc(*span, reset, read_write)
        ctypes.windll.kernel32.VirtualUnlock(*span)  # This takes them out of the working set.

else:

    def _mapped(nbytes: int) -> mmap.mmap:
        pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
        if nbytes >= _LEAST_HUGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):  # The kernel may have been built without them.
                pages.madvise(mmap.MADV_HUGEPAGE)
        return pages

    def _discard(pages: mmap.mmap, start: int) -> None:
        with contextlib.suppress(OSError):  # Locked pages stay.
            pages.madvise(mmap.MADV_DONTNEED, start)

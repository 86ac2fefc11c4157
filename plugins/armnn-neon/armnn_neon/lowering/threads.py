"""Spreads the packing of large weights over the threads that a model may use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_BYTES_PER_THREAD = 512 * 1024  # Less is packed in about the time that a thread takes to start.
_allowed = ContextVar("threads", default=1)


@contextmanager
def packing_on(threads: int) -> Iterator[None]:
    token = _allowed.set(threads)
    try:
        yield
    finally:
        _allowed.reset(token)


def in_parts(work: Callable[[slice], object], count: int, nbytes: int) -> None:
    """Call `work` for ranges that make up `count` items. NumPy copies without the GIL."""
    threads = max(1, min(_allowed.get(), count, nbytes // _BYTES_PER_THREAD))
    parts = [slice(count * i // threads, count * (i + 1) // threads) for i in range(threads)]
    failures: list[BaseException] = []

    def take() -> None:
        while parts:
            try:
                part = parts.pop()
            except IndexError:  # Another thread has taken the last.
                return
            try:
                work(part)
            except BaseException as error:
                failures.append(error)

    helpers = []
    with suppress(RuntimeError):  # If the system refuses a thread, this one does its part.
        for _ in range(threads - 1):
            (helper := threading.Thread(target=take)).start()
            helpers.append(helper)
    take()
    for helper in helpers:
        helper.join()
    if failures:
        raise failures[0]

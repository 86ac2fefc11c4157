"""Compiles on several cores. llvmlite admits one thread at a time, so the others are processes.

This process compiles too, and takes whatever a worker leaves undone. So a worker that is slow to
start, dies or cannot be had at all costs only time.
"""

import contextlib
import itertools
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence

from armnn_neon.compiler import machine_code
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.processes import affordable_processes, start_python
from armnn_neon.runtime.target import host, processor

_MODULES_PER_WORKER = 4  # A worker takes about as long to start as so many take to compile.
_MOST_WORKERS = 7


def compile_all(modules: Sequence[str], cores: int) -> Iterator[tuple[str, Image]]:
    """Each module of IR with its image, in any order."""
    codes: dict[str, Image] = {}
    waiting = sorted(modules, key=len)  # The longest go first, so that all finish together.
    cores = cores if processor() is host() else 1  # A worker compiles for the host.
    wanted = min(cores - 1, len(modules) // _MODULES_PER_WORKER, _MOST_WORKERS)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # The system refuses more.
            for _ in range(min(wanted, affordable_processes())):
                stack.enter_context(_worker(waiting, codes))
        left = dict.fromkeys(modules)
        # At the end this repeats what workers are still at, rather than depend on them.
        for module in itertools.chain(_drain(waiting), modules):
            if module not in codes:
                codes[module] = machine_code.image_of(module)
            for done in [x for x in left if x in codes]:
                del left[done]
                yield done, codes[done]


def _drain(waiting: list[str]) -> Iterator[str]:
    """Several threads may drain one list."""
    with contextlib.suppress(IndexError):
        while True:
            yield waiting.pop()


@contextlib.contextmanager
def _worker(waiting: list[str], codes: dict[str, Image]) -> Iterator[None]:
    process = start_python(__name__)
    feeder = threading.Thread(target=_feed, args=(process, waiting, codes), daemon=True)
    try:
        feeder.start()
        yield
    finally:
        process.kill()
        with contextlib.suppress(OSError), process:  # It closes the pipes, and waits.
            pass


def _feed(process: "subprocess.Popen[bytes]", waiting: list[str], codes: dict[str, Image]) -> None:
    assert process.stdin
    assert process.stdout
    with contextlib.suppress(Exception):
        if process.stdout.readline() == _greeting():
            for module in _drain(waiting):
                pickle.dump(module, process.stdin)
                process.stdin.flush()
                codes[module] = pickle.load(process.stdout)


def serve() -> None:
    """The life of a worker."""
    machine_code.code_generator()  # It takes no work until it has imported Numba.
    answers = sys.stdout.buffer
    answers.write(_greeting())
    while True:
        answers.flush()
        pickle.dump(machine_code.image_of(pickle.load(sys.stdin.buffer)), answers)


def _greeting() -> bytes:
    """A worker must compile just as this process would."""
    return f"{machine_code.toolchain()}\n".encode()

"""Replaces a schedule's general kernels by specialised ones, which give the same bits sooner.

Those in the cache folder are used at once. The others are compiled by another process, once the
schedule has run for several times as long as that will take. Whatever fails costs only speed.
"""

import atexit
import contextlib
import marshal
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO, cast

from armnn_core.backend import DiskCache
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.schedule import ZERO, Schedule

if TYPE_CHECKING:
    import subprocess

KERNEL_CACHE = DiskCache("cpuacc", "image")

# Specialising saves about a tenth of the time, so a process alone would gain only after ten times
# the compiler's. Later processes gain too.
_PATIENCE = 3
_SECONDS_TO_START, _SECONDS_PER_KERNEL = 1.0, 0.15


def cached_image(key: str) -> Image | None:
    content = KERNEL_CACHE.get(key)
    return Image(*marshal.loads(content)) if content else None


def upgraded(schedule: Schedule, found: Mapping[str, Image]) -> Schedule:
    """The schedule with each upgrade for which all the images have been `found`."""
    if not found:
        return schedule
    positions = {key: at for at, key in enumerate(found, len(schedule.images))}
    functions, tasks, threads = (
        x.copy() for x in (schedule.functions, schedule.tasks, schedule.threads)
    )
    left = []
    for upgrade in schedule.upgrades:
        if not all(key in found for key in upgrade.keys):
            left.append(upgrade)
            continue
        functions[list(upgrade.steps)] = [positions[key] for key in upgrade.keys]
        tasks[list(upgrade.needless)] = threads[list(upgrade.needless)] = ZERO
    wanted = {key for upgrade in left for key in upgrade.keys}
    return replace(
        schedule,
        images=(*schedule.images, *found.values()),
        functions=functions,
        tasks=tasks,
        threads=threads,
        upgrades=tuple(left),
        recipes={key: x for key, x in schedule.recipes.items() if key in wanted},
    )


class Specialiser:
    """Has the best `schedule` so far, for a workload and its clones."""

    def __init__(self, schedule: Schedule) -> None:
        found = {key: image for key in schedule.recipes if (image := cached_image(key))}
        self.schedule = upgraded(schedule, found)
        compiling = _SECONDS_TO_START + _SECONDS_PER_KERNEL * len(self.schedule.recipes)
        self._seconds_left = _PATIENCE * compiling
        self.is_done = not self.schedule.recipes or not COMPILER.can_serve(schedule.most_threads)

    def count(self, seconds: float) -> None:
        """Note the time of a run."""
        self._seconds_left -= seconds
        if self._seconds_left <= 0:
            COMPILER.start(self)

    def finish(self, found: Mapping[str, Image]) -> None:
        self.schedule = upgraded(self.schedule, found)
        self.is_done = True


class _Compiler:
    """The one process that compiles for this one. While it `is_busy`, runs leave it a core."""

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._stop)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        """A forked child must not keep the pipe open, whose end tells the compiler to stop."""
        if (process := getattr(self, "_process", None)) and process.stdin:
            with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nothing:  # noqa: PTH123
                os.dup2(nothing.fileno(), process.stdin.fileno(), inheritable=False)
            process.returncode = 0  # It is not this process's to wait for.
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._core: set[int] = set()
        self.is_busy = False

    @staticmethod
    def can_serve(threads: int) -> bool:
        """A model of one thread has no core to leave, so it must be able to share its own."""
        return threads > 1 or hasattr(os, "sched_setaffinity")

    def start(self, client: Specialiser) -> None:
        """Unless it is busy. The client asks again after its next run."""
        with self._lock:
            if self.is_busy or client.is_done:
                return
            self.is_busy = True
        try:
            threading.Thread(
                target=self._serve, args=(client,), name="CpuAcc compiler", daemon=True
            ).start()
        except RuntimeError:  # The system refuses a thread, or Python is shutting down.
            client.finish({})
            self.is_busy = False

    @contextlib.contextmanager
    def making_room(self, threads: int) -> Iterator[int]:
        """Gives how many of a model's `threads` may run in this block, which is one fewer.

        The only thread of a model takes turns with the compiler on one core instead.
        """
        if threads > 1:
            yield threads - 1
            return
        if sys.platform != "linux" or not self._core <= (allowed := os.sched_getaffinity(0)):
            yield 1
            return
        _confine(0, self._core)
        try:
            yield 1
        finally:
            _confine(0, allowed)

    def _serve(self, client: Specialiser) -> None:
        from armnn_neon.runtime.processes import affordable_processes, start_python

        found: dict[str, Image] = {}
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError, RuntimeError):
            if affordable_processes() > 0:
                with start_python("armnn_neon.compiler.background") as self._process:
                    self._talk(self._process, client.schedule, found)
        client.finish(found)
        self._process, self._core, self.is_busy = None, set(), False

    def _talk(
        self, process: "subprocess.Popen[bytes]", schedule: Schedule, found: dict[str, Image]
    ) -> None:
        if schedule.most_threads == 1 and sys.platform == "linux":
            cores = sorted(os.sched_getaffinity(0))  # A server's workers should not all take one.
            self._core = {cores[os.getpid() % len(cores)]}
            _confine(process.pid, self._core)
        requests, answers = cast(BinaryIO, process.stdin), cast(BinaryIO, process.stdout)
        try:
            requests.write(marshal.dumps((os.getpid(), dict(schedule.recipes))))
            requests.flush()
            for key in schedule.recipes:
                found[key] = Image(*marshal.load(answers))
        finally:
            process.kill()

    def _stop(self) -> None:
        if process := self._process:
            process.kill()


def _confine(process: int, cores: set[int]) -> None:
    if sys.platform == "linux" and cores:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(process, cores)


COMPILER = _Compiler()

"""Finds and writes the entry that holds what was made of one model.

An entry is called KEY-INPUTS-TIME. The key is a digest of all that is known before the model is
read: its size, the options and our code. The rest of what went into it is listed in its header
with digests, and is checked in turn. Of the entries with the same key and inputs, the latest
replaces the others.
"""

from __future__ import annotations

import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import digests
from .entry import Entry, Writer
from .folder import SUFFIX, cache_directory, capacity, digest, evict, log, remove, replacing
from .identity import Identity

T = TypeVar("T")
ModelFile: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Input: TypeAlias = tuple[str, str]
"""A kind of thing that went into an entry, such as "package" or "device", and its name."""

_INTACT = "intact"
_writers: dict[threading.Thread, str] = {}
"""The writes in progress, with their keys."""


class Record:
    """The place of one model's entry. Make it before the model is read.

    `cache` is as for `load`. `devices` tells the name of a backend's device.
    """

    def __init__(
        self,
        model: ModelFile,
        cache: bool | str | os.PathLike[str],
        key: object,
        devices: Callable[[str], str] = str,
    ) -> None:
        model = Path(model).absolute() if isinstance(model, str | os.PathLike) else bytes(model)
        self._model, self._devices = model, devices
        self.is_named = not isinstance(cache, bool)
        self._folder = cache_directory() / "models" if isinstance(cache, bool) else Path(cache)
        self._folder = self._folder.absolute()
        self._files: dict[Path, Identity] = {}
        self._inputs: dict[Input, str | None] = {("model", ""): None}
        if isinstance(model, Path):
            (identity := Identity.of_path(model)).let_settle()
            self._files[model], self._size = identity, identity.size
        else:
            self._size = len(model)
        self._made_at = time.time_ns()
        code = sys.version, np.__version__, digests.package_digest(__name__)
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # Options may hold arrays.
            self._key = digest(self._size, key, code)

    @staticmethod
    def takes(model: object, cache: bool | str | os.PathLike[str]) -> bool:
        """Bytes may have been decrypted, so they are stored only in a folder that the caller names.

        So is a file that no folder holds, such as a memfd under /proc/self/fd.
        """
        if cache is False or (cache is True and not capacity()):
            return False
        if isinstance(model, bytes | bytearray | memoryview):
            return cache is not True
        is_file = isinstance(model, str | os.PathLike) and (path := Path(model)).is_file()
        return is_file and (cache is not True or path.stat().st_nlink > 0)

    def read(self) -> Any:
        """What was written for this model, or None."""
        wait_for_writes(self._key)
        for path in sorted(self._siblings(f"{self._key}-"), key=_time_of, reverse=True):
            try:
                if ".draft" not in path.suffixes and (entry := self._current(path)):
                    root = entry.root()
                    self._inputs, self._files = entry.header["inputs"], {}
                    return root
            except PermissionError as error:
                (log.warning if self.is_named else log.info)("an entry is not used: %s", error)
            except Exception as error:
                log.info("%s is not used: %r", path, error)
        return None

    def depend_on(self, inputs: Iterable[Input]) -> None:
        """Call it as soon as they have been used. Their digests are taken later."""
        for kind, name in inputs:
            self._inputs.setdefault((kind, name), None)
            for path in self._data_paths(name) if kind == "data" else ():
                self._files.setdefault(path, Identity.of_path(path))

    def hash_ahead(self) -> None:
        """Hash the model's files in a thread, while the compiler leaves other cores idle."""
        paths = list(self._files)

        def hash_files() -> None:
            self._make_folder()
            for path in paths:
                digests.file_digest(path)

        self._start(hash_files, daemon=True)

    def write(self, write: Callable[[Callable[[object], None]], None], *, wait: bool) -> None:
        """Call `write(put)`, where `put(root)` replaces the entry. Unless `wait`, in a thread."""
        if wait or self.is_named:
            _attempt(partial(write, self._put))
        else:
            self._start(partial(write, self._put), daemon=False)

    def wait(self) -> None:
        wait_for_writes(self._key)

    def _start(self, work: Callable[[], None], *, daemon: bool) -> None:
        thread = threading.Thread(target=_attempt, args=(work,), name="armnn store", daemon=daemon)
        _writers[thread] = self._key
        try:
            thread.start()
        except RuntimeError:  # Python is exiting, or the process may have no more threads.
            del _writers[thread]

    def _make_folder(self) -> None:
        """Find out that it is read-only before the model is hashed."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            raise PermissionError(f"{self._folder} is read-only")

    def _current(self, path: Path) -> Entry | None:
        entry = Entry(path)
        inputs: Mapping[Input, str] = entry.header["inputs"]
        if entry.header["key"] != self._key or any(self._digest(*x) != inputs[x] for x in inputs):
            return None
        files = [Identity.of_status(entry.status)]
        if digests.noted(path, files, lambda: _INTACT * entry.is_intact()) != _INTACT:
            raise ValueError("a segment is damaged")
        return entry

    def _put(self, root: object) -> None:
        import shutil

        self._make_folder()
        inputs = {x: self._digest(*x) if y is None else y for x, y in self._inputs.items()}
        for path, identity in self._files.items():
            if Identity.of_path(path) != identity or identity.settles_at > self._made_at:
                raise OSError(f"{path} may have changed since it was read")
        self._size = max(self._size, sum(x.size for x in self._files.values()))
        self._inputs, self._files = dict(inputs), {}
        budget = shutil.disk_usage(self._folder).free
        budget = budget if self.is_named else min(budget // 2, capacity())
        if self._size > budget:
            raise OSError(f"the model has more than the {budget} bytes that it may take")
        stem = f"{self._key}-{digest(sorted(inputs.items()))}-"
        path = self._folder / f"{stem}{time.time_ns():020}{SUFFIX}"
        label = os.fspath(self._model) if isinstance(self._model, Path) else "bytes"
        with replacing(path) as file:
            Writer(file, budget).finish({"key": self._key, "inputs": inputs, "label": label}, root)
        # With its time set back, even a write within the same tick changes the file's identity.
        os.utime(path, (earlier := time.time() - 2, earlier))
        digests.note(path, [Identity.of_status(path.stat())], _INTACT)
        for other in self._siblings(stem):
            if other.name < path.stem:
                remove(other)
        if not self.is_named:
            evict()

    def _digest(self, kind: str, name: str) -> str:
        match kind, self._model:
            case "model", bytes(content):
                return hashlib.sha256(content).hexdigest()
            case "model", Path() as path:
                return digests.file_digest(path)
            case "data", _ if not self._data_paths(name):
                raise FileNotFoundError(name)
            case "data", _:
                return digest(*map(digests.file_digest, self._data_paths(name)))
            case "package", _:
                return digests.package_digest(name)
            case "distribution", _:
                return digests.distribution_digest(name)
        return self._devices(name)

    def _data_paths(self, location: str) -> list[Path]:
        """A file that a model keeps weights in lies beside the model, or the target of its link."""
        model = self._model
        folders = [model.parent, model.resolve().parent] if isinstance(model, Path) else [Path()]
        return [x for x in dict.fromkeys((y / location).resolve() for y in folders) if x.is_file()]

    def _siblings(self, prefix: str) -> list[Path]:
        try:
            return [self._folder / x for x in os.listdir(self._folder) if x.startswith(prefix)]  # noqa: PTH208
        except OSError:
            return []


def _attempt(work: Callable[[], None]) -> None:
    try:
        work()
    except Exception as error:
        log.info("the model was not stored: %r", error, extra={"failure": error})
    finally:
        _writers.pop(threading.current_thread(), None)


def _time_of(path: Path) -> str:
    return path.name.rpartition("-")[2]


def wait_for_writes(key: str | None = None) -> None:
    """Those of one key, or else all."""
    for thread, its_key in _writers.copy().items():
        if (
            key in (None, its_key)
            and thread.is_alive()
            and thread is not threading.current_thread()
        ):
            thread.join()


if sys.platform != "win32":
    os.register_at_fork(before=wait_for_writes)  # A writer holds its model's lock.


def recall(model: ModelFile, key: object, make: Callable[[], T], packages: Iterable[str] = ()) -> T:
    """`make()`, or its result in an earlier process for the same model file and `key`.

    The result is plain data that follows from that file alone, and from the code in `packages`.
    """
    if not Record.takes(model, True):
        return make()
    record = Record(model, True, (key, *map(digests.package_digest, packages)))
    if (known := record.read()) is None:
        known = make()
        record.write(lambda put: put(known), wait=False)
    return known


def label_of(path: Path) -> str | None:
    """The model file that an entry was made of. None for any other file of the cache."""
    try:
        return Entry(path).header["label"] if path.parent.name == "models" else None
    except (OSError, ValueError):
        return None

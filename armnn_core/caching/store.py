"""One entry of a cache folder: an index, and packs of the large buffers that it refers to.

The index is a checksum and a pickle. It is replaced as a whole, and a pack never changes, so any
number of processes may read and write one entry.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import pickle
import threading
import weakref
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..exceptions import RuntimeException
from ..graph.tensor import Array, Tensor, view_of, viewing
from ..graph.weights import SMALL_BYTES, Weight

_ALIGNMENT, _SLACK = 64, 256  # As `IBackendInternal.restore` promises.
_PIECE = 1 << 18  # It is still in the processor's cache when its checksum is taken.


class Damaged(RuntimeException):
    """A file of the cache does not hold what was written to it."""


class Place(NamedTuple):
    pack: str
    offset: int
    nbytes: int
    checksum: int


class Store:
    """`outside` are the objects, by name, that are not saved: a later process has its own."""

    def __init__(self, folder: Path, key: str, outside: Mapping[str, object]) -> None:
        self._folder, self._key = folder, key
        self._outside = outside
        self._packs: dict[str, _Pack] = {}
        self._by_content: dict[bytes, Place] = {}
        self._weights: weakref.WeakKeyDictionary[Weight, Place] = weakref.WeakKeyDictionary()
        self._in_memory: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        self._draft: BinaryIO | None = None

    def read(self) -> Any:
        """What was written last. It raises whatever a missing or damaged file leads to."""
        content = self._path("index").read_bytes()
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            raise Damaged("its index is damaged")
        packs, by_content, pickled = pickle.loads(content[32:])
        # With its packs open, the folder can be deleted.
        self._packs = {name: _Pack(self._path(name)) for name in packs}
        self._by_content = by_content
        return self.loads(pickled)

    def loads(self, pickled: bytes | memoryview) -> Any:
        unpickler = pickle.Unpickler(io.BytesIO(pickled))
        unpickler.persistent_load = self._fetch  # type: ignore[method-assign]
        return unpickler.load()

    def fetch(self, place: Place) -> Array:
        return self._packs[place.pack].read(place)

    def write(self, make: Callable[[], object]) -> None:
        """Replace the entry by `make()`, which may call `dumps` and `put`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not all(self._path(name).exists() for name in self._packs):
            raise Damaged("it has been deleted or replaced")
        name = f"{os.urandom(8).hex()}.pack"
        index, known = self._path(f"{name}.index"), (dict(self._by_content), dict(self._weights))
        try:
            with self._path(name).open("xb") as self._draft:
                pickled = self.dumps(make())
            self._packs[name] = _Pack(self._path(name))
            content = pickle.dumps((list(self._packs), self._by_content, pickled))
            index.write_bytes(hashlib.sha256(content).digest() + content)
            index.replace(self._path("index"))
        except BaseException:
            self._packs.pop(name, None)
            self._by_content, self._weights = known[0], weakref.WeakKeyDictionary(known[1])
            raise
        finally:
            self._remove_leftovers()

    def dumps(self, thing: object) -> bytes:
        _Pickler(file := io.BytesIO(), self._reference).dump(thing)
        return file.getvalue()

    def put(self, content: Any) -> Place:
        """During `write`: keep a contiguous buffer, unless the entry has it already."""
        assert self._draft
        view = memoryview(content).cast("B")
        if (digest := hashlib.sha256(view).digest()) not in self._by_content:
            pack = Path(self._draft.name).name.removeprefix(f"{self._key}.")
            self._by_content[digest] = Place(pack, self._draft.tell(), len(view), zlib.crc32(view))
            self._draft.write(view)
        return self._by_content[digest]

    def _reference(self, thing: object) -> tuple[Any, ...] | None:
        """What stands in the pickle for an object that is not in it."""
        if isinstance(thing, Weight):
            if thing not in self._weights:
                self._weights[thing] = self.put(thing.memory())
            return ("weight", self._weights[thing])
        if type(thing) is np.ndarray and thing.nbytes > SMALL_BYTES and not thing.dtype.hasobject:
            place = self.put(np.ascontiguousarray(thing).reshape(-1).view(np.uint8))
            return ("array", place, thing.dtype, thing.shape)
        return next((("outside", name) for name, x in self._outside.items() if x is thing), None)

    def _fetch(self, reference: tuple[Any, ...]) -> object:
        kind, place, *layout = reference
        if kind == "outside":
            return self._outside[place]
        if (known := self._in_memory.get(reference)) is None:
            if kind == "weight":  # It is read only if someone asks for it.
                known = Weight(place.nbytes, partial(self._packs[place.pack].read, place))
                self._weights[known] = place
            else:
                known = self.fetch(place).view(layout[0]).reshape(layout[1])
                known.flags.writeable = False
            self._in_memory[reference] = known
        return known

    def _remove_leftovers(self) -> None:
        wanted = {self._path(name) for name in ("index", *self._packs)}
        for path in set(self._folder.glob(f"{self._key}.*")) - wanted:
            with contextlib.suppress(OSError):
                path.unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{self._key}.{name}"


class _Pack:
    def __init__(self, path: Path) -> None:
        self._file, self._lock = path.open("rb", buffering=0), threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, place: Place) -> Array:
        space = np.zeros(place.nbytes + _ALIGNMENT + _SLACK, np.uint8)
        start = -space.ctypes.data % _ALIGNMENT
        content, checksum = space[start : start + place.nbytes], 0
        with self._lock:
            self._file.seek(place.offset)
            for first in range(0, place.nbytes, _PIECE):
                self._file.readinto(piece := content[first : first + _PIECE].data)
                checksum = zlib.crc32(piece, checksum)
        if checksum != place.checksum:
            raise Damaged(f"{self._file.name} is damaged; delete it, and load the model again")
        return content


class _Pickler(pickle.Pickler):
    def __init__(self, file: BinaryIO, reference: Callable[[object], object]) -> None:
        self.persistent_id = reference  # type: ignore[method-assign]
        super().__init__(file, pickle.HIGHEST_PROTOCOL)

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, Tensor) and (view := view_of(thing)):
            return viewing, (thing.name, thing.info, view)
        return NotImplemented

"""The file of one stored model: segments, then a table of them, then the table's checksum.

A segment holds an array's bytes or a pickle, and is named by its digest, so equal weights are kept
once. A reader maps the file. Arrays are views of that map, which all processes share, and a `Lazy`
value is a pickle of its own that is read only when someone asks for it.
"""

from __future__ import annotations

import hashlib
import io
import mmap
import os
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

import numpy as np

from ..graph.expressions import Symbol
from ..graph.pages import ALIGNMENT, SLACK
from ..graph.scope import Scope
from ..graph.tensor import Array, DType, Shape, Tensor, view_of, viewing
from ..graph.weights import SMALL_BYTES, Weight
from .folder import is_trusted

T = TypeVar("T")

_TRAILER_BYTES = 8 + 32  # The table's offset, and its SHA-256.


class Lazy(Generic[T]):
    """A value that a reader of an entry unpickles only if it needs it."""

    def __init__(self, value: T) -> None:
        self._value: T = value
        self.stored: tuple[Entry, bytes] | None = None
        """The entry and the segment that it comes from."""

    def get(self) -> T:
        if self._value is None and self.stored:
            self._value = self.stored[0].unpickled(self.stored[1])
        return self._value


class _Segment(NamedTuple):
    offset: int
    nbytes: int
    needs: tuple[bytes, ...]
    """The segments that a pickle refers to."""


class Entry:
    """An entry that is being read. It stays whole if its file is deleted or replaced.

    It raises `OSError` or `ValueError` for a file that is gone, foreign or damaged.
    """

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.status = os.fstat(file.fileno())
            if not is_trusted(self.status):
                raise PermissionError(f"another user could have written {path}")
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        trailer = self._map[-_TRAILER_BYTES:]
        table = self._map[int.from_bytes(trailer[:8]) : -_TRAILER_BYTES]
        if hashlib.sha256(table).digest() != trailer[8:]:
            raise ValueError(f"the table of {path} is damaged")
        self.header: dict[str, Any]
        self.header, self._root, self._segments = pickle.loads(table)
        self._known: dict[object, Any] = {}

    def is_intact(self) -> bool:
        """This reads every segment."""
        return all(_name_of(self.content(name)) == name for name in self._segments)

    def root(self) -> Any:
        return self.unpickled(self._root)

    def content(self, name: bytes) -> memoryview:
        offset, nbytes, _ = self._segments[name]
        return memoryview(self._map)[offset : offset + nbytes]

    def needs(self, name: bytes) -> tuple[bytes, ...]:
        return self._segments[name][2]

    def unpickled(self, name: bytes) -> Any:
        return _Unpickler(self, io.BytesIO(self.content(name))).load()

    # In a pickle, each of the following stands for its call on the entry that is being read.

    def array(self, name: bytes, shape: Shape, dtype: DType) -> Array:
        if (key := (name, shape, dtype)) not in self._known:
            self._known[key] = np.ndarray(shape, dtype, self._map, self._segments[name][0])
        return self._known[key]

    def weight(self, name: bytes, nbytes: int) -> Weight:
        return Weight(nbytes, self.array(name, (nbytes,), np.dtype(np.uint8)))

    def lazy(self, name: bytes) -> Lazy[Any]:
        (value := Lazy(None)).stored = self, name
        return value

    def scope(self, token: bytes, count: int) -> Scope:
        """All pickles of an entry share their symbols, since sizes are looked up by those."""
        scope = self._known.setdefault(token, Scope())
        scope.token, scope.count = token, max(count, scope.count)
        return scope

    def symbol(self, scope: Scope, serial: int, *fields: Any) -> Symbol:
        (symbol := Symbol(scope, *fields)).serial = serial
        return self._known.setdefault((scope, serial), symbol)


class _Unpickler(pickle.Unpickler):
    def __init__(self, entry: Entry, file: BinaryIO) -> None:
        super().__init__(file)
        self._entry = entry

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__ and name.startswith("Entry."):
            return getattr(self._entry, name.removeprefix("Entry."))
        return super().find_class(module, name)


class Writer:
    """Writes an entry of at most `budget` bytes, or raises `OSError`."""

    def __init__(self, file: BinaryIO, budget: int) -> None:
        self._file, self._budget = file, budget
        self._segments: dict[bytes, _Segment] = {}
        self._names: dict[object, tuple[bytes, object]] = {}
        """What has been put already, by identity, so that it is hashed once."""

    def finish(self, header: dict[str, Any], root: object) -> None:
        name = self.put_pickle(root)
        self._file.write(bytes(SLACK))
        table = pickle.dumps((header, name, {x: tuple(y) for x, y in self._segments.items()}))
        self._file.write(table + self._file.tell().to_bytes(8) + hashlib.sha256(table).digest())

    def put_pickle(self, thing: object) -> bytes:
        (pickler := _Pickler(self, file := io.BytesIO())).dump(thing)
        return self._put(file.getbuffer(), tuple(pickler.needs))

    def put_lazy(self, value: Lazy[Any]) -> bytes:
        if value.stored:
            return self._copy(*value.stored)
        return self._once(id(value), value, lambda: self.put_pickle(value.get()))

    def put_array(self, array: Array) -> bytes:
        def put() -> bytes:
            return self._put(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

        return self._once((array.ctypes.data, array.shape, array.strides, array.dtype), array, put)

    def put_weight(self, weight: Weight) -> bytes:
        return self._once(id(weight), weight, lambda: self._put(weight.memory().data))

    def _once(self, key: object, holder: object, put: Callable[[], bytes]) -> bytes:
        if key not in self._names:
            self._names[key] = put(), holder
        return self._names[key][0]

    def _copy(self, entry: Entry, name: bytes) -> bytes:
        if name not in self._segments:
            needs = tuple(self._copy(entry, x) for x in entry.needs(name))
            self._put(entry.content(name), needs, name)
        return name

    def _put(self, content: memoryview, needs: tuple[bytes, ...] = (), name: bytes = b"") -> bytes:
        if (name := name or _name_of(content)) not in self._segments:
            self._file.write(bytes(-self._file.tell() % ALIGNMENT))
            if self._file.tell() + content.nbytes > self._budget:
                raise OSError(f"it would take more than the {self._budget} bytes that it may")
            self._segments[name] = _Segment(self._file.tell(), content.nbytes, needs)
            self._file.write(content)
        return name


class _Pickler(pickle.Pickler):
    def __init__(self, writer: Writer, file: BinaryIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._writer = writer
        self.needs: list[bytes] = []

    def reducer_override(self, thing: Any) -> Any:
        kind, writer = type(thing), self._writer
        if kind is Tensor and (view := view_of(thing)):
            return viewing, (thing.name, thing.info, view)
        if kind is np.ndarray and thing.nbytes > SMALL_BYTES and not thing.dtype.hasobject:
            return Entry.array, (self._needing(writer.put_array(thing)), thing.shape, thing.dtype)
        if kind is Weight:
            return self._weight(thing)
        if kind is Lazy:
            return Entry.lazy, (self._needing(writer.put_lazy(thing)),)
        if kind is Scope:
            return Entry.scope, (thing.token, thing.count)
        if kind is Symbol:
            fields = thing.name, thing.sample, thing.typical, thing.bounds
            return Entry.symbol, (thing.scope, thing.serial, *fields)
        return NotImplemented

    def _weight(self, weight: Weight) -> Any:
        """A weight that lives on only in a backend's packed form is stored as the way back."""
        if weight.recipe:
            try:
                recipe = Lazy(weight.recipe)
                self._writer.put_lazy(recipe)
                return Weight, (weight.nbytes, partial(_followed, recipe))
            except (pickle.PicklingError, AttributeError, TypeError):
                pass  # It is a closure, or refers to a device.
        return Entry.weight, (self._needing(self._writer.put_weight(weight)), weight.nbytes)

    def _needing(self, name: bytes) -> bytes:
        self.needs.append(name)
        return name


def _followed(recipe: Lazy[Callable[[], Array]]) -> Array:
    return recipe.get()()


def _name_of(content: memoryview) -> bytes:
    return hashlib.sha256(content).digest()[:16]

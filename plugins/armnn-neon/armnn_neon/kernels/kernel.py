"""How a Python function becomes a kernel, and how its arguments reach it.

A kernel is `function(task, run-time arguments..., *, variant...)`. It is compiled once for each
variant and each combination of argument types, and called once for each task of a step.

| Given as a run-time argument | The kernel sees |
|---|---|
| A size, `float`, NumPy scalar | A `Value`: int64, float32, or of that dtype |
| `Buffer`, `Scratch`, `Anywhere`, NumPy array | A `Pointer` of that dtype |
| List, tuple or named tuple | A tuple, or that named tuple, of what its items become |
| `Listed` | `Words`, whose number is no part of the variant |
| `None`, `bool`, `str`, dtype, frozen dataclass | The same object: it is part of the variant |
| `Known` | A `Value`, which is a constant in the specialised variant |
| `Tiered` (also for a keyword-only parameter) | What its general or its special part becomes |

The general variants are a closed set, which `armnn_neon.catalogue` lists.
"""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from armnn_neon.kernels.arguments import Anywhere, Field, Known, Listed, Tiered, Words
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.simd import Pointer, Value, constant
from armnn_neon.simd.tracing import Variant

_NOT_SIZES = (int, np.generic, np.ndarray)
_SCALARS = {np.float32, np.int32, np.int8, np.uint8, np.bool_}
_WORD = np.dtype(np.int64)


class Call(NamedTuple):
    """The functions that can run a step, and the record that either reads."""

    general: Variant
    special: Variant | None
    fields: list[Field]


class Kernel:
    """A function over SIMD operations. An `exact` one reads nothing outside its buffers."""

    def __init__(self, function: Callable[..., None], *, exact: bool) -> None:
        self.function = function
        self.exact = exact
        self.__module__ = function.__module__
        parameters = inspect.signature(function).parameters.values()
        self._variant_names = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
        self._pairs: dict[tuple[object, ...], tuple[Variant, Variant | None]] = {}
        self._variants: dict[str, Variant] = {}

    def __reduce__(self) -> str:
        return self.function.__name__

    def bind(self, arguments: Mapping[str, object]) -> Call:
        """The variants for these arguments, and their record."""
        names = sorted(arguments)
        record = _Record(names)
        record.add_variant(arguments[x] for x in names if x in self._variant_names)
        record.add([arguments[x] for x in names if x not in self._variant_names], record.shared)
        if (pair := self._pairs.get(key := tuple(record.signature))) is None:
            ordered = {x: arguments[x] for x in names}
            pair = self._pairs[key] = self._pair(ordered, len(record.shared))
        return Call(*pair, record.fields())

    def subroutine(self, **arguments: object) -> Listed:
        """An argument through which another kernel calls this one: see `Words.call`."""
        general, _, fields = self.bind(arguments)
        return Listed([general, *fields])

    def _pair(self, arguments: Mapping[str, object], shared: int) -> tuple[Variant, Variant | None]:
        positions = itertools.count(), itertools.count(shared)
        layouts = {
            name: _layouts(value, None if name in self._variant_names else positions)
            for name, value in arguments.items()
        }
        general, special = (self._variant({x: y[i] for x, y in layouts.items()}) for i in (0, 1))
        return general, None if special is general else special

    def _variant(self, layout: dict[str, object]) -> Variant:
        details = _describe((self.function.__module__, *layout.items()))
        variant = Variant(self.function.__name__, details, _Body(self, layout))
        return self._variants.setdefault(details, variant)


def kernel(function: Callable[..., None]) -> Kernel:
    """A kernel that may read up to `SLACK` bytes past the end of a buffer, but not write there."""
    return Kernel(function, exact=False)


def exact_kernel(function: Callable[..., None]) -> Kernel:
    """A kernel that stays within its buffers, so that it can be given the caller's own arrays."""
    return Kernel(function, exact=True)


def _as_field(leaf: object) -> Field | None:
    if isinstance(leaf, (Buffer, Scratch, np.generic)):
        return leaf
    if isinstance(leaf, np.ndarray):
        return Buffer.of(leaf)
    if isinstance(leaf, float):
        return np.float32(leaf)
    return cast(int, leaf) if _is_size(cast(Any, type(leaf))) else None


@cache
def _is_size(kind: type) -> bool:
    """An int, or an open size: an expression that stands for one."""
    return kind is int or (hasattr(kind, "__index__") and not issubclass(kind, _NOT_SIZES))


class _Record:
    """Lists a step's fields, and all else that tells variants apart. This runs for every step.

    The general kernel's fields come first, so their positions never depend on the others.
    """

    def __init__(self, names: list[str]) -> None:
        self.signature: list[object] = [*names]
        self.shared: list[Field] = []
        self._special: list[Field] = []
        self._lists: list[tuple[list[Field], int, Listed]] = []

    def add_variant(self, items: Iterable[Any]) -> None:
        for item in items:
            if isinstance(item, (tuple, list, Tiered)):
                parts = (item.general, item.special) if isinstance(item, Tiered) else item
                self.signature += type(item), len(parts)
                self.add_variant(parts)
            else:
                is_number = isinstance(item, (float, np.generic))
                self.signature += type(item), repr(item) if is_number else item

    def add(self, items: Iterable[Any], fields: list[Field]) -> None:
        signature = self.signature
        for item in items:
            kind = type(item)
            if kind is int:
                signature.append(int)
                fields.append(item)
            elif kind is Buffer or kind is Scratch:
                signature += kind, item.dtype
                fields.append(item)
            elif kind in _SCALARS:
                signature += kind, None
                fields.append(item)
            elif isinstance(item, (tuple, list)):
                signature += kind, len(item)
                self.add(item, fields)
            elif item is None or kind is bool:
                signature += kind, item
            elif kind is Known:
                signature += kind, type(item.value), item.value
                fields.append(item.value)
            elif kind is Tiered:
                signature.append(kind)
                self.add((item.general,), fields)
                self.add((item.special,), self._special)
            elif kind is Listed:
                signature.append(kind)
                self._lists.append((fields, len(fields), item))
                fields += 0, len(item.fields)
            elif kind is Anywhere:
                signature += kind, item.memory.dtype
                fields += item.memory, int(isinstance(item.memory, Scratch))
            elif _is_size(cast(Any, kind)):
                signature.append(int)
                fields.append(item)
            elif (field := _as_field(item)) is not None:
                signature += (type(field), cast(Buffer, field).dtype)
                fields.append(field)
            else:
                signature += kind, item

    def fields(self) -> list[Field]:
        """The items of each list follow all the rest, and its first field says where."""
        items: list[Field] = []
        for fields, position, listed in self._lists:
            fields[position] = len(self.shared) + len(self._special) + len(items)
            items += listed.fields
        return self.shared + self._special + items


@dataclasses.dataclass(frozen=True)
class _Placeholder:
    """Where a field stands in the record. A list and an `Anywhere` have the next one too."""

    index: int
    kind: str
    dtype: np.dtype[Any]

    def load(self, record: Value, scratch: Value) -> Value | Pointer | Words:
        words = Pointer.at(record, _WORD)
        field = words + self.index
        if self.kind == "number":
            return field.view(self.dtype).load()
        if self.kind == "list":
            return Words(words + field[0], field[1], scratch)
        if self.kind == "anywhere":
            return Pointer.at(field[0] + scratch * field[1], self.dtype)
        return Pointer.at(field[0] + (scratch if self.kind == "scratch" else 0), self.dtype)


@dataclasses.dataclass(frozen=True)
class _Constant:
    number: int
    dtype: np.dtype[Any]

    def load(self, record: Value, scratch: Value) -> Value:
        return constant(self.number, self.dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class _Body:
    """A variant's function. It can be pickled, to be compiled by another process."""

    kernel: Kernel
    layout: dict[str, object]

    def __call__(self, record: Value, task: Value, scratch: Value) -> None:
        def load(tree: object) -> object:
            if isinstance(tree, tuple):
                return getattr(tree, "_make", tuple)(map(load, tree))
            return (
                tree.load(record, scratch) if isinstance(tree, _Placeholder | _Constant) else tree
            )

        self.kernel.function(task, **{name: load(x) for name, x in self.layout.items()})


def _layouts(tree: Any, positions: tuple[Iterator[int], Iterator[int]] | None) -> tuple[Any, Any]:
    """An argument as the general and as the specialised kernel see it.

    `positions` number the shared fields and the special ones. A variant's parts have no fields.
    """
    if isinstance(tree, Tiered):
        special = positions and (positions[1], positions[1])
        return _layouts(tree.general, positions)[0], _layouts(tree.special, special)[1]
    if isinstance(tree, tuple | list):
        pairs, make = [_layouts(item, positions) for item in tree], getattr(tree, "_make", tuple)
        return make(x for x, _ in pairs), make(x for _, x in pairs)
    if positions is None:
        return tree, tree
    if isinstance(tree, Known):
        field = _layouts(tree.value, positions)[0]
        return field, _Constant(int(tree.value), field.dtype)
    if isinstance(tree, Listed | Anywhere):
        index, _ = itertools.islice(positions[0], 2)
        place = ("list", _WORD) if isinstance(tree, Listed) else ("anywhere", tree.memory.dtype)
        return (_Placeholder(index, place[0], np.dtype(place[1])),) * 2
    if (field := _as_field(tree)) is None:
        return tree, tree
    kind = {Buffer: "buffer", Scratch: "scratch"}.get(type(field), "number")
    return (_Placeholder(next(positions[0]), kind, np.dtype(getattr(field, "dtype", _WORD))),) * 2


def _describe(value: object) -> str:
    """Text that differs whenever the value does, and is the same in every process."""
    if isinstance(value, _Placeholder):
        return f"{value.kind} {value.index} {_spelled(value.dtype)}"
    if isinstance(value, tuple):
        items = list(value)
    elif isinstance(value, np.dtype):
        return _spelled(value)
    elif value is None or isinstance(value, (str, int, float, np.generic, type)):
        return repr(value)
    elif dataclasses.is_dataclass(value):
        items = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        raise TypeError(f"a {type(value).__name__} cannot be part of a kernel's variant")
    return f"{type(value).__name__}({', '.join(map(_describe, items))})"


@cache
def _spelled(dtype: np.dtype[Any]) -> str:
    return str(dtype)

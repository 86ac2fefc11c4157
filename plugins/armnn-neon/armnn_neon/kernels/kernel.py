"""How a Python function becomes a kernel, and how its arguments reach it.

A kernel is `function(task, run-time arguments..., *, variant...)`. It is compiled once for each
variant and each combination of argument types, and called once for each task of a step.

| Given as a run-time argument | The kernel sees |
|---|---|
| A size, `float`, NumPy scalar | A `Value`: int64, float32, or of that dtype |
| `Buffer`, `Scratch`, NumPy array | A `Pointer` of that dtype |
| List, tuple or named tuple | A tuple, or that named tuple, of what its items become |
| `None`, `bool`, `str`, dtype, frozen dataclass | The same object: it is part of the variant |
"""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, cast

import numpy as np

from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.simd import Pointer, Value
from armnn_neon.simd.tracing import Variant

Field = Buffer | Scratch | np.generic | int
"""What fills one 8-byte field of a step's record of arguments."""

_NOT_SIZES = (int, np.generic, np.ndarray)


@dataclasses.dataclass(frozen=True)
class _Placeholder:
    """Where a field stands among the arguments."""

    index: int
    kind: str
    dtype: np.dtype[Any]

    def load(self, record: Value, scratch: Value) -> Value | Pointer:
        field = Pointer.at(record, np.int64) + self.index
        if self.kind == "number":
            return field.view(self.dtype).load()
        return Pointer.at(field.load() + (scratch if self.kind == "scratch" else 0), self.dtype)


class Kernel:
    """A function over SIMD operations. An `exact` one reads nothing outside its buffers."""

    def __init__(self, function: Callable[..., None], *, exact: bool) -> None:
        self.function = function
        self.exact = exact
        parameters = inspect.signature(function).parameters.values()
        self._variant_names = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
        self._variants: dict[tuple[object, ...], Variant] = {}

    def bind(self, arguments: Mapping[str, object]) -> tuple[Variant, list[Field]]:
        """The variant for these arguments, and the fields of its record."""
        names = sorted(arguments)
        fields: list[Field] = []
        signature: list[object] = [*names]
        _flatten([arguments[x] for x in names if x in self._variant_names], signature, None)
        _flatten([arguments[x] for x in names if x not in self._variant_names], signature, fields)
        if (variant := self._variants.get(key := tuple(signature))) is None:
            variant = self._variants[key] = self._variant({x: arguments[x] for x in names})
        return variant, fields

    def _variant(self, arguments: Mapping[str, object]) -> Variant:
        positions = itertools.count()

        def place(leaf: object) -> object:
            if (field := _as_field(leaf)) is None:
                return leaf
            kind = {Buffer: "buffer", Scratch: "scratch"}.get(type(field), "number")
            return _Placeholder(next(positions), kind, np.dtype(getattr(field, "dtype", np.int64)))

        layout = {
            name: value if name in self._variant_names else _map_leaves(place, value)
            for name, value in arguments.items()
        }

        def body(record: Value, task: Value, scratch: Value) -> None:
            def load(leaf: object) -> object:
                return leaf.load(record, scratch) if isinstance(leaf, _Placeholder) else leaf

            self.function(task, **{name: _map_leaves(load, x) for name, x in layout.items()})

        details = _describe((self.function.__module__, *layout.items()))
        return Variant(self.function.__name__, details, body)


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
    return cast(int, leaf) if _is_size(type(leaf)) else None


@cache
def _is_size(kind: type) -> bool:
    """An int, or an open size: an expression that stands for one."""
    return kind is int or (hasattr(kind, "__index__") and not issubclass(kind, _NOT_SIZES))


def _flatten(items: Iterable[Any], signature: list[object], fields: list[Field] | None) -> None:
    """List the fields, and all else that tells variants apart. This runs for every step."""
    for item in items:
        kind = type(item)
        if isinstance(item, (tuple, list)):
            signature += kind, len(item)
            _flatten(item, signature, fields)
        elif fields is None or item is None or kind is bool:
            signature += kind, repr(item) if isinstance(item, (float, np.generic)) else item
        elif _is_size(kind):
            signature.append(int)
            fields.append(item)
        elif (field := item if kind is Buffer else _as_field(item)) is not None:
            signature += type(field), getattr(field, "dtype", None)
            fields.append(field)
        else:
            signature += kind, item


def _map_leaves(function: Callable[[object], object], tree: object) -> object:
    if not isinstance(tree, tuple | list):
        return function(tree)
    items = [_map_leaves(function, item) for item in tree]
    return getattr(tree, "_make", tuple)(items)


def _describe(value: object) -> str:
    """Text that differs whenever the value does, and is the same in every process."""
    if isinstance(value, _Placeholder):
        return f"{value.kind} {value.dtype.descr}"
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype | type):
        return repr(value)
    if isinstance(value, tuple | list):
        items = list(value)
    elif dataclasses.is_dataclass(value):
        items = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        raise TypeError(f"a {type(value).__name__} cannot be part of a kernel's variant")
    return f"{type(value).__name__}({', '.join(map(_describe, items))})"

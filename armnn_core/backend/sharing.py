"""What outlives one plan: values derived from weights."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..graph.tensor import Array

T = TypeVar("T")

# Each entry holds its source arrays, so that no other array can come to lie at their addresses.
_derived: dict[Hashable, tuple[weakref.ref[Any], tuple[Array | None, ...]]] = {}


def shared(make: Callable[[], T], *sources: Array | None, key: Hashable) -> T:
    """`make()`, or its earlier result for the same constant arrays and `key`, if that still lives.

    Plans for different shapes see the same constants, so this lets them share packed weights.
    `key` must hold all else that the result depends on. The result must be a new object that can
    be weakly referenced (an array is, a tuple is not), and the caller keeps it alive.
    """
    identity = (key, *map(_address, sources))
    entry = _derived.get(identity)
    if entry and (known := entry[0]()) is not None:
        return known
    value = make()
    if not any(value is source for source in sources):
        forget = _derived.pop
        _derived[identity] = (weakref.ref(value, lambda _: forget(identity, None)), sources)
    return value


def _address(array: Array | None) -> Hashable:
    return None if array is None else (array.ctypes.data, array.shape, array.strides, array.dtype)

"""What outlives one executable: values derived from constants."""

import math
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..graph.tensor import (
    STRING,
    Array,
    DType,
    Tensor,
    TensorInfo,
    constant,
    content_of,
    view_of,
    viewing,
)
from ..graph.weights import SMALL_BYTES, Layout, Lineage, View, Weight

T = TypeVar("T")
Source = Tensor | Array | None

# An entry holds the sources that are known by address, so that no other array takes their place.
_derived: dict[Hashable, tuple[weakref.ref[Any], list[Array]]] = {}


def shared(
    make: Callable[[], T],
    *sources: Source,
    key: Hashable,
    restore: Callable[[T], Array] | None = None,
) -> T:
    """`make()`, or its earlier result for the same constants and `key`, if that still lives.

    A model's executables see the same constants, so this lets them share packed weights. A source
    is a constant tensor, whose `data` is then not read, or its data. `key` must hold all else that
    the result depends on. The result must be a new object that can be weakly referenced (an array
    is, a tuple is not), and the caller keeps it alive.

    `restore(result)` gives the first source's values, bit for bit, and must not refer to that
    source. The result then becomes their only copy, and reading the tensor's `data` restores them.
    If `restore` and the result pickle, a stored model holds only that copy too.
    """
    addressed: list[Array] = []
    identity = (key, *(_identity(source, addressed) for source in sources))
    entry = _derived.get(identity)
    if entry and (known := entry[0]()) is not None:
        return known
    value = make()
    if not any(value is source for source in sources):
        forget = _derived.pop
        _derived[identity] = (weakref.ref(value, lambda _: forget(identity, None)), addressed)
        if restore and (view := _view(sources[0])):
            view.release(partial(restore, value))
    return value


# A result this much smaller than its source, such as the sums of its rows, is always kept.
_SUMMARY_RATIO = 64


class _Remembered(NamedTuple):
    weight: weakref.ref[Weight]
    lineage: Lineage
    layout: Layout


def derived_constant(
    make: Callable[[], Array],
    *sources: Tensor,
    key: Hashable,
    info: TensorInfo,
    name: str = "",
    restore: Callable[[Array], Array] | None = None,
) -> Tensor:
    """A constant of `make()`, which a later executable finds without reading `sources` again.

    Only the tensor keeps the values alive. If they have to be made again they keep their identity,
    so what was derived from them in turn is still found. `restore` is as for `shared`.
    """
    if not (origin := next(filter(None, map(view_of, sources)), None)):
        return constant(make(), info.quantization, name)
    memory = origin.weight.lineage.derived
    identity = (key, *(_identity(source, []) for source in sources))
    known: _Remembered | Array | None = memory.get(identity)
    if isinstance(known, _Remembered):
        if weight := known.weight():
            return viewing(name or "constant", info, View(weight, known.layout))
    elif known is not None:
        return constant(known, info.quantization, name)
    result = constant(make(), info.quantization, name)
    view = view_of(result)
    if not view or view.weight.nbytes * _SUMMARY_RATIO <= origin.weight.nbytes:
        memory[identity] = result.data
    else:
        if isinstance(known, _Remembered) and known.layout == view.layout:
            view.weight.lineage = known.lineage
        memory[identity] = _Remembered(weakref.ref(view.weight), view.weight.lineage, view.layout)
        if restore and origin == view_of(sources[0]) and origin.weight is not view.weight:
            origin.release(partial(_applied, restore, view))
    return result


def lazy_constant(
    make: Callable[[], Array], *sources: Tensor, key: Hashable, info: TensorInfo, name: str = ""
) -> Tensor:
    """As `derived_constant`, but the values exist only while someone holds the tensor's `data`."""
    if info.nbytes <= SMALL_BYTES:
        return constant(make(), info.quantization, name)
    weight = Weight(info.nbytes, partial(_contiguous, make, info.dtype))
    if origin := next(filter(None, map(view_of, sources)), None):
        identity = ("lazy", key, *(_identity(source, []) for source in sources))
        weight.lineage = origin.weight.lineage.derived.setdefault(identity, weight.lineage)
    strides = [math.prod(info.shape[axis + 1 :]) * info.dtype.itemsize for axis in range(info.rank)]
    return viewing(
        name or "constant", info, View(weight, Layout(info.shape, info.dtype, 0, tuple(strides)))
    )


def _applied(function: Callable[[Array], Array], view: View) -> Array:
    return function(view.array())


def _contiguous(make: Callable[[], Array], dtype: DType) -> Array:
    return np.ascontiguousarray(make(), dtype)


def _view(source: Source) -> View | None:
    if isinstance(source, Tensor):
        return view_of(source)
    return None if source is None else View.find(source)


def _identity(source: Source, addressed: list[Array]) -> Hashable:
    if view := _view(source):
        return view.weight.lineage, view.layout
    if (array := source.data if isinstance(source, Tensor) else source) is None:
        return None
    if array.nbytes <= SMALL_BYTES or array.dtype == STRING:
        return content_of(array), array.shape, array.strides, array.dtype
    addressed.append(array)
    return array.ctypes.data, array.shape, array.strides, array.dtype

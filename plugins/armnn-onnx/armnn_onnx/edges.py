"""Between a graph's inputs and outputs, which may be containers, and a network's tensors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from armnn_core import ContainerInfo, TensorInfo
from armnn_core.compiler.parsing import STRING, Value, containers, is_narrow

from .containers import ABSENT, Item, Listed, Mapped, Maybe, Packed, Zipped
from .emitter import GraphEmitter
from .narrow_types import NarrowType
from .narrowed import from_array, kind_of, to_array


def input_item(info: TensorInfo, tensors: Iterator[Value]) -> Item:
    """An input, from as many of the network's as `tensors_in` has made of it."""
    if not isinstance(info, ContainerInfo):
        return from_array(next(tensors)) if is_narrow(info.dtype) else next(tensors)
    if info.kind == "map":
        return Mapped(next(tensors), next(tensors))
    if info.kind == "optional":
        content, flag = input_item(info.content, tensors), next(tensors)
        assert isinstance(content, Value | Listed | Packed)
        is_present = bool(flag.size > 0)
        return Maybe(flag.emitter.constant(np.array(is_present)), content if is_present else None)
    values, shapes, ranks = next(tensors), next(tensors), next(tensors)
    if ranks.size < 1:
        return Listed((), values.dtype)
    rank = int(shapes.shape[1])
    pattern = (ABSENT if ranks.size > 1 else None,) * rank
    return Packed(values, shapes.reshape(shapes.shape[0], rank), pattern)


def add_output(emitter: GraphEmitter, name: str, item: Item, declared: NarrowType | None) -> None:
    if (kind := kind_of(item) or declared) and isinstance(item, Value) and item.dtype == kind.held:
        item = to_array(item, kind)
    info, make, parts = _taken_apart(emitter, item)
    others = tuple(f"{name} (part {index})" for index in range(1, len(parts)))
    for part_name, part in zip((name, *others), parts):
        emitter.network.output(part_name, part.tensor)
    if make:
        emitter.network.assemblies[name] = containers.Assembly(info, make, others)


def _taken_apart(
    emitter: GraphEmitter, item: Item
) -> tuple[TensorInfo, Callable[..., Any] | None, list[Value]]:
    """Its type, the function that puts it together again, and the tensors that this takes."""
    match item:
        case Maybe(present, None):
            info = ContainerInfo("optional", TensorInfo([None]))
            return info, partial(containers.or_none, None), [present.like(0)]
        case Maybe(present, content) if content:
            inner, make, parts = _taken_apart(emitter, content)
            make = partial(containers.or_none, make)
            return ContainerInfo("optional", inner), make, [present, *parts]
        case Listed(items, dtype):
            parts = list(items) or [emitter.constant(np.array(False))]
            info = ContainerInfo("sequence", TensorInfo([None], dtype))
            return info, partial(containers.as_list, len(items)), parts
        case Packed(values, shapes):
            info = ContainerInfo("sequence", TensorInfo([None], values.dtype))
            return info, containers.unpacked, [values, shapes]
        case Mapped(keys, values):
            info = ContainerInfo("map", TensorInfo((), values.dtype), keys.dtype)
            return info, containers.as_dict, [keys, values]
        case Zipped(labels, rows):
            info = ContainerInfo("map", TensorInfo((), rows.dtype), labels.dtype)
            make = partial(containers.as_dicts, tuple(labels.tolist()))
            return ContainerInfo("sequence", info), make, [rows]
    assert isinstance(item, Value)
    shown = item.info.with_shape(size if type(size) is int else None for size in item.shape)
    layer = emitter.network.producer(item.tensor) if item.dtype == STRING and item.rank else None
    while layer and layer.type == "Reshape":
        layer = emitter.network.producer(layer.inputs[0])
    if layer and layer.type == "Gather":
        table, positions = layer.inputs
        if table.data is not None and table.info.rank == 1:
            parts = [emitter.wrap(positions).reshape(*item.shape)]
            return shown, partial(containers.looked_up, table.data), parts
    return shown, None, [item]

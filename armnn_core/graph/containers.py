"""Sequences, maps and optionals as a model's inputs and outputs. Layers see only their tensors.

| A caller's | Is held in the tensors |
|---|---|
| List of arrays | All their elements in a line, and their shapes: int64 [length, greatest rank] |
| Dict | Its keys in ascending order, and its values |
| Optional | Those of its content, and a bool tensor with one element if it is there, else none |

The shape of an array of a lower rank is filled up with -1.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import repeat
from operator import setitem
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from ..exceptions import InvalidArgumentException
from .tensor import STRING, Array, DType, TensorInfo

# From this many rows on, dicts are filled faster by columns than made one by one.
_MANY_ROWS = 16


@dataclass(frozen=True)
class ContainerInfo(TensorInfo):
    """The type of an input or output that is a list, a dict, or perhaps None."""

    kind: Literal["sequence", "map", "optional"]
    content: TensorInfo
    """The type of a sequence's elements, of a map's values, or of an optional that is not None."""
    key: DType | None
    """The dtype of a map's keys."""

    def __init__(
        self,
        kind: Literal["sequence", "map", "optional"],
        content: TensorInfo,
        key: DType | None = None,
    ) -> None:
        super().__init__([None], object)
        vars(self).update(kind=kind, content=content, key=key)

    def with_shape(self, shape: object) -> NoReturn:
        raise InvalidArgumentException(f"a {self} has no shape to set")

    def __str__(self) -> str:
        keys = "" if self.key is None else f"{'string' if self.key == STRING else self.key} to "
        return f"{self.kind}({keys}{self.content})"


def tensors_in(inputs: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
    """The inputs as a network has them: each container is replaced by its tensors."""
    tensors = {}
    for name, info in inputs.items():
        if not isinstance(info, ContainerInfo):
            tensors[name] = info
        elif info.kind == "optional":
            tensors |= tensors_in({name: info.content})
            tensors[f"{name} (present)"] = TensorInfo([None], bool)
        elif info.key is not None:
            tensors[f"{name} (keys)"] = TensorInfo([None], info.key)
            tensors[f"{name} (values)"] = TensorInfo([None], info.content.dtype)
        else:
            tensors[f"{name} (values)"] = TensorInfo([None], info.content.dtype)
            tensors[f"{name} (shapes)"] = TensorInfo([None, None], np.int64)
            tensors[f"{name} (ranks)"] = TensorInfo([None], np.int64)  # Each that occurs, once.
    return tensors


class Assembly(NamedTuple):
    """How an output is made of results: `make(the result of its name, *those named others)`."""

    info: TensorInfo
    make: Callable[..., Any]
    """One of the functions below, or a `partial` of one, so that it pickles."""
    others: tuple[str, ...] = ()


def as_list(count: int, *arrays: Array) -> list[Array]:
    """An empty list has one result too, which means nothing."""
    return list(arrays[:count])


def unpacked(values: Array, shapes: Array) -> list[Array]:
    arrays, start = [], 0
    for row in shapes.tolist():
        stop = start + math.prod(shape := [size for size in row if size >= 0])
        arrays.append(values[start:stop].reshape(shape))
        start = stop
    return arrays


def as_dict(keys: Array, values: Array) -> dict[Any, Any]:
    return dict(zip(keys.tolist(), values.tolist()))


def as_dicts(keys: tuple[Any, ...], rows: Array) -> list[dict[Any, float]]:
    """One dict for each row."""
    if len(rows) < _MANY_ROWS:
        return [dict(zip(keys, row)) for row in rows.tolist()]
    dicts: list[dict[Any, Any]] = list(map(dict.copy, repeat(dict.fromkeys(keys), len(rows))))
    for key, column in zip(keys, rows.T.tolist()):
        deque(map(setitem, dicts, repeat(key), column), maxlen=0)
    return dicts


def or_none(make: Callable[..., Any] | None, present: Array, *content: Array) -> Any:
    """Without `make`, the content is a tensor."""
    if not present:
        return None
    return make(*content) if make else content[0]


def looked_up(strings: Array, positions: Array) -> Array:
    """Such as a classifier's labels. Taking them here lets CpuAcc run all of the network."""
    try:
        return strings.take(positions)
    except IndexError as error:
        raise InvalidArgumentException(f"an output has no such label: {error}") from None

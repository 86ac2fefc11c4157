"""Finds and replaces the open sizes in tensors, descriptors and graphs."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ..layers.descriptor import Descriptor
from .expressions import Expression, Symbol
from .sizes import Values, in_order
from .subgraph import Layer, Subgraph
from .tensor import Tensor, TensorInfo

T = TypeVar("T")


def open_sizes(things: Iterable[object]) -> Iterator[Expression]:
    """Each open size in some layers, tensors, graphs or tuples of them, with repeats."""
    pending: list[Any] = [*things][::-1]
    while pending:
        if (kind := type(thing := pending.pop())) is int:
            continue
        if kind is Layer:
            pending += (*vars(thing.descriptor).values(), *thing.inputs, *thing.outputs)[::-1]
        elif isinstance(thing, Expression):
            yield thing
        elif isinstance(thing, tuple):
            pending += thing[::-1]
        elif isinstance(thing, (Tensor, TensorInfo)):
            pending += thing.shape[::-1]
        elif kind is Subgraph:
            pending += (*thing.layers, *thing.inputs)[::-1]


def symbols_in(*things: object) -> frozenset[Symbol]:
    return frozenset().union(*(size.symbols for size in set(open_sizes(things))))


class Substitution:
    """Call it on a layer, a tensor or a graph. One tensor always gives the same new one."""

    def __init__(self, replace: Callable[[Expression], Any], kept: Iterable[Tensor] = ()) -> None:
        self._replace = replace
        self._made: dict[int, tuple[Any, Any]] = {id(x): (x, x) for x in kept}
        """By identity, since layers share their types and descriptors. It keeps those alive."""

    @classmethod
    def at(cls, values: Values) -> "Substitution":
        """The one that gives plain integers. A symbol that has no value gets its typical one."""
        known: dict[Expression, Any] = dict(values)

        def value_of(size: Expression) -> int:
            if size not in known:
                for part in in_order([size], known):
                    known[part] = part.compute(known.__getitem__) if part.operands else part.typical
            return known[size]

        return cls(value_of)

    def __call__(self, thing: T) -> T:
        if type(thing) is int:
            return thing
        if type(thing) is tuple:
            return self._anew(thing)
        if (known := self._made.get(id(thing))) is None:
            known = self._made[id(thing)] = thing, self._anew(thing)
        return known[1]

    def _anew(self, thing: Any) -> Any:
        """What holds no size to replace stays the same object."""
        if isinstance(thing, Expression):
            return self._replace(thing)
        if isinstance(thing, tuple):
            items = tuple(map(self, thing))
            return thing if all(map(operator.is_, items, thing)) else items
        if isinstance(thing, TensorInfo):
            return thing if (shape := self(thing.shape)) is thing.shape else thing.with_shape(shape)
        if isinstance(thing, Tensor):
            return thing if (info := self(thing.info)) is thing.info else Tensor(thing.name, info)
        if isinstance(thing, Layer):
            parts = (thing.descriptor, thing.inputs, thing.outputs)
            return thing if (new := self(parts)) is parts else Layer(thing.name, *new)
        if isinstance(thing, Subgraph):
            parts = (thing.layers, thing.inputs, thing.outputs)
            return thing if (new := self(parts)) is parts else Subgraph(*new)
        if isinstance(thing, Descriptor):
            fields = tuple(vars(thing).values())
            if (new := self(fields)) is not fields:
                (thing := copy.copy(thing)).__dict__.update(zip(list(vars(thing)), new))
        return thing

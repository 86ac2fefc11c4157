"""Finds and replaces the open sizes in tensors, descriptors and graphs."""

import copy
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
    for thing in things:
        if type(thing) is int:
            continue
        if isinstance(thing, Expression):
            yield thing
        elif isinstance(thing, Tensor | TensorInfo):
            yield from open_sizes(thing.shape)
        elif isinstance(thing, tuple):
            yield from open_sizes(thing)
        elif isinstance(thing, Layer):
            fields = vars(thing.descriptor).values()
            yield from open_sizes((*fields, *thing.inputs, *thing.outputs))
        elif isinstance(thing, Subgraph):
            yield from open_sizes((*thing.layers, *thing.inputs))


def symbols_in(*things: object) -> frozenset[Symbol]:
    return frozenset().union(*(size.symbols for size in set(open_sizes(things))))


class Substitution:
    """Call it on a layer, a tensor or a graph. One tensor always gives the same new one."""

    def __init__(self, replace: Callable[[Expression], Any], kept: Iterable[Tensor] = ()) -> None:
        self._replace = replace
        self._made: dict[Tensor | Layer, Any] = {x: x for x in kept}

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
        if isinstance(thing, Tensor | Layer):
            if thing not in self._made:
                self._made[thing] = self._anew(thing)
            return self._made[thing]
        return thing if type(thing) is int else self._anew(thing)

    def _anew(self, thing: Any) -> Any:
        """What holds no size to replace stays the same object."""
        if isinstance(thing, Expression):
            return self._replace(thing)
        if isinstance(thing, tuple):
            items = tuple([self(item) for item in thing])
            return thing if all(a is b for a, b in zip(items, thing)) else items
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

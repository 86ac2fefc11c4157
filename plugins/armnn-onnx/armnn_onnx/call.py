"""What a rule sees of the node that it lowers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Array, DType, Value
from armnn_core.compiler.parsing.operators.site import Site

from .containers import Item
from .emitter import GraphEmitter
from .graph import Graph, Narrow, Node, Unsupported
from .narrow_types import BY_NUMBER
from .narrowed import constant_value
from .tensors import element_type

T = TypeVar("T")
Rule: TypeAlias = Callable[..., Item | Sequence[Item | None]]
"""`rule(call, *inputs)` returns the node's outputs. An input that is left out is None."""

_MAX_LISTED = 2**16
_LARGEST_SIZE = 2**31 - 1


@dataclass(frozen=True)
class Call(Site):
    """The attribute getters take a default; without one, the attribute is required.

    A node is refused if it has an attribute that its rule neither gets nor ignores.
    """

    node: Node
    emitter: GraphEmitter
    lower: Callable[[Graph, Sequence[Item]], list[Item]]
    """Lowers a subgraph in the node's scope."""
    read: set[str] = field(default_factory=set)
    """The names of the attributes that the rule has dealt with."""

    @property
    def opset(self) -> int:
        return self.node.opset

    def wants(self, output: int) -> bool:
        """Whether anything reads this output."""
        return any(self.node.outputs[output : output + 1])

    def has(self, name: str) -> bool:
        return name in self.node.attributes

    def ignore(self, *names: str) -> None:
        """Accept attributes that cannot change the results."""
        self.read.update(names)

    def with_attributes(self, **attributes: Any) -> Call:
        """For the rule of another operator, of which this one is a special case."""
        return replace(self, node=replace(self.node, attributes=attributes), read=set())

    def attribute(self, name: str, kind: type[T], default: T | None = None) -> T:
        self.read.add(name)
        value = self.node.attributes.get(name, default)
        if not isinstance(value, kind):
            fault = "is missing" if value is None else "has the wrong type"
            raise self.error(f'attribute "{name}" {fault}')
        return value

    def integer(self, name: str, default: int | None = None) -> int:
        return self.attribute(name, int, default)

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default))

    def number(self, name: str, default: float | None = None) -> float:
        return self.attribute(name, float, None if default is None else float(default))

    def choice(self, name: str, choices: Collection[str]) -> str:
        """A string attribute, whose default is the first of `choices`."""
        value = self.attribute(name, str, next(iter(choices)))
        self.require(value in choices, f'{name} "{value}" is not one of {", ".join(choices)}')
        return value

    def items(self, name: str, kind: type[T], default: Sequence[T] | None = None) -> tuple[T, ...]:
        values = self.attribute(name, tuple, None if default is None else tuple(default))
        fitting = all(isinstance(value, kind) for value in values)
        self.require(fitting, f'attribute "{name}" has the wrong type')
        return values

    def dtype(self, name: str, default: DTypeLike | None = None) -> DType:
        """For a narrow type, the dtype that holds it."""
        if default is not None and not self.integer(name, 0):
            return np.dtype(default)
        if kind := BY_NUMBER.get(self.integer(name)):
            return kind.held
        dtype = element_type(self.integer(name))
        if isinstance(dtype, Unsupported):
            raise self.unsupported(dtype.what)
        return dtype

    def tensor(self, name: str, default: Array | None = None) -> Value:
        if isinstance(narrow := self.node.attributes.get(name), Narrow):
            self.read.add(name)
            return constant_value(self.emitter, narrow)
        return self.emitter.constant(self.attribute(name, np.ndarray, default))

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(call, *arguments)`, which the nodes that give the same arguments share."""
        key = function, *(x.identity if isinstance(x, Value) else x for x in arguments)
        if key not in self.emitter.results:
            self.emitter.results[key] = function(self, *arguments)
        return cast(T, self.emitter.results[key])

    def zero_unless(self, is_wrong: Value, problem: str) -> Value:
        """int32 zeros, or a failed run. Unlike `require`, it leaves the run on its backend."""
        zero, indices = self.constant([0], np.int32).tensor, is_wrong.cast(np.int32).tensor
        name = f"{self.node.name}: {problem}"
        return self.emitter.wrap(self.network.add(layers.Gather(), zero, indices, name=name))

    def known(self, value: Value, what: str) -> Array:
        """The values of an input that decides a shape, an axis or a branch."""
        self.require(value.size <= _MAX_LISTED, f"its {what} has {value.size} elements")
        return self.emitter.network.value_of(value.tensor, f"the {what} of {self.node}")

    def known_scalar(self, value: Value, what: str) -> Any:
        self.require(sizes.equal(value.size, 1), f"its {what} must be one number, not {value.info}")
        return self.known(value, what).item()

    def known_integer(self, value: Value, what: str) -> int:
        self.require(value.dtype.kind in "iu", f"its {what} must be an integer, not {value.info}")
        return self.known_scalar(value, what)

    def integers(
        self, name: str, value: Value | None = None, default: Sequence[int] | None = None
    ) -> tuple[int, ...]:
        """A list that is an input in newer opsets, and the attribute `name` in older ones."""
        if value is None:
            return self.items(name, int, default)
        integral = value.dtype.kind in "iu" or not value.size
        self.require(integral, f"its {name} must be integers, not {value.info}")
        return tuple(self.known(value, name).ravel().tolist())

    def sizes_in(
        self,
        name: str,
        value: Value | None = None,
        default: Sequence[int] | None = None,
        *,
        least: int = 0,
        most: int = _LARGEST_SIZE,
    ) -> tuple[int, ...]:
        """As `integers`, for sizes that may stay open. Those from data must be within bounds."""
        if value is None or value.is_constant:
            return self.integers(name, value, default)
        self.require(value.dtype.kind in "iu", f"its {name} must be integers, not {value.info}")
        purpose = f"the {name} of {self.node}"
        return tuple(self.emitter.network.read_sizes(value.tensor, purpose, (least, most)).flat)

    def size_in(self, name: str, value: Value, *, least: int = 0, most: int = _LARGEST_SIZE) -> int:
        self.require(sizes.equal(value.size, 1), f"its {name} must be one number, not {value.info}")
        return self.sizes_in(name, value.reshape(), least=least, most=most)[0]

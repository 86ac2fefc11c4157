"""What a rule sees of the node that it lowers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_core import ParseException, TensorInfo, UnsupportedOperatorException
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Array, DType, Value, holds

from .containers import Item
from .emitter import GraphEmitter
from .graph import Graph, Node, Unsupported
from .tensors import element_type

T = TypeVar("T")
Rule: TypeAlias = Callable[..., Item | Sequence[Item | None]]
"""`rule(call, *inputs)` returns the node's outputs. An input that is left out is None."""

_MAX_LISTED = 2**16
_LARGEST_SIZE = 2**31 - 1


@dataclass(frozen=True)
class Call:
    """The attribute getters take a default; without one, the attribute is required."""

    node: Node
    emitter: GraphEmitter
    lower: Callable[[Graph, Sequence[Item]], list[Item]]
    """Lowers a subgraph in the node's scope."""

    @property
    def opset(self) -> int:
        return self.node.opset

    def error(self, problem: str) -> ParseException:
        return ParseException(f"{self.node}: {problem}")

    def unsupported(self, things: str) -> UnsupportedOperatorException:
        return UnsupportedOperatorException(f"{self.node}: {things} are not supported")

    def require(self, condition: object, problem: str) -> None:
        if condition is not True and not holds(condition, f"{self.node}: {problem}"):
            raise self.error(problem)

    def wants(self, output: int) -> bool:
        return any(self.node.outputs[output : output + 1])

    def has(self, name: str) -> bool:
        return name in self.node.attributes

    def attribute(self, name: str, kind: type[T], default: T | None = None) -> T:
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
        if default is not None and not self.integer(name, 0):
            return np.dtype(default)
        dtype = element_type(self.integer(name))
        if isinstance(dtype, Unsupported):
            raise self.unsupported(dtype.what)
        return dtype

    def axis(self, axis: int, rank: int) -> int:
        self.require(-rank <= axis < rank, f"axis {axis} does not exist at rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> tuple[int, ...]:
        resolved = tuple(self.axis(axis, rank) for axis in axes)
        self.require(len(set(resolved)) == len(axes), f"axes {tuple(axes)} name an axis twice")
        return resolved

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

    def require_rank(self, x: Value, least: int, most: int | None = None) -> None:
        fits = least <= x.rank <= (x.rank if most is None else most)
        self.require(fits, f"it does not take a tensor of shape {x.shape}")

    def require_shape(self, shape: Sequence[int], wanted: Sequence[int], problem: str) -> None:
        self.require(len(shape) == len(wanted), problem)
        for size, other in zip(shape, wanted):
            self.require(sizes.equal(size, other), problem)

    def require_size(self, shape: Sequence[int], dtype: DTypeLike = np.int64) -> None:
        """Apply the limits to a table that a rule is about to allocate."""
        self.require(sizes.minimum(0, *shape) >= 0, f"shape {tuple(shape)} has a negative size")
        self.emitter.network.limits.check_tensor(self.node.name, TensorInfo(shape, dtype))

    def constant(self, data: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        return self.emitter.constant(np.asarray(data, dtype))

    def numbers(self, elements: Any, dtype: DTypeLike = np.int64) -> Value:
        """As `constant`, for a size or a list of sizes that may be open."""
        return self.emitter.wrap(self.emitter.network.sizes(elements, dtype, self.node.name))

    def table(
        self,
        function: Callable[..., Array],
        *arguments: Hashable,
        shape: Sequence[int],
        dtype: DTypeLike = np.int64,
    ) -> Value:
        """`function(*arguments)`, where the arguments may be open sizes."""
        self.require_size(shape, dtype)
        info, name = TensorInfo(shape, dtype), self.node.name
        tensor = self.emitter.network.table(function, *arguments, info=info, name=name)
        return self.emitter.wrap(tensor)

    def full(self, shape: Sequence[int], value: float, dtype: DTypeLike) -> Value:
        return self.constant(value, dtype).broadcast_to(shape)

    def positions(self, size: int, axis: int = 0, rank: int = 1) -> Value:
        """int64 0, 1, 2 and so on along `axis`, shaped to broadcast against a tensor of `rank`."""
        return self.table(np.arange, size, shape=[size]).along(axis, rank)

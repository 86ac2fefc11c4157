"""A graph of ATen operators as plain data, whether it comes from a file or from `torch.compile`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from armnn_core import Tensor

from .size_formulas import Formula

ANY_SIZE = 2
"""A size from data has no example. Any but 0 and 1 gives the layout that PyTorch has assumed."""


@dataclass(frozen=True)
class Name:
    """An argument that is an input of the graph, or a result of an earlier node."""

    text: str


class Layout(NamedTuple):
    """How a tensor lay in memory when the model was traced. It decides what is a view of what."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    def order(self) -> list[int]:
        """The axes, from the outermost in memory inwards. Those of size 1 stay in place."""
        long = [axis for axis, size in enumerate(self.shape) if size > 1]
        ordered = iter(sorted(long, key=lambda axis: -self.strides[axis]))
        return [next(ordered) if axis in long else axis for axis in range(len(self.shape))]

    def dense_order(self) -> list[int] | None:
        """The `order`, if the elements have no gaps between them and do not overlap."""
        extent = 1
        for axis in reversed(order := self.order()):
            if self.shape[axis] > 1 and self.strides[axis] != extent:
                return None
            extent *= self.shape[axis]
        return order


@dataclass(frozen=True)
class Type:
    """What PyTorch inferred for a tensor."""

    dtype: str
    """As PyTorch names it, such as "bfloat16"."""
    shape: tuple[int | Formula, ...]
    layout: Layout = Layout((), ())  # noqa: RUF009


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    operator: str
    """Such as "aten.add.Tensor", "higher_order.cond", or "sizes.add" for arithmetic on sizes."""
    arguments: Mapping[str, Any]
    """By the names in the operator's schema, but `self` and `input` are both called "x".

    Each is a `Name`, a `Graph`, a plain value, or a list of these. Defaults may be left out.
    """
    outputs: tuple[str, ...]
    """Lists of results are flattened."""

    def __str__(self) -> str:
        return f'{self.operator} "{self.name}"'


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Any, ...]
    """Each is a `Name` or a plain value."""
    types: Mapping[str, Type]
    """Of the names that stand for tensors."""
    numbers: Mapping[str, str] = field(default_factory=dict)
    """The dtypes of those that stand for numbers."""

    def all_nodes(self) -> Iterator[tuple[Graph, Node]]:
        """With those of branches and loops."""
        for node in self.nodes:
            yield self, node
            for argument in node.arguments.values():
                if isinstance(argument, Graph):
                    yield from argument.all_nodes()


@dataclass(frozen=True)
class Program:
    """A graph, with the meaning of its inputs and outputs."""

    graph: Graph
    inputs: Mapping[str, str]
    """The graph's name for each input, by the caller's name for it."""
    outputs: Mapping[str, Any]
    """A `Name` or a number, by the caller's name for it."""
    weights: Mapping[str, Tensor]
    """The graph's other inputs. Those that it updates are state."""
    updates: Mapping[str, Name] = field(default_factory=dict)
    """The next values of inputs and weights, if the graph does not update them in place."""
    conditions: tuple[Formula, ...] = ()
    """What tracing has assumed of the inputs' sizes."""
    metadata: Mapping[str, str | bytes] = field(default_factory=dict)


def inverse_order(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def size_name(input_name: str, axis: int) -> str:
    """The symbol by which a program's conditions refer to a size of an input."""
    return f"{input_name}.shape[{axis}]"


def argument_name(name: str) -> str:
    return "x" if name in ("self", "input") else name


def names_in(argument: Any) -> Iterator[str]:
    if isinstance(argument, Name):
        yield argument.text
    elif isinstance(argument, list | tuple):
        for item in argument:
            yield from names_in(item)


def named_by_position(values: Iterable[Any]) -> dict[str, Any]:
    """The arguments of an operator that has no schema are called a, b, c and so on."""
    return {chr(ord("a") + i) if i < 8 else f"operand{i}": x for i, x in enumerate(values)}

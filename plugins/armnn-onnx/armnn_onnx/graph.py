"""An ONNX file as plain records, which pickle and hold each weight once."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from armnn_core import ContainerInfo, ParseException, Tensor, TensorInfo
from armnn_core.compiler.parsing import DType


@dataclass(frozen=True)
class Unsupported:
    """In the place of a tensor or a type that no layer can hold."""

    what: str


@dataclass(frozen=True)
class Narrow:
    """A constant of a narrow type, as the file stores it."""

    type: str
    info: TensorInfo
    """With the dtype that holds its values."""
    stored: Tensor


@dataclass(frozen=True)
class Reference:
    """An attribute in a function's body that takes its value from the caller's attribute `name`."""

    name: str


@dataclass(frozen=True)
class DeclaredType:
    dtype: DType
    shape: tuple[int | str, ...] | None
    """An open dimension is its symbol, which may be empty. None if even the rank is open."""

    def info(self, symbols: Mapping[str, int]) -> TensorInfo:
        sizes = ("",) if self.shape is None else self.shape
        return TensorInfo([symbols.get(s) if isinstance(s, str) else s for s in sizes], self.dtype)


@dataclass(frozen=True)
class DeclaredContainer:
    kind: Literal["sequence", "map", "optional"]
    content: Declared
    key: DType | None = None

    def info(self, symbols: Mapping[str, int]) -> ContainerInfo:
        return ContainerInfo(self.kind, self.content.info(symbols), self.key)


Declared = DeclaredType | DeclaredContainer


@dataclass(eq=False)
class Node:
    """Nothing changes one. Frozen ones would be slow to make, and a file has thousands."""

    name: str
    domain: str
    """Empty for the standard operators."""
    type: str
    opset: int
    inputs: tuple[str, ...]
    """With "" for one that is left out, as in `outputs`."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    overload: str = ""
    operator: str = field(init=False)
    subgraphs: list[Graph] = field(init=False)
    reads: list[str] = field(init=False)
    """Its inputs, and what its subgraphs take from around them."""

    def __post_init__(self) -> None:
        self.operator = f"{self.domain}.{self.type}" if self.domain else self.type
        self.subgraphs = [value for value in self.attributes.values() if type(value) is Graph]
        self.reads = list(filter(None, self.inputs))
        for graph in self.subgraphs:
            self.reads += graph.captured

    def __str__(self) -> str:
        return f'{self.operator} "{self.name}"'


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    constants: Mapping[str, Tensor | Narrow | Unsupported] = field(default_factory=dict)
    types: Mapping[str, Declared | Unsupported] = field(default_factory=dict)
    defaults: tuple[str, ...] = ()
    """The constants that are listed as inputs too, so that a caller may replace them."""

    @cached_property
    def defined(self) -> frozenset[str]:
        produced = [name for node in self.nodes for name in node.outputs]
        return frozenset([*self.inputs, *self.constants, *produced]) - {""}

    @cached_property
    def used(self) -> dict[str, None]:
        """The names that are read, as an ordered set."""
        return dict.fromkeys([*chain.from_iterable([x.reads for x in self.nodes]), *self.outputs])

    @cached_property
    def captured(self) -> list[str]:
        return [name for name in self.used if name not in self.defined]

    @cached_property
    def last_reads(self) -> dict[Node, list[str]]:
        """For each node, the names that nothing needs after it."""
        readers = {name: node for node in self.nodes for name in node.reads}
        names: dict[Node, list[str]] = {node: [] for node in self.nodes}
        for name in readers.keys() - self.outputs:
            names[readers[name]].append(name)
        return names

    def without_unread_outputs(self, node: Node) -> Node:
        """One of its nodes, with the outputs left out that nothing reads."""
        if len(node.outputs) == 1 or all(name in self.used for name in node.outputs):
            return node
        return replace(node, outputs=tuple(x if x in self.used else "" for x in node.outputs))

    def given(self, inputs: Iterable[str]) -> Graph:
        """This graph with `inputs`, among which may be some of `defaults`."""
        if (inputs := tuple(inputs)) == self.inputs:
            return self
        constants = {name: x for name, x in self.constants.items() if name not in inputs}
        return replace(self, inputs=inputs, constants=constants)

    def with_subgraphs(self) -> Iterator[Graph]:
        graphs = [self]
        while graphs:
            yield (graph := graphs.pop())
            graphs += [subgraph for node in graph.nodes for subgraph in node.subgraphs]

    def computing(self, outputs: Sequence[str]) -> Graph:
        """This graph with only what `outputs` need, and its nodes in an order that can run."""
        producers = self._producers()
        needed: set[Node] = set()
        names = list(outputs)
        while names:
            if (node := producers.get(names.pop())) and node not in needed:
                needed.add(node)
                names += node.reads
        nodes = _in_order([node for node in self.nodes if node in needed], producers)
        used = set(outputs).union(*[node.reads for node in nodes])
        constants = {name: data for name, data in self.constants.items() if name in used}
        return replace(self, outputs=tuple(outputs), nodes=nodes, constants=constants)

    def _producers(self) -> dict[str, Node]:
        producers: dict[str, Node] = {}
        sources = {*self.inputs, *self.constants}
        for node in self.nodes:
            for name in filter(None, node.outputs):
                if name in producers or name in sources:
                    raise ParseException(f'{node} writes tensor "{name}", which exists already')
                producers[name] = node
        return producers


def _in_order(nodes: Collection[Node], producers: Mapping[str, Node]) -> tuple[Node, ...]:
    """Each node after those that it reads from, and otherwise in the order given."""
    placed: dict[Node, None] = {}
    entered: set[Node] = set()
    stack = list(nodes)[::-1]
    while stack:
        node = stack[-1]
        if not (pending := [x for x in map(producers.get, node.reads) if x and x not in placed]):
            placed[stack.pop()] = None
        elif node in entered:
            raise ParseException(f"the graph has a cycle through {node}")
        else:
            entered.add(node)
            stack += pending
    return tuple(placed)


@dataclass(frozen=True)
class Function:
    body: Graph
    defaults: Mapping[str, Any]
    """The attributes that a caller may leave out."""


@dataclass(frozen=True)
class OnnxFile:
    graph: Graph
    functions: Mapping[tuple[str, str, str], Function]
    """By domain, name and overload."""
    metadata: Mapping[str, str]
    """The file's `metadata_props`, in which exporters keep labels, alphabets and sample rates."""

    def function_for(self, node: Node) -> Function | None:
        return self.functions.get((node.domain, node.type, node.overload))

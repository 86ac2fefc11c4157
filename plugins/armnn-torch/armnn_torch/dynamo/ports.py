"""How the arguments and results of a segment become the inputs and outputs of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from armnn_core import Tensor
from armnn_core.compiler.parsing import Array

from ..graph import Graph, Layout, Name, Node, Program, Type, inverse_order
from .arrays import as_array, as_tensor
from .conversion import size_of


class Ports:
    """Arrays have their axes in the order of the tensors' memory.

    So a channels-last input needs no copy, and a result has the strides that PyTorch would give it.
    """

    def __init__(
        self, graph: Graph, inputs: Sequence[fx.Node], weights: Mapping[int, Tensor]
    ) -> None:
        self._types, self._nodes = dict(graph.types), list[Node]()
        self._inputs: dict[str, tuple[int, Callable[[Any], Array]]] = {}
        """For each input of the model: the argument's position, and how it becomes an array."""
        self._outputs: list[Callable[[Array], Any]] = []
        given = [(i, node) for i, node in enumerate(inputs) if i not in weights]
        for position, node in sorted(given, key=lambda x: x[1].name not in graph.types):
            self._add_input(position, node)
        self._nodes += graph.nodes
        outputs = {f"output.{i}": self._add_output(x) for i, x in enumerate(graph.outputs)}
        constants = {inputs[position].name: x for position, x in weights.items()}
        whole = replace(
            graph, inputs=(*self._inputs, *constants), nodes=tuple(self._nodes), types=self._types
        )
        self.program = Program(whole, {name: name for name in self._inputs}, outputs, constants)

    def arrays(self, arguments: Sequence[Any]) -> list[Array]:
        return [convert(arguments[position]) for position, convert in self._inputs.values()]

    def results(self, outputs: Mapping[str, Array]) -> list[Any]:
        return [convert(array) for convert, array in zip(self._outputs, outputs.values())]

    def _add_input(self, position: int, node: fx.Node) -> None:
        name, example = node.name, node.meta["val"]
        if name in self._types:
            order = self._types[name].layout.order()
            stored = self._permuted(name, order)
            self._inputs[stored] = position, partial(_array_in_order, order)
            if stored != name:
                self._add("permute", name, x=Name(stored), dims=inverse_order(order))
        elif isinstance(example, torch.SymInt) and statically_known_true(example >= 0):
            self._add_size(position, name, size_of(example))
        else:
            self._inputs[name] = position, np.asarray

    def _add_size(self, position: int, name: str, size: Any) -> None:
        """It is read from a tensor that has it, or else comes as the shape of an empty one."""
        shapes = {x: self._types[x].shape for x in self._inputs if x in self._types}
        holder = next((x for x, shape in shapes.items() if size in shape), f"{name}/shape")
        if holder not in shapes:
            self._types[holder] = Type("bool", (size, 0))
            self._inputs[holder] = position, lambda size: np.empty((size, 0), bool)
        self._add("sym_size.int", name, x=Name(holder), dim=self._types[holder].shape.index(size))

    def _add_output(self, result: Name) -> Name:
        if result.text not in self._types:
            self._outputs.append(np.ndarray.item)
            return result
        order = self._types[result.text].layout.order()
        if (stored := self._permuted(result.text, order)) == result.text:
            self._outputs.append(as_tensor)
            return result
        self._add("permute", stored, x=result, dims=order)
        self._outputs.append(lambda array: as_tensor(array.transpose(inverse_order(order))))
        return Name(stored)

    def _permuted(self, name: str, order: list[int]) -> str:
        """The name of the tensor with its axes in `order`."""
        if order == sorted(order):
            return name
        declared = self._types[name]
        shape = tuple(declared.shape[axis] for axis in order)
        examples, strides = (tuple(x[axis] for axis in order) for x in declared.layout[:2])
        self._types[f"{name}/stored"] = Type(declared.dtype, shape, Layout(examples, strides))
        return f"{name}/stored"

    def _add(self, operator: str, result: str, **arguments: Any) -> None:
        self._nodes.append(Node(result, f"aten.{operator}", arguments, (result,)))


def _array_in_order(order: list[int], x: torch.Tensor) -> Array:
    return as_array(x).transpose(order)

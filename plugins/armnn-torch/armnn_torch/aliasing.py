"""Views and in-place operators, turned into operators that change nothing.

A traced graph may hold `row = x[0]; row.add_(1); return x`. So each name stands for a `Variable`,
and a view's variable knows its parent. Writing to a view gives the parent a new value, and reading
a view whose parent has changed applies the view again.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from armnn_core.compiler.parsing import Value

from .graph import Graph, Layout, Name, Node, Type

# The results of these always show the memory of the argument x.
_VIEWS = frozenset(
    """_unsafe_view adjoint alias as_strided broadcast_to chunk detach diagonal
    expand expand_as mT matrix_H moveaxis movedim narrow numpy_T permute positive resolve_conj
    resolve_neg select slice split split_with_sizes squeeze swapaxes swapdims t tensor_split
    transpose unbind unflatten unfold unsqueeze view view_as lift_fresh conj real
    atleast_1d atleast_2d""".split()  # noqa: SIM905
)
# These give a view if the strides allow it, and else a copy.
_RESHAPES = frozenset(["flatten", "ravel", "reshape", "reshape_as"])
# These give x itself if there is nothing to do.
_CONVERSIONS = frozenset(["contiguous", "to", "type_as"])
_DROPOUTS = frozenset(["alpha_dropout", "dropout", "feature_alpha_dropout", "feature_dropout"])


class Operator(NamedTuple):
    """The parts of "aten.add_.Tensor" are "add", "Tensor" and True."""

    name: str
    overload: str
    in_place: bool

    @classmethod
    def of(cls, node: Node) -> Operator:
        namespace, name, overload = (*node.operator.split(".", 2), "", "")[:3]
        if namespace != "aten":
            return cls(f"{namespace}.{name}", overload, False)
        if name.startswith("__i") and name.endswith("__"):
            return cls(f"__{name[3:]}", overload, True)
        in_place = name.endswith("_") and not name.endswith("__")
        return cls(name[:-1] if in_place else name, overload, in_place)


def is_view(node: Node, types: Mapping[str, Type]) -> bool:
    """Whether the node's results share their memory with its argument x, and change none of it."""
    name, x = Operator.of(node).name, node.arguments.get("x")
    if not isinstance(x, Name) or x.text not in types:
        return False
    if name in _DROPOUTS:
        return not (node.arguments.get("train") and node.arguments.get("p"))
    if name not in _RESHAPES and name not in _CONVERSIONS:
        return name in _VIEWS
    source, result = types[x.text], types[node.outputs[0]]
    if name in _RESHAPES:
        return _can_view(source.layout, result.layout.shape)
    same = source.dtype == result.dtype and _steps(source.layout) == _steps(result.layout)
    return same and not node.arguments.get("copy")


def _steps(layout: Layout) -> list[tuple[int, int]]:
    return [(size, stride) for size, stride in zip(layout.shape, layout.strides) if size != 1]


def _can_view(layout: Layout, shape: tuple[int, ...]) -> bool:
    """Axes that do not follow each other in memory must stay apart."""
    ends = set(itertools.accumulate(reversed(shape), operator.mul))
    inner = 1
    for (size, stride), (_, outer_stride) in itertools.pairwise(reversed(_steps(layout))):
        inner *= size
        if outer_stride != size * stride and inner not in ends:
            return False
    return True


def written_inputs(graph: Graph) -> list[str]:
    """The inputs that the graph changes in place, directly or through a view."""
    roots = {name: name for name in graph.inputs}
    written: dict[str, None] = {}
    for node in graph.nodes:
        if isinstance(x := node.arguments.get("x"), Name) and x.text in roots:
            shows = is_view(node, graph.types)
            if shows or Operator.of(node).in_place:
                roots.update(dict.fromkeys(node.outputs, roots[x.text]))
                written.update({} if shows else {roots[x.text]: None})
    return list(written)


class View(NamedTuple):
    read: Callable[[Value], Value]
    """From the parent's value to the view's."""
    write: Callable[[Value, Value], Value]
    """From the parent's value and a new value of the view to the parent's new value."""


class Variable:
    """A tensor or a number, as the nodes so far have left it."""

    def __init__(self, value: Any, origin: tuple[Variable, View] | None = None) -> None:
        self._value, self._origin = value, origin
        self._parent_value = origin and origin[0].read()

    def read(self) -> Any:
        if self._origin:
            parent, view = self._origin
            if (current := parent.read()) is not self._parent_value:
                self._value, self._parent_value = view.read(current), current
        return self._value

    def write(self, value: Value) -> None:
        if self._origin:
            parent, view = self._origin
            parent.write(view.write(parent.read(), value))
            self._parent_value = parent.read()
        self._value = value

"""From an FX graph of ATen operators to a `Graph`."""

import operator
from typing import Any

import torch
from torch import fx

from ..graph import ANY_SIZE, Graph, Layout, Name, Node, Type, argument_name, named_by_position
from ..size_formulas import Formula

IS_WEIGHT = "armnn_is_weight"
"""The key in an input's `meta` that marks a parameter, a buffer or a constant."""

_NUMBERS = {
    "bool": (bool, torch.SymBool),
    "int64": (int, torch.SymInt),
    "float64": (float, torch.SymFloat),
}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def type_of(x: torch.Tensor) -> Type:
    """Each open size is a symbol of its own, named by its formula."""
    examples, steps = (tuple(map(_example, sizes)) for sizes in (x.shape, x.stride()))
    layout = Layout(examples, steps, _example(x.storage_offset()))
    return Type(dtype_name(x.dtype), tuple(map(size_of, x.shape)), layout)


def size_of(size: Any) -> int | Formula:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else Formula(str(size.node.expr))


def _example(size: Any) -> int:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    if size.node.hint is None:
        return int(expression.xreplace(dict.fromkeys(expression.free_symbols, ANY_SIZE)))
    return int(size.node.hint)


def is_part(node: fx.Node) -> bool:
    """Whether it only picks one of the results of another node."""
    return node.target is operator.getitem


def name_of(node: fx.Node) -> str:
    return f"{node.args[0].name}.{node.args[1]}" if is_part(node) else node.name


def results_of(node: fx.Node) -> dict[str, Any]:
    """An example of each result, by its name."""
    value = node.meta.get("val")
    if isinstance(value, list | tuple):
        return {f"{node.name}.{position}": x for position, x in enumerate(value)}
    return {} if value is None else {name_of(node): value}


def node_of(node: fx.Node) -> Node:
    target, values = node.target, list(map(_argument, node.args))
    if isinstance(target, torch._ops.OpOverload):
        names = [x.name for x in target._schema.arguments]
        named = {**dict(zip(names, values)), **{k: _argument(x) for k, x in node.kwargs.items()}}
        name, arguments = str(target), {argument_name(key): x for key, x in named.items()}
    else:
        is_operator = isinstance(target, torch._ops.HigherOrderOperator)
        name = f"{'higher_order' if is_operator else 'sizes'}.{getattr(target, '__name__', target)}"
        arguments = named_by_position(values) | dict(node.kwargs)
    return Node(node.name, name, arguments, tuple(results_of(node)))


def _argument(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_argument, value))
    if not isinstance(value, fx.Node):
        return dtype_name(value) if isinstance(value, torch.dtype) else value
    if is_subgraph(value):
        return graph_of(getattr(value.graph.owning_module, str(value.target)).graph)
    return Name(name_of(value))


def is_subgraph(node: fx.Node) -> bool:
    if node.op != "get_attr":
        return False
    return isinstance(getattr(node.graph.owning_module, str(node.target)), fx.GraphModule)


def graph_of(graph: fx.Graph) -> Graph:
    types, numbers = {}, {}
    for node in graph.nodes:
        for name, x in results_of(node).items() if node.op != "output" else ():
            if isinstance(x, torch.Tensor):
                types[name] = type_of(x)
            elif kinds := [dtype for dtype, kind in _NUMBERS.items() if isinstance(x, kind)]:
                numbers[name] = kinds[0]
    nodes = [
        node_of(node)
        if node.op == "call_function"
        else Node(node.name, "constant", {}, (node.name,))
        for node in graph.nodes
        if node.op not in ("placeholder", "output") and not (is_part(node) or is_subgraph(node))
    ]
    inputs = tuple(node.name for node in graph.find_nodes(op="placeholder"))
    outputs = _argument(graph.output_node().args[0])
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return Graph(inputs, tuple(nodes), tuple(outputs), types, numbers)

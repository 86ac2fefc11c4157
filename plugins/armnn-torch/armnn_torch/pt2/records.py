"""From the JSON records of a graph to a `Graph`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from armnn_core import Limits, ParseException, UnsupportedOperatorException

from ..graph import ANY_SIZE, Graph, Layout, Name, Node, Type, argument_name, named_by_position
from ..size_formulas import Formula, parse, value_of

_SCALAR_TYPES = {
    **dict(enumerate(["uint8", "int8", "int16", "int32", "int64"], 1)),
    **dict(enumerate(["float16", "float32", "float64", "complex32", "complex64"], 6)),
    **dict(enumerate(["complex128", "bool", "bfloat16"], 11)),
    **dict(enumerate(["uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"], 28)),
    **dict(enumerate(["float8_e5m2fnuz", "float8_e8m0fnu", "uint32", "uint64"], 32)),
}
_STRIDED = 7
_NUMBERS = {"sym_int_values": "int64", "sym_bool_values": "bool", "sym_float_values": "float64"}
_PLAIN = {"as_int": int, "as_bool": bool, "as_string": str, "as_operator": str}
_LISTS = {
    "as_ints": "as_int",
    "as_floats": "as_float",
    "as_bools": "as_bool",
    "as_strings": "as_string",
    "as_tensors": "as_tensor",
    "as_sym_ints": "as_sym_int",
    "as_sym_floats": "as_sym_float",
    "as_sym_bools": "as_sym_bool",
    "as_optional_tensors": "as_optional_tensor",
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}
# These run their subgraph once, with a setting that the subgraph's types already show.
_WRAPPERS = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")


def type_of(record: Mapping[str, Any]) -> Type:
    if record["layout"] != _STRIDED:
        raise UnsupportedOperatorException("sparse and MKL-DNN tensors are not supported")
    sizes, strides = record["sizes"], record["strides"]
    if len(sizes) != len(strides):
        raise ParseException(f"a tensor has {len(sizes)} sizes and {len(strides)} strides")
    examples, steps = (tuple(map(_example, x)) for x in (sizes, strides))
    layout = Layout(examples, steps, _example(record["storage_offset"]))
    return Type(_SCALAR_TYPES[record["dtype"]], tuple(map(_size, sizes)), layout)


def _size(record: Mapping[str, Any]) -> int | Formula:
    if "as_int" in record:
        return _checked(record["as_int"], int)
    size = parse(record["as_expr"]["expr_str"])
    return size if isinstance(size, Formula) else _checked(size, int)


def _example(record: Mapping[str, Any]) -> int:
    if "as_int" in record:
        return _checked(record["as_int"], int)
    if hint := record["as_expr"].get("hint"):
        return _checked(hint["as_int"], int)
    size = parse(record["as_expr"]["expr_str"])
    if isinstance(size, Formula) and size.is_known:
        return int(value_of(size, dict.fromkeys(size.symbols, ANY_SIZE)))
    return ANY_SIZE


def _checked(value: Any, kind: Any) -> Any:
    is_huge = isinstance(value, int) and not -(2**63) <= value < 2**64
    if is_huge or type(value) is not kind:
        raise ParseException(f"the graph has {str(value)[:40]!r} in the place of a {kind.__name__}")
    return value


class GraphReader:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._depth = 0

    def graph(self, record: Mapping[str, Any]) -> Graph:
        self._depth += 1
        self._limits.check("max_nesting", self._depth, "the nesting of subgraphs")
        self._limits.check("max_layers", len(record["nodes"]), "the number of nodes")
        types = {name: type_of(x) for name, x in record["tensor_values"].items()}
        numbers = {name: dtype for key, dtype in _NUMBERS.items() for name in record.get(key, ())}
        nodes: list[Node] = []
        for node in map(self._node, record["nodes"]):
            nodes += _inlined(node, types) if node.operator in _WRAPPERS else [node]
        inputs = [
            x.text if isinstance(x, Name) else "" for x in map(self.argument, record["inputs"])
        ]
        self._depth -= 1
        outputs = tuple(map(self.argument, record["outputs"]))
        return Graph(tuple(inputs), tuple(nodes), outputs, types, numbers)

    def argument(self, record: Mapping[str, Any]) -> Any:
        ((kind, value),) = record.items()
        if kind in _PLAIN:
            return _checked(value, _PLAIN[kind])
        if kind in _LISTS:
            return [self.argument({_LISTS[kind]: item}) for item in value]
        match kind:
            case "as_none":
                return None
            case "as_float":
                return float(value)
            case "as_tensor":
                return Name(_checked(value["name"], str))
            case "as_name":
                return Name(_checked(value, str))
            case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
                return self.argument(value)
            case "as_scalar_type":
                return _SCALAR_TYPES[value]
            case "as_graph":
                return self.graph(value["graph"])
            case "as_device" | "as_layout" | "as_memory_format":
                return str(value)
        raise UnsupportedOperatorException(f"arguments of the kind {kind} are not supported")

    def _node(self, record: Mapping[str, Any]) -> Node:
        target = _checked(record["target"], str)
        is_operator = target.startswith("torch.ops.")
        operator = target[10:] if is_operator else f"sizes.{target.rpartition('.')[2]}"
        values = [self.argument(x["arg"]) for x in record["inputs"]]
        if is_operator and not operator.startswith("higher_order."):
            names = [argument_name(x["name"]) for x in record["inputs"]]
            arguments = dict(zip(names, values))
        else:
            arguments = named_by_position(values)
        results = [self.argument(x) for x in record["outputs"]]
        flat = [x for result in results for x in (result if isinstance(result, list) else [result])]
        outputs = tuple(x.text if isinstance(x, Name) else "" for x in flat)
        name = record.get("name") or next(iter(outputs), operator)
        return Node(_checked(name, str), operator, arguments, outputs)


def _inlined(wrapper: Node, types: dict[str, Type]) -> list[Node]:
    """The nodes of a wrapper's subgraph, under names of their own, which are added to `types`."""
    values = list(wrapper.arguments.values())
    if (position := next((i for i, x in enumerate(values) if isinstance(x, Graph)), None)) is None:
        raise ParseException(f'{wrapper.operator} "{wrapper.name}" has no subgraph')
    body: Graph = values[position]
    outer = dict(zip(body.inputs, values[position + 1 :], strict=True))
    own = {name: f"{wrapper.name}/{name}" for node in body.nodes for name in node.outputs}
    types.update({own[name]: x for name, x in body.types.items() if name in own})

    def renamed(argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(renamed, argument))
        if not isinstance(argument, Name):
            return argument
        return Name(own[argument.text]) if argument.text in own else outer[argument.text]

    nodes = [
        replace(
            node,
            arguments={name: renamed(x) for name, x in node.arguments.items()},
            outputs=tuple(own[name] for name in node.outputs),
        )
        for node in body.nodes
    ]
    results = zip(wrapper.outputs, map(renamed, body.outputs))
    return nodes + [Node(name, "aten.alias.default", {"x": x}, (name,)) for name, x in results]

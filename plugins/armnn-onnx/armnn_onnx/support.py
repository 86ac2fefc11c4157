"""Finds all that a file needs and the parser lacks, so that one message can name it."""

from collections import defaultdict
from collections.abc import Iterator

from armnn_core import UnsupportedOperatorException
from armnn_core.compiler.parsing import is_narrow

from .graph import DeclaredType, Graph, Narrow, Node, OnnxFile, Unsupported
from .operators import OPERATORS
from .result_types import TYPE_ATTRIBUTES
from .tensors import element_type

OPSETS = range(7, 30)
# In an older file, an operator is read if it meant the same then. These have changed since opset 1.
_FIRST_OPSETS = {
    name: opset
    for opset, names in {
        2: "GlobalLpPool LpPool Pad Split",
        4: "Concat",
        5: "Reshape",
        6: "Abs Cast Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Max "
        "Mean Min Neg Reciprocal Relu Selu Sigmoid Sqrt Sum Tanh Tile",
        7: "Add And AveragePool BatchNormalization Div Dropout Equal GRU Gemm Greater LSTM Less "
        "Mul Or PRelu Pow RNN Sub Upsample Xor",
    }.items()
    for name in names.split()
}
_SAVED_FOR_ONE_PROCESSOR = (
    "com.microsoft.nchwc operators, which ONNX Runtime writes when it saves a model optimized for "
    "one processor: load the original model instead"
)
_STANDARD_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")
_KNOWN_DOMAINS = (*_STANDARD_DOMAINS, "com.microsoft")


def check_support(file: OnnxFile) -> tuple[str, ...]:
    """Refuse a file that cannot be lowered. Else return the operators that become StandIns."""
    places: dict[str, list[str]] = defaultdict(list)
    stand_ins: dict[str, None] = {}
    for graph in _graphs_in_use(file):
        for name, what in _unsupported_values(graph):
            places[what].append(name)
        for node in graph.nodes:
            if file.function_for(node):
                continue
            if is_stand_in(node, graph):
                stand_ins[node.operator] = None
            for what in _unsupported_features(node, graph):
                places[what].append(node.name)
    if places:
        parts = [
            f'{what} (at "{names[0]}"{f" and {len(names) - 1} more" if names[1:] else ""})'
            for what, names in places.items()
        ]
        parts += [f"{operator} (unless a backend claims it)" for operator in stand_ins]
        raise UnsupportedOperatorException(
            f"the model uses what is not supported: {'; '.join(parts)}",
            custom_operators=[node.operator for node in _custom_nodes(file)],
        )
    return tuple(stand_ins)


def is_stand_in(node: Node, graph: Graph) -> bool:
    """Whether `node` is somebody else's operator, with outputs whose types the file gives."""
    return node.operator not in OPERATORS and is_claimable(node, graph)


def is_claimable(node: Node, graph: Graph) -> bool:
    """Whether a backend is offered `node` as a StandIn, even if it has a rule."""
    if node.domain in (*_STANDARD_DOMAINS, "com.microsoft.nchwc") or node.subgraphs:
        return False
    # The others of their domain are StandIns to plugins of backend API 1.0, and must stay so.
    from .operators.microsoft import RULES as NEVER_STAND_INS

    if node.operator in NEVER_STAND_INS:
        return False
    types = [graph.types.get(name) for name in node.outputs if name]
    return all(
        isinstance(x, DeclaredType) and x.shape is not None and not is_narrow(x.dtype)
        for x in types
    )


def _custom_nodes(file: OnnxFile) -> Iterator[Node]:
    for graph in _graphs_in_use(file):
        for node in graph.nodes:
            if node.domain not in _KNOWN_DOMAINS and not file.function_for(node):
                yield node


def _graphs_in_use(file: OnnxFile) -> Iterator[Graph]:
    roots, seen = [file.graph], set()
    while roots:
        for graph in roots.pop().with_subgraphs():
            yield graph
            for node in graph.nodes:
                if (function := file.function_for(node)) and function.body not in seen:
                    seen.add(function.body)
                    roots.append(function.body)


def _unsupported_values(graph: Graph) -> Iterator[tuple[str, str]]:
    edges = {name: graph.types.get(name) for name in (*graph.inputs, *graph.outputs)}
    for name, value in {**edges, **graph.constants}.items():
        if isinstance(value, Unsupported):
            yield name, value.what


def _unsupported_features(node: Node, graph: Graph) -> Iterator[str]:
    stand_in = is_stand_in(node, graph)
    if not stand_in and (lack := _lack_of_rule(node)):
        yield lack
    for name, value in node.attributes.items():
        if stand_in and isinstance(value, Narrow):
            yield f"{value.type} tensors in {node.operator}"
        if not stand_in and name in TYPE_ATTRIBUTES and isinstance(value, int) and value:
            value = element_type(value)
        if isinstance(value, Unsupported):
            yield value.what


def _lack_of_rule(node: Node) -> str | None:
    if not node.type:
        return "a node that names no operator"
    if node.domain == "com.microsoft.nchwc":
        return _SAVED_FOR_ONE_PROCESSOR
    if not node.domain and not _FIRST_OPSETS.get(node.type, 1) <= node.opset <= OPSETS[-1]:
        return f"{node.type} of opset {node.opset}, outside {OPSETS[0]} to {OPSETS[-1]}"
    return None if node.operator in OPERATORS else node.operator

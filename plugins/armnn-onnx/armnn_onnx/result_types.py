"""Which results of a node have a narrow type."""

from collections.abc import Sequence

from armnn_core.compiler.parsing import Value, is_narrow

from .call import Call
from .containers import Item
from .graph import DeclaredType, Graph, Node
from .narrow_types import BY_NAME, BY_NUMBER, NarrowType
from .narrowed import Narrowed, kind_of, rounded
from .packed import Packed

TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")

# Without such an attribute, the results have the type of the first input, or else of this one.
_DECIDING_INPUTS = {
    **dict.fromkeys(("CastLike", "DequantizeLinear", "Where"), 1),
    **dict.fromkeys(("RMSNormalization", "SimplifiedLayerNormalization"), 1),
    **dict.fromkeys(("EmbedLayerNormalization", "GatherBlockQuantized", "MatMulIntegerToFloat"), 2),
    **dict.fromkeys(("OneHot", "QuantizeLinear"), 2),
    "QLinearMatMul": 7,
}
# The outputs that are statistics, whose type is their own.
_STATISTICS = dict.fromkeys(
    (
        *("BatchNormalization", "LayerNormalization", "SimplifiedLayerNormalization"),
        *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
    ),
    (1, 2),
)
# These make no new values, so their results need no rounding.
_EXACT = frozenset(
    [
        *("Abs", "CenterCropPad", "Clip", "Compress", "Concat", "DepthToSpace", "Dropout"),
        *("Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Max"),
        *("MaxPool", "Min", "Neg", "OneHot", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape"),
        *("ReverseSequence", "Slice", "SpaceToDepth", "Split", "Squeeze", "TensorScatter", "Tile"),
        *("TopK", "Transpose", "Trilu", "Unique", "Unsqueeze", "Where"),
    ]
)


def result_kind(node: Node, inputs: Sequence[Item | None]) -> NarrowType | None:
    for name in TYPE_ATTRIBUTES:
        if isinstance(number := node.attributes.get(name), int) and number:
            return BY_NUMBER.get(number)
    index = _DECIDING_INPUTS.get(node.type, 0)
    return kind_of(inputs[index]) if index < len(inputs) and not node.subgraphs else None


def typed(
    call: Call, inputs: Sequence[Item | None], results: Sequence[Item | None]
) -> list[Item | None]:
    """What a rule has given, in the types that its operator gives."""
    node, kind = call.node, result_kind(call.node, inputs)
    if node.type in ("Cast", "CastLike") and not kind and isinstance(x := results[0], Narrowed):
        return [x.held]

    def narrowed(index: int, y: Item | None) -> Item | None:
        if not (kind and isinstance(y, Value) and y.dtype == kind.held) or kind_of(y) is kind:
            return y
        if index in _STATISTICS.get(node.type, ()) or isinstance(y, Packed):
            return y
        if node.type in _EXACT:
            return Narrowed(y, kind)
        mode = call.choice("round_mode", ("up", "down", "nearest"))
        return rounded(y, kind, call.flag("saturate", True), mode)

    return [narrowed(index, y) for index, y in enumerate(results)]


def declared_kind(graph: Graph, name: str) -> NarrowType | None:
    declared = graph.types.get(name)
    if isinstance(declared, DeclaredType) and is_narrow(declared.dtype):
        return BY_NAME[declared.dtype.name]
    return None


def as_declared(kind: NarrowType | None, x: Item | None) -> Item | None:
    """Branches, loops and sequences pass on plain tensors, so there the file's word counts."""
    if kind and isinstance(x, Value) and x.dtype == kind.held:
        return x if isinstance(x, Narrowed | Packed) else Narrowed(x, kind)
    return x


def declared_kinds(graph: Graph, node: Node) -> list[NarrowType | None]:
    """For the outputs of one of its nodes. A body's last outputs are those of its node."""
    kinds = [declared_kind(graph, name) for name in node.outputs]
    for body in node.subgraphs:
        inner = [declared_kind(body, name) for name in body.outputs[-len(kinds) :]]
        kinds = (
            [own or other for own, other in zip(kinds, inner)]
            if len(inner) == len(kinds)
            else kinds
        )
    return kinds

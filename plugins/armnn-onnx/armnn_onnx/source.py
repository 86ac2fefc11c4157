"""The model that the core builds networks from."""

from collections.abc import Mapping
from dataclasses import replace

from armnn_core import (
    InvalidArgumentException,
    Network,
    ParseException,
    Tensor,
    TensorInfo,
    UnsupportedOperatorException,
)
from armnn_core.compiler.parsing import (
    Array,
    FoldingNetwork,
    ModelSource,
    ParseOptions,
    Scope,
    Shape,
    containers,
)
from armnn_ref import BackendFactory

from .graph import Declared, DeclaredContainer, DeclaredType, Graph, OnnxFile
from .lowering import Lowering
from .support import check_support

# A node takes about 0.2 ms to lower, so this many add a tenth of a second to a load.
_MAX_SMALL_NODES = 500
_FUSED_NODES = 4
"""How many a fused operator counts as."""


class OnnxSource(ModelSource):
    def __init__(self, file: OnnxFile, options: ParseOptions) -> None:
        if options.signature is not None:
            raise InvalidArgumentException("an ONNX model has no signatures to choose from")
        graph = file.graph.computing(_output_names(file.graph, options.outputs))
        if graph.captured:
            raise ParseException(f'tensor "{graph.captured[0]}" is used, but nothing provides it')
        if len(set(graph.inputs)) < len(graph.inputs):
            raise ParseException("the ONNX graph has two inputs of one name")
        self._file = replace(file, graph=graph)
        self.metadata = file.metadata
        self._limits = options.limits
        self.unknown_operators = check_support(self._file)
        nodes = sum(
            _FUSED_NODES if node.domain == "com.microsoft" else 1
            for x in graph.with_subgraphs()
            for node in x.nodes
        )
        self.is_small = nodes <= _MAX_SMALL_NODES
        types = {name: _input_type(graph, name) for name in graph.inputs}
        self._input_types = {name: x for name in types if (x := _tensor_type(types[name]))}
        types |= _with_head_sizes(graph, self._input_types)
        self.inputs = {name: declared.info({}) for name, declared in types.items()}
        unranked = [None, ()] if options.parser_options.get("unranked_scalars") else [None]
        self.unranked_inputs = frozenset(
            name for name, declared in self._input_types.items() if declared.shape in unranked
        )
        self.optional_inputs = {
            name: _default_info(graph.types.get(name), default)
            for name in graph.defaults
            if isinstance(default := file.graph.constants[name], Tensor)
        }
        self.outputs = {name: _output_info(graph, name) for name in graph.outputs}
        self.dimension_names = {
            name: tuple(size if isinstance(size, str) else "" for size in declared.shape)
            for name in (*graph.inputs, *graph.outputs)
            if isinstance(declared := graph.types.get(name), DeclaredType) and declared.shape
        }

    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
    ) -> Network:
        network = FoldingNetwork(BackendFactory(), values, scope, limits=self._limits)
        symbols = {
            symbol: size
            for name, declared in self._input_types.items()
            for symbol, size in zip(declared.shape or (), shapes[name])
            if symbol and isinstance(symbol, str)
        }
        infos = {**self.inputs, **self.optional_inputs}
        dtypes = {name: info.dtype for name, info in containers.tensors_in(infos).items()}
        for name, shape in shapes.items():
            network.input(name, shape, dtypes[name])
        given = {name: x for name, x in infos.items() if name in self.inputs or name in shapes}
        file = replace(self._file, graph=self._file.graph.given(given))
        Lowering(file, network, symbols).main(given)
        return network


def _output_names(graph: Graph, wanted: tuple[str, ...] | None) -> list[str]:
    for name in wanted or ():
        if name not in graph.defined:
            import difflib

            similar = "".join(
                f'; "{x}" is one' for x in difflib.get_close_matches(name, graph.defined, 1)
            )
            raise InvalidArgumentException(f'the model has no tensor "{name}"{similar}')
    if not (names := wanted or graph.outputs):
        raise ParseException("the ONNX graph has no outputs")
    return list(dict.fromkeys(names))


def _input_type(graph: Graph, name: str) -> Declared:
    declared = inner = graph.types.get(name)
    if not isinstance(declared, Declared):
        raise ParseException(f'the file must give input "{name}" an element type')
    while isinstance(inner, DeclaredContainer):
        if inner.kind == "map" and inner is not declared:
            raise UnsupportedOperatorException(
                f'input "{name}" is a sequence of maps, which no operator takes'
            )
        inner = inner.content
    return declared


def _tensor_type(declared: Declared) -> DeclaredType | None:
    """That of a tensor, or of an optional one."""
    if isinstance(declared, DeclaredContainer) and declared.kind == "optional":
        declared = declared.content
    return declared if isinstance(declared, DeclaredType) else None


def _with_head_sizes(graph: Graph, types: Mapping[str, DeclaredType]) -> dict[str, DeclaredType]:
    """ONNX Runtime's model builder leaves the cache's last axis open, though only one size fits.

    A cache that is state needs it to start from.
    """
    found = {}
    for node in graph.nodes:
        is_quantized = node.attributes.get("kv_cache_bit_width")
        if node.type != "GroupQueryAttention" or not node.outputs or is_quantized:
            continue
        result, heads = graph.types.get(node.outputs[0]), node.attributes.get("num_heads")
        width = result.shape[-1] if isinstance(result, DeclaredType) and result.shape else None
        if not isinstance(width, int) or not isinstance(heads, int) or heads < 1:
            continue
        for name in types.keys() & node.inputs[3:5]:
            if (shape := types[name].shape) and isinstance(shape[-1], str):
                found[name] = replace(types[name], shape=(*shape[:-1], width // heads))
    return found


def _default_info(declared: object, default: Tensor) -> TensorInfo:
    if isinstance(declared, DeclaredType) and declared.shape is not None:
        return declared.info({})
    return default.info.with_shape([None] * default.info.rank)


def _output_info(graph: Graph, name: str) -> TensorInfo:
    declared = graph.types.get(name)
    return declared.info({}) if isinstance(declared, Declared) else TensorInfo([None])

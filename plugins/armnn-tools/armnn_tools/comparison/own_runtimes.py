"""ONNX Runtime and LiteRT as references, for a whole model and for each of its operators.

To judge operators, a model is cut apart: each tensor that an operator computes becomes an input,
which is fed our value, and the operator writes a new output instead. So errors do not add up.
"""

import copy
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from armnn_core.backend import Array
from armnn_core.compiler.parsing import ParseOptions

from ..report import CommandError

_ROUNDING_NODES = ("MatMulNBits", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "QMoE")


class Operator(NamedTuple):
    type: str
    operand: str
    """The name of its first input."""
    rounds: bool
    """Whether it may round its float inputs to 8 bits, which each runtime does in its own way."""


class OwnRuntime(Protocol):
    name: str
    operators: dict[str, Operator]
    """For each tensor that is computed and used, in order: the operator that computes it."""

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs, in order."""

    def run_apart(self, inputs: Mapping[str, Any], ours: Mapping[str, Array]) -> list[Array]:
        """Each tensor of `ours`, as its operator makes it from the others."""


def own_runtime(path: Path, signature: str | None) -> OwnRuntime:
    with path.open("rb") as file:
        is_tflite = file.read(8)[4:] == b"TFL3"
    return _LiteRt(path, signature) if is_tflite else _OnnxRuntime(path)


def _imported(module: str, distribution: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise CommandError(
            f"--own-runtime needs it installed: pip install {distribution}"
        ) from None


class _OnnxRuntime:
    name = "ONNX Runtime"

    def __init__(self, path: Path) -> None:
        self._path, self._runtime = path, _imported("onnxruntime", "onnxruntime")
        self._onnx = _imported("onnx", "onnx")
        self._model = self._onnx.load(path, load_external_data=False)
        nodes, outputs = self._model.graph.node, self._model.graph.output
        used = {*(name for node in nodes for name in node.input), *(x.name for x in outputs)} - {""}
        self.operators = {
            name: Operator(node.op_type, "".join(node.input[:1]), node.op_type in _ROUNDING_NODES)
            for node in nodes
            for name in node.output
            if name in used and node.op_type != "Constant"
        }

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        return self._session(self._model, optimized=True).run(None, dict(inputs))

    def run_apart(self, inputs: Mapping[str, Any], ours: Mapping[str, Array]) -> list[Array]:
        model, helper = copy.deepcopy(self._model), self._onnx.helper
        for node in model.graph.node:
            node.output[:] = [f"{name} (own)" if name in ours else name for name in node.output]
        del model.graph.output[:], model.graph.value_info[:]
        for name, array in ours.items():
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
            model.graph.output.add(name=f"{name} (own)")
        return self._session(model, optimized=False).run(None, {**inputs, **ours})

    def _session(self, model: Any, *, optimized: bool) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = 4
        if not optimized:
            options.graph_optimization_level = self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        folder = str(self._path.absolute().parent)
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
        content = model.SerializeToString()
        return self._runtime.InferenceSession(content, options, ["CPUExecutionProvider"])


class _LiteRt:
    name = "LiteRT"

    def __init__(self, path: Path, signature: str | None) -> None:
        self._runtime = _imported("ai_edge_litert.interpreter", "ai-edge-litert")
        self._path = path
        with path.open("rb") as file:
            protocol = _imported("armnn_tflite.protocol", "armnn-tflite")
            model = protocol.ModelFile(file, ParseOptions(path=path))
            if signature and model.signatures[signature].subgraph:
                raise CommandError("--own-runtime takes only the first subgraph of a .tflite file")
            graph = model.graph(0)
        tensors = graph.tensors
        self._indices = {tensor.name: index for index, tensor in enumerate(tensors)}
        weights = {i for i, x in enumerate(tensors) if x.buffer and x.type in ("INT4", "INT8")}
        self.operators = {
            x.name: Operator(
                operator.name,
                "".join(tensors[i].name for i in operator.inputs[:1]),
                not weights.isdisjoint(operator.inputs),
            )
            for operator in graph.operators
            for x in (tensors[index] for index in operator.outputs)
            if x.type != "RESOURCE"
        }

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        return self._invoke(self._path.read_bytes(), list(inputs.values()))

    def run_apart(self, inputs: Mapping[str, Any], ours: Mapping[str, Array]) -> list[Array]:
        content = self._path.read_bytes()
        schema = _imported("ai_edge_litert.schema_py_generated", "ai-edge-litert")
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        graph, model.signatureDefs = model.subgraphs[0], []
        own = {self._indices[name]: len(graph.tensors) + i for i, name in enumerate(ours)}
        graph.tensors += [copy.copy(graph.tensors[index]) for index in own]
        graph.inputs, graph.outputs = [*graph.inputs, *own], list(own.values())
        for operator in graph.operators:
            operator.outputs = [own.get(index, index) for index in operator.outputs]
        for buffer in model.buffers:
            if buffer.offset > 1:  # Its bytes follow the flatbuffer, which now changes its length.
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = 0
        builder = _imported("flatbuffers", "flatbuffers").Builder(len(content))
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        arrays = [*inputs.values(), *ours.values()]
        return self._invoke(bytes(builder.Output()), arrays)

    def _invoke(self, content: bytes, arrays: list[Array]) -> list[Array]:
        interpreter = self._runtime.Interpreter(model_content=content)
        details = list(zip(interpreter.get_input_details(), arrays, strict=True))
        for detail, array in details:
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        for detail, array in details:
            interpreter.set_tensor(detail["index"], np.asarray(array, detail["dtype"]))
        interpreter.invoke()
        return [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]

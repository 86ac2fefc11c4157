"""The parsers, which give binding ids to a file's inputs and outputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import armnn_core as armnn
from armnn_core.store.records import recall

from .assembly import BoundNetwork
from .backing import backing
from .network import INetwork
from .tensors import TensorInfo, TensorShape, from_core

__all__ = ["ICaffeParser", "IOnnxParser", "ITfLiteParser", "ITfParser", "TfLiteParserOptions"]

_IDS_PER_TENSOR = 256  # A TFLite binding id is 256 * tensor index + subgraph index.

_Names: TypeAlias = list[tuple[str, int]]
"""The name and the binding id of each input, or of each output, in the order of the network's."""
_Naming: TypeAlias = "Callable[[armnn.Network, bytes], list[_Names]]"


@dataclass(frozen=True)
class _Port:
    id: int
    core_name: str
    info: armnn.TensorInfo


class _Parser:
    """Keeps the inputs and outputs of the last file, by the names that programs use."""

    def __init__(self) -> None:
        self._inputs: dict[str, _Port] = {}
        self._outputs: dict[str, _Port] = {}

    def _read(
        self,
        path: str | os.PathLike[str],
        name_ports: _Naming,
        shapes: Mapping[str, tuple[int, ...]],
    ) -> INetwork:
        """The store has the ports of a file that an earlier process has read."""
        try:
            path = Path(path).absolute()
            content = path.read_bytes()
        except OSError as error:  # Programs expect a RuntimeError.
            raise armnn.ParseException(f"{path}: {error.strerror}") from error

        def ports() -> list[dict[str, _Port]]:
            parsed = armnn.parse(path, input_shapes=shapes)
            return list(map(_ports, name_ports(parsed, content), (parsed.inputs, parsed.outputs)))

        packages = __name__, "armnn_onnx", "armnn_tflite"
        self._inputs, self._outputs = recall(path, (type(self).__name__, shapes), ports, packages)
        fixed = {port.core_name: port.info.shape for port in self._inputs.values()}
        network = INetwork()
        backing(network).parsed = BoundNetwork(
            partial(_load, path, content, input_shapes=fixed),
            {port.id: port.core_name for port in self._inputs.values()},
            {port.id: port.core_name for port in self._outputs.values()},
        )
        return network


def _load(path: Path, content: bytes, **options: Any) -> armnn.Model:
    """By its path, and so through the store, unless the file has changed since it was parsed."""
    is_same = path.is_file() and path.read_bytes() == content
    return armnn.load(path if is_same else content, **options)


@dataclass(slots=True)
class TfLiteParserOptions:
    """Neither changes anything: shapes are always inferred, and unknown operators stand in."""

    m_StandInLayerForUnsupported: bool = False
    m_InferAndValidate: bool = False


class ITfLiteParser(_Parser):
    """A file shows one subgraph, its first. Any others are parts of that one."""

    def __init__(self, options: TfLiteParserOptions | None = None) -> None:
        super().__init__()

    def CreateNetworkFromBinaryFile(self, graphFile: str | os.PathLike[str]) -> INetwork:
        return self._read(graphFile, _tflite_names, {})

    def GetSubgraphCount(self) -> int:
        return int(bool(self._outputs))

    def GetSubgraphInputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        self._check(subgraphId)
        return tuple(self._inputs)

    def GetSubgraphOutputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        self._check(subgraphId)
        return tuple(self._outputs)

    def GetNetworkInputBindingInfo(self, subgraphId: int, name: str) -> tuple[int, TensorInfo]:
        self._check(subgraphId)
        return _binding("input", name, self._inputs)

    def GetNetworkOutputBindingInfo(self, subgraphId: int, name: str) -> tuple[int, TensorInfo]:
        self._check(subgraphId)
        return _binding("output", name, self._outputs)

    def _check(self, subgraph: int) -> None:
        if subgraph not in range(count := self.GetSubgraphCount()):
            raise armnn.InvalidArgumentException(
                f"there is no subgraph {subgraph}; the parser has read {count}"
            )


class IOnnxParser(_Parser):
    def CreateNetworkFromBinaryFile(
        self,
        graphFile: str | os.PathLike[str],
        input_shapes: Mapping[str, TensorShape] | None = None,
    ) -> INetwork:
        shapes = {name: tuple(x) for name, x in (input_shapes or {}).items()}
        return self._read(graphFile, _onnx_names, shapes)

    def GetNetworkInputBindingInfo(self, name: str) -> tuple[int, TensorInfo]:
        return _binding("input", name, self._inputs)

    def GetNetworkOutputBindingInfo(self, name: str) -> tuple[int, TensorInfo]:
        return _binding("output", name, self._outputs)


def ICaffeParser() -> NoReturn:
    raise NotImplementedError("Caffe models are not supported; convert the model to ONNX")


def ITfParser() -> NoReturn:
    raise NotImplementedError("TensorFlow graphs are not supported; convert the model to .tflite")


def _tflite_names(_: armnn.Network, content: bytes) -> list[_Names]:
    import tflite

    if not tflite.Model.ModelBufferHasIdentifier(content, 0):
        raise armnn.ParseException("the file is not a .tflite model; use IOnnxParser")
    graph = tflite.Model.GetRootAs(content).Subgraphs(0)
    ports = (graph.Inputs, graph.InputsLength()), (graph.Outputs, graph.OutputsLength())
    return [
        [
            ((graph.Tensors(i).Name() or b"").decode(errors="replace"), i * _IDS_PER_TENSOR)
            for i in dict.fromkeys(map(index_of, range(count)))
        ]
        for index_of, count in ports
    ]


def _onnx_names(parsed: armnn.Network, _: bytes) -> list[_Names]:
    return [[(name, id) for id, name in enumerate(x)] for x in (parsed.inputs, parsed.outputs)]


def _ports(
    named: Iterable[tuple[str, int]], tensors: Mapping[str, armnn.Tensor]
) -> dict[str, _Port]:
    pairs = zip(named, tensors.items(), strict=True)
    return {name: _Port(id, core_name, x.info) for (name, id), (core_name, x) in pairs}


def _binding(kind: str, name: str, ports: Mapping[str, _Port]) -> tuple[int, TensorInfo]:
    if name not in ports:
        raise armnn.InvalidArgumentException(f"there is no {kind} {name!r}, only {list(ports)}")
    return ports[name].id, from_core(ports[name].info)

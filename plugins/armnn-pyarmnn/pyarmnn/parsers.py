"""The parsers, which give binding ids to a file's inputs and outputs."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import armnn_core as armnn

from .assembly import BoundNetwork
from .backing import backing
from .network import INetwork
from .tensors import TensorInfo, TensorShape, from_core

__all__ = ["ICaffeParser", "IOnnxParser", "ITfLiteParser", "ITfParser", "TfLiteParserOptions"]

_IDS_PER_TENSOR = 256  # A TFLite binding id is 256 * tensor index + subgraph index.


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

    def _bind(
        self,
        parsed: armnn.Network,
        inputs: Iterable[tuple[str, int]],
        outputs: Iterable[tuple[str, int]],
    ) -> INetwork:
        """`inputs` and `outputs` are (name, binding id) pairs, in the order of the network's."""
        self._inputs, self._outputs = _ports(inputs, parsed.inputs), _ports(outputs, parsed.outputs)
        network = INetwork()
        backing(network).parsed = BoundNetwork(
            parsed,
            {port.id: port.core_name for port in self._inputs.values()},
            {port.id: port.core_name for port in self._outputs.values()},
        )
        return network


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
        parsed = _parse(graphFile)
        import tflite

        data = Path(graphFile).read_bytes()
        if not tflite.Model.ModelBufferHasIdentifier(data, 0):
            raise armnn.ParseException(f"{graphFile} is not a .tflite model; use IOnnxParser")
        graph = tflite.Model.GetRootAs(data).Subgraphs(0)

        def named(indices: Iterable[int]) -> list[tuple[str, int]]:
            return [
                ((graph.Tensors(i).Name() or b"").decode(errors="replace"), i * _IDS_PER_TENSOR)
                for i in dict.fromkeys(indices)
            ]

        inputs = named(map(graph.Inputs, range(graph.InputsLength())))
        return self._bind(parsed, inputs, named(map(graph.Outputs, range(graph.OutputsLength()))))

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
        parsed = _parse(graphFile, {name: tuple(x) for name, x in (input_shapes or {}).items()})
        inputs, outputs = (
            [(name, id) for id, name in enumerate(names)]
            for names in (parsed.inputs, parsed.outputs)
        )
        return self._bind(parsed, inputs, outputs)

    def GetNetworkInputBindingInfo(self, name: str) -> tuple[int, TensorInfo]:
        return _binding("input", name, self._inputs)

    def GetNetworkOutputBindingInfo(self, name: str) -> tuple[int, TensorInfo]:
        return _binding("output", name, self._outputs)


def ICaffeParser() -> NoReturn:
    raise NotImplementedError("Caffe models are not supported; convert the model to ONNX")


def ITfParser() -> NoReturn:
    raise NotImplementedError("TensorFlow graphs are not supported; convert the model to .tflite")


def _parse(
    path: str | os.PathLike[str], shapes: Mapping[str, tuple[int, ...]] | None = None
) -> armnn.Network:
    try:
        return armnn.parse(path, input_shapes=shapes)
    except OSError as error:  # Programs expect a RuntimeError.
        raise armnn.ParseException(f"{path}: {error.strerror}") from error


def _ports(
    named: Iterable[tuple[str, int]], tensors: Mapping[str, armnn.Tensor]
) -> dict[str, _Port]:
    pairs = zip(named, tensors.items(), strict=True)
    return {name: _Port(id, core_name, x.info) for (name, id), (core_name, x) in pairs}


def _binding(kind: str, name: str, ports: Mapping[str, _Port]) -> tuple[int, TensorInfo]:
    if name not in ports:
        raise armnn.InvalidArgumentException(f"there is no {kind} {name!r}, only {list(ports)}")
    return ports[name].id, from_core(ports[name].info)

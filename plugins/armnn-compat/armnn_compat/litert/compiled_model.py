"""CompiledModel, LiteRT's newer interface, with the other names of its module."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from .description import Signature
from .environment import Environment, EnvironmentOptions
from .options import CpuKernelMode, CpuOptions, GpuOptions, HardwareAccelerator, Options, target_of
from .subgraph import Subgraph
from .subgraphs import Subgraphs
from .tensor_buffer import TensorBuffer

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "Options",
    "TensorBuffer",
]

T = TypeVar("T")
_NO_SIGNATURE = "<placeholder signature>"
_HOST_MEMORY = 1


class CompiledModel:
    def __init__(
        self,
        model: str | bytes,
        hardware_accel: HardwareAccelerator | None,
        environment: Environment | None,
        options: Options | None,
    ) -> None:
        if options is not None and hardware_accel is not None:
            raise ValueError("give either `options` or `hardware_accel`")
        target = target_of(options or Options(hardware_accel or HardwareAccelerator.CPU))
        self.environment = environment or Environment.create()
        try:
            subgraphs = Subgraphs(model, target, keeps_all_tensors=False)
        except ValueError as error:
            raise RuntimeError(str(error)) from error
        self._subgraphs: Subgraphs | None = subgraphs
        self._signatures = subgraphs.contents.signatures or _default_signature(subgraphs)

    @classmethod
    def from_file(
        cls,
        model_path: str,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        return cls(os.fsdecode(model_path), hardware_accel, environment, options)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        return cls(bytes(model_data), hardware_accel, environment, options)

    def close(self) -> None:
        self._subgraphs = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(x.inputs), "outputs": list(x.outputs)}
            for key, x in self._signatures.items()
        }

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        key = _chosen({key: key for key in self._signatures}, index)
        return {"key": key, **self.get_signature_list()[key]}

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_index(self, key: str) -> int:
        return list(self._signatures).index(key) if key in self._signatures else -1

    def is_fully_accelerated(self) -> bool:
        """There is no interpreter behind the backends, so they have every layer."""
        return True

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        subgraph, signature = self._entry(signature_key)
        return {name: _details(subgraph, index) for name, index in signature.inputs.items()}

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        subgraph, signature = self._entry(signature_key)
        subgraph.allocate()
        return {name: _details(subgraph, index) for name, index in signature.outputs.items()}

    def get_input_buffer_requirements(
        self, input_index: int, signature_index: int = 0
    ) -> dict[str, Any]:
        return _requirements(self._input_buffer(signature_index, input_index))

    def get_output_buffer_requirements(
        self, output_index: int, signature_index: int = 0
    ) -> dict[str, Any]:
        return _requirements(self._output_buffer(signature_index, output_index))

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        return self._input_buffer(signature_key, input_name)

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        return self._output_buffer(signature_key, output_name)

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        names = _chosen(self._signatures, signature_index).inputs
        return [self._input_buffer(signature_index, name) for name in names]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        names = _chosen(self._signatures, signature_index).outputs
        return [self._output_buffer(signature_index, name) for name in names]

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        subgraph, signature = self._entry(signature_index)
        subgraph.resize(_chosen(signature.inputs, input_index), dims, strict=strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        names = self.get_signature_list().get(signature_key, {}).get("inputs", [])
        if input_name not in names:
            raise ValueError(f'there is no signature "{signature_key}" with input "{input_name}"')
        index = self.get_signature_index(signature_key)
        self.resize_input_tensor(names.index(input_name), dims, index, strict)

    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        subgraph, signature = self._entry(signature_index)
        inputs, outputs = signature.inputs, signature.outputs
        if (len(input_buffers), len(output_buffers)) != (len(inputs), len(outputs)):
            raise RuntimeError(f"give a buffer for each of {list(inputs)} and of {list(outputs)}")
        _run(
            subgraph,
            list(zip(inputs.values(), input_buffers)),
            list(zip(outputs.values(), output_buffers)),
        )

    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        """An input that is left out keeps its values."""
        subgraph, signature = self._entry(signature_key)
        _run(
            subgraph,
            [(index, input_map[x]) for x, index in signature.inputs.items() if x in input_map],
            [(index, _chosen(output_map, x)) for x, index in signature.outputs.items()],
        )

    def _entry(self, which: str | int) -> tuple[Subgraph, Signature]:
        if self._subgraphs is None:
            raise RuntimeError("the model has been closed")
        signature = _chosen(self._signatures, which)
        return self._subgraphs[signature.subgraph], signature

    def _input_buffer(self, which: str | int, port: str | int) -> TensorBuffer:
        subgraph, signature = self._entry(which)
        return _buffer(subgraph, _chosen(signature.inputs, port))

    def _output_buffer(self, which: str | int, port: str | int) -> TensorBuffer:
        subgraph, signature = self._entry(which)
        subgraph.allocate()
        return _buffer(subgraph, _chosen(signature.outputs, port))


def _default_signature(subgraphs: Subgraphs) -> dict[str, Signature]:
    graph = subgraphs.contents.main
    inputs, outputs = ({graph.tensors[i].key: i for i in x} for x in (graph.inputs, graph.outputs))
    return {_NO_SIGNATURE: Signature(0, inputs, outputs)}


def _chosen(items: Mapping[str, T], which: str | int) -> T:
    """By name or by position."""
    name = which if isinstance(which, str) else dict(enumerate(items)).get(which)
    if name is None or name not in items:
        raise RuntimeError(f"there is no {which!r} among {list(items)}")
    return items[name]


def _details(subgraph: Subgraph, index: int) -> dict[str, Any]:
    details = subgraph.details(index)
    dtype, shape = np.dtype(details["dtype"]).name, details["shape"].tolist()
    return {"name": details["name"], "index": index, "dtype": dtype, "shape": shape}


def _buffer(subgraph: Subgraph, index: int) -> TensorBuffer:
    details = subgraph.details(index)
    return TensorBuffer(np.zeros(details["shape"], details["dtype"]))


def _requirements(buffer: TensorBuffer) -> dict[str, Any]:
    return {"buffer_size": buffer.array.nbytes, "supported_types": [_HOST_MEMORY]}


def _run(
    subgraph: Subgraph,
    inputs: Sequence[tuple[int, TensorBuffer]],
    outputs: Sequence[tuple[int, TensorBuffer]],
) -> None:
    for index, buffer in inputs:
        if subgraph.tensor(index).open_axes:  # Such an input follows its buffer's shape.
            subgraph.resize(index, buffer.array.shape, strict=True)
    subgraph.allocate()
    for index, buffer in inputs:
        shape, dtype = subgraph.shape(index), np.dtype(subgraph.tensor(index).scalar_type)
        if buffer.array.dtype != dtype:
            raise RuntimeError(f"tensor {index} is {dtype}, but its buffer is {buffer.array.dtype}")
        subgraph.write(index, buffer.view(math.prod(shape), dtype).reshape(shape))
    subgraph.invoke()
    for index, buffer in outputs:
        result = np.asarray(subgraph.read(index))
        buffer.view(result.size, result.dtype)[...] = result.reshape(-1)

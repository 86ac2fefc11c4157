"""Backends, optimization, and running networks by their ids."""

import itertools
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import armnn_core as armnn
from armnn_core.backend import Array

from .assembly import BoundNetwork
from .backing import Facade, backing
from .network import INetwork
from .profiler import IProfiler
from .tensors import ConstTensor, Tensor, TensorInfo, from_core

__all__ = [
    "BackendId",
    "CreationOptions",
    "IDeviceSpec",
    "INetworkProperties",
    "IOptimizedNetwork",
    "IRuntime",
    "Optimize",
    "OptimizerOptions",
]

T = TypeVar("T")


class BackendId(armnn.BackendId):
    __slots__ = ()

    def Get(self) -> str:
        return str(self)

    def IsCpuRef(self) -> bool:
        return self == "CpuRef"


@dataclass(slots=True, kw_only=True)
class CreationOptions:
    """Only the path has an effect."""

    m_DynamicBackendsPath: str = ""
    m_EnableGpuProfiling: bool = False
    m_GpuAccTunedParameters: Any = None
    m_ProfilingOptions: Any = None


@dataclass(slots=True)
class OptimizerOptions:
    m_ReduceFp32ToFp16: bool = False
    m_Debug: bool = False
    m_ReduceFp32ToBf16: bool = False
    m_ImportEnabled: bool = False


@dataclass(slots=True)
class INetworkProperties:
    """Permissions to use the caller's memory in place. They change no result."""

    m_ImportEnabled: bool = False
    m_ExportEnabled: bool = False


class IDeviceSpec(Facade[armnn.Runtime]):
    def __init__(self, runtime: armnn.Runtime) -> None:
        super().__init__(runtime)

    def GetSupportedBackends(self) -> tuple[BackendId, ...]:
        return tuple(map(BackendId, self._backing.device_spec.supported_backends))

    def __repr__(self) -> str:
        return f"IDeviceSpec {{ supportedBackends: [{', '.join(self.GetSupportedBackends())}]}}"


@dataclass(frozen=True)
class _Optimized:
    bound: BoundNetwork
    options: Mapping[str, Any]
    placement: tuple[armnn.Placement, ...]
    unused: dict[armnn.Runtime, armnn.Model]
    """The model that `Optimize` has loaded, until `LoadNetwork` takes it."""


class IOptimizedNetwork(Facade[_Optimized]):
    def __init__(self, optimized: _Optimized) -> None:
        super().__init__(optimized)

    def SerializeToDot(self, fileName: str | os.PathLike[str]) -> None:
        lines = []
        writers: dict[armnn.Tensor, int] = {}
        for node, place in enumerate(self._backing.placement):
            # `ascii` leaves no control characters, and JSON's escapes of the rest are DOT's too.
            label = json.dumps(f"{place.type}\n{place.name!a}\n{place.backend!a}")
            lines.append(f"{node} [shape=box, label={label.replace('&', '&amp;')}]")
            lines += (f"{writers[x]} -> {node}" for x in place.layer.inputs if x in writers)
            writers.update(dict.fromkeys(place.layer.outputs, node))
        body = "".join(f"    {line};\n" for line in lines)
        Path(fileName).write_text(f"digraph Optimized {{\n{body}}}\n", encoding="ascii")


def Optimize(
    network: INetwork,
    backendPreferences: Iterable[str],
    deviceSpec: IDeviceSpec,
    options: OptimizerOptions | None = None,
) -> tuple[IOptimizedNetwork, tuple[str, ...]]:
    """The placed network, and a warning for each layer that a preferred backend declined."""
    options = options or OptimizerOptions()
    if options.m_ReduceFp32ToBf16 and options.m_ReduceFp32ToFp16:
        raise RuntimeError("m_ReduceFp32ToBf16 and m_ReduceFp32ToFp16 cannot both be set")
    otherwise = "bf16" if options.m_ReduceFp32ToBf16 else "fp32"
    bound, runtime = backing(network).bound(), backing(deviceSpec)
    chosen = {
        "backends": [*backendPreferences, *["CpuRef"] * options.m_Debug],
        "precision": "fp16" if options.m_ReduceFp32ToFp16 else otherwise,
        "debug": _print_tensor if options.m_Debug else None,
    }
    placement = (model := bound.load(runtime=runtime, **chosen)).placement
    warnings = tuple(
        f"WARNING: {backend} declined the {place.type} layer {place.name!a}: {reason}"
        for place in placement
        for backend, reason in place.declined.items()
    )
    return IOptimizedNetwork(_Optimized(bound, chosen, placement, {runtime: model})), warnings


def _print_tensor(name: str, values: Array) -> None:
    print(json.dumps({"layerName": name, "shape": values.shape, "data": values.tolist()}))


@dataclass(frozen=True)
class _Loaded:
    network: armnn.Model
    bound: BoundNetwork
    has_state: bool
    profiler: IProfiler = field(default_factory=IProfiler)


class IRuntime:
    def __init__(self, options: CreationOptions) -> None:
        path = options.m_DynamicBackendsPath or None
        self._runtime = armnn.Runtime(armnn.CreationOptions(dynamic_backends_path=path))
        self._networks: dict[int, _Loaded] = {}
        self._ids = itertools.count()

    def GetDeviceSpec(self) -> IDeviceSpec:
        return IDeviceSpec(self._runtime)

    def LoadNetwork(
        self, network: IOptimizedNetwork, networkProperties: INetworkProperties | None = None
    ) -> tuple[int, str]:
        optimized, runtime = backing(network), self._runtime
        model = optimized.unused.pop(runtime, None)
        model = model or optimized.bound.load(runtime=runtime, **optimized.options)
        loaded = _Loaded(model, optimized.bound, has_state=bool(model.state))
        self._networks[id := next(self._ids)] = loaded
        return id, ""

    def UnloadNetwork(self, networkId: int) -> None:
        _find("network", networkId, self._networks).network.close()
        del self._networks[networkId]

    def GetProfiler(self, networkId: int) -> IProfiler:
        return _find("network", networkId, self._networks).profiler

    def GetInputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        loaded = _find("network", networkId, self._networks)
        name = _find("input", layerId, loaded.bound.inputs)
        return from_core(loaded.network.inputs[name])

    def GetOutputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        loaded = _find("network", networkId, self._networks)
        name = _find("output", layerId, loaded.bound.outputs)
        return from_core(loaded.network.outputs[name])

    def EnqueueWorkload(
        self,
        networkId: int,
        inputTensors: Iterable[tuple[int, ConstTensor]],
        outputTensors: Iterable[tuple[int, Tensor]],
    ) -> None:
        """Run the network, and fill the output tensors."""
        loaded = _find("network", networkId, self._networks)
        network, bound = loaded.network, loaded.bound
        inputs = _arrays("input", inputTensors, bound.inputs, network.inputs)
        targets = _arrays("output", outputTensors, bound.outputs, network.outputs)
        if loaded.profiler.IsProfilingEnabled():
            network.reset_state()
            profile = network.profile(inputs)
            backing(loaded.profiler).record(profile)
            for name, target in targets.items():
                target[...] = profile.outputs[name]
        else:  # As in Arm NN, each run starts from the initial state.
            (network.session() if loaded.has_state else network).run(inputs, out=targets)


def _find(kind: str, id: int, known: Mapping[int, T]) -> T:
    if id not in known:
        raise armnn.InvalidArgumentException(f"no {kind} has the id {id}; there are {list(known)}")
    return known[id]


def _arrays(
    kind: str,
    tensors: Iterable[tuple[int, Tensor | ConstTensor]],
    names: Mapping[int, str],
    infos: Mapping[str, armnn.TensorInfo],
) -> dict[str, Array]:
    """Each tensor's memory, under the core's name and in its shape."""
    arrays = {}
    for id, tensor in tensors:
        name = _find(kind, id, names)
        memory, info = tensor.get_memory_area(), infos[name]
        if (memory.size, memory.dtype) != (info.size, info.dtype):
            raise armnn.InvalidArgumentException(
                f"{kind} {id} has {memory.size} values of {memory.dtype}; the network's is {info}"
            )
        arrays[name] = memory.reshape(info.shape)
    return arrays

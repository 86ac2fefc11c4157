"""Options of sessions and runs. Those that only tune ONNX Runtime are kept, and have no effect."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any

import numpy as np

from ..files import Array
from . import errors
from .description import FreeDimensions
from .devices import OrtEpDevice
from .providers import ARMNN, get_available_providers
from .values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "OrtExecutionProviderDevicePolicy",
    "RunOptions",
    "SessionOptions",
]


class _Choice(IntEnum):
    __str__ = Enum.__str__


class GraphOptimizationLevel(_Choice):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(_Choice):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(_Choice):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(_Choice):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


def _entry(owner: object, entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{type(owner).__name__} has no entry {key!r}")
    return entries[key]


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError(f"an entry's key and value are strings, not {key!r} and {value!r}")
    entries[key] = value


def _add_new(known: dict[str, Array], names: Sequence[str], arrays: Sequence[Array]) -> None:
    if len(names) != len(arrays) or not names:
        raise RuntimeError(f"there are {len(names)} names for {len(arrays)} values")
    if len({*known, *names}) < len(known) + len(names):
        raise RuntimeError(f"one of {list(names)} has been added already")
    known.update(zip(names, arrays))


def _tensor(value: OrtValue) -> Array:
    if not isinstance(value, OrtValue):
        raise RuntimeError(f"an initializer is an OrtValue, not a {type(value).__name__}")
    return value.numpy()


@dataclass(eq=False)
class Additions:
    """What the methods of SessionOptions have been given."""

    entries: dict[str, str] = field(default_factory=dict)
    sizes: FreeDimensions = field(default_factory=lambda: FreeDimensions({}, {}))
    initializers: dict[str, Array] = field(default_factory=dict)
    external_initializers: dict[str, Array] = field(default_factory=dict)
    files: dict[str, Array] = field(default_factory=dict)
    providers: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list)
    is_cancelled: bool = False


@dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions:
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    added: Additions = field(default_factory=Additions, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        _add_entry(self.added.entries, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self, self.added.entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        if name:
            self.added.sizes.by_name[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        if denotation:
            self.added.sizes.by_denotation[denotation.lower()] = operator.index(size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        _add_new(self.added.initializers, [name], [_tensor(value)])

    def add_external_initializers(self, names: list[str], values: list[OrtValue]) -> None:
        _add_new(self.added.external_initializers, names, list(map(_tensor, values)))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        files = [np.frombuffer(x, np.uint8)[:length] for x, length in zip(buffers, lengths)]
        _add_new(self.added.files, names, files)

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        if name not in (known := get_available_providers()):
            raise errors.InvalidArgument(f"{name} is not available; choose one of {known}")
        self.added.providers.append((name, dict(options)))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]
    ) -> None:
        for device in devices:
            self.add_provider(device.ep_name, options)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """A policy that looks beyond the CPU leaves the choice of backends to Arm NN."""
        if policy > OrtExecutionProviderDevicePolicy.PREFER_CPU:
            self.add_provider(ARMNN, {})

    def has_providers(self) -> bool:
        return bool(self.added.providers)

    def set_load_cancellation_flag(self, value: bool) -> None:
        self.added.is_cancelled = value

    def register_custom_ops_library(self, path: str) -> None:
        raise errors.NotImplemented(
            "a library of custom operators cannot be loaded; a backend plugin can take them as "
            "StandIn layers"
        )


@dataclass(slots=True, eq=False, kw_only=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._entries, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self, self._entries, key)

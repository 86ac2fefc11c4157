"""Options of sessions and runs. Those that only tune ONNX Runtime are kept, and have no effect."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NoReturn

from . import errors


class _Choice(Enum):
    def __index__(self) -> int:
        return self.value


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


def _refuse(option: str, advice: str) -> NoReturn:
    raise errors.NotImplemented(f"{option} would change results, and is not supported; {advice}")


def _entry(owner: object, entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{type(owner).__name__} has no entry {key!r}")
    return entries[key]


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
    free_dimensions: dict[str, int] = field(default_factory=dict, init=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self, self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.free_dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The dimension stays open, so it takes that size too."""

    def add_initializer(self, name: str, value: object) -> None:
        _refuse("add_initializer", "put the weights into the model's file")

    def add_external_initializers(self, names: object, values: object) -> None:
        _refuse("add_external_initializers", "put the weights into a file beside the model")

    def add_external_initializers_from_files_in_memory(self, *files: object) -> None:
        _refuse("external data in memory", "put the weights into a file beside the model")

    def register_custom_ops_library(self, path: str) -> None:
        _refuse("a library of custom operators", "a backend plugin can take them as StandIn layers")


@dataclass(slots=True, eq=False, kw_only=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    """Stops runs that have not begun."""
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self, self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        _refuse("a LoRA adapter", "merge it into the model's weights")

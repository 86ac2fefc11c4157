"""The contract between the Runtime and a backend."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.version import Version

from ..graph.sizes import Values
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Array, DType, Shape, TensorInfo
from .support import ILayerSupport, Support

if TYPE_CHECKING:
    from .control import Block, Part


class BackendVersion(Version):
    """A version of the backend API."""

    def __init__(self, major: int, minor: int) -> None:
        super().__init__(f"{major}.{minor}")

    def is_compatible_with(self, api: BackendVersion) -> bool:
        """Whether a plugin written for this version works with a core that offers `api`."""
        return self.major == api.major and self <= api


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """What the user asked of one backend."""

    threads: int | None = None
    """The most threads that a run may use; None leaves it to the backend."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """This backend's entry of `backend_options`."""
    ahead_of_time: bool = False
    """True under `armnn compile`: make the fastest code now, however long that takes."""


@dataclass(frozen=True)
class Option:
    """A setting that a backend declares. A user's value is a `kind`, or the default."""

    kind: type
    default: Any
    description: str


@dataclass(frozen=True, kw_only=True)
class Split:
    """What a backend wants in the place of a subgraph. It is then offered what results."""

    declined: Mapping[Layer, str] = field(default_factory=dict)
    """These layers go to the next backend, for these reasons."""
    cuts: Sequence[Layer] = ()
    """Each of these layers is the first of a new subgraph."""


class Rates(NamedTuple):
    """About how fast a backend is, in seconds and in amounts for each second."""

    call: float
    """The time of a run with nothing to do."""
    step: float
    """What each worker adds to the time of a fused step."""
    multiplied: float
    """Multiply-adds, by one worker."""
    moved: float
    """Bytes read and written, by one worker."""
    workers: int = 1
    transferred: float = math.inf
    """Bytes to or from the host."""


@dataclass(frozen=True)
class Timing:
    """One step of a profiled run, in seconds from the start of the workload.

    A fused step has several `layers`; no layers stand for the whole subgraph.
    """

    layers: tuple[Layer, ...]
    start: float
    duration: float


class Workload(ABC):
    """A compiled subgraph. The core never runs one twice at once, nor after `close`."""

    @abstractmethod
    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Fill `outputs` from `inputs`, which are in the order of the subgraph's.

        The caller owns both. They are C-contiguous, aligned to their dtype, and of exactly the
        tensors' types. Inputs may be read-only and must not be changed.
        """

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        """Do what `run` does, and time the steps."""
        start = perf_counter()
        self.run(inputs, outputs)
        return [Timing((), 0.0, perf_counter() - start)]

    def resize(self, values: Values) -> None:  # noqa: B027
        """With `takes_open_sizes`: the next runs have these values for the symbols.

        It is called before the first run, also if nothing is open, and whenever they change.
        """

    def clone(self) -> Workload:
        """Another workload that shares this one's weights, and may run beside it.

        It can be called while this one runs. Unless it is overridden, a model's callers take turns.
        """
        raise NotImplementedError

    def save(self) -> object:
        """What `IBackendInternal.restore` makes this workload from, or None.

        It may be bytes, or anything that pickles: arrays and open sizes too. It can be called
        while the workload runs.
        """
        return None

    def interrupt(self) -> None:  # noqa: B027
        """Another thread wants the current `run` to return or raise soon. Its outputs are dropped.

        It is called again every 10 ms, and perhaps just before or after the run. It must not affect
        a later one.
        """

    def release_memory(self) -> None:  # noqa: B027
        """Its caller has left: free arenas and the like.

        With `takes_open_sizes`, `resize` is called before the next run.
        """

    def close(self) -> None:  # noqa: B027
        """Release what the workload holds."""


class ControlWorkload(ABC):
    """Runs a loop's block for one session. See `compile_control`."""

    @abstractmethod
    def run(self, inputs: Sequence[Array], values: Values) -> Sequence[Array] | None:
        """The block's outputs, as new arrays. With None, the core runs the block this time.

        `values` has the symbols that the block reads and does not bind. Leave the inputs alone.
        """

    def interrupt(self) -> None:  # noqa: B027
        """As `Workload.interrupt`. Without it, a timeout waits for the whole block."""


class IBackendInternal(ABC):
    """A backend. Each Runtime makes its own instance."""

    context: Any = None
    """What `create_backend_context` returned. The Runtime calls its `close`, if it has one."""
    uses_host_memory: bool = True
    """False if tensors are copied to a device; placement then shows MemCopy layers."""
    integer_tolerance: int = 0
    """1 declares that integer results may be one step from CpuRef's, without bias."""
    takes_open_sizes: bool = False
    """True if layers may have expressions for sizes. Else each shape is compiled anew."""

    @staticmethod
    def get_api_version() -> BackendVersion:
        return BackendVersion(1, 2)

    @abstractmethod
    def get_id(self) -> str: ...

    def get_options(self) -> Mapping[str, Option] | None:
        """Its settings. A user's others are an error, and it gets all of them."""
        return None

    def create_backend_context(self, options: BackendOptions) -> Any:
        """Check quickly that the backend can run here, or raise `BackendUnavailableException`."""
        return None

    def get_priority(self) -> int:
        """Backends with a higher priority are asked first, unless the user gives an order."""
        return 300

    def get_device_name(self) -> str:
        """The hardware in use, for people to read."""
        return ""

    def get_rates(self, options: BackendOptions) -> Rates | None:
        """With these, a subgraph that is not worth its overhead goes to the next backend.

        That must give rates too. It happens only if the user has named no backends and no hints.
        """
        return None

    def allocate(self, shape: Shape, dtype: DType) -> Any:
        """Memory on the device, for a tensor that only this backend's workloads use.

        Such tensors then stay there between subgraphs and between runs: any input or output of a
        workload may be one. It has `shape`, `dtype`, `ndim`, and an `__array__` that downloads it.
        """
        raise NotImplementedError

    @abstractmethod
    def get_layer_support(self) -> ILayerSupport: ...

    def choose(self, subgraph: Subgraph, graph: Subgraph) -> Split:
        """A second thought on neighbouring layers that were accepted, a part of `graph`.

        It is called during placement, so it should be quick. An empty Split keeps the subgraph.
        """
        return Split()

    @abstractmethod
    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Support | Split:
        """A workload for layers that were accepted, or `Support.no(reason)` to pass them on.

        A Split says what to try instead.
        """

    def compile_control(
        self, block: Block, inputs: Sequence[TensorInfo], workloads: Mapping[Part, Workload]
    ) -> Callable[[Sequence[Workload]], ControlWorkload] | None:
        """Take over a block that holds a loop, all of whose parts are this backend's.

        `armnn_core.backend.control` has what a block is made of. The result is pickled with the
        model. Each session calls it with its own clones of the `workloads`, in the same order,
        which it may resize and run. With None, the core runs the block, and offers its inner loops.
        """
        return None

    def restore(self, subgraph: Subgraph, saved: Any, options: BackendOptions) -> Workload | None:
        """The workload whose `save` gave `saved`; None has the subgraph compiled again.

        The process that saved it had the same code, options and device name. A backend that
        overrides this promises that its answers depend on nothing else. Arrays over 4 KiB come
        back read-only, aligned to 64 bytes, and with 256 readable bytes after them.
        """
        return None

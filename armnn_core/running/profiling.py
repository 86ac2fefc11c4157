"""The times of one run."""

from dataclasses import dataclass

from ..graph.tensor import Array
from ..plugins.backend_id import BackendId


@dataclass(frozen=True)
class ProfileEvent:
    """One step, in seconds from the start of the run. A fused step has several layers."""

    names: tuple[str, ...]
    types: tuple[str, ...]
    backend: BackendId
    start: float
    duration: float


@dataclass(frozen=True)
class Profile:
    """The outputs of a run, with its duration in seconds and its steps."""

    outputs: dict[str, Array]
    duration: float
    events: tuple[ProfileEvent, ...]

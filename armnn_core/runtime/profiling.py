"""The times of one run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..backend.interface import Timing
from ..graph.tensor import Array
from ..plugins.backend_id import BackendId
from .executable import Part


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


def events_of(part: Part, timings: Sequence[Timing], start: float) -> Iterator[ProfileEvent]:
    """Layers that the backend made up for one of the subgraph's count as that one."""
    backend, subgraph = part.backend, part.subgraph.get()
    own = set(subgraph.layers)
    by_name = {layer.name: layer for layer in reversed(subgraph.layers)}
    for timing in timings:
        timed = timing.layers or subgraph.layers
        layers = dict.fromkeys(x if x in own else by_name.get(x.name, x) for x in timed)
        names, types = zip(*((layer.name, layer.type) for layer in layers))
        yield ProfileEvent(names, types, backend, start + timing.start, timing.duration)

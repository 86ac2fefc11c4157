"""All that has been made of one model with one set of options. This is what the store keeps."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..graph.ports import Ports
from ..graph.tensor import Shape, TensorInfo
from ..plugins.backend_id import BackendId
from ..store.entry import Lazy
from .executable import Batch, Dimension, Executable, Part

if TYPE_CHECKING:
    from ..compiler.sources.source import ModelSource

MAX_EXECUTABLES = 16
"""How many a model keeps, and for how many sets of sizes a stage keeps what holds for one."""


class Feedback(NamedTuple):
    """An input that `state=` names, and the output that feeds it."""

    output: str
    info: TensorInfo
    labels: tuple[str, ...]
    """For each open axis, a name that it shares with the axes that start with the same size."""
    dimension_names: tuple[str, ...]
    """The file's own, or ""."""


class BackendOrder(NamedTuple):
    """The order in which backends are asked, and whether costs may overrule it."""

    backends: tuple[BackendId, ...]
    by_cost: bool


@dataclass(eq=False, repr=False, kw_only=True)
class CompiledModel:
    executables: tuple[Executable, ...] = ()
    """From the most recently used."""
    batches: dict[tuple[Part, int], tuple[Batch, ...]] = field(default_factory=dict)
    """By the part that they are made of, and their number of sessions."""
    ports: Ports
    """The inputs that a caller gives."""
    outputs: dict[str, TensorInfo]
    """As far as the file says."""
    dimension_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    metadata: Lazy[dict[str, str | bytes]]
    feedback: dict[str, Feedback] = field(default_factory=dict)
    starts: tuple[Mapping[str, int | Dimension], ...] = ({},)
    """The sizes that the labels of `feedback` may have in a first run, from the most likely."""
    first_shapes: dict[str, Shape] | None = None
    """The inputs' shapes, if they are fixed or the file has defaults that can be compiled."""
    deciding: tuple[str, ...] = ()
    """The inputs whose values decide the graph."""
    order: BackendOrder | None = None
    """It is settled with the first executable."""
    groups: dict[Dimension, Hashable] = field(default_factory=dict)
    """Dimensions of one name share a symbol until a call shows them to differ."""
    source: Lazy[ModelSource] | None = None
    """What further executables are compiled from."""

"""Where a layer runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..graph.subgraph import Layer
from ..plugins.backend_id import BackendId


@dataclass(frozen=True)
class Placement:
    """Where a layer runs, and why the backends before that one `declined` it."""

    name: str
    type: str
    backend: BackendId
    declined: Mapping[BackendId, str]
    layer: Layer = field(repr=False, compare=False)

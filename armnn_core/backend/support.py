"""How a backend says which layers it takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..graph.subgraph import Layer


@dataclass(frozen=True)
class Support:
    """An answer that is truthy, or falsy with a `reason`."""

    supported: bool
    reason: str = ""

    @classmethod
    def yes(cls) -> Support:
        return cls(True)

    @classmethod
    def no(cls, reason: str) -> Support:
        return cls(False, reason)

    def __bool__(self) -> bool:
        return bool(self.supported)


class ILayerSupport(ABC):
    """Answers, layer by layer, whether a backend can run it.

    One that never takes a StandIn may set `is_stand_in_supported = None`. A model with open sizes
    and an unknown operator is then refused at load, rather than at its first run.
    """

    @abstractmethod
    def is_layer_supported(self, layer: Layer) -> Support | bool: ...

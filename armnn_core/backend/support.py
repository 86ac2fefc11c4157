"""How a backend says which layers it takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import layers
from ..graph.subgraph import Layer
from ..layers.descriptor import LAYER_TYPES, snake_case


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
    """Answers, layer by layer, whether a backend can run it."""

    @abstractmethod
    def is_layer_supported(self, layer: Layer) -> Support | bool: ...

    def _wants_to_be_asked(self, layer_type: str) -> bool:
        """Whether to ask about Input, Output, Constant or MemCopy, which the core looks after."""
        name = method_name(layer_type)
        default = getattr(LayerSupportBase, name)
        return getattr(type(self), name, default) is not default


class LayerSupportBase(ILayerSupport):
    """Declines every layer until its method, such as `is_convolution2d_supported`, is overridden.

    The methods of elementwise layers all go to `is_elementwise_supported` first.
    """

    def __init__(self, context: Any = None) -> None:
        self.context = context

    def is_layer_supported(self, layer: Layer) -> Support | bool:
        return getattr(self, method_name(layer.type))(layer)

    def is_elementwise_supported(self, layer: Layer) -> Support | bool:
        return _not_implemented(layer.type)


def method_name(layer_type: str) -> str:
    return f"is_{snake_case(layer_type)}_supported"


def _not_implemented(layer_type: str) -> Support:
    return Support.no(f"{method_name(layer_type)} is not implemented")


def _default_method(layer_type: str) -> Callable[[LayerSupportBase, Layer], Support | bool]:
    if issubclass(LAYER_TYPES[layer_type], layers.Elementwise):
        return lambda self, layer: self.is_elementwise_supported(layer)
    return lambda self, layer: _not_implemented(layer_type)


for _layer_type in LAYER_TYPES:
    setattr(LayerSupportBase, method_name(_layer_type), _default_method(_layer_type))

"""Layer support by one method, or one function, for each layer type."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from .. import layers
from ..graph.subgraph import Layer
from ..layers.descriptor import snake_case
from ..layers.listing import LAYER_TYPES
from ..layers.structure import EDGE_TYPES
from .support import ILayerSupport, Support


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


class FunctionSupport(ILayerSupport):
    """Takes `layer_types`, if `refined` agrees."""

    def __init__(self, layer_types: Container[str], refined: ILayerSupport | None) -> None:
        self.layer_types = layer_types
        self.refined = refined

    def is_layer_supported(self, layer: Layer) -> Support | bool:
        answer = self.refined.is_layer_supported(layer) if self.refined else True
        if answer and layer.type not in self.layer_types and layer.type not in EDGE_TYPES:
            return Support.no(f"it has no function for {layer.type} layers")
        return answer


def has_own_method(support: ILayerSupport, layer_type: str) -> bool:
    """Whether to ask about Input, Output, Constant or MemCopy, which the core looks after."""
    if isinstance(support, FunctionSupport):
        return support.refined is not None and has_own_method(support.refined, layer_type)
    default = getattr(LayerSupportBase, name := method_name(layer_type))
    return getattr(type(support), name, None) not in (None, default)


def may_take_stand_ins(support: ILayerSupport) -> bool:
    if isinstance(support, FunctionSupport):
        refined = support.refined
        return "StandIn" in support.layer_types and (not refined or may_take_stand_ins(refined))
    if getattr(support, "is_stand_in_supported", True) is None:
        return False
    dispatches = type(support).is_layer_supported is LayerSupportBase.is_layer_supported
    return not dispatches or has_own_method(support, "StandIn")


def method_name(layer_type: str) -> str:
    return f"is_{snake_case(layer_type)}_supported"


def _not_implemented(layer_type: str) -> Support:
    return Support.no(f"{method_name(layer_type)} is not implemented")


def _default_method(layer_type: str) -> Callable[[LayerSupportBase, Layer], Support | bool]:
    def method(self: LayerSupportBase, layer: Layer) -> Support | bool:
        if issubclass(LAYER_TYPES[layer_type], layers.Elementwise):
            return self.is_elementwise_supported(layer)
        return _not_implemented(layer_type)

    return method


for _layer_type in LAYER_TYPES:
    setattr(LayerSupportBase, method_name(_layer_type), _default_method(_layer_type))

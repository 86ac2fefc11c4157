"""Lets backends multiply in bfloat16: for `precision="bf16"`, or where the operands are that."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...backend.sharing import derived_constant
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array, Tensor, TensorInfo
from ...runtime.placement import Placement
from ..passes.matching import MOVING
from .queries import Queries

_PRODUCTS = {"Attention": 3, "BatchMatMul": 2, "Convolution2d": 2, "FullyConnected": 2}
"""For each type, how many of its inputs are multiplied."""


def allow_bfloat16(
    graph: Subgraph, placed: Mapping[Layer, Placement], queries: Queries, *, is_asked: bool
) -> tuple[Subgraph, dict[Layer, Placement], dict[Layer, Layer]]:
    """The new graph, its placement, and for each new layer the one that it stands for."""
    versions = {}
    for layer in _float_products(graph) if is_asked else _exact_products(graph):
        version = replace(layer, descriptor=replace(layer.descriptor, bfloat16=True))
        if queries.ask(placed[layer].backend, version):
            versions[layer] = version
    if not versions:
        return graph, dict(placed), {}
    placements = {
        versions.get(x, x): replace(y, layer=versions.get(x, x)) for x, y in placed.items()
    }
    return graph.with_layers(placements), placements, {new: old for old, new in versions.items()}


def _float_products(graph: Subgraph) -> list[Layer]:
    return [x for x in graph.layers if x.type in _PRODUCTS and x.inputs[0].dtype == np.float32]


def _exact_products(graph: Subgraph) -> list[Layer]:
    """Those whose operands have only values that bfloat16 holds, as in a file of that type."""
    rounded: set[Tensor] = set()

    def is_exact(x: Tensor) -> bool:
        return x in rounded or (x.is_constant and _holds_bfloat16(x))

    for layer in graph.layers:
        if layer.type == "RoundToBfloat16" or (
            layer.type in MOVING
            and layer.inputs[0] in rounded
            and all(is_exact(x) for x in layer.inputs if x.dtype == np.float32)
        ):
            rounded.update(layer.outputs)
    products = (x for x in _float_products(graph) if x.inputs[0] in rounded)
    return [x for x in products if all(map(is_exact, x.inputs[1 : _PRODUCTS[x.type]]))]


def _holds_bfloat16(x: Tensor) -> bool:
    def find() -> Array:
        return np.asarray(
            np.bitwise_or.reduce(np.asarray(x.data).view(np.uint32), None) & 0xFFFF == 0
        )

    return bool(derived_constant(find, x, key="is bfloat16", info=TensorInfo((), bool)).data)

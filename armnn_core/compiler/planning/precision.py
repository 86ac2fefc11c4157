"""`precision="fp16"`: float32 layers become float16 ones wherever their backend agrees."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ... import layers
from ...backend.sharing import derived_constant
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, TensorInfo, constant
from ...layers.products import Product
from ...runtime.placement import Placement
from ..passes.dead_layers import remove_dead_layers
from ..passes.float16 import halvable_inputs, halvable_layers, lift_of
from .queries import Queries


def halve_precision(
    graph: Subgraph, placed: Mapping[Layer, Placement], queries: Queries
) -> tuple[Subgraph, dict[Layer, Placement], dict[Layer, Layer]]:
    """The new graph, its placement, and for each of its layers the one that it stands for."""
    halves: dict[Tensor, Tensor] = {}
    written: set[Tensor] = set()
    placements: dict[Layer, Placement] = {}
    origins: dict[Layer, Layer] = {}
    halvable = halvable_layers(graph)
    for layer in graph.layers:
        home = placed[layer]
        steps = [layer]
        if layer in halvable:
            twins = _in_half(layer, halves, written)
            if all(queries.ask(home.backend, twin) for twin in twins):
                steps = twins
        if lift_of(layer) == 1:  # Products of faint weights would be subnormal in float16.
            steps = [_with_float16_sums(step, home, queries) for step in steps]
        for step in steps:
            written.update(step.outputs)
            declined = home.declined if step.type == layer.type else {}
            placements[step] = replace(
                home, name=step.name, type=step.type, declined=declined, layer=step
            )
            origins[step] = layer
    return remove_dead_layers(graph.with_layers(placements)), placements, origins


def _with_float16_sums(layer: Layer, home: Placement, queries: Queries) -> Layer:
    """A float16 product with leave to sum in float16, if its backend takes that; or `layer`."""
    if not isinstance(layer.descriptor, Product) or layer.inputs[0].dtype != np.float16:
        return layer
    version = replace(layer, descriptor=replace(layer.descriptor, float16_sums=True))
    return version if queries.ask(home.backend, version) else layer


def _in_half(layer: Layer, halves: dict[Tensor, Tensor], written: set[Tensor]) -> list[Layer]:
    """The float16 twin of `layer`, between the conversions that it needs or may need."""

    def half(x: Tensor) -> Tensor:
        if x.dtype == np.float32 and x not in halves:
            info = TensorInfo(x.shape, np.float16)
            halves[x] = (
                derived_constant(lambda: np.array(x.data, np.float16), x, key="fp16", info=info)
                if x.is_constant
                else Tensor(x.name, info)
            )
        return halves.get(x, x)

    if (lift := lift_of(layer)) != 1:
        if halves.get(layer.inputs[0]) not in written:  # The input may be beyond float16's range.
            return [layer]
        product, scaling = _lifted(layer, lift)
        return [*_in_half(product, halves, written), scaling]

    halved = halvable_inputs(layer)
    narrowing = [
        Layer(f"{x.name} to fp16", layers.ConvertFp32ToFp16(), (x,), (half(x),))
        for x in dict.fromkeys(halved)
        if half(x) is not x and not x.is_constant and half(x) not in written
    ]
    inputs = (*map(half, halved), *layer.inputs[len(halved) :])
    twin = replace(layer, inputs=inputs, outputs=tuple(map(half, layer.outputs)))
    widening = [
        Layer(f"{x.name} to fp32", layers.ConvertFp16ToFp32(), (half(x),), (x,))
        for x in layer.outputs
        if half(x) is not x
    ]
    return [*narrowing, twin, *widening]


def _lifted(layer: Layer, lift: float) -> tuple[Layer, Layer]:
    """The product with `lift` times its constants, and the layer that takes that out again."""

    def lifted(x: Tensor) -> Tensor:
        return derived_constant(
            lambda: np.asarray(x.data) * np.float32(lift), x, key=("lifted", lift), info=x.info
        )

    x, *constants = layer.inputs
    sums, factor = Tensor(layer.output.name, layer.output.info), np.array(1 / lift, np.float32)
    return (
        replace(layer, inputs=(x, *map(lifted, constants)), outputs=(sums,)),
        Layer(layer.name, layers.Multiplication(), (sums, constant(factor)), layer.outputs),
    )

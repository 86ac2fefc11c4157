"""`precision="fp16"`: float32 layers become float16 ones wherever their backend agrees."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .. import layers
from ..backend import shared
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Tensor, TensorInfo, constant
from ..passes.dead_layers import remove_dead_layers
from ..plugins.backend_id import BackendId
from ..plugins.device_spec import StartedBackend
from .placement import Placement, ask

# The dtypes of these layers are their meaning, or are fixed by someone else.
_KEPT = frozenset(
    [
        *("Bitcast", "Cast", "ConvertFp16ToFp32", "ConvertFp32ToFp16", "Dequantize", "Quantize"),
        *("Debug", "DetectionPostProcess", "StandIn"),
    ]
)


def halve_precision(
    graph: Subgraph, placed: Mapping[Layer, Placement], backends: Mapping[BackendId, StartedBackend]
) -> tuple[Subgraph, dict[Layer, Placement], dict[Layer, Layer]]:
    """The new graph, its placement, and for each of its layers the one that it stands for."""
    halves: dict[Tensor, Tensor] = {}
    written: set[Tensor] = set()
    placements: dict[Layer, Placement] = {}
    origins: dict[Layer, Layer] = {}
    for layer in graph.layers:
        home = placed[layer]
        steps = [layer]
        if _can_halve(layer):
            twins = _in_half(layer, halves, written)
            if all(ask(backends[home.backend], twin) for twin in twins):
                steps = twins
        for step in steps:
            written.update(step.outputs)
            declined = home.declined if step.type == layer.type else {}
            placements[step] = replace(
                home, name=step.name, type=step.type, declined=declined, layer=step
            )
            origins[step] = layer
    return remove_dead_layers(graph.with_layers(placements)), placements, origins


def _can_halve(layer: Layer) -> bool:
    floats = [x for x in layer.inputs if x.dtype == np.float32]
    if layer.type in _KEPT or not floats or any(x.quantization for x in layer.inputs):
        return False
    return all(x.data is None or _fits_half(x.data) for x in floats)


def _fits_half(values: np.ndarray) -> bool:
    """Whether float16 holds a constant: its largest magnitude neither overflows nor fades away."""
    limits = np.finfo(np.float16)
    peak = np.abs(values).max(initial=0, where=np.isfinite(values))
    return bool(peak == 0 or limits.smallest_normal <= peak <= limits.max)


def _in_half(layer: Layer, halves: dict[Tensor, Tensor], written: set[Tensor]) -> list[Layer]:
    """The float16 twin of `layer`, between the conversions that it needs or may need."""

    def half(x: Tensor) -> Tensor:
        if x.dtype == np.float32 and x not in halves:
            if (data := x.data) is None:
                halves[x] = Tensor(x.name, TensorInfo(x.shape, np.float16))
            else:
                halves[x] = constant(shared(lambda: data.astype(np.float16), data, key="fp16"))
        return halves.get(x, x)

    narrowing = [
        Layer(f"{x.name} to fp16", layers.ConvertFp32ToFp16(), (x,), (half(x),))
        for x in dict.fromkeys(layer.inputs)
        if half(x) is not x and x.data is None and half(x) not in written
    ]
    twin = replace(
        layer, inputs=tuple(map(half, layer.inputs)), outputs=tuple(map(half, layer.outputs))
    )
    widening = [
        Layer(f"{x.name} to fp32", layers.ConvertFp16ToFp32(), (half(x),), (x,))
        for x in layer.outputs
        if half(x) is not x
    ]
    return [*narrowing, twin, *widening]

"""From connected layers to a network of the core."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import armnn_core as armnn

from .rules.site import Site
from .slots import IConnectableLayer, IOutputSlot


@dataclass(frozen=True)
class BoundNetwork:
    """A network, with the name of the input or output that each binding id stands for."""

    network: armnn.Network
    inputs: Mapping[int, str]
    outputs: Mapping[int, str]


def input_rule(id: int, site: Site) -> armnn.Tensor:
    info = site.output
    return site.network.input(str(id), info.shape, info.dtype, quantization=info.quantization)


def output_rule(id: int, site: Site, x: armnn.Tensor) -> tuple[()]:
    site.network.output(str(id), x)
    return ()


def assemble(layers: Sequence[IConnectableLayer]) -> BoundNetwork:
    network = armnn.Network()
    names = {layer: layer.GetName() or f"layer {number}" for number, layer in enumerate(layers)}
    sources = {layer: _sources(layer, names) for layer in layers}
    sorter = TopologicalSorter({x: [slot._owner for slot in slots] for x, slots in sources.items()})
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        cycle = ", ".join(f'"{names[layer]}"' for layer in error.args[1][1:])
        raise armnn.GraphValidationException(f"the layers {cycle} form a cycle") from None

    tensors: dict[IOutputSlot, armnn.Tensor] = {}
    for layer in order:
        try:
            declared = [slot._info._to_core() if slot._info else None for slot in layer._outputs]
            site = Site(network, names[layer], declared)
            made = layer._rule(site, *(tensors[slot] for slot in sources[layer]))
            results = made if isinstance(made, tuple) else (made,)
            for slot, result, wanted in zip(layer._outputs, results, declared):
                tensors[slot] = _as_declared(site, result, wanted)
        except armnn.ArmnnException as error:
            label = f'"{names[layer]}": '
            raise type(error)(str(error) if label in str(error) else f"{label}{error}") from None
    inputs, outputs = ({int(id): id for id in ids} for ids in (network.inputs, network.outputs))
    return BoundNetwork(network, inputs, outputs)


def _sources(layer: IConnectableLayer, names: Mapping[IConnectableLayer, str]) -> list[IOutputSlot]:
    sources = []
    for index, slot in enumerate(layer._inputs):
        if (source := slot.GetConnection()) is None or source._owner not in names:
            raise armnn.LayerValidationException(
                f'input slot {index} of "{names[layer]}" is not connected to a layer of its network'
            )
        sources.append(source)
    return sources


def _as_declared(site: Site, x: armnn.Tensor, wanted: armnn.TensorInfo | None) -> armnn.Tensor:
    """Shapes may differ in axes of size 1, as Arm NN has no scalars."""
    if wanted is None:
        return x
    if [size for size in x.shape if size != 1] != [size for size in wanted.shape if size != 1]:
        raise armnn.LayerValidationException(
            f"it gives the shape {x.shape}, but its slot is set to {wanted.shape}"
        )
    return site.reshape(site.convert(x, wanted), wanted.shape)

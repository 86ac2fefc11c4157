"""From connected layers to a network of the core."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter

import armnn_core as armnn

from .backing import backing
from .rules.site import Site
from .slots import IConnectableLayer, IOutputSlot, outputs_of
from .tensors import to_core


@dataclass(frozen=True)
class BoundNetwork:
    """A network, with the name of the input or output that each binding id stands for."""

    load: Callable[..., armnn.Model]
    """It takes the options of `armnn_core.load`."""
    inputs: Mapping[int, str]
    outputs: Mapping[int, str]


@dataclass
class Draft:
    """What an INetwork holds: the network of a file, or else the layers added so far."""

    layers: list[IConnectableLayer] = field(default_factory=list)
    parsed: BoundNetwork | None = None

    def bound(self) -> BoundNetwork:
        return self.parsed or assemble(self.layers)


def input_rule(id: int, site: Site) -> armnn.Tensor:
    info = site.output
    return site.network.input(str(id), info.shape, info.dtype, quantization=info.quantization)


def output_rule(id: int, site: Site, x: armnn.Tensor) -> tuple[()]:
    site.network.output(str(id), x)
    return ()


def assemble(layers: Sequence[IConnectableLayer]) -> BoundNetwork:
    network = armnn.Network()
    names = {layer: layer.GetName() or f"layer {number}" for number, layer in enumerate(layers)}
    owners = {slot: layer for layer in layers for slot in outputs_of(layer)}
    sources = {layer: _sources(layer, names[layer], owners) for layer in layers}
    sorter = TopologicalSorter({x: [owners[y] for y in slots] for x, slots in sources.items()})
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        cycle = ", ".join(f'"{names[layer]}"' for layer in error.args[1][1:])
        raise armnn.GraphValidationException(f"the layers {cycle} form a cycle") from None

    tensors: dict[IOutputSlot, armnn.Tensor] = {}
    for layer in order:
        try:
            slots = outputs_of(layer)
            declared = [to_core(x.GetTensorInfo()) if x.IsTensorInfoSet() else None for x in slots]
            site = Site(network, names[layer], declared)
            made = backing(layer)(site, *(tensors[slot] for slot in sources[layer]))
            results = made if isinstance(made, tuple) else (made,)
            for slot, result, wanted in zip(slots, results, declared):
                tensors[slot] = _as_declared(site, result, wanted)
        except armnn.ArmnnException as error:
            label = f'"{names[layer]}": '
            raise type(error)(str(error) if label in str(error) else f"{label}{error}") from None
    inputs, outputs = ({int(id): id for id in ids} for ids in (network.inputs, network.outputs))
    return BoundNetwork(partial(armnn.load, network), inputs, outputs)


def _sources(
    layer: IConnectableLayer, name: str, known: Container[IOutputSlot]
) -> list[IOutputSlot]:
    sources = []
    for index in range(layer.GetNumInputSlots()):
        if (source := layer.GetInputSlot(index).GetConnection()) is None or source not in known:
            raise armnn.LayerValidationException(
                f'input slot {index} of "{name}" is not connected to a layer of its network'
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

"""From layers to launches: which layers GpuAcc takes, and in what groups they run."""

from collections.abc import Sequence
from functools import partial

from armnn_core.backend import Layer, Subgraph, fuse, is_view

from ..runtime.device import Device
from ..runtime.loaded import LoadedPlan
from .attention import bundles as attention
from .binding import fitted
from .builder import Bundle, PlanBuilder, Step
from .linking import link
from .operators import elementwise
from .products import excitation, rows, separable
from .rules import EXPANSION, rule_of
from .traits import Traits

# Each finds layers of several groups that can share launches. The first to claim a layer keeps it.
_BUNDLES = (
    attention.bundles,
    excitation.bundles,
    separable.bundles,
    rows.bundles,
    elementwise.bundles,
)


def refusal(layer: Layer, device: Device) -> str | None:
    """Why GpuAcc cannot run a layer on a device."""
    if not device.rounds_to_nearest and any(x.quantization for x in layer.inputs + layer.outputs):
        return "the device rounds floats towards zero, so quantized results could be a level off"
    return EXPANSION.refusal(layer)


def plan_of(
    subgraph: Subgraph, device: Device, traits: Traits, *, tune: bool = False
) -> LoadedPlan:
    """The plan of accepted layers."""

    def attempt(traits: Traits) -> LoadedPlan:
        lower(subgraph, builder := PlanBuilder(device, traits, tune=tune))
        inputs = [builder.buffer(tensor).storage for tensor in subgraph.inputs]
        outputs = [builder.buffer(tensor).storage for tensor in subgraph.outputs]
        return link(builder, inputs, outputs)

    return fitted(attempt, traits)


def lower(subgraph: Subgraph, plan: PlanBuilder) -> None:
    """Add the launches of accepted layers to ``plan``."""
    origins = EXPANSION.origins(subgraph)
    graph = subgraph.with_layers(origins)
    groups = fuse(graph, partial(_fuses, graph))
    bundles: dict[Layer, Bundle] = {}
    for finder in _BUNDLES:
        free = [group for group in groups if group[0] not in bundles]
        for found in finder(graph, free, plan.traits):
            if not any(layer in bundles for layer in found.layers):
                bundles |= dict.fromkeys(found.layers, found)

    for first, *chain in groups:
        bundle = bundles.get(first) or Bundle((first, *chain), first, partial(_alone, first, chain))
        if first is bundle.anchor:
            plan.steps.append(Step(tuple(dict.fromkeys(origins[x] for x in bundle.layers)), []))
            bundle.lower(plan)


def _alone(layer: Layer, chain: Sequence[Layer], plan: PlanBuilder) -> None:
    if is_view(layer) or any(x.info.size != 0 for x in (layer, *chain)[-1].outputs):
        rule_of(layer).lower(plan, layer, *chain)


def _fuses(graph: Subgraph, layer: Layer, group: Sequence[Layer]) -> bool:
    return not rows.leaves_chain(graph, layer, group) and rule_of(layer).fuses(layer, group)

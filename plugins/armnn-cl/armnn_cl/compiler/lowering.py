"""From layers to launches: which layers GpuAcc takes, and in what groups they run."""

from collections.abc import Iterator, Sequence
from functools import partial

from armnn_core import InvalidArgumentException
from armnn_core.backend import Layer, Subgraph, fuse, is_view, rewrite

from ..runtime.device import Device
from ..runtime.loaded import LoadedPlan
from .attention import bundles as attention
from .binding import fitted
from .builder import PlanBuilder, Step
from .launch import C_TYPES, MOST_ELEMENTS, always
from .linking import link
from .products import rows, separable
from .rules import RULES
from .traits import Traits


def refusal(layer: Layer) -> str | None:
    """Why GpuAcc can run neither this layer nor the simpler ones that stand for it."""
    if any(x.dtype == object for x in layer.inputs + layer.outputs):
        return "GpuAcc has no kernels for strings"
    reason = _direct_refusal(layer)
    if reason is None:
        return None
    parts = rewrite(layer)
    return reason if parts is None else next(filter(None, map(refusal, parts)), None)


def rounding_refusal(layer: Layer, device: Device) -> str | None:
    """Why a layer would not give CpuRef's bits on a device."""
    tensors = layer.inputs + layer.outputs
    if not device.rounds_to_nearest and any(tensor.quantization for tensor in tensors):
        return "the device rounds floats towards zero, so quantized results could be a level off"
    return None


def plan_of(
    subgraph: Subgraph, device: Device, traits: Traits, *, tune: bool = False
) -> LoadedPlan:
    """The plan of accepted layers."""

    def attempt(traits: Traits) -> LoadedPlan:
        lower(subgraph, builder := PlanBuilder(device, traits, tune=tune))
        inputs = [builder.buffer(tensor).storage for tensor in subgraph.inputs]
        outputs = [builder.buffer(tensor).storage for tensor in subgraph.outputs]
        return link(builder, inputs, outputs, subgraph.layers)

    return fitted(attempt, traits)


def lower(subgraph: Subgraph, plan: PlanBuilder) -> None:
    """Add the launches of accepted layers to ``plan``."""
    origins = {part: layer for layer in subgraph.layers for part in _runnable_parts(layer)}
    parts = subgraph.with_layers(origins)
    # Depthwise groups that wait to run with the layer that reads them.
    feeds: dict[Layer, list[Layer]] = {}
    groups = fuse(parts, partial(_can_join, parts))
    bundles = [*attention.bundles(parts, groups), *rows.bundles(parts, groups, plan.traits)]
    bundle_of = {layer: bundle for bundle in bundles for layer in bundle.layers}
    for group in groups:
        if bundle := bundle_of.get(group[0]):
            if group[0] is bundle.anchor:
                plan.steps.append(Step(tuple(dict.fromkeys(origins[x] for x in bundle.layers)), []))
                bundle.lower(plan)
            continue
        if reader := separable.reader(parts, group, plan.traits):
            feeds[reader] = group
            continue
        first = group[0]
        feed = feeds.pop(first, [])
        plan.steps.append(Step(tuple(dict.fromkeys(origins[part] for part in feed + group)), []))
        if feed:
            separable.lower(plan, feed, group)
        elif is_view(first):
            plan.alias(first.output, first.inputs[0])
        elif any(tensor.info.size != 0 for tensor in group[-1].outputs):
            RULES[first.type].lower(plan, *group)


def _direct_refusal(layer: Layer) -> str | None:
    if is_view(layer):
        return None
    if layer.type not in RULES:
        return f"GpuAcc has no kernel for {layer.type}"
    for tensor in (*layer.inputs, *layer.outputs):
        if tensor.dtype not in C_TYPES:
            return f"GpuAcc has no kernels for {tensor.dtype}"
        if always(tensor.info.size > MOST_ELEMENTS):
            return f"GpuAcc takes tensors of up to {MOST_ELEMENTS:,} elements, not {tensor.info}"
    return RULES[layer.type].refusal(layer)


def _runnable_parts(layer: Layer) -> Iterator[Layer]:
    reason = _direct_refusal(layer)
    if reason is None:
        yield layer
        return
    parts = rewrite(layer)
    if parts is None:
        raise InvalidArgumentException(f"{layer}: {reason}")
    for part in parts:
        yield from _runnable_parts(part)


def _can_join(graph: Subgraph, layer: Layer, group: Sequence[Layer]) -> bool:
    if is_view(layer) or rows.leaves_chain(graph, layer, group):
        return False
    return RULES[layer.type].can_join(layer, group)

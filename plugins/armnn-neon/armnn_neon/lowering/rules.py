"""The table of layer types, and the walk over a subgraph that applies it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from armnn_core.backend import Expansion, Layer, Rule, Subgraph, fuse, is_view
from armnn_core.layers import Elementwise
from armnn_neon.compiler.plan import Plan
from armnn_neon.lowering import batches
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.repeats import Repeats
from armnn_neon.lowering.substitutes import substitute
from armnn_neon.lowering.threads import packing_on
from armnn_neon.options import Options
from armnn_neon.runtime.schedule import Schedule

# A module is imported when a model first needs it. "Elementwise" stands for that whole family.
RULES = {
    "BatchMatMul": "matmul.BATCH_MATMUL",
    "BlockFullyConnected": "blocks.PRODUCT",
    "BlockGather": "blocks.GATHER",
    "Convolution2d": "convolution.RULE",
    "DepthwiseConvolution": "depthwise.RULE",
    "FullyConnected": "streamed.FULLY_CONNECTED",
    "Gather": "streamed.GATHER",
    "Elementwise": "elementwise.RULE",
    "AppendToCache": "attention.APPEND_TO_CACHE",
    "ArgMinMax": "reduction.ARG_MIN_MAX",
    "Attention": "attention.RULE",
    "CumulativeSum": "reduction.CUMULATIVE_SUM",
    "DetectionPostProcess": "detection.POST_PROCESS",
    "ExpertFullyConnected": "experts.RULE",
    "Fft": "fft.RULE",
    "LayerNormalization": "normalization.LAYER_NORMALIZATION",
    "NonMaxSuppression": "detection.SUPPRESSION",
    "NonZero": "selection.NON_ZERO",
    "Pooling2d": "spatial.POOLING",
    "Random": "random.RULE",
    "Recurrence": "recurrent.RULE",
    "ResizeBilinear": "spatial.RESIZE",
    "RmsNormalization": "normalization.RMS_NORMALIZATION",
    "RoiAlign": "detection.ROI_ALIGN",
    "RotaryEmbedding": "rotary.RULE",
    "TopK": "selection.TOP_K",
    "TreeEnsemble": "trees.RULE",
    "Unique": "selection.UNIQUE",
    "WeightedGather": "interpolation.RULE",
    **dict.fromkeys(("Mean", "Reduce"), "reduction.RULE"),
    **dict.fromkeys(("Softmax", "LogSoftmax"), "normalization.SOFTMAX"),
    **dict.fromkeys(("GatherNd", "GatherElements"), "indexing.GATHER"),
    **dict.fromkeys(("ScatterNd", "ScatterElements"), "indexing.SCATTER"),
    **dict.fromkeys(
        ("BroadcastTo", "Merger", "Pad", "Permute", "Splitter", "StridedSlice"), "movement.RULE"
    ),
}

# These rules only add steps, which follow from descriptors, types and small constants.
_REPEATABLE = {"Attention", "Elementwise", "Mean", "RotaryEmbedding", "Softmax"}
_REPEATABLE |= {"LayerNormalization", "RmsNormalization"}
_VIEW = Rule(lambda context, layer: context.alias(layer.output, context.buffer(layer.inputs[0])))


def lower(subgraph: Subgraph, threads: int, options: Options) -> Schedule:
    """The steps that compute a subgraph of accepted layers."""
    origins = EXPANSION.origins(subgraph)
    subgraph = subgraph.with_layers(origins)
    context = Context(subgraph, Plan(threads, options.kernels), options)
    groups = fuse(subgraph, lambda layer, group: _rule(layer).fuses(layer, group))
    repeats = Repeats(context)
    with packing_on(threads):
        for stretch, images in batches.stretches(groups, threads):
            if images is not None:
                batches.lower_in_parts(context, stretch, images, _lower_group)
                continue
            for group in stretch:
                context.plan.label = tuple(group)
                _lower_group(context, group, repeats)
    schedule = context.plan.finish([(context.buffer(x), x.info.nbytes) for x in subgraph.outputs])
    positions = {x: tuple(dict.fromkeys(map(origins.get, x))) for x in set(schedule.labels)}
    return replace(schedule, labels=tuple(map(positions.get, schedule.labels)))


def _lower_group(context: Context, group: Sequence[Layer], repeats: Repeats | None = None) -> None:
    rule = _rule(group[0])
    if (elements := sum(tensor.info.size for tensor in group[-1].outputs)) != 0:
        with context.plan.only_where(elements > 0):
            if repeats and _family(group[0]) in _REPEATABLE:
                repeats.lower(group, rule.lower)
            else:
                rule.lower(context, *group)


def _substitute(layer: Layer) -> list[Layer] | None:
    return _named("recurrent.split")(layer) if layer.type in ("Lstm", "Gru") else substitute(layer)


@cache
def _named(name: str) -> Any:
    module, member = name.split(".")
    return getattr(import_module(f"armnn_neon.lowering.{module}"), member)


def _family(layer: Layer) -> str:
    return "Elementwise" if isinstance(layer.descriptor, Elementwise) else layer.type


def _rule(layer: Layer) -> Rule:
    return _VIEW if is_view(layer) else _named(RULES[_family(layer)])


def _own_refusal(layer: Layer) -> str | None:
    if any(x.dtype == object for x in layer.inputs + layer.outputs):
        return "it has no kernels for strings"
    if _family(layer) not in RULES and not is_view(layer):
        wide = layer.type in ("Lstm", "Gru") and layer.output.dtype == "float64"
        return f"it has no kernel for {layer.type} layers{' in float64' * wide}"
    return _rule(layer).refusal(layer)


EXPANSION = Expansion(_own_refusal, _substitute)

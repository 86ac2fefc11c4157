"""The rules for Mean, Reduce, ArgMinMax and CumulativeSum."""

import math
from dataclasses import replace

from armnn_core import Tensor, layers
from armnn_core.backend import Layer, sizes

from ..builder import PlanBuilder
from ..launch import Launch, Long, Specialized
from . import copies
from .folds import Fold
from .lines import Lines
from .operands import derived_layer, scratch, wide_quantization

# A second launch pays once each work item would take this many elements in turn.
_LONG_SHARE = 128
_LEAST_SHARE = 16


def refusal(layer: Layer) -> str | None:
    if (
        layer.type == "Reduce"
        and layer.descriptor.function == "product"
        and layer.output.quantization
    ):
        return "GpuAcc multiplies in an order of its own, which would change quantized results"
    return wide_quantization(layer)


def lower(plan: PlanBuilder, layer: Layer) -> None:
    x, axes = layer.inputs[0], layer.descriptor.axes
    count = math.prod(x.shape[axis] for axis in axes)
    is_mean = layer.type == "Mean"
    x, lines = _as_lines(plan, x, axes)
    fold = Fold.of("sum" if is_mean else layer.descriptor.function, x, layer.output)
    add(plan, fold, lines, count if is_mean else 1)


def add(plan: PlanBuilder, fold: Fold, lines: Lines, averaged: int) -> None:
    """Fold each line, and divide a sum by ``averaged``.

    That takes two launches if the lines are too few and long to fill the device.
    """
    team = lines.team(plan.traits)
    share = sizes.typical(lines.length) // team
    parts = min(lines.wanted_items(plan.traits) // team, share // _LEAST_SHARE)
    if plan.traits.specializes and parts > 1 and share >= _LONG_SHARE:
        partials = scratch("partials", parts * lines.number, fold.total_dtype)
        plan.add(_reduce(plan, fold._replace(output=partials), lines, 1, parts))
        fold, lines = fold._replace(input=partials), Lines(1, parts, lines.number)
    plan.add(_reduce(plan, fold, lines, averaged, 1))


def arg_min_max(plan: PlanBuilder, layer: Layer) -> None:
    finds_largest = Specialized(layer.descriptor.function == "max")
    _add_along_axis(plan, layer, "arg_min_max", finds_largest=finds_largest)


def cumulative_sum(plan: PlanBuilder, layer: Layer) -> None:
    exclusive, reverse = layer.descriptor.exclusive, layer.descriptor.reverse
    _add_along_axis(
        plan,
        layer,
        "cumulative_sum",
        exclusive=Specialized(exclusive),
        reverse=Specialized(reverse),
    )


def _add_along_axis(plan: PlanBuilder, layer: Layer, kernel: str, **values: Specialized) -> None:
    x = layer.inputs[0]
    launch = Lines.along(x.shape, layer.descriptor.axis).launch(
        plan.traits,
        kernel,
        ("lines", kernel),
        reads={"input": plan.buffer(x)},
        writes={"output": plan.buffer(layer.output)},
        values=values,
        defines={"PROMOTED": "input_value" if x.dtype.itemsize >= 4 else "float"},
    )
    plan.add(launch)


def _as_lines(plan: PlanBuilder, x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Lines]:
    """``x`` with one line for each result. Axes that lie apart are first moved together."""
    kept = [axis for axis, size in enumerate(x.shape) if axis not in axes and size != 1]
    reduced = [axis for axis in axes if x.shape[axis] != 1]
    results, length = (math.prod(x.shape[axis] for axis in some) for some in (kept, reduced))
    if length in (0, 1):
        return x, Lines(results, length, 1)
    if not any(reduced[0] < axis < reduced[-1] for axis in kept):
        outer, inner = x.shape[: reduced[0]], x.shape[reduced[-1] + 1 :]
        return x, Lines(math.prod(outer), length, math.prod(inner))
    order = sorted(range(x.info.rank), key=lambda axis: axis in axes)
    permute = derived_layer(layers.Permute(tuple(order)), x)
    copies.lower(plan, permute)
    return permute.output, Lines(results, length, 1)


def _reduce(plan: PlanBuilder, fold: Fold, lines: Lines, averaged: int, parts: int) -> Launch:
    launch = lines.launch(
        plan.traits,
        "reduce",
        ("lines", "reduce"),
        reads={"input": plan.buffer(fold.input)},
        writes={"output": plan.buffer(fold.output)},
        values={"part_length": sizes.ceil_divide(lines.length, parts), "averaged": Long(averaged)},
    )
    group = (plan.traits.group_size, 1)
    return fold.around(replace(launch, size=(*launch.size, parts), group=group))

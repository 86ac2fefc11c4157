"""The rules for layers that rescale each line by its own statistics."""

from armnn_core.backend import Layer, sizes

from ..builder import PlanBuilder
from ..launch import Specialized, Value
from ..traits import WARP
from .lines import Lines
from .operands import lanes, quantization_values

_MOST_HELD = 8  # The quads that a work item keeps in registers, and so reads only once.


def softmax(plan: PlanBuilder, layer: Layer) -> None:
    descriptor, logarithmic = layer.descriptor, Specialized(layer.type == "LogSoftmax")
    _add(plan, layer, "SOFTMAX", beta=float(descriptor.beta), logarithmic=logarithmic)


def layer_normalization(plan: PlanBuilder, layer: Layer) -> None:
    _add(plan, layer, "LAYER_NORMALIZATION", epsilon=float(layer.descriptor.epsilon))


def rms_normalization(plan: PlanBuilder, layer: Layer) -> None:
    _add(plan, layer, "RMS_NORMALIZATION", epsilon=float(layer.descriptor.epsilon))


def l2_normalization(plan: PlanBuilder, layer: Layer) -> None:
    _add(plan, layer, "L2_NORMALIZATION", epsilon=float(layer.descriptor.epsilon))


def _add(plan: PlanBuilder, layer: Layer, variant: str, **values: Value) -> None:
    inputs = dict(zip(("input", "gamma", "beta"), layer.inputs))
    shape = layer.output.shape
    lines = Lines.along(shape, getattr(layer.descriptor, "axis", len(shape) - 1))
    are_floats = all(x.dtype.kind == "f" for x in (*layer.inputs, layer.output))
    if "gamma" in inputs and are_floats and lanes(plan.traits, lines.length) == 4:
        lines, variant = lines._replace(length=lines.length // 4), "IN_QUADS"
    defines, team = {variant: 1}, lines.team(plan.traits)
    share = sizes.ceil_divide(lines.length, team)
    is_known = plan.traits.specializes and not sizes.is_open(share)
    if variant == "IN_QUADS" and is_known and share <= _MOST_HELD:
        defines["SHARE"] = share
    if plan.traits.tensor_cores and lines.inner == 1 and team <= WARP:
        defines["IN_WARPS"] = 1
    launch = lines.launch(
        plan.traits,
        "normalize_lines",
        ("primitives", "elements", "lines", "normalize"),
        reads={name: plan.buffer(x) for name, x in inputs.items()},
        writes={"output": plan.buffer(layer.output)},
        values={**values, **quantization_values(**inputs, output=layer.output)},
        defines=defines,
    )
    plan.add(launch)

"""The Random layer."""

from armnn_core.backend import Layer, Rule, walks
from armnn_neon.kernels.random import draw
from armnn_neon.lowering.axes import divide_axes
from armnn_neon.lowering.context import Context


def _lower(context: Context, layer: Layer) -> None:
    count, normal = layer.output.info.size, layer.descriptor.distribution == "normal"
    cycles = count * (8 if normal else 3)
    tasks = divide_axes(context.plan, [walks.Axis(count, (1,))], cycles, 64)
    context.plan.add(
        draw,
        tasks.total,
        cycles,
        grid=tasks.grid,
        key=context.buffer(layer.inputs[0]),
        target=context.buffer(layer.output),
        normal=normal,
    )


RULE = Rule(_lower)

"""RotaryEmbedding."""

from armnn_core.backend import Layer
from armnn_neon.kernels.rotary import rotate
from armnn_neon.lowering.axes import broadcast_strides, divide, merged_axes, row_major
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import real_source, real_target
from armnn_neon.lowering.scripts import streams
from armnn_neon.simd import instruction_set


def _lower(context: Context, layer: Layer) -> None:
    (x, cos, _), interleaved = layer.inputs, layer.descriptor.interleaved
    lanes, width = instruction_set().lanes, int(cos.shape[-1])  # The layer has fixed it.
    rows = merged_axes(x.shape[:-1], row_major(x.shape), broadcast_strides(cos.shape))
    cycles, rest = 2 * x.info.size // lanes, x.shape[-1] - width
    tasks = divide(context.plan, rows, 1, cycles, 1)
    sources = {x: real_source(context, y) for x, y in zip(("source", "cos", "sin"), layer.inputs)}
    context.plan.add(
        rotate,
        tasks.total,
        cycles,
        grid=tasks.grid,
        **streams(real_target(context, layer.output), **sources),
        width=width,
        rest=rest,
        interleaved=bool(interleaved),
    )


RULE = Rule(_lower, single_precision_refusal)

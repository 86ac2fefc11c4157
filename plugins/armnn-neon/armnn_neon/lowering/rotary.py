"""RotaryEmbedding."""

from armnn_core.backend import Layer, Rule, walks
from armnn_neon.kernels.rotary import rotate
from armnn_neon.lowering.axes import divide
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import real_source, real_target
from armnn_neon.lowering.scripts import streams
from armnn_neon.simd import instruction_set


def _lower(context: Context, layer: Layer) -> None:
    (x, cos, _), interleaved = layer.inputs, layer.descriptor.interleaved
    lanes, width = instruction_set().lanes, int(cos.shape[-1])  # The layer has fixed it.
    rows = walks.merged(x.shape[:-1], walks.row_major(x.shape), walks.broadcast(cos.shape))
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

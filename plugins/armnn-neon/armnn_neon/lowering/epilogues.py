"""Which of the elementwise layers after a product it computes itself."""

from collections.abc import Callable, Sequence

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Program, clamp_bounds, product_scales
from armnn_neon.kernels.epilogue import Epilogue, Tap
from armnn_neon.lowering import elementwise
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.operands import zero_point
from armnn_neon.lowering.programs import encode

# A program is unrolled for each register of a tile, so only short ones are worth it.
_CHEAP = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "select", "negate"}
_MOST_OPERATIONS = 12


def product_rule(
    add_steps: Callable[[Context, Layer, Epilogue], None], refusal: Callable[[Layer], str | None]
) -> Rule:
    """The rule for a product whose steps end in an epilogue."""

    def lower(context: Context, layer: Layer, *fused: Layer) -> None:
        epilogue, rest = _split(context, layer, fused)
        add_steps(context, layer, epilogue)
        if rest:
            elementwise.lower(context, *rest)

    return Rule(lower, refusal, lambda layer, group: elementwise.RULE.fuses(group[0], group))


def repeat_columns(epilogue: Epilogue, count: int) -> Epilogue:
    """The epilogue of a quantized layer, for rows that each hold `count` pixels."""
    scales = epilogue.scales
    return epilogue if scales is None else epilogue._replace(scales=np.tile(scales, count))


def _split(context: Context, layer: Layer, fused: Sequence[Layer]) -> tuple[Epilogue, list[Layer]]:
    """An epilogue, and the layers that are left for a step of their own."""
    result = layer.output
    user = context.subgraph.sole_user(result)
    bounds = clamp_bounds(user) if user and user in fused else None
    clamp = [user] if user and bounds else []
    if result.quantization:
        output = clamp[0].output if clamp else result
        return _requantization(context, layer, output, bounds), [x for x in fused if x not in clamp]
    for taken in fused, clamp:
        if taken and (epilogue := _program(context, result, Program.of(taken))):
            return epilogue, [x for x in fused if x not in taken]
    return Epilogue(context.buffer(result)), list(fused)


def _requantization(
    context: Context, layer: Layer, output: Tensor, bounds: tuple[float, float] | None
) -> Epilogue:
    scales, limits = product_scales(layer), np.iinfo(output.dtype)
    epilogue = Epilogue(
        context.buffer(output),
        scales,
        np.int32(zero_point(output)),
        scaled_sums_fit_int32=output.dtype.itemsize == 1 and bool(scales.max() < 1),
    )
    if bounds is None or bounds == (limits.min, limits.max):
        return epilogue
    return epilogue._replace(low=np.int32(bounds[0]), high=np.int32(bounds[1]))


def _program(context: Context, sums: Tensor, program: Program) -> Epilogue | None:
    operations = [term.primitive for term in program.terms if term.operands]
    if len(operations) > _MOST_OPERATIONS or not _CHEAP.issuperset(operations):
        return None
    if sums not in program.inputs or {x.dtype for x in (*program.inputs, program.output)} != {
        np.dtype(np.float32)
    }:
        return None
    taps = []
    for x in program.inputs:
        per_column = x.info.size != sums.info.size
        if per_column and not x.shape[-1:] == sums.shape[-1:] == (x.info.size,):
            return None
        taps.append(Tap() if x is sums else Tap(context.buffer(x), per_column))
    return Epilogue(context.buffer(program.output), code=encode(program), taps=taps)

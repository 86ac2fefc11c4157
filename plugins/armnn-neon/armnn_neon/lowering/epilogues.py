"""Which of the elementwise layers after a product it computes itself."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import (
    Array,
    Layer,
    Program,
    Rule,
    Term,
    clamp_bounds,
    product_scales,
    sizes,
)
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.arguments import Tiered
from armnn_neon.kernels.buffers import NOTHING, Buffer
from armnn_neon.kernels.epilogue import Clamping, Epilogue, Requantizing, Tap
from armnn_neon.kernels.programs import Code
from armnn_neon.lowering import elementwise, float16
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.operands import zero_point
from armnn_neon.lowering.programs import FLOAT, encode, encode_term
from armnn_neon.runtime.formulas.products import repeated_value


class _Budget(NamedTuple):
    """What a program may hold, and how many operations."""

    primitives: set[str]
    operations: int


_CHEAP = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "select", "negate"}
_CHEAP_ON_INTEGERS = {"add", "subtract", "multiply"}
# A program is unrolled for each register of a tile, so only short ones are worth it.
_UNROLLED = _Budget(_CHEAP, 12)
# A matrix unit leaves the vector registers idle, so a GELU there saves a pass over memory.
_BESIDE_UNIT = _Budget(_CHEAP | {"erf", "exp", "tanh"}, 24)
_CLAMP = [
    ("input", ()),
    ("literal", ()),
    ("at_least", (0, 1)),
    ("literal", ()),
    ("at_most", (2, 3)),
]
_UNBOUNDED = -np.inf, np.inf


def product_rule(
    add_steps: Callable[[Context, Layer, Epilogue], None],
    refusal: Callable[[Layer], str | None],
    is_on_unit: Callable[[Layer], bool] = lambda _: False,
) -> Rule:
    """The rule for a product whose steps end in an epilogue."""

    def lower(context: Context, layer: Layer, *fused: Layer) -> None:
        epilogue, program, rest = _split(
            context, layer, fused, _BESIDE_UNIT if is_on_unit(layer) else _UNROLLED
        )
        with context.plan.specialised_together():
            add_steps(context, layer, epilogue)
            if program and epilogue.code and not _bounds(epilogue):
                elementwise.finish_sums(context, program, encode(program), layer.output)
        if rest:
            elementwise.lower(context, *rest)

    return Rule(lower, refusal, lambda layer, group: elementwise.RULE.fuses(group[0], group))


def tiered_epilogue(epilogue: Epilogue, width: int | None = None) -> Tiered:
    """The argument for tiles that have `width` columns and some padding, or else no padding."""
    target, scales = epilogue.target, epilogue.scales
    if (sums := np.dtype(epilogue.sum_dtype or target.dtype)).kind == "f":
        low, high = map(sums.type, _bounds(epilogue) or _UNBOUNDED)
        return Tiered(Clamping(target.view(sums), low, high, width), epilogue)
    limits = np.iinfo(np.int32 if scales is None else target.dtype)
    if isinstance(scales, np.ndarray):
        epilogue = epilogue._replace(scales=(scales := Buffer.of(scales)))
    shift = 128 if target.dtype == np.uint8 else 0
    levels = (
        epilogue.zero_point or 0,
        limits.min if epilogue.low is None else epilogue.low,
        limits.max if epilogue.high is None else epilogue.high,
    )
    zero, low, high = (np.int32(level - shift) for level in levels)
    ends = target.view(np.int8), target.dtype.itemsize, scales or NOTHING.view(FLOAT)
    general = Requantizing(*ends, zero, low, high, np.int8(-shift), width)
    return Tiered(general, epilogue)


def _bounds(epilogue: Epilogue) -> tuple[float, float] | None:
    """Those of a program that only clamps float sums, as a general kernel can itself."""
    if epilogue.code is None or epilogue.sum_dtype == "int32":
        return None
    steps = [(x.primitive, x.operands) for x in epilogue.code.instructions]
    if len(steps) not in (3, 5) or steps != _CLAMP[: len(steps)]:
        return None
    low, high, *_ = *epilogue.code.constants, _UNBOUNDED[1]
    return low, high


def repeat_columns(epilogue: Epilogue, count: int) -> Epilogue:
    """The epilogue of a quantized layer, for rows that each hold `count` pixels."""
    scales = epilogue.scales
    return epilogue if scales is None else epilogue._replace(scales=np.tile(scales, count))


def per_column(plan: Plan, values: Array, columns: int) -> Array | Buffer:
    """`values` for each of `columns`. If those are open, there is only one value."""
    if sizes.is_open(columns):
        return plan.table(repeated_value, values.dtype, values.flat[0], values.dtype, columns)
    return np.broadcast_to(values, columns)


def _split(
    context: Context, layer: Layer, fused: Sequence[Layer], budget: _Budget
) -> tuple[Epilogue, Program | None, list[Layer]]:
    """An epilogue, its program, and the layers that are left for a step of their own."""
    result = layer.output
    user = context.subgraph.sole_user(result)
    bounds = clamp_bounds(user) if user and user in fused else None
    clamp = [user] if user and bounds else []
    if result.quantization:
        output = clamp[0].output if clamp else result
        return (
            _requantization(context, layer, output, bounds),
            None,
            [x for x in fused if x not in clamp],
        )
    for taken in fused, clamp:
        if taken and (epilogue := _program(context, layer, program := Program.of(taken), budget)):
            return epilogue, program, [x for x in fused if x not in taken]
    return Epilogue(context.buffer(result)), None, list(fused)


def _requantization(
    context: Context, layer: Layer, output: Tensor, bounds: tuple[float, float] | None
) -> Epilogue:
    scales, limits = product_scales(layer), np.iinfo(output.dtype)
    columns = output.shape[-1]
    epilogue = Epilogue(
        context.buffer(output),
        per_column(context.plan, scales, columns),
        np.int32(zero_point(output)),
        scaled_sums_fit_int32=output.dtype.itemsize == 1 and bool(scales.max() < 1),
    )
    if bounds is None or bounds == (limits.min, limits.max):
        return epilogue
    return epilogue._replace(low=np.int32(bounds[0]), high=np.int32(bounds[1]))


def _program(context: Context, layer: Layer, program: Program, budget: _Budget) -> Epilogue | None:
    sums = layer.output
    if sums not in program.inputs or not (code := _cheap_code(layer, program, budget)):
        return None
    taps = []
    for x in program.inputs:
        whole, single = x.info.size == sums.info.size, x.info.size == 1
        is_row = x.shape[-1:] == sums.shape[-1:] == (x.info.size,)
        if not (whole or single or is_row):
            return None
        kind = {} if whole else {"per_column": True} if is_row else {"single": True}
        taps.append(Tap() if x is sums else Tap(context.buffer(x), **kind))
    return Epilogue(context.buffer(program.output), code=code, taps=taps, sum_dtype=sums.dtype.name)


def _cheap_code(layer: Layer, program: Program, budget: _Budget) -> Code | None:
    if layer.output.dtype == np.float16:
        code = encode_term(result) if (result := float16.narrowed(program.terms[-1])) else None
        is_short = code and sum(bool(x.operands) for x in code.instructions) <= budget.operations
        return code if is_short else None
    operations = [term for term in program.terms if term.operands]
    if len(operations) > budget.operations or not all(_is_cheap(x, budget) for x in operations):
        return None
    # Dynamic quantization corrects and scales the int32 sums of matrix layers.
    is_matrix_layer = layer.type in ("BatchMatMul", "FullyConnected")
    dtypes = ("float32", "int32") if is_matrix_layer else ("float32",)
    fits = all(x.dtype in dtypes for x in (*program.inputs, program.output))
    return encode(program) if fits else None


def _is_cheap(term: Term, budget: _Budget) -> bool:
    if term.primitive == "cast":
        return term.dtype == np.float32
    return term.primitive in (_CHEAP_ON_INTEGERS if term.dtype.kind in "iu" else budget.primitives)

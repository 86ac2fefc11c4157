"""Elementwise layers, alone or in chains, as one step."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import Tensor, TensorInfo
from armnn_core.backend import Layer, Program, Rule, Term, sizes, walks
from armnn_neon.compiler.plan import cycles_of
from armnn_neon.kernels.arguments import Listed, Tiered
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.elementwise import Compiled, Scripted, map_elements
from armnn_neon.kernels.interpreter import TARGET
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.lowering.axes import divide_axes, register_bytes
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import FLOAT, encode, encode_term, given, to_real
from armnn_neon.lowering.scripts import Access, script
from armnn_neon.lowering.vectors import looping_vectors
from armnn_neon.simd import instruction_set

# The cycles of a primitive on one register, where that is not about a half.
_CYCLES = {
    **dict.fromkeys(("divide", "sqrt", "lookup"), 4),
    **dict.fromkeys(("exp", "log", "tanh", "erf", "sin", "cos"), 10),
    **dict.fromkeys(("atan2", "power", "remainder"), 200),
    "literal": 0,
}
_SHORT_ROW, _LENGTHENED_ROW = 64, 1024
_JOINED_ROW = 256  # The interpreter would spend more time between shorter rows than in them.


def lower(context: Context, *layers: Layer) -> None:
    """Add the step for a group of elementwise layers."""
    if _is_per_axis(layers[0]):
        _convert_per_axis(context, layers[0])
    else:
        program = Program.of(layers)
        _add_map(context, encode(program), program.inputs, program.output)


def refusal(layer: Layer) -> str | None:
    """Why an elementwise layer has no kernel."""
    if layer.inputs[0].dtype == np.float64 and layer.output.dtype == np.float16:
        return "it cannot round float64 to float16 in one step"
    quantization = layer.output.quantization
    if quantization and _is_per_axis(layer) and min(quantization.scales) <= 2**-128:
        return "one of its scales has no float32 reciprocal"
    return None


def cycles_per_element(code: Code) -> float:
    """About what a program costs, with its loads and its store."""
    cycles = 1 + sum(_CYCLES.get(step.primitive, 0.5) for step in code.instructions)
    return cycles / instruction_set().lanes


def _is_per_axis(layer: Layer) -> bool:
    ends = layer.inputs[0], layer.output
    return any(x.quantization and x.quantization.axis is not None for x in ends)


def _convert_per_axis(context: Context, layer: Layer) -> None:
    """Quantize or Dequantize, with the scales and the zero points as two more inputs."""
    x, output = layer.inputs[0], layer.output
    quantization = output.quantization or x.quantization
    assert quantization and quantization.axis is not None
    scales, scale = np.array(quantization.scales, FLOAT), given(FLOAT, 1)
    if output.quantization:
        with np.errstate(over="ignore"):
            scales = np.reciprocal(scales)
        zero = given(FLOAT if output.dtype.itemsize < 4 else np.float64, 2)
        steps = Term("rint", (to_real(x.info).cast(FLOAT) * scale,), FLOAT).cast(zero.dtype)
        result = Term("select", (steps <= steps, steps + zero, zero), zero.dtype)  # NaN is 0.
    else:
        zero = given(np.int32 if x.dtype.itemsize < 4 else np.int64, 2)
        result = (given(x.dtype).cast(zero.dtype) - zero).cast(FLOAT) * scale
    shape = (len(scales),) + (1,) * (x.info.rank - quantization.axis - 1)
    parameters = [
        Tensor(x.name, TensorInfo(shape, values.dtype), values.reshape(shape))
        for values in (scales, np.array(quantization.zero_points, zero.dtype))
    ]
    _add_map(context, encode_term(result.cast(output.dtype)), [x, *parameters], output)


def finish_sums(context: Context, program: Program, code: Code, sums: Tensor) -> None:
    """Add the step that a product's general kernel leaves its program to.

    That kernel stores its sums in the program's output. The specialised one needs no such step.
    """
    with context.plan.general_only():
        _add_map(context, code, program.inputs, program.output, in_place=sums)


def _add_map(
    context: Context,
    code: Code,
    inputs: Sequence[Tensor],
    output: Tensor,
    in_place: Tensor | None = None,
) -> None:
    strides = [walks.broadcast(x.shape, output.shape) for x in (output, *inputs)]
    axes = walks.merged(output.shape, *strides)
    buffers = [context.buffer(output if x is in_place else x) for x in (output, *inputs)]
    narrowest = min(step.dtype.itemsize for step in code.instructions)
    each = cycles_per_element(code)
    for piece, (target, *sources) in _with_long_rows(axes, buffers, inputs):
        columns, steps = piece[-1]
        joins_rows = len(piece) > 1 and not sizes.is_open(columns) and columns < _JOINED_ROW
        cycles = cycles_of(math.prod(axis.size for axis in piece), each)
        tasks = divide_axes(context.plan, piece, cycles, _JOINED_ROW if joins_rows else 64)
        program: object = _scripted(code, piece, [target, *sources], joins_rows=joins_rows)
        if in_place is None:
            vectors = looping_vectors(columns, register_bytes() // min(narrowest, 2))
            varying = [step != 0 for step in steps[1:]]
            program = Tiered(program, Compiled(sources, Stream(target, code), vectors, varying))
        context.plan.add(map_elements, tasks.total, cycles, grid=tasks.grid, program=program)


def _scripted(
    code: Code, axes: Sequence[walks.Axis], buffers: Sequence[Buffer], *, joins_rows: bool
) -> Scripted:
    columns, steps = axes[-1]
    accesses: list[Access] = ["scalar" if step == 0 else "whole" for step in steps[1:]]
    spreads = []
    for index, (stride, step) in enumerate(
        zip(axes[-2].strides[1:], steps[1:]) if joins_rows else ()
    ):
        if stride != columns * step:
            accesses[index] = "spread"
            spreads.append((columns, stride, step))
    tensors = Listed(y for x, step in zip(buffers, steps) for y in (x, x.dtype.itemsize, step))
    places = Scratch(np.int64, TARGET + len(buffers))
    return Scripted(tensors, script(code, accesses, spreads), np.bool_(joins_rows), places)


def _with_long_rows(
    axes: list[walks.Axis], buffers: list[Buffer], inputs: Sequence[Tensor]
) -> list[tuple[list[walks.Axis], list[Buffer]]]:
    """Join short rows, where all that keeps them apart is constants that can be repeated.

    An open number of rows may leave some over, which are a second piece of work.
    """
    if len(axes) != 2 or sizes.is_open(axes[1].size) or axes[1].size >= _SHORT_ROW:
        return [(axes, buffers)]
    (height, steps), (width, strides) = axes
    repeated = [i for i, step in enumerate(steps) if step != width * strides[i]]
    if not all(inputs[i - 1].is_constant and steps[i] == 0 for i in repeated):
        return [(axes, buffers)]
    most, factor = _LENGTHENED_ROW // width, sizes.known_factor(height)
    count = max(n for n in range(1, most + 1) if factor % n == 0)
    if sizes.is_open(height) and count * width < _SHORT_ROW:
        if width % instruction_set().lanes == 0:
            return [(axes, buffers)]
        count = most
    buffers = [
        Buffer.of(np.tile(np.ravel(np.asarray(inputs[i - 1].data)), count)) if i in repeated else x
        for i, x in enumerate(buffers)
    ]
    whole, left = divmod(height, count)
    joined = [
        walks.Axis(whole, tuple(count * step for step in steps)),
        walks.Axis(width * count, strides),
    ]
    rest = [x + whole * count * step for x, step in zip(buffers, steps)]
    return [(joined, buffers)] + [([walks.Axis(left * width, strides)], rest)] * (left != 0)


def _fuses(layer: Layer, group: Sequence[Layer]) -> bool:
    return not _is_per_axis(layer) and not _is_per_axis(group[0])


RULE = Rule(lower, refusal, _fuses)

"""Elementwise layers, alone or in chains, as one step."""

from collections.abc import Sequence

import numpy as np

from armnn_core import Tensor, TensorInfo
from armnn_core.backend import Layer, Program, Term
from armnn_neon.kernels.elementwise import map_elements
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.lowering.axes import Axis, divide_axes, merged_axes, register_bytes, row_major
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.programs import FLOAT, encode, encode_term, given, to_real
from armnn_neon.native.memory import Buffer
from armnn_neon.simd import instruction_set, lanes_within

# The cycles of a primitive on one register, where that is not about a half.
_CYCLES = {
    **dict.fromkeys(("divide", "sqrt", "lookup"), 4),
    **dict.fromkeys(("exp", "log", "tanh", "erf", "sin", "cos"), 10),
    **dict.fromkeys(("atan2", "power", "remainder"), 200),
    "literal": 0,
}
_SHORT_ROW, _LENGTHENED_ROW = 64, 1024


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


def _add_map(context: Context, code: Code, inputs: Sequence[Tensor], output: Tensor) -> None:
    strides = [_broadcast_strides(x, output.info.rank) for x in (output, *inputs)]
    axes = merged_axes(output.shape, *strides)
    sources = [context.buffer(x) for x in inputs]
    _lengthen_rows(axes, sources, inputs)
    narrowest = min(step.dtype.itemsize for step in code.instructions)
    lanes = lanes_within(axes[-1].size, register_bytes() // min(narrowest, 2))
    cycles = output.info.size * cycles_per_element(code)
    tasks = divide_axes(context.plan, axes, cycles, 64)
    context.plan.add(
        map_elements,
        tasks.total,
        cycles,
        grid=tasks.grid,
        strides=tasks.strides,
        sources=sources,
        target=Stream(context.buffer(output), code),
        lanes=lanes,
        varying=[stride != 0 for stride in axes[-1].strides[1:]],
    )


def _broadcast_strides(x: Tensor, rank: int) -> list[int]:
    strides = [stride * (size != 1) for size, stride in zip(x.shape, row_major(x.shape))]
    return [0] * (rank - len(strides)) + strides


def _lengthen_rows(axes: list[Axis], sources: list[Buffer], inputs: Sequence[Tensor]) -> None:
    """Join short rows, where all that keeps them apart is constants that can be repeated."""
    if len(axes) != 2 or axes[1].size >= _SHORT_ROW:
        return
    (height, steps), (width, strides) = axes
    repeated = [i for i in range(len(inputs)) if steps[i + 1] != width * strides[i + 1]]
    constants = [x for i in repeated if (x := inputs[i].data) is not None and not steps[i + 1]]
    if len(constants) == len(repeated):
        count = max(n for n in range(1, _LENGTHENED_ROW // width + 1) if height % n == 0)
        for position, data in zip(repeated, constants):
            sources[position] = Buffer.of(np.tile(data.ravel(), count))
        axes[0] = Axis(height // count, tuple(count * step for step in steps))
        axes[1] = Axis(width * count, strides)


def _fuses(layer: Layer, group: Sequence[Layer]) -> bool:
    return not _is_per_axis(layer) and not _is_per_axis(group[0])


RULE = Rule(lower, refusal, _fuses)

"""The rule for elementwise layers: a whole chain is one launch."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.backend import Layer, Program

from ..builder import PlanBuilder
from ..formulas import APPROXIMATE, translate
from ..launch import Divisor, Launch
from .operands import (
    constant,
    derived_layer,
    lanes,
    reciprocal,
    reciprocal_refusal,
    wide_quantization,
)

_MOST_OPERANDS = 16
# Far outside any 32-bit range, and far inside that of int64.
_FARTHEST_STEP = 2**40


class _Axis(NamedTuple):
    """Neighbouring axes of the output along which the same operands move."""

    size: int
    moves: tuple[bool, ...]


def refusal(layer: Layer) -> str | None:
    if layer.inputs[-1].quantization and not is_per_axis(layer):
        for term in Program.of([layer]).terms:
            if term.primitive in APPROXIMATE:
                return f"OpenCL's {term.primitive} is not exact enough for quantized tensors"
    return reciprocal_refusal(layer) if is_per_axis(layer) else wide_quantization(layer)


def is_per_axis(layer: Layer) -> bool:
    """Whether this is a Quantize or Dequantize with several scales, which runs alone."""
    tensors = layer.inputs[0], layer.output
    return any(x.quantization and x.quantization.axis is not None for x in tensors)


def can_join(layer: Layer, chain: Sequence[Layer]) -> bool:
    links = (layer, *chain)
    operands = {x for link in links for x in link.inputs if not x.is_constant or x.info.size > 1}
    operands -= {link.output for link in links}
    return len(operands) <= _MOST_OPERANDS and not any(map(is_per_axis, links))


def lower(plan: PlanBuilder, *chain: Layer) -> None:
    program = Program.of(_per_axis_chain(plan, chain[0]) if is_per_axis(chain[0]) else chain)
    formula = translate(plan, program)
    axes = _merged_axes(program)
    count, width = program.output.info.size, lanes(plan.traits, axes[-1].size)
    loads, elements = _operand_loads(axes)
    sizes = {f"size{number}": Divisor(axis.size) for number, axis in enumerate(axes) if number}
    operands = {f"operand{number}": plan.buffer(x) for number, x in enumerate(program.inputs)}
    plan.add(
        Launch(
            kernel="elementwise",
            files=("elements", "elementwise"),
            size=(count // width,),
            reads={**operands, **formula.reads},
            writes={"output": plan.buffer(program.output)},
            values={"count": count, **sizes, **formula.values},
            defines={
                "LANES": width,
                "LOAD_OPERANDS": " ".join(loads),
                "OPERANDS": "".join(f", {element}" for element in elements),
            },
            code=formula.code,
        )
    )


def _merged_axes(program: Program) -> list[_Axis]:
    shape = program.output.shape
    shapes = [(1,) * (len(shape) - x.info.rank) + x.shape for x in program.inputs]
    axes = [
        _Axis(size, tuple(own[axis] != 1 for own in shapes))
        for axis, size in enumerate(shape)
        if size != 1
    ]
    merged = [
        _Axis(math.prod(axis.size for axis in alike), moves)
        for moves, alike in groupby(axes, lambda axis: axis.moves)
    ]
    return merged or [_Axis(1, (True,) * len(shapes))]


def _operand_loads(axes: Sequence[_Axis]) -> tuple[list[str], list[str]]:
    """The statements that load all operands, and how one lane then names each."""
    loads = ["int at0 = index;"]
    loads += [f"const int at{i} = peel(&at0, size{i});" for i in range(len(axes) - 1, 0, -1)]
    elements = []
    for number, moves in enumerate(zip(*(axis.moves for axis in axes))):
        name, position = f"operand{number}", _position(moves)
        if moves[-1]:
            loads.append(f"{name}_value x{number}[LANES];")
            loads.append(f"LOAD_LANES(x{number}, {name}, {position});")
        else:
            loads.append(f"const {name}_value x{number} = LOAD({name}, {position});")
        elements.append(f"x{number}[lane]" if moves[-1] else f"x{number}")
    return loads, elements


def _position(moves: Sequence[bool]) -> str:
    """The index into an operand that has only some of the output's axes."""
    if all(moves):
        return "index"
    position = "at0" if moves[0] else "0"
    for axis in range(1, len(moves)):
        if moves[axis]:
            position = f"({position}) * size{axis}.value + at{axis}"
    return position


def _per_axis_chain(plan: PlanBuilder, layer: Layer) -> list[Layer]:
    """The layer as arithmetic on plain numbers, with its scales and zero points as operands."""
    x, output = layer.inputs[0], layer.output
    quantization = output.quantization or x.quantization
    assert quantization
    assert quantization.axis is not None
    shape = (-1,) + (1,) * (x.info.rank - quantization.axis - 1)
    scales = np.array(quantization.scales, np.float32).reshape(shape)
    zero_points = constant(np.array(quantization.zero_points, np.int64).reshape(shape))
    chain: list[Layer] = []

    def then(descriptor: object, *operands: Tensor, dtype: np.dtype | type | None = None) -> None:
        source = chain[-1].output if chain else x
        chain.append(derived_layer(descriptor, source, *operands, dtype=dtype))

    if output.quantization:
        limits = np.iinfo(output.dtype)
        then(layers.Dequantize() if x.quantization else layers.Cast(), dtype=np.float32)
        then(layers.Multiplication(), constant(reciprocal(scales)))
        then(layers.Round())
        then(layers.Cast(), dtype=np.int64)
        then(layers.Activation("clamp", -_FARTHEST_STEP, _FARTHEST_STEP))
        then(layers.Addition(), zero_points)
        then(layers.Activation("clamp", limits.min, limits.max))
    else:
        x = Tensor(x.name, TensorInfo(x.shape, x.dtype))
        plan.alias(x, layer.inputs[0])
        then(layers.Cast(), dtype=np.int64)
        then(layers.Subtraction(), zero_points)
        then(layers.Cast(), dtype=np.float32)
        then(layers.Multiplication(), constant(scales))
    then(layers.Cast(), dtype=output.dtype)
    plan.alias(chain[-1].output, output)
    return chain

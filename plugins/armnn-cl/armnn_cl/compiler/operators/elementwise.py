"""The rule for elementwise layers: a whole chain is one launch."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.backend import Layer, Program, Subgraph, is_view, sizes, strided_copies, walks

from ..builder import Bundle, Group, PlanBuilder
from ..formulas import APPROXIMATE, translate
from ..launch import Divisor, Launch, Value
from ..traits import Traits
from . import copies
from .operands import (
    constant,
    derived_layer,
    lanes,
    reciprocal,
    reciprocal_refusal,
    wide_quantization,
)

_MOST_OPERANDS = 16
_SMALL = 2**16  # Elements that take less time than a launch, in whatever order they are read.
# Far outside any 32-bit range, and far inside that of int64.
_FARTHEST_STEP = 2**40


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


def bundles(graph: Subgraph, groups: Sequence[Group], traits: Traits) -> Iterator[Bundle]:
    """A chain can store its result permuted, unless the Permute is worth a kernel with tiles."""
    for group in groups if traits.specializes else ():
        if not isinstance(group[0].descriptor, layers.Elementwise) or is_per_axis(group[0]):
            continue
        permute = graph.sole_user(result := group[-1].output)
        while permute and is_view(permute):
            permute = graph.sole_user(permute.output)
        if not permute or permute.type != "Permute" or not (moves := strided_copies(permute)):
            continue
        if sizes.typical(result.info.size) > _SMALL and copies.suits_tiles(moves[0], traits):
            continue
        # The views between may only add or drop axes of 1.
        own, viewed = (
            {axis: size for axis, size in enumerate(x.shape) if size != 1}
            for x in (result, permute.inputs[0])
        )
        if list(own.values()) == list(viewed.values()):
            axes = dict(zip(viewed, own))
            order = [axes[axis] for axis in permute.descriptor.order if axis in axes]
            add = partial(_add, program=Program.of(group), output=permute.output, order=order)
            yield Bundle((*group, permute), group[0], add)


def lower(plan: PlanBuilder, *chain: Layer) -> None:
    program = Program.of(_per_axis_chain(plan, chain[0]) if is_per_axis(chain[0]) else chain)
    _add(plan, program, program.output, range(program.output.info.rank))


def _add(plan: PlanBuilder, program: Program, output: Tensor, order: Sequence[int]) -> None:
    """``output`` has the axes of the program's result in this ``order``."""
    shape, formula = program.output.shape, translate(plan, program)
    strides = [walks.broadcast(x.shape, shape) for x in program.inputs]
    axes = walks.merged(
        [shape[axis] for axis in order],
        walks.row_major([shape[axis] for axis in order]),
        *([own[axis] for axis in order] for own in strides),
    )
    is_adjacent = all(stride in (0, 1) for stride in axes[-1].strides)
    count, width = output.info.size, lanes(plan.traits, axes[-1].size) if is_adjacent else 1
    loads, elements, values = _operand_loads(axes)
    operands = {f"operand{number}": plan.buffer(x) for number, x in enumerate(program.inputs)}
    plan.add(
        Launch(
            kernel="elementwise",
            files=("elements", "elementwise"),
            size=(count // width,),
            reads={**operands, **formula.reads},
            writes={"output": plan.buffer(output)},
            values={"count": count, **values, **formula.values},
            defines={
                "LANES": width,
                "LOAD_OPERANDS": " ".join(loads),
                "OPERANDS": "".join(f", {element}" for element in elements),
            },
            code=formula.code,
        )
    )


def _operand_loads(axes: Sequence[walks.Axis]) -> tuple[list[str], list[str], dict[str, Value]]:
    """The statements that load all operands, how one lane then names each, and their arguments.

    The first stride of an axis is the output's.
    """
    loads = ["int at0 = index;"]
    loads += [f"const int at{i} = peel(&at0, size{i});" for i in range(len(axes) - 1, 0, -1)]
    values: dict[str, Value] = {f"size{i}": Divisor(x.size) for i, x in enumerate(axes) if i}
    elements = []
    of_output, *of_operands = zip(*(axis.strides for axis in axes))
    for number, strides in enumerate(of_operands):
        name, position = f"operand{number}", "index"
        if strides != of_output:
            moving = [i for i, stride in enumerate(strides) if stride != 0]
            values |= {f"{name}_stride{i}": strides[i] for i in moving}
            position = " + ".join(f"at{i} * {name}_stride{i}" for i in moving) or "0"
        if strides[-1] != 0:
            loads.append(f"{name}_value x{number}[LANES];")
            loads.append(f"LOAD_LANES(x{number}, {name}, {position});")
        else:
            loads.append(f"const {name}_value x{number} = LOAD({name}, {position});")
        elements.append(f"x{number}[lane]" if strides[-1] != 0 else f"x{number}")
    return loads, elements, values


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

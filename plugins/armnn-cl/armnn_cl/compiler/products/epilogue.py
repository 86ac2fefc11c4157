"""What follows a product's sums in the same launch: requantization and an elementwise chain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Program, clamp_bounds, product_scales

from ..builder import PlanBuilder
from ..formulas import translate
from ..launch import Buffer, Value
from .packing import by_group
from .problem import Epilogue

_MOST_OPERANDS = 8

# How the chain loads four elements of an operand, by the axes along which the operand moves.
_SCALAR = "(JOIN({name}_value, 4))LOAD({name}, 0)"
_PER_CHANNEL = "LOAD_QUAD({name}, channel, count)"
_WHOLE = "LOAD_QUAD({name}, index, count)"


def can_fuse(layer: Layer, chain: Sequence[Layer]) -> bool:
    """Whether epilogue.cl can reach every operand of the chain."""
    made = {layer.output, *(link.output for link in chain)}
    operands = {x for link in chain for x in link.inputs} - made
    return sum(not x.is_constant or x.info.size > 1 for x in operands) <= _MOST_OPERANDS and all(
        _loader(x, layer.output) for x in operands
    )


def make_epilogue(
    plan: PlanBuilder, layer: Layer, chain: Sequence[Layer], channels: int, groups: int = 1
) -> Epilogue:
    """The epilogue that writes the output of the last of ``layer`` and ``chain``.

    Its constants are for this many ``channels``.
    """
    result = layer.output
    limits = np.iinfo(result.dtype) if result.dtype.kind in "iu" else None
    lowest, highest = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    if (result.quantization or not limits) and (bounds := _leading_clamp(result, chain)):
        (lowest, highest), result, chain = bounds, chain[0].output, chain[1:]

    reads: dict[str, Buffer] = {}
    values: dict[str, Value] = {}
    output = plan.buffer(chain[-1].output if chain else result)
    if result.quantization:
        zero_point = result.quantization.zero_point
        scales = np.broadcast_to(product_scales(layer), channels)
        reads["scales"] = plan.constant(by_group(scales, groups))
        values["output_zero_point"] = zero_point
        lowest, highest = lowest - zero_point, highest - zero_point
        if not chain:  # Signed and unsigned outputs then share a program.
            output = output.view(f"u{result.dtype.itemsize}")
    with np.errstate(over="ignore"):
        values |= {"lowest": np.float32(lowest), "highest": np.float32(highest)}
    epilogue = Epilogue(output, reads, values)
    return _with_chain(plan, epilogue, result, chain) if chain else epilogue


def _leading_clamp(result: Tensor, chain: Sequence[Layer]) -> tuple[float, float] | None:
    """The bounds of a first link that only clamps, and that alone reads the product."""
    if not chain or any(result in link.inputs for link in chain[1:]):
        return None
    return clamp_bounds(chain[0])


def _with_chain(
    plan: PlanBuilder, epilogue: Epilogue, result: Tensor, chain: Sequence[Layer]
) -> Epilogue:
    program = Program.of(chain)
    formula = translate(plan, program)
    reads = {**epilogue.reads, **formula.reads}
    statements, quads, whole = [], [], []
    for number, tensor in enumerate(program.inputs):
        if tensor is result:
            quads.append("result")
            continue
        name = f"operand{number}"
        reads[name] = plan.buffer(tensor)
        load = str(loader := _loader(tensor, result)).format(name=name)
        statements.append(f"const JOIN({name}_value, 4) {name}_quad = {load};")
        quads.append(f"{name}_quad")
        if loader == _WHOLE:
            whole.append(f"visit({name});")
    for lane in "xyzw":
        arguments = "".join(f", {quad}.{lane}" for quad in quads)
        statements.append(f"quad.{lane} = formula(FORWARD{arguments});")
    macro = f"#define APPLY_CHAIN(quad, result, index, channel, count) {' '.join(statements)}"
    return replace(
        epilogue,
        reads=reads,
        values={**epilogue.values, **formula.values},
        code=f"{formula.code}\n{macro}\n#define EACH_WHOLE_OPERAND(visit) {' '.join(whole)}",
    )


def _loader(operand: Tensor, output: Tensor) -> str | None:
    shape = (1,) * (output.info.rank - operand.info.rank) + operand.shape
    if all(own != 1 or full == 1 for own, full in zip(shape, output.shape)):
        return _WHOLE
    if operand.info.size == 1:
        return _SCALAR
    return _PER_CHANNEL if all(size == 1 for size in shape[:-1]) else None

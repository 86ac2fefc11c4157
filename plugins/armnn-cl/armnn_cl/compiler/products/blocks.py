"""Weights that stay packed in blocks, as blocks.cl reads them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, sizes

from ..builder import Fault, PlanBuilder, data_of
from ..launch import Buffer, Divisor, Launch, Value
from .epilogue import make_epilogue
from .packing import DEPTH_MULTIPLE, by_group, can_pack
from .problem import Arithmetic, Geometry, Packer, Problem, ceil_div, round_up

_WORD_BYTES = 4
_PADDED_DEPTH = 2 * DEPTH_MULTIPLE  # As far as the weights of any arithmetic reach.


class Blocks(NamedTuple):
    """Weights on the device, under the names of blocks.cl."""

    reads: Mapping[str, Buffer]
    values: Mapping[str, Value]

    @classmethod
    def of(cls, plan: PlanBuilder, layer: Layer) -> Self:
        operands, bits = _operands(layer), layer.descriptor.bits
        _, blocks, width = operands[0].shape
        reads = plan.shared(
            lambda: _pack(bits, *map(data_of, operands)), *operands, key=(_pack, bits)
        )
        return cls(reads, {"blocks": blocks, "block_words": Divisor(ceil_div(width, _WORD_BYTES))})


def refusal(layer: Layer) -> str | None:
    (weights, *_), is_product = _operands(layer), layer.type == "BlockFullyConnected"
    if not all(x.is_constant for x in (layer.inputs[1:] if is_product else layer.inputs[:3])):
        return "GpuAcc needs weights in blocks to be constants"
    count, blocks, width = weights.shape
    if blocks > 1 and width % _WORD_BYTES:
        return "GpuAcc needs blocks of whole 32-bit words"
    depth = layer.inputs[0].shape[-1] if is_product else layer.descriptor.depth
    if sizes.is_open(depth) or not count or not can_pack(Geometry(1, depth, count)):
        return f"GpuAcc cannot address weights of shape {weights.shape}"
    return None


def problem_of(plan: PlanBuilder, layer: Layer, *chain: Layer) -> Problem:
    """The product with real weights, which `unpacking` has to write before it."""
    x, count = layer.inputs[0], layer.output.shape[-1]
    geometry = Geometry(math.prod(x.shape[:-1]), x.shape[-1], count)

    def in_quads(bias: Array) -> Array:
        return by_group(bias.astype(np.float32), 1)

    if layer.inputs[4:]:
        bias = plan.derived(in_quads, layer.inputs[4], ("in quads", np.dtype(np.float32)))
    else:
        bias = plan.shared(lambda: {"bias": in_quads(np.zeros(count))}, key=("zeros", count))[
            "bias"
        ]
    size = round_up(geometry.channels, _PADDED_DEPTH) * geometry.columns
    real = {
        Arithmetic.FLOAT: Buffer.empty(size, np.float32),
        Arithmetic.HALF_PAIRS: Buffer.empty(size // 2, np.int32),
    }

    def constants(_: Packer, arithmetic: Arithmetic) -> Mapping[str, Buffer]:
        return {"weights": real[arithmetic], "bias": bias}

    epilogue = make_epilogue(plan, layer, chain, count)
    return Problem(geometry, Arithmetic.FLOAT, plan.buffer(x), 0, constants, epilogue)


def unpacking(plan: PlanBuilder, layer: Layer, real: Buffer) -> Launch:
    blocks, bits, depth = Blocks.of(plan, layer), layer.descriptor.bits, layer.inputs[0].shape[-1]
    quads = ceil_div(layer.output.shape[-1], 4)
    items = round_up(depth, _PADDED_DEPTH) * bits // 32 * quads
    return Launch(
        kernel="unpack_blocks",
        files=("blocks",),
        size=(items,),
        reads=blocks.reads,
        writes={"output": real},
        values={**blocks.values, "items": items, "quads": Divisor(quads), "depth": depth},
        defines={"UNPACK": 1, "BITS": bits},
    )


def gather(plan: PlanBuilder, layer: Layer) -> None:
    blocks, count, items = Blocks.of(plan, layer), layer.inputs[0].shape[0], layer.output.info.size
    fault = Fault(f"{layer}: an index is out of range for an axis of size", [count])
    launch = Launch(
        kernel="gather_blocks",
        files=("blocks",),
        size=(items,),
        reads={**blocks.reads, "indices": plan.buffer(layer.inputs[3])},
        writes={"output": plan.buffer(layer.output), "fault": plan.fault_flag},
        values={
            **blocks.values,
            "items": items,
            "depth": Divisor(layer.descriptor.depth),
            "count": count,
            "columns": round_up(count, 4),
            "fault_code": plan.fault_code(fault),
        },
        defines={"GATHER": 1, "BITS": layer.descriptor.bits},
    )
    plan.add(launch)


def _operands(layer: Layer) -> Sequence[Tensor]:
    return layer.inputs[:3] if layer.type == "BlockGather" else layer.inputs[1:4]


def _pack(bits: int, weights: Array, scales: Array, zero_points: Array) -> dict[str, Array]:
    if weights.dtype == np.int8:  # Both move up by 128.
        weights, zero_points = (x.view(np.uint8) ^ 128 for x in (weights, zero_points))
    rows = weights.reshape(len(weights), -1)
    rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % (_PADDED_DEPTH * bits // 8))))
    arrays = {
        "words": np.ascontiguousarray(rows).view(np.uint32),
        "scales": scales if scales.dtype == np.float16 else scales.astype(np.float32),
        "zero_points": zero_points,
    }
    return {name: by_group(array, 1)[0].T for name, array in arrays.items()}

"""The chip's compiler.

It is no part of the package `armnn_sim_npu`, whose code a stored model is checked against. So a
device can do without it.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from armnn_sim_npu.chip import HEADROOM, Add, Binary, Command, Convolve, Region
from armnn_sim_npu.fixed_point import Multiplier

from armnn_core import Tensor
from armnn_core.backend import (
    Array,
    Layer,
    MemoryPlan,
    Split,
    Subgraph,
    clamp_bounds,
    fuse,
    plan_memory,
    product_scales,
)

Group = Sequence[Layer]
"""The layers of one command: a product or an addition, and perhaps a clamp."""

ALIGNMENT = 64


def compile_subgraph(subgraph: Subgraph, memory: int, delay: float) -> Binary | Split:
    """A binary for `memory` bytes, or how to divide a subgraph that needs more."""
    groups = fuse(subgraph, lambda _, group: [x.type for x in group] == ["Activation"])
    groups.sort(key=lambda group: subgraph.layers.index(group[0]))
    if _footprint(subgraph, groups) > memory:
        return _divided(subgraph, groups, memory)
    time.sleep(delay * len(groups))  # Here a real compiler searches for tilings and schedules.
    assembler = _Assembler(_constant_bytes(groups), _plan(subgraph, groups))
    commands = tuple(map(assembler.command, groups))
    inputs, outputs = (tuple(map(assembler.region, x)) for x in (subgraph.inputs, subgraph.outputs))
    size = _footprint(subgraph, groups)
    return Binary(bytes(assembler.constants), size, commands, inputs, outputs)


def _divided(subgraph: Subgraph, groups: Sequence[Group], memory: int) -> Split:
    """Cut after as many commands as fit. The core comes back with each of the two parts."""
    fitting = bisect_left(
        range(len(groups)), True, key=lambda last: _footprint(subgraph, groups[: last + 1]) > memory
    )
    if fitting:
        return Split(cuts=[groups[fitting][0]])
    needed = _footprint(subgraph, groups[:1])
    return Split(declined=dict.fromkeys(groups[0], f"it needs {needed} of the {memory} bytes"))


def _footprint(subgraph: Subgraph, groups: Sequence[Group]) -> int:
    return _constant_bytes(groups) + _plan(subgraph, groups).size


def _constant_bytes(groups: Sequence[Group]) -> int:
    sizes = (x.info.nbytes for first, *_ in groups for x in first.inputs if x.is_constant)
    return sum(size + -size % ALIGNMENT for size in sizes)


def _plan(subgraph: Subgraph, groups: Sequence[Group]) -> MemoryPlan[Tensor]:
    """Inputs are on the chip before the first command, and outputs until after the last."""
    inside = {layer for group in groups for layer in group}
    steps = [[*group[0].inputs, group[-1].output] for group in groups]
    tensors = {x: x.info.nbytes for step in steps for x in step if not x.is_constant}
    inputs = [x for x in tensors if subgraph.producer(x) not in inside]
    outputs = [
        x for *_, x in steps if subgraph.is_output(x) or not inside.issuperset(subgraph.users(x))
    ]
    return plan_memory([inputs, *steps, outputs], tensors, alignment=ALIGNMENT)


class _Assembler:
    """Gathers the constants from address 0. The tensors of `plan` lie from `base` on."""

    def __init__(self, base: int, plan: MemoryPlan[Tensor]) -> None:
        self.constants = bytearray()
        self._base, self._plan = base, plan

    def region(self, x: Tensor) -> Region:
        address = self._base + self._plan.offsets[x]
        return Region(address, x.shape, zero_point=x.quantization.zero_point)

    def command(self, group: Group) -> Command:
        first, *clamp = group
        make = self._addition if first.type == "Addition" else self._product
        command = make(first, self.region(group[-1].output))
        return replace(command, bounds=clamp_bounds(clamp[0])) if clamp else command

    def _addition(self, layer: Layer, output: Region) -> Command:
        common = 2 * max(x.quantization.scale for x in layer.inputs)
        operands = tuple(
            (self.region(x), Multiplier.of(x.quantization.scale / common)) for x in layer.inputs
        )
        multiplier = Multiplier.of(common / 2**HEADROOM / layer.output.quantization.scale)
        return Add(output=output, multiplier=multiplier, operands=operands)

    def _product(self, layer: Layer, output: Region) -> Command:
        x, weights, options = self.region(layer.inputs[0]), layer.inputs[1].data, {}
        if layer.type == "FullyConnected":  # Each row is an image of one pixel.
            x, output, weights = _as_pixels(x), _as_pixels(output), weights[:, None, None]
        else:
            options = {x: getattr(layer.descriptor, x) for x in ("strides", "dilations", "padding")}
        is_depthwise = layer.type == "DepthwiseConvolution"
        return Convolve(
            output=output,
            multiplier=Multiplier.of(product_scales(layer)),
            x=x,
            weights=self._constant(weights if is_depthwise else np.moveaxis(weights, 0, -1)),
            bias=self._constant(layer.inputs[2].data) if layer.inputs[2:] else None,
            is_depthwise=is_depthwise,
            **options,
        )

    def _constant(self, values: Array) -> Region:
        region = Region(len(self.constants), values.shape, values.dtype.name)
        self.constants += values.tobytes() + bytes(-values.nbytes % ALIGNMENT)
        return region


def _as_pixels(rows: Region) -> Region:
    return replace(rows, shape=(math.prod(rows.shape[:-1]), 1, 1, rows.shape[-1]))

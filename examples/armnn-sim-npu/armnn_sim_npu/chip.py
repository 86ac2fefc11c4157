"""The simulator: the commands that the chip knows, and what each does to its memory."""

import math
from dataclasses import dataclass

import numpy as np

from armnn_core.backend import Array

from .fixed_point import Multiplier

HEADROOM = 20
"""The bits that the operands of an addition are shifted up by, before they are rescaled."""


@dataclass(frozen=True)
class Region:
    """A tensor in the chip's memory."""

    address: int
    shape: tuple[int, ...]
    dtype: str = "int8"
    zero_point: int = 0

    def view(self, memory: Array) -> Array:
        return np.frombuffer(memory, self.dtype, math.prod(self.shape), self.address).reshape(
            self.shape
        )

    def centred(self, memory: Array) -> Array:
        """As float64, in which sums of such integers are exact."""
        return self.view(memory) - np.float64(self.zero_point)


@dataclass(frozen=True, kw_only=True)
class Command:
    """Sums something up, and sends that through the output stage."""

    output: Region
    multiplier: Multiplier
    bounds: tuple[float, float] = (-128, 127)

    def sums(self, memory: Array) -> Array:
        raise NotImplementedError

    def execute(self, memory: Array) -> None:
        levels = self.multiplier(self.sums(memory)) + self.output.zero_point
        self.output.view(memory)[...] = levels.clip(*self.bounds)


@dataclass(frozen=True, kw_only=True)
class Add(Command):
    operands: tuple[tuple[Region, Multiplier], ...]

    def sums(self, memory: Array) -> Array:
        return sum(scale(x.centred(memory) * 2**HEADROOM) for x, scale in self.operands)


@dataclass(frozen=True, kw_only=True)
class Convolve(Command):
    """x [N, H, W, C] with weights [KH, KW, C, O], or if `is_depthwise` with [KH, KW, O]."""

    x: Region
    weights: Region
    bias: Region | None
    is_depthwise: bool = False
    strides: tuple[int, ...] = (1, 1)
    dilations: tuple[int, ...] = (1, 1)
    padding: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))

    def sums(self, memory: Array) -> Array:
        x = np.pad(self.x.centred(memory), ((0, 0), *self.padding, (0, 0)))
        weights, sums = self.weights.centred(memory), np.zeros(self.output.shape)
        _, height, width, channels = sums.shape
        for row, column in np.ndindex(weights.shape[:2]):
            pixels = x[:, row * self.dilations[0] :, column * self.dilations[1] :]
            pixels = pixels[:, :: self.strides[0], :: self.strides[1]][:, :height, :width]
            if self.is_depthwise:
                sums += pixels.repeat(channels // x.shape[3], 3) * weights[row, column]
            else:
                sums += pixels @ weights[row, column]
        return sums + self.bias.view(memory) if self.bias else sums


@dataclass(frozen=True)
class Binary:
    """What the compiler makes of a subgraph. Its memory starts with `constants`."""

    constants: bytes
    size: int
    commands: tuple[Command, ...]
    inputs: tuple[Region, ...]
    outputs: tuple[Region, ...]

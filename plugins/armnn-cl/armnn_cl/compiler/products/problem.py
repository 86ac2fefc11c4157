"""A convolution as its kernels see it, with nothing of the graph left."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple, Protocol

import numpy as np

from armnn_core.backend import Array, WindowAxis, sizes

from ..launch import Buffer, Launch, Specialized, Value
from ..traits import Traits

_SINGLE = WindowAxis(1, 1)


def ceil_div(count: int, size: int) -> int:
    return sizes.ceil_divide(count, size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


class Arithmetic(Enum):
    """How products are made and summed. The names are macros of products.cl."""

    FLOAT = "float"
    HALF_PAIRS = "half pairs"
    BYTES = "bytes"
    INTEGER = "integer"
    WIDE = "wide"

    @property
    def lanes(self) -> int:
        """Elements in a word."""
        return {Arithmetic.HALF_PAIRS: 2, Arithmetic.BYTES: 4}.get(self, 1)

    @property
    def sum_dtype(self) -> np.dtype[Any]:
        if self in (Arithmetic.FLOAT, Arithmetic.HALF_PAIRS):
            return np.dtype(np.float32)
        return np.dtype(np.int64 if self is Arithmetic.WIDE else np.int32)


class Geometry(NamedTuple):
    """The sizes of a convolution of channels-last images. Those of the input may be open."""

    batch: int
    channels: int
    out_channels: int
    y: WindowAxis = _SINGLE
    x: WindowAxis = _SINGLE
    groups: int = 1

    def typical(self) -> "Geometry":
        """With plain numbers, to choose kernels by."""
        batch, channels = sizes.typical(self.batch), sizes.typical(self.channels)
        return self._replace(batch=batch, channels=channels, y=self.y.typical, x=self.x.typical)

    @property
    def has_one_tap(self) -> bool:
        """Whether each output reads one pixel, and never padding."""
        return all(axis.taps == 1 and not axis.is_padded for axis in (self.y, self.x))

    @property
    def rows(self) -> int:
        """Output pixels: the rows of the product."""
        return self.batch * self.y.outputs * self.x.outputs

    @property
    def columns(self) -> int:
        """A group's output channels, rounded up to whole quads."""
        return round_up(self.out_channels // self.groups, 4)

    @property
    def sums(self) -> int:
        """The elements of the product, padded columns included."""
        return self.rows * self.groups * self.columns

    @property
    def runs_per_row(self) -> int:
        """Into how many stretches of adjacent input elements a row of the window falls."""
        return 1 if self.groups == 1 and self.x.dilation == 1 else self.x.taps

    @property
    def run(self) -> int:
        return self.channels // self.groups * self.x.taps // self.runs_per_row

    def run_vectors(self, arithmetic: Arithmetic) -> int:
        return ceil_div(self.run, 4 * arithmetic.lanes)

    def vectors(self, arithmetic: Arithmetic) -> int:
        """The length of the reduction, in vectors of four words."""
        return self.y.taps * self.runs_per_row * self.run_vectors(arithmetic)


@dataclass(frozen=True)
class Epilogue:
    """What epilogue.cl needs, bias aside, to turn sums into ``output``."""

    output: Buffer
    reads: Mapping[str, Buffer] = field(default_factory=dict)
    values: Mapping[str, Value] = field(default_factory=dict)
    code: str = ""

    def after(self, launch: Launch, bias: Buffer, channels: int, groups: int = 1) -> Launch:
        """``launch``, whose kernel calls ``finish``, with all that this needs.

        If ``channels`` is open, each per-channel constant is one quad that serves all of them.
        """
        group_channels = channels // groups
        counts: dict[str, Value] = {
            "columns": round_up(group_channels, 4),
            "group_channels": group_channels,
            "out_channels": channels,
            "whole_quads": Specialized.is_multiple(group_channels, 4),
        }
        return replace(
            launch,
            files=("products", "epilogue", *launch.files),
            reads={**launch.reads, "bias": bias, **self.reads},
            writes={"output": self.output},
            values={**launch.values, **counts, **self.values},
            defines={**launch.defines, "ALIKE_CHANNELS": sizes.is_open(channels)},
            code=self.code,
        )


Packer = Callable[..., dict[str, Array]]
"""``pack(filter, geometry, arithmetic)``, as in packing.py."""


@dataclass(frozen=True)
class Problem:
    """Everything from which a variant makes its launches."""

    geometry: Geometry
    arithmetic: Arithmetic
    input: Buffer
    input_zero_point: int
    constants: Callable[[Packer, Arithmetic], Mapping[str, Buffer]]
    """The weights, bias and zero points in a packer's layout, made when first asked for."""
    epilogue: Epilogue
    depthwise: bool = False

    def typical(self) -> "Problem":
        """With a typical geometry, to choose variants by."""
        return replace(self, geometry=self.geometry.typical())


class Variant(Protocol):
    """One way to run a problem. Its ``repr`` names it in the tuner's cache."""

    def fits(self, problem: Problem, traits: Traits) -> bool: ...

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]: ...


def unrolling(wanted: bool) -> str:
    """The text of a macro that stands before a loop."""
    return "UNROLL" if wanted else '_Pragma("unroll 1")'

"""The layers that the core runs itself. No backend sees one, so they are not public.

They join sizes to data, and hold the bodies of branches and loops. A body is a Subgraph whose last
inputs are its captures, the tensors that it takes from around it: they are the layer's last inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ..graph.expressions import Symbol
from ..graph.tensor import Array, Shape, TensorInfo
from .descriptor import Descriptor, require

if TYPE_CHECKING:
    from ..graph.subgraph import Subgraph


@dataclass(frozen=True)
class Binding:
    """A symbol takes the size of `axis` of the array at `position`."""

    symbol: Symbol
    position: int
    axis: int


class Control(Descriptor):
    """A layer that the core runs."""

    @property
    def binds(self) -> tuple[Symbol, ...]:
        """The symbols that have a value once it has run."""
        return ()

    def resolve(self, inputs: Sequence[TensorInfo]) -> Self:
        return self


@dataclass(frozen=True)
class Sizes(Control):
    """A tensor whose elements, in row-major order, are sizes."""

    elements: Shape
    info: TensorInfo

    def infer(self) -> TensorInfo:
        return self.info


@dataclass(frozen=True)
class Table(Control):
    """`function(*arguments)`, such as positions or coordinates, for each new set of sizes."""

    function: Callable[..., Array]
    arguments: tuple[Hashable, ...]
    info: TensorInfo

    def infer(self) -> TensorInfo:
        return self.info


@dataclass(frozen=True)
class RandomKey(Control):
    """A new key for a Random layer. With a `seed`, each run gets the same series of them."""

    seed: tuple[int, ...]

    def infer(self) -> TensorInfo:
        return TensorInfo((), np.int64)


@dataclass(frozen=True)
class ReadSizes(Control):
    """Each element of an integer tensor becomes the value of a symbol."""

    symbols: frozenset[tuple[int, Symbol]]
    """With the position of its element."""
    purpose: str

    @property
    def binds(self) -> tuple[Symbol, ...]:
        return tuple(symbol for _, symbol in self.symbols)

    def infer(self, x: TensorInfo) -> tuple[()]:
        require(x.dtype.kind in "fiub", f"{self.purpose} must be numbers, not {x}")
        return ()


@dataclass(frozen=True)
class Require(Control):
    """Ends the run with the problem of the first indicator that is not 1."""

    indicators: tuple[int, ...]
    problems: tuple[str, ...]

    def infer(self) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class Nesting(Control):
    """A layer with `bodies`. Sizes of its `outputs` that only a run can tell have `bindings`."""

    takes_strings = True

    bodies: tuple[Subgraph, ...]
    outputs: tuple[TensorInfo, ...]
    bindings: tuple[Binding, ...]

    @property
    def binds(self) -> tuple[Symbol, ...]:
        return tuple(binding.symbol for binding in self.bindings)

    def infer(self, *inputs: TensorInfo) -> tuple[TensorInfo, ...]:
        return self.outputs


class If(Nesting):
    """The outputs of the first body if the first input, one bool, is true; else of the second.

    Both bodies take all the captures, and nothing else.
    """


@dataclass(frozen=True)
class Loop(Nesting):
    """Runs its one body while a condition holds, up to a number of iterations.

    The inputs are that number (int64), the first condition (bool), and `carried` values. The body
    takes the iteration's index (int64) and the carried values. It gives the next condition, the
    next carried values, and values to collect. The outputs are the last carried values, and each
    collected value joined over the iterations along its first axis.
    """

    carried: int
    carried_bindings: tuple[Binding, ...]
    """The sizes of the carried values that change between iterations."""

"""What the compiler gives the runtime: plain data, with no layers and no model format.

An executable is a block of instructions over numbered slots, each of which holds an array. A `Part`
is a subgraph that one backend has compiled. The other operations, in `control.py`, are branches,
loops and arithmetic on sizes. For `y = if(c, a + b, a)`, the top block is one `If`, and its first
body has one part.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from ..graph.containers import Assembly
from ..graph.expressions import Symbol
from ..graph.sizes import Evaluator
from ..graph.tensor import Array, DType, Shape, TensorInfo, content_of
from ..plugins.backend_id import BackendId
from ..store.entry import Lazy

if TYPE_CHECKING:
    from ..graph.subgraph import Subgraph
    from .interpreter import Frame
    from .placement import Placement
    from .workloads import WorkloadPool

_OWNED_AND_WRITEABLE = 0x404  # Bits of `ndarray.flags.num`.

Dimension: TypeAlias = tuple[str, int]
"""An input's name, and one of its axes."""


class Operation(Protocol):
    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]: ...


@dataclass(eq=False, repr=False)
class Part:
    """A subgraph that a backend has compiled. Executables of one model may share it."""

    backend: BackendId
    label: str
    """The names of its first layers, for messages."""
    symbols: tuple[Symbol, ...]
    output_sizes: Evaluator
    """The sizes of the `distinct_types`, one after the other."""
    distinct_types: list[tuple[slice, DType]]
    """Where a shape is among `output_sizes`, and a dtype. A decoder's 60 caches share one."""
    output_types: list[int]
    """For each output, a position in `distinct_types`."""
    saved: Lazy[object] | None
    """What `Workload.save` gave, in a stored model."""
    subgraph: Lazy[Subgraph]
    """As the backend saw it."""
    pool: WorkloadPool | None = None
    """Its workloads in this process, once it has been loaded."""
    is_delegated: bool = False
    """Whether its backend has compiled a loop around it, which holds only for these workloads."""

    @property
    def outputs(self) -> list[tuple[Shape, DType]]:
        """Their types, with open sizes as expressions. A stored part no longer has those."""
        types = (self.distinct_types[position] for position in self.output_types)
        return [(tuple(self.output_sizes.sizes[span]), dtype) for span, dtype in types]

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        return frame.runners.of(self, frame.values).run(inputs, frame)

    def __getstate__(self) -> dict[str, Any]:
        saved = self.saved or (self.pool and self.pool.save())
        return vars(self) | {"saved": saved, "pool": None}


class Batch(NamedTuple):
    """A part for several sessions at once. It takes each one's inputs in turn."""

    part: Part | None
    """None if they gain nothing by it, or the backend declines it."""
    symbols: tuple[Symbol, ...]
    """For each session in turn, those that stand for the original part's."""
    guards: Evaluator
    expected: list[int]


class Instruction(NamedTuple):
    operation: Operation
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    spent: tuple[int, ...]
    """The slots that no later instruction reads."""
    resident: tuple[int, ...] = ()
    """For a part: the positions of the outputs that only its own backend reads."""


class Block(NamedTuple):
    """A network, or the body of a branch or a loop. Its inputs are in the first slots."""

    slots: tuple[Array | None, ...]
    """As they are at the start: with the constants that no part holds."""
    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]


class Appending(NamedTuple):
    """How a cache grows. The block takes its buffer, and gives only the new positions."""

    axis: int
    lengths: int | None
    """For sequences of different lengths: which of the results after the outputs has those."""
    group: int
    """Caches of one group gain the same number of positions in every run."""


class Variable(NamedTuple):
    """A value that a session keeps from one run to the next."""

    name: str
    info: TensorInfo
    """With None for an open size."""
    initial: Array | None = None
    """With `shape`, for state that the network declares. It has neither if `state=` names it."""
    shape: Evaluator | None = None
    appending: Appending | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Executable:
    """A model, compiled for all calls whose sizes keep its guards.

    The block takes the inputs, then the variables. It gives the outputs, then any lengths that
    caches need, then the next value of each variable.
    """

    block: Block
    parts: tuple[Part, ...]
    """Those of the bodies too."""
    outputs: dict[str, TensorInfo]
    """The results that a caller gets, or that `assemblies` make those of."""
    assemblies: Mapping[str, Assembly]
    variables: tuple[Variable, ...]
    borrowed: tuple[int, ...]
    """The results that may be an input, a constant or another result, and must then be copied."""
    is_direct: bool
    """Whether the block is one part, with the block's own inputs and outputs."""
    placement: Lazy[tuple[Placement, ...]]
    key: Hashable = ()
    """The names and ranks of the inputs, and the values of those that decide the graph."""
    symbols: Mapping[Symbol, int] = field(default_factory=dict)
    """Where each stands among all the inputs' sizes."""
    guards: Evaluator
    """It gives all the inputs' sizes, and then the values in `expected`."""
    expected: list[int]
    growing: frozenset[Dimension] = frozenset()
    """The axes along which the inputs that are state can start empty."""
    steady: frozenset[Dimension] = frozenset()
    """Those that keep their size from run to run."""
    answers: Lazy[Any] | None = None
    """What backends have said of its layers that they may not say in a later process."""
    is_storable: bool = True

    @property
    def shown_outputs(self) -> dict[str, TensorInfo]:
        """`outputs` as the caller gets them."""
        hidden = {name for x in self.assemblies.values() for name in x.others}
        shown = {name: info for name, info in self.outputs.items() if name not in hidden}
        return shown | {name: x.info for name, x in self.assemblies.items()}

    def owned(self, results: list[Array], inputs: list[Array]) -> list[Array]:
        """The block's results, as arrays that nothing else refers to."""
        for index in self.borrowed:
            result, others = results[index], inputs + results[:index] + results[index + 1 :]
            is_shared = id(result) in map(id, others)
            if is_shared or result.flags.num & _OWNED_AND_WRITEABLE != _OWNED_AND_WRITEABLE:
                results[index] = result.copy()
        return results

    def named(self, results: Sequence[Array]) -> dict[str, Any]:
        """The outputs among the results, as the caller gets them."""
        return self.assembled(dict(zip(self.outputs, results)))

    def assembled(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """With containers in place of their tensors."""
        for name in self.assemblies:
            _, make, others = self.assemblies[name]
            outputs[name] = make(outputs[name], *map(outputs.pop, others))
        return outputs

    def bind(self, key: Hashable, sizes: list[int]) -> dict[Symbol, int] | None:
        """The values of the symbols for a call, if this executable serves it."""
        if key != self.key:
            return None
        values = {symbol: sizes[position] for symbol, position in self.symbols.items()}
        return values if self.guards(values) == sizes + self.expected else None


def call_key(
    shapes: Mapping[str, Shape], arrays: Mapping[str, Array], deciding: Sequence[str]
) -> Hashable:
    values = [(arrays[x].shape, content_of(arrays[x])) for x in deciding if x in arrays]
    return (*shapes, *map(len, shapes.values()), *values)

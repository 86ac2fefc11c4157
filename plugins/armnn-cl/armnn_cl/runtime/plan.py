"""What the compiler hands to the runtime: a subgraph's launches as plain data, for any sizes.

Programs and blocks of device memory are named by number. Memory 0 is the arena of whichever
workload runs the plan, and the others hold weights.
"""

import operator
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, pairwise
from typing import Any, NamedTuple

from armnn_core import RuntimeException
from armnn_core.backend import sizes

ARENA = 0


class Call(NamedTuple):
    """The part of a launch that is the same at all sizes."""

    program: int
    kernel: str
    memories: tuple[int, ...]
    format: str
    """That of the struct of offsets and values, which follows the memories."""
    by_value: bool
    """Whether the last argument is the struct itself, or a buffer that holds it."""
    group: tuple[int, ...]


class Extent(NamedTuple):
    """The bytes of an input or an output on the device."""

    memory: int
    offset: int
    size: int


class Sized(NamedTuple):
    """What the open sizes of a plan come to in one run."""

    arena_size: int
    tables: bytes
    extents: list[Extent]
    """Those of the inputs, and then of the outputs."""
    held: list[int]
    """The positions in each of `Plan.caches` before the run."""
    filled: list[int]
    """The same after it."""
    changes: list[tuple[int, list[int], bytes]]
    """The number, the work items and the struct of each call that differs from before."""
    numbers: list[int]
    """What the next `Plan.at` compares with."""


class Rows:
    """Lists of numbers with few open sizes among them, to find those that new sizes change."""

    def __init__(self, rows: Sequence[Sequence[Any]], open_sizes: dict[Any, int]) -> None:
        """Each open size is added to `open_sizes`, with its position there."""
        self._rows = [[0 if sizes.is_open(x) else x for x in row] for row in rows]
        self._holes = [
            [
                (column, open_sizes.setdefault(x, len(open_sizes)))
                for column, x in enumerate(row)
                if sizes.is_open(x)
            ]
            for row in rows
        ]
        self._users: list[set[int]] = [set() for _ in open_sizes]
        for number, holes in enumerate(self._holes):
            for _, position in holes:
                self._users[position].add(number)

    def changed(
        self, values: Sequence[int], before: Sequence[int] | None
    ) -> Iterator[tuple[int, list[Any]]]:
        """The number and content of each row that differs, given the values of `open_sizes`."""
        numbers: Iterable[int] = range(len(self._rows))
        if before is not None:
            numbers = set().union(*compress(self._users, map(operator.ne, values, before)))
        for number in numbers:
            row = self._rows[number].copy()
            for column, position in self._holes[number]:
                row[column] = values[position]
            yield number, row


class ListEvaluator:
    """`sizes.Evaluator` for several lists at once, so that what they share is computed once."""

    def __init__(self, *lists: Sequence[int]) -> None:
        self._evaluate = sizes.Evaluator(chain.from_iterable(lists))
        self._slices = [slice(*ends) for ends in pairwise(accumulate(map(len, lists), initial=0))]
        self.symbols: Sequence[Any] = self._evaluate.symbols

    def __call__(self, values: sizes.Values) -> list[list[int]]:
        numbers = self._evaluate(values)
        return [numbers[part] for part in self._slices]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The last two inputs are the tables and a fault flag, which is also the last output."""

    calls: tuple[Call, ...]
    arguments: Rows
    """For each call: its work items, and then the numbers of its struct."""
    extents: Rows
    input_count: int
    output_count: int
    caches: tuple[int, ...]
    """The inputs that stay in the arena from run to run."""
    constants: bytes
    """What every arena begins with."""
    table_format: str
    limits: tuple[tuple[int, str], ...]
    """For each size that kernels limit: the most that it may be, and what it counts."""
    evaluate: ListEvaluator
    """Gives the arena's size and the limited ones, the tables, the caches' positions before and
    after a run, and the open sizes of `arguments` and `extents`."""
    faults: tuple[tuple[str, sizes.Evaluator], ...]
    """For each value of the fault flag from 1: a message, and the sizes that end it."""
    steps: tuple[tuple[tuple[int, ...], int], ...]
    """For profiles: the positions of a step's layers in the subgraph, and how many calls it has."""
    is_discrete: bool
    """Whether the device has its own memory."""

    def at(self, values: sizes.Values, before: Sized | None = None) -> Sized:
        (arena_size, *limited), tables, held, filled, numbers = self.evaluate(values)
        for size, (most, unit) in zip(limited, self.limits):
            if size > most:
                raise _too_large(f"it takes up to {most:,} {unit}, not {size:,}")
        earlier = before.numbers if before else None
        count = self.input_count + self.output_count
        extents = before.extents.copy() if before else [Extent(ARENA, 0, 0)] * count
        for number, row in self.extents.changed(numbers, earlier):
            extents[number] = Extent(*row)
        changes = []
        try:
            for number, row in self.arguments.changed(numbers, earlier):
                call = self.calls[number]
                rank = len(call.group)
                changes.append((number, row[:rank], struct.pack(call.format, *row[rank:])))
            packed = struct.pack(self.table_format, *tables)
        except struct.error:
            raise _too_large("a size or a stride does not fit 32 bits") from None
        return Sized(arena_size, packed, extents, held, filled, changes, numbers)


def _too_large(problem: str) -> RuntimeException:
    return RuntimeException(
        f"this call is too large for GpuAcc: {problem}; use smaller inputs or another backend"
    )

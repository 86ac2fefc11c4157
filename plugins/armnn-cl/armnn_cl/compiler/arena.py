"""Where each storage lies in the one allocation that a workload has."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from armnn_core.backend import plan_memory, sizes

from ..runtime.device import ALIGNMENT
from .launch import Region, Storage
from .records import Record

_FEW_OUTPUTS = 4  # More than these lie side by side, to come back in one transfer.
_SMALL_INPUT = 64 << 10


class Layout(NamedTuple):
    """An arena. From its start:

    | Part | Why there |
    |---|---|
    | Small constants | An allocation of their own would cost time in every launch |
    | Caches | They must not move when other sizes change |
    | Other tensors | They share bytes where they can |
    | Many outputs; small inputs; tables | Neighbours share a transfer |
    """

    regions: dict[Storage, Region]
    constants: bytes
    tables: Record
    """The arguments that kernels read from memory, where these hold open sizes."""
    tables_offset: int
    size: int


def place(
    steps: Sequence[Sequence[Storage]],
    inputs: Sequence[Storage],
    outputs: Sequence[Storage],
    caches: Sequence[Storage],
) -> Layout:
    """Each of `steps` lists the storages that are in use at one time."""
    steps = [inputs, *steps, outputs]
    storages = dict.fromkeys(storage for step in steps for storage in step)
    tables = {x: x.content for x in storages if isinstance(x.content, Record)}
    constants = {x: x.content for x in storages if isinstance(x.content, bytes)}
    offsets: dict[Storage, int] = {}

    def in_a_row(row: Iterable[Storage], start: int) -> int:
        for storage in row:
            if storage not in offsets and storage.region is None:
                offsets[storage] = start
                start += storage.size + _padding(storage)
        return start

    start = in_a_row([*constants, *caches], 0)
    small = [x for x in inputs if x.size != 0 and sizes.typical(x.size) <= _SMALL_INPUT]
    many = [x for x in outputs if x.size != 0]
    last = [*(many if len(many) > _FEW_OUTPUTS else ()), *(small if tables or small[1:] else ())]
    apart = {*offsets, *last, *tables}
    shared = {x: x.size for x in storages if x.region is None and x not in apart}
    tensors = plan_memory(steps, shared, alignment=ALIGNMENT)
    offsets |= {x: start + offset for x, offset in tensors.offsets.items()}
    tables_offset = in_a_row(last, start + tensors.size)
    size = in_a_row(tables, tables_offset)
    return Layout(
        {x: x.region or Region(None, offsets[x]) for x in storages},
        b"".join(own + bytes(_padding(x)) for x, own in constants.items()),
        Record.joined(
            part for x, own in tables.items() for part in (own, Record(f"{_padding(x)}x"))
        ),
        tables_offset,
        size,
    )


def _padding(storage: Storage) -> int:
    return -storage.size % ALIGNMENT

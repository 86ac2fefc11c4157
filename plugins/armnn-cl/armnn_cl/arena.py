"""Where each storage lies in the one allocation that a session has."""

from collections.abc import Sequence
from typing import NamedTuple

from armnn_core.backend import plan_memory

from .device import ALIGNMENT
from .launch import Region, Storage
from .records import Record


class Layout(NamedTuple):
    """An arena: tables, then small constants, then tensors, which share bytes where they can.

    The first two could be allocations of their own, but each costs time in every launch.
    """

    regions: dict[Storage, Region]
    tables: Record
    """The arguments that kernels read from memory, where these hold open sizes."""
    constants: bytes
    size: int


def place(steps: Sequence[Sequence[Storage]], apart: Sequence[Storage] = ()) -> Layout:
    """Each of `steps` lists the storages that are in use at one time.

    Those in `apart` share no bytes, and lie in that order before all other tensors.
    """
    storages = dict.fromkeys(storage for step in steps for storage in step)
    tables = {x: x.content for x in storages if isinstance(x.content, Record)}
    constants = {x: x.content for x in storages if isinstance(x.content, bytes)}
    offsets, start = {}, 0
    apart = [x for x in apart if x.region is None and x.content is None]
    for storage in dict.fromkeys((*tables, *constants, *apart)):
        offsets[storage] = start
        start += storage.size + _padding(storage)

    sizes = {x: x.size for x in storages if x.region is None and x not in offsets}
    tensors = plan_memory(steps, sizes, alignment=ALIGNMENT)
    offsets |= {x: start + offset for x, offset in tensors.offsets.items()}
    return Layout(
        {x: x.region or Region(None, offsets[x]) for x in storages},
        Record.joined(
            part for x, own in tables.items() for part in (own, Record(f"{_padding(x)}x"))
        ),
        b"".join(own + bytes(_padding(x)) for x, own in constants.items()),
        start + tensors.size,
    )


def _padding(storage: Storage) -> int:
    return -storage.size % ALIGNMENT

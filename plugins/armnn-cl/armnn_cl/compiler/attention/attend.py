"""The rule for Attention, and the choice among its three kernels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armnn_core.backend import Layer, sizes, walks

from ...runtime.device import DeviceClass, DotProduct
from ..builder import PlanBuilder
from ..launch import Divisor, Launch, Specialized, Value
from ..traits import Traits

_MOST_DEPTH = 1024  # A work item may have to hold a whole row of the output.
_FEW_QUERIES = 4  # Up to here, reading the keys again for each query beats a tile of idle rows.
_QUAD_BYTES = 16
_WARPS = 4


class _Kernel(NamedTuple):
    name: str
    rows: int
    """The queries of a work-group."""
    group_size: int
    defines: Mapping[str, int | str]


def refusal(layer: Layer) -> str | None:
    depths = _depths(layer)
    if sizes.is_open(*depths) or not all(0 < depth <= _MOST_DEPTH for depth in depths):
        return f"GpuAcc attends with heads of a fixed depth, up to {_MOST_DEPTH}"
    return None


def lower(plan: PlanBuilder, layer: Layer, moves: Launch | None = None) -> None:
    """``moves`` prepares the heads. Where the sizes are open, each call runs what suits it."""
    count = layer.output.shape[1]
    single = _launch(plan, layer, _one_query(layer, plan.traits))
    tiled = _tensor_cores(layer, plan.traits) or _staged(layer, plan.traits)
    if tiled is None:
        plan.add(*filter(None, (moves, single)))
        return
    if moves and single.group != (1,) and len(set(layer.inputs[:3])) == 3:
        single = _with_moves(single, moves)
        moves = moves.only_if((count > _FEW_QUERIES) | sizes.equal(count, 0))
    many = _launch(plan, layer, tiled).only_if(count > _FEW_QUERIES)
    plan.add(*filter(None, (moves, single.only_if(count <= _FEW_QUERIES), many)))


def _with_moves(single: Launch, moves: Launch) -> Launch:
    """What the kernel reads back must not be declared constant."""
    stored = {x.storage for x in moves.writes.values()}
    reads = {**single.reads, **moves.reads}
    return replace(
        single,
        files=("move_heads", *single.files),
        reads={name: x for name, x in reads.items() if x.storage not in stored},
        writes={
            **single.writes,
            **moves.writes,
            **{name: x for name, x in reads.items() if x.storage in stored},
        },
        values={**single.values, **moves.values},
        defines={**single.defines, **moves.defines},
    )


def _depths(layer: Layer) -> tuple[int, int]:
    return layer.inputs[0].shape[3], layer.output.shape[3]


def _one_query(layer: Layer, traits: Traits) -> _Kernel:
    quads, team = sizes.ceil_divide(_depths(layer)[1], 4), traits.wide_group_size
    if not traits.specializes or (2 * team + quads) * 2 * _QUAD_BYTES > traits.local_memory:
        team = 1
    defines: dict[str, int | str] = {
        "TEAM": team,
        "QUAD_ITEMS": min(team, 1 << (quads - 1).bit_length()),
        "IN_FLIGHT": '_Pragma("unroll 16")' if team > 1 else "",
    }
    return _Kernel("attend_one", 1, team, defines)


def _staged(layer: Layer, traits: Traits) -> _Kernel | None:
    """The largest tile that fits."""
    quads, value_quads = (sizes.ceil_divide(depth, 4) for depth in _depths(layer))
    pitch, own_quads = quads | 1, sizes.ceil_divide(value_quads, 8)
    shapes = [(8, 8)] * (own_quads <= 2) + [(16, 4), (16, 2)]
    if traits.device_class is not DeviceClass.DISCRETE:  # It has fewer registers.
        shapes = []
    for row_items, item_rows in [*shapes, (8, 4), (8, 2), (8, 1)] if traits.specializes else ():
        rows, group_size = row_items * item_rows, 8 * row_items
        memory = (rows * (pitch + 11) + 32 * (pitch + 8 * own_quads)) * _QUAD_BYTES
        if memory <= traits.local_memory and group_size <= traits.max_work_group_size:
            # OpenCL promises nothing of native_exp. NVIDIA's is within a few units near 0.
            exp = "native_exp" if traits.dot_product is DotProduct.PTX else "exp"
            defines: dict[str, int | str] = {
                "ROW_ITEMS": row_items,
                "ITEM_ROWS": item_rows,
                "EXP": exp,
            }
            return _Kernel("attend_staged", rows, group_size, defines)
    return None


def _tensor_cores(layer: Layer, traits: Traits) -> _Kernel | None:
    depths, group_size = _depths(layer), 32 * _WARPS
    if not (
        traits.tensor_cores
        and layer.output.dtype == np.float16
        and all(depth % 16 == 0 for depth in depths)
        and 64 * 2 * (sum(depths) + 16) <= traits.local_memory
        and group_size <= traits.max_work_group_size
    ):
        return None
    # Twice the queries halve the reads of local memory, if there are registers and work for them.
    batch, count, heads, _ = map(sizes.typical, layer.output.shape)
    is_ample = batch * heads * (count // (32 * _WARPS)) >= 2 * traits.compute_units
    blocks = 2 if is_ample and max(depths) <= 64 else 1
    defines = {"WARPS": _WARPS, "BLOCKS": blocks}
    return _Kernel("attend_tensor_cores", 16 * blocks * _WARPS, group_size, defines)


def _launch(plan: PlanBuilder, layer: Layer, kernel: _Kernel) -> Launch:
    descriptor = layer.descriptor
    given, heads_first = descriptor.named(layer.inputs), descriptor.heads_first
    batch, count, heads, depth = given.queries.shape
    length, key_heads = given.keys.shape[2:0:-1] if heads_first else given.keys.shape[1:3]
    tiles = sizes.ceil_divide(count, kernel.rows)
    values: dict[str, Value] = {
        "tiles": Divisor(tiles),
        "heads": Divisor(heads),
        "sharing": Divisor(heads // key_heads),
        "key_heads": key_heads,
        "count": count,
        "length": length,
        "head_step": length if heads_first else 1,
        "key_step": 1 if heads_first else key_heads,
        "capacity": given.past_keys.shape[2] if given.past_keys else 0,
        "causal": Specialized(descriptor.causal),
        "window": Specialized(
            0 if descriptor.window is None else sizes.minimum(descriptor.window, 2**30)
        ),
        "guard": Specialized(descriptor.GUARDS.index(descriptor.guard)),
        "scale": float(descriptor.scale),
        "is_capped": Specialized(descriptor.softcap is not None),
        "softcap": float(descriptor.softcap or 1),
    }
    reads = {name: plan.buffer(x) for name, x in given._asdict().items() if x}
    if given.past_keys:
        reads["past"] = plan.changing(descriptor.past)
    if given.mask:
        reads["mask_strides"] = plan.changing(*walks.broadcast(given.mask.shape)[:-1])
        values["mask_has_rows"] = Specialized(given.mask.shape[2] != 1)
    return Launch(
        kernel=kernel.name,
        files=("primitives", "attention", kernel.name),
        size=(batch * heads * tiles * kernel.group_size,),
        group=(kernel.group_size,),
        reads=reads,
        writes={"output": plan.buffer(layer.output)},
        values=values,
        defines={"DEPTH": depth, "VALUE_DEPTH": layer.output.shape[3], **kernel.defines},
    )

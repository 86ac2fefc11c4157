"""Rotary embeddings, transpositions of heads, and appending to caches."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from armnn_core import Tensor
from armnn_core.backend import Layer, sizes, walks

from ..builder import PlanBuilder
from ..launch import Buffer, Divisor, Launch, Specialized, Value


class Move(NamedTuple):
    """One copy that move_heads.cl makes."""

    source: Tensor
    target: Tensor
    rotary: Layer | None = None
    """The RotaryEmbedding that gives ``source``, to compute on the way."""
    swaps: bool = False
    """Whether the two middle axes change places."""
    appends: bool = False
    """Whether ``target`` is a past of the attention, and ``source`` goes after what it holds."""


def rotary_refusal(layer: Layer) -> str | None:
    return "GpuAcc rotates tensors of rank 4 at most" if layer.output.info.rank > 4 else None


def rotary_embedding(plan: PlanBuilder, layer: Layer) -> None:
    plan.add(moving(plan, [Move(layer.output, layer.output, layer)]))


def moving(plan: PlanBuilder, moves: Sequence[Move], attention: Layer | None = None) -> Launch:
    """One launch for all ``moves``."""
    reads: dict[str, Buffer] = {}
    values: dict[str, Value] = {}
    statements = []
    for n, (source, target, rotary, swaps, appends) in enumerate(moves):
        steps = walks.row_major(_shape(target))
        reads[f"source{n}"] = plan.buffer(rotary.inputs[0] if rotary else source)
        values[f"count{n}"] = source.info.size
        values |= {f"size{n}_{axis}": Divisor(_shape(source)[axis]) for axis in (1, 2, 3)}
        order = (0, 2, 1) if swaps else (0, 1, 2)
        values |= {f"step{n}_{axis}": steps[other] for axis, other in enumerate(order)}
        if rotary:
            _, cos, sin = rotary.inputs
            reads |= {f"cos{n}": plan.buffer(cos), f"sin{n}": plan.buffer(sin)}
            values |= {f"table{n}_{i}": x for i, x in enumerate(walks.broadcast(_shape(cos))[:-1])}
            values[f"width{n}"] = cos.shape[-1]
            values[f"interleaved{n}"] = Specialized(rotary.descriptor.interleaved)
        read, write = "ROTATED" if rotary else "COPIED", "APPENDED" if appends else "ANEW"
        is_query = not attention or source is attention.inputs[0]
        heads_first = bool(attention and attention.descriptor.heads_first and not is_query)
        head = "QUERY_HEAD" if is_query else "KEY_HEAD"
        statements.append(f"MOVE({n}, {read}, {write}, {head}, {int(heads_first)})")
    defines = {"MOVES": " ".join(statements)}
    if attention and any(x.appends for x in moves):
        given = attention.descriptor.named(attention.inputs)
        reads["past"] = plan.changing(attention.descriptor.past)
        values["capacity"] = given.past_keys.shape[2]
        reads |= {"lengths": plan.buffer(given.lengths)} if given.lengths else {}
        defines["POSITION"] = "c" if attention.descriptor.heads_first else "b"
    return Launch(
        kernel="move_heads",
        files=("move_heads",),
        size=(functools.reduce(sizes.maximum, (x.source.info.size for x in moves)), len(moves)),
        reads=reads,
        writes={f"target{n}": plan.buffer(x.target) for n, x in enumerate(moves)},
        values=values,
        defines=defines,
    )


def append_to_cache(plan: PlanBuilder, layer: Layer) -> None:
    (cache, new, _), (_, heads, size, depth) = layer.inputs, layer.output.shape
    launch = Launch(
        kernel="append_to_cache",
        files=("append_to_cache",),
        size=(layer.output.info.size,),
        reads=dict(zip(("cache", "fresh", "lengths"), map(plan.buffer, layer.inputs))),
        writes={"output": plan.buffer(layer.output)},
        values={
            "items": layer.output.info.size,
            "heads": Divisor(heads),
            "size": Divisor(size),
            "depth": Divisor(depth),
            "held": cache.shape[2],
            "count": new.shape[1],
        },
    )
    plan.add(launch)


def _shape(x: Tensor) -> tuple[int, ...]:
    return (1,) * (4 - x.info.rank) + x.shape

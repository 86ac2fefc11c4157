"""Rotary position embedding."""

from dataclasses import replace

from armnn_core import layers
from armnn_core.compiler.parsing import Value, concatenate, stack

from ..call import Call, Rule
from .heads import split_heads, swapped


def rotated(x: Value, cos: Value, sin: Value, *, interleaved: bool) -> Value:
    """`cos` and `sin` have the rank of x, and one value for each pair."""

    def doubled(table: Value) -> Value:
        pair = [table.cast(x.dtype)] * 2
        return stack(pair, -1).flatten(x.rank - 1) if interleaved else concatenate(pair, -1)

    return x.apply(layers.RotaryEmbedding(interleaved=interleaved), doubled(cos), doubled(sin))


def rotary_embedding(
    call: Call, x: Value, cos: Value, sin: Value, positions: Value | None = None
) -> Value:
    """x is [B, S, H * D] or [B, H, S, D]."""
    call.require_rank(x, 3, 4)
    heads = swapped(x) if x.rank == 4 else split_heads(call, x, call.integer("num_heads"))
    width = call.integer("rotary_embedding_dim", 0) or heads.shape[3]
    tables = [table.take(positions, 0) if positions else table for table in (cos, sin)]
    for table in tables:
        call.require_rank(table, 3, 3)
    tables = [table.window(2, 0, width // 2).unsqueeze(2) for table in tables]
    y = rotated(heads, *tables, interleaved=call.flag("interleaved"))
    return swapped(y) if x.rank == 4 else y.flatten(2)


def microsoft_rotary_embedding(
    call: Call, x: Value, positions: Value, cos: Value, sin: Value
) -> Value:
    """The positions may be just the first. Without `num_heads`, whole heads turn."""
    call.require_rank(x, 3, 4)
    call.require_rank(cos, 2, 2)
    call.require(not call.flag("is_packed_batching"), "packed batching is not supported")
    if positions.rank < 2:
        positions = (positions.reshape() + call.positions(x.shape[-2])).unsqueeze(0)
    attributes = {**call.node.attributes, "rotary_embedding_dim": 2 * int(cos.shape[1])}
    if x.rank == 3 and not call.integer("num_heads", 0):
        attributes["num_heads"] = int(x.shape[2]) // max(2 * int(cos.shape[1]), 1)
    node = replace(call.node, attributes=attributes)
    return rotary_embedding(replace(call, node=node), x, cos, sin, positions)


RULES: dict[str, Rule] = {
    "RotaryEmbedding": rotary_embedding,
    "com.microsoft.RotaryEmbedding": microsoft_rotary_embedding,
}

"""Rotary position embedding."""

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, concatenate, stack

from ..call import Call, Rule
from .heads import split_heads, swapped


def for_both_of_a_pair(table: Value, *, interleaved: bool) -> Value:
    """A table with one value for each pair, as the layer takes it."""
    pair = [table, table]
    return stack(pair, -1).flatten(table.rank - 1) if interleaved else concatenate(pair, -1)


def rotary_embedding(
    call: Call, x: Value, cos: Value, sin: Value, positions: Value | None = None
) -> Value:
    """x is [B, S, H * D] or [B, H, S, D]."""
    call.require_rank(x, 3, 4)
    count = call.integer("num_heads", 0)
    heads = swapped(x) if x.rank == 4 else split_heads(call, x, count)
    width = call.integer("rotary_embedding_dim", 0) or heads.shape[3]
    tables = [table.take(positions, 0) if positions else table for table in (cos, sin)]
    for table in tables:
        call.require_rank(table, 3, 3)
    rotary = layers.RotaryEmbedding(interleaved=call.flag("interleaved"))
    halves = (table.window(2, 0, width // 2).unsqueeze(2).cast(x.dtype) for table in tables)
    y = heads.apply(
        rotary, *(for_both_of_a_pair(t, interleaved=rotary.interleaved) for t in halves)
    )
    return swapped(y) if x.rank == 4 else y.flatten(2)


def microsoft_rotary_embedding(
    call: Call, x: Value, positions: Value, cos: Value, sin: Value
) -> Value:
    """The positions may be just the first. Without `num_heads`, whole heads turn."""
    call.require_rank(x, 3, 4)
    call.require_rank(cos, 2, 2)
    call.ignore("is_packed_batching", "scale")  # No result of ONNX Runtime's depends on them.
    if positions.rank < 2:
        positions = (positions.reshape() + call.positions(x.shape[-2])).unsqueeze(0)
    width = call.integer("rotary_embedding_dim", 0) or 2 * int(cos.shape[1])
    call.require(width > 1, f"it cannot turn {width} values")
    if width < 2 * cos.shape[1]:  # ONNX Runtime reads wider tables as if their rows were so short.
        cos, sin = (
            table.flatten()
            .window(0, 0, table.shape[0] * (width // 2))
            .reshape(table.shape[0], width // 2)
            for table in (cos, sin)
        )
    standard = call.with_attributes(
        interleaved=call.integer("interleaved", 0),
        num_heads=call.integer("num_heads", 0) or int(x.shape[-1]) // width,
        rotary_embedding_dim=width,
    )
    return rotary_embedding(standard, x, cos, sin, positions)


def multimodal_rotary_embedding(
    call: Call, x: Value, positions: Value, cos: Value, sin: Value
) -> Value:
    """Positions are [3, B, S]: time, height and width. Each pair turns by one of the three."""
    call.require_rank(x, 3, 4)
    call.require_rank(positions, 3, 3)
    call.ignore("is_packed_batching")
    sections, layout = call.items("mrope_section", int), call.integer("mrope_layout", 0)
    pairs = sum(sections)
    width = call.integer("rotary_embedding_dim", 0) or 2 * pairs
    fits = len(sections) == 3 and min(sections) >= 0 and width == 2 * pairs > 0
    call.require(fits, f"mrope_section {sections} must share out the pairs that turn")
    call.require(layout in (0, 1), f"mrope_layout cannot be {layout}")
    for table in cos, sin:
        call.require_shape(table.shape[1:], (pairs,), f"its tables must be {pairs} wide")
    streams = np.repeat([0, 1, 2], sections) if layout == 0 else np.zeros(pairs, np.int64)
    for stream in (1, 2) if layout == 1 else ():
        streams[stream : 3 * sections[stream] : 3] = stream
    rows = positions.take(call.constant(streams, np.int64), 0).move_axis(0, 2)
    shape, flat = rows.shape, rows.flatten(0, -1)
    scale = call.number("scale", 1)
    tables = (t.apply(layers.GatherElements(axis=0), flat).reshape(*shape) for t in (cos, sin))
    standard = call.with_attributes(
        interleaved=call.integer("interleaved", 0),
        num_heads=call.integer("num_heads", 0) or int(x.shape[-1]) // width,
        rotary_embedding_dim=width,
    )
    return rotary_embedding(standard, x, *(table * scale for table in tables))


RULES: dict[str, Rule] = {
    "com.microsoft.MRotaryEmbedding": multimodal_rotary_embedding,
    "RotaryEmbedding": rotary_embedding,
    "com.microsoft.RotaryEmbedding": microsoft_rotary_embedding,
}

"""LinearAttention: each head keeps a matrix [key depth, value depth], which each token updates."""

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from ..containers import Item, tensors_of
from ..nesting import repeat
from .heads import repeated, scale_of, split_heads

_UPDATE_RULES = ("gated_delta", "gated", "delta", "linear")


def linear_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
) -> list[Value]:
    call.ignore("chunk_size")
    rule = call.choice("update_rule", _UPDATE_RULES)
    for name, x, is_needed in ("decay", decay, "gated" in rule), ("beta", beta, "delta" in rule):
        call.require(
            bool(x) == is_needed, f'"{rule}" {"needs" if is_needed else "takes no"} {name}'
        )
    query_heads, key_heads = call.integer("q_num_heads"), call.integer("kv_num_heads")
    heads = call.integer("v_num_heads", 0) or key_heads
    operands = zip((query, key, value), (query_heads, key_heads, heads))
    queries, keys, values = (split_heads(call, x.cast(np.float32), count) for x, count in operands)
    fits = query_heads % heads == 0 if heads == key_heads else query_heads == key_heads
    call.require(fits and heads % key_heads == 0, "its numbers of heads do not fit each other")
    (batch, length, _, depth), width = keys.shape, values.shape[3]
    call.require_shape(values.shape[:2], (batch, length), "its keys and values differ in length")
    readers = max(query_heads // heads, 1)
    queries = repeated(queries * scale_of(call, queries), 2, heads * readers)
    # Each is [B, T, heads, ...], with two last axes that broadcast against the state.
    rows = {
        "query": queries.reshape(batch, length, heads, readers, depth),
        "key": repeated(keys, 2, heads).unsqueeze(4),
        "value": values.unsqueeze(3),
    }
    if decay:
        rows["decay"] = split_heads(call, decay.cast(np.float32), heads).exp().unsqueeze(4)
    if beta:
        rows["beta"] = beta.cast(np.float32).reshape(*beta.shape, 1, 1)
    for name, x in rows.items():
        call.require(sizes.equal(x.shape[1], length), f"its {name} is not {length} long")
    shape, dtype = (batch, heads, depth, width), (past or query).dtype
    first = past.cast(np.float32) if past else call.full(shape, 0, np.float32)
    call.require_shape(first.shape, shape, f"its state must have shape {shape}, not {first.shape}")

    def step(time: Value, carried: list[Item]) -> tuple[None, list[Value], list[Value]]:
        (state,), row = (
            tensors_of(call, carried, "its state"),
            {name: x.take(time, 1) for name, x in rows.items()},
        )
        state, update = state * row["decay"] if decay else state, row["value"]
        if beta:
            recalled = row["key"].move_axis(3, 2).apply(layers.BatchMatMul(), state)
            update = row["beta"] * (update - recalled)
        state = state + row["key"] * update
        results = [row["query"].apply(layers.BatchMatMul(), state), *[state] * call.wants(2)]
        return None, [state], [x.unsqueeze(0) for x in results]

    last, collected = repeat(call, call.numbers(length), [first], step)
    y, *states = (x.move_axis(0, 1) for x in collected)
    states = [*tensors_of(call, last, "its state"), *states]
    return [y.flatten(2).cast(query.dtype), *(x.cast(dtype) for x in states)]


RULES: dict[str, Rule] = {"LinearAttention": linear_attention}

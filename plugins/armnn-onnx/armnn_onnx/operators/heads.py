"""What the attention operators share."""

import math

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value

from ..call import Call


def split_heads(call: Call, x: Value, heads: int) -> Value:
    """[B, S, H * D] as [B, S, H, D]."""
    call.require_rank(x, 3, 3)
    fits = heads > 0 and sizes.equal(x.shape[2] % heads, 0)
    call.require(fits, f"{x.info} does not divide into {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def scale_of(call: Call, queries: Value) -> float:
    return call.number("scale", 0) or 1 / math.sqrt(max(int(queries.shape[-1]), 1))


def swapped(x: Value) -> Value:
    """Between positions first and heads first."""
    return x.permute(0, 2, 1, 3)

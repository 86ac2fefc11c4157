"""What the attention operators share."""

import math
from typing import NamedTuple

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate

from ..call import Call


class Heads(NamedTuple):
    """Queries [B, S, H, D], new keys and values, and past ones [B, K, P, D] or none."""

    queries: Value
    keys: Value
    values: Value
    past: tuple[Value, ...] = ()
    heads_first: bool = False
    """Whether the new keys and values are [B, K, T, D], and not [B, T, K, D]."""

    @property
    def before(self) -> int:
        return self.past[0].shape[2] if self.past else 0

    @property
    def length(self) -> int:
        """How many keys there are in all."""
        return self.before + self.keys.shape[2 if self.heads_first else 1]

    def present(self) -> list[Value]:
        """All keys and all values, with their heads first."""
        new = [x if self.heads_first else swapped(x) for x in (self.keys, self.values)]
        return [concatenate(pair, 2) for pair in zip(self.past, new)] or new

    def scores(self, scale: float) -> Value:
        """[B, H, S, all keys], for the operators that give them out."""
        keys, queries = self.present()[0].widened(), swapped(self.queries).widened()
        product = layers.BatchMatMul(transpose_b=True)
        return (queries * scale).apply(product, repeated(keys, 1, queries.shape[1]))

    def attended(
        self,
        call: Call,
        scale: float,
        mask: Value | None,
        *,
        causal: bool = False,
        window: int | None = None,
        softcap: float | None = None,
    ) -> Value:
        """[B, S, H, E]. `mask` broadcasts to the scores, and is added to them."""
        if mask:
            call.require_rank(mask, 0, 4)
            whole = (self.queries.shape[0], *self.queries.shape[2:0:-1])
            shape = (1,) * (4 - mask.rank) + mask.shape
            leading = (1 if size == 1 else full for size, full in zip(shape, whole))
            mask = mask.broadcast_to((*leading, self.length))
        descriptor = layers.Attention(
            scale,
            heads_first=self.heads_first,
            past=self.before if self.past else None,
            masked=mask is not None,
            causal=causal,
            window=window,
            softcap=softcap,
        )
        return self.queries.apply(descriptor, self.keys, self.values, *self.past, mask)


def both(call: Call, keys: Value | None, values: Value | None) -> tuple[Value, ...]:
    call.require(bool(keys) == bool(values), "it takes both parts of the past, or neither")
    past = (keys, values) if keys and values else ()
    for x in past:
        call.require_rank(x, 4, 4)
    return past


def split_heads(call: Call, x: Value, heads: int) -> Value:
    """[B, S, H * D] as [B, S, H, D]."""
    call.require_rank(x, 3, 3)
    fits = heads > 0 and sizes.equal(x.shape[2] % heads, 0)
    call.require(fits, f"{x.info} does not divide into {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def repeated(x: Value, axis: int, heads: int) -> Value:
    """With each head along `axis` as many times in a row as makes `heads`."""
    if x.shape[axis] == heads:
        return x
    before, (count, *after) = x.shape[:axis], x.shape[axis:]
    copies = x.unsqueeze(axis + 1).broadcast_to((*before, count, heads // max(count, 1), *after))
    return copies.reshape(*before, heads, *after)


def usual_scale(queries: Value) -> float:
    return 1 / math.sqrt(max(int(queries.shape[-1]), 1))


def scale_of(call: Call, queries: Value) -> float:
    """For the operators whose `scale` of 0 stands for the usual one."""
    return call.number("scale", 0) or usual_scale(queries)


def softcap_of(call: Call) -> float | None:
    return softcap if (softcap := call.number("softcap", 0)) > 0 else None


def swapped(x: Value) -> Value:
    """Between positions first and heads first."""
    return x.permute(0, 2, 1, 3)

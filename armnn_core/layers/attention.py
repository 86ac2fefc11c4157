"""The parts of a transformer. They take floats of one dtype, and compute float16 in float32."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar, Generic, NamedTuple, TypeVar

from ..graph.sizes import equal
from ..graph.tensor import TensorInfo, with_size
from .descriptor import (
    Composite,
    require,
    require_choice,
    require_equal,
    require_integers,
    require_rank,
    require_same_type,
    require_shape,
)

T = TypeVar("T")


def _check_floats(first: TensorInfo, *others: TensorInfo) -> None:
    require(first.dtype.kind == "f", f"it takes floats, not {first}")
    require_same_type(first, *others)


def _check_stretches(what: str, info: TensorInfo, shape: Sequence[int]) -> None:
    """Each size is always 1, or else that of `shape`."""
    require_rank(what, info, len(shape))
    sizes = [wanted if size == 1 else size for size, wanted in zip(info.shape, shape)]
    require_equal(sizes, shape, f"the {what} {info.shape} does not broadcast to {tuple(shape)}")


def _check_lengths(lengths: TensorInfo, batch: int) -> None:
    require(lengths.dtype == "int32", f"the lengths must be int32, not {lengths}")
    require_shape("lengths", lengths, (batch,))


@dataclass(frozen=True, kw_only=True)
class RmsNormalization(Composite):
    """`x / sqrt(mean(x * x) + epsilon) * gamma`, along the last axis."""

    epsilon: float = 1e-5

    def infer(self, x: TensorInfo, gamma: TensorInfo) -> TensorInfo:
        _check_floats(x, gamma)
        require(x.rank, "the input must not be a scalar")
        require_shape("gamma", gamma, x.shape[-1:])
        return x


@dataclass(frozen=True, kw_only=True)
class RotaryEmbedding(Composite):
    """`x * cos + turned(x) * sin` for the first R values along the last axis; the rest stay.

    `cos` and `sin` have the rank of x and a last axis of R, and broadcast along the others.
    `turned` makes each pair (a, b) into (-b, a). The pairs are neighbours if `interleaved`, and
    else R / 2 apart.
    """

    interleaved: bool = False

    def infer(self, x: TensorInfo, cos: TensorInfo, sin: TensorInfo) -> TensorInfo:
        _check_floats(x, cos, sin)
        require(x.rank and cos.rank, "its inputs must not be scalars")
        width = int(cos.shape[-1])
        require(width and width % 2 == 0, f"it cannot make pairs of {width} values")
        require(width <= x.shape[-1], f"cos {cos.shape} is wider than the input {x.shape}")
        _check_stretches("cos", cos, (*x.shape[:-1], width))
        require_shape("sin", sin, cos.shape)
        return x


class AttentionInputs(NamedTuple, Generic[T]):
    queries: T
    keys: T
    values: T
    past_keys: T | None
    past_values: T | None
    mask: T | None
    lengths: T | None
    kept: T | None


@dataclass(frozen=True)
class Attention(Composite):
    """`softmax(scale * queries . keys + mask) . values`, for H heads that share K heads' keys.

    Queries [B, S, H, D], keys [B, T, K, D] and values [B, T, K, E] give [B, S, H, E]. With
    `heads_first`, the keys and values are [B, K, T, ...]. Head h uses key head h // (H / K). Then
    come, where enabled:

    - `past`: keys [B, K, C, D] and values [B, K, C, E], whose first `past` positions come before
      the others. The rest of the capacity C is not read;
    - `masked`: what is added to the scores, [B, H, S, past + T], or 1 for any but the last;
    - `ragged`: int32 [B], how many of the past positions each sequence has, from 0 to `past`.
      The other keys follow those directly. There is then no mask;
    - `selective`: bool, of the mask's shape. Where it is false, the mask replaces the score.

    The past and the mask may be float32 where the rest is float16.

    Query i has the position of new key i. If `causal`, it sees no later position, and with a
    `window` only that many. `softcap` makes each score `softcap * tanh(score / softcap)`, before
    the mask is added.

    The softmax of a query is NaN if it sees nothing or only scores of minus infinity, and also if
    a score is NaN or infinity. `guard` says which of these queries give 0: the "empty" ones of the
    first kind, "all", or "none".
    """

    GUARDS: ClassVar = ("none", "empty", "all")

    scale: float
    _: KW_ONLY
    heads_first: bool = False
    past: int | None = None
    masked: bool = False
    ragged: bool = False
    selective: bool = False
    guard: str = "empty"
    causal: bool = False
    window: int | None = None
    softcap: float | None = None
    past_is_state: bool = False
    """While runs get the same past arrays, each holds the past and new positions of the one before.

    So a backend may keep its own copy, and append to that.
    """
    bfloat16: bool = field(default=False, repr=False)
    """A backend may round the float32 operands of both products to bfloat16, and need not."""

    def named(self, inputs: Sequence[T]) -> AttentionInputs[T]:
        """The layer's inputs by name, with None for those that are not enabled."""
        enabled = [True] * 3 + [self.past is not None] * 2
        enabled += [self.masked, self.ragged, self.selective]
        require(len(inputs) == sum(enabled), f"it takes {sum(enabled)} inputs")
        given = iter(inputs)
        return AttentionInputs._make(next(given) if present else None for present in enabled)

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2) if self.selective or self.guard != "empty" or self.bfloat16 else (1, 1)

    def infer(self, *inputs: TensorInfo) -> TensorInfo:
        queries, keys, values, past_keys, past_values, mask, lengths, kept = self.named(inputs)
        require_choice("guard", self.guard, self.GUARDS)
        for name, info in ("queries", queries), ("keys", keys), ("values", values):
            require_rank(name, info, 4)
        _check_floats(queries, keys, values)
        for first, *others in [mask], [past_keys, past_values]:
            if first:
                _check_floats(
                    first if first.dtype == "float32" else queries, first, *filter(None, others)
                )
        batch, count, heads, depth = queries.shape
        length, key_heads = keys.shape[2:0:-1] if self.heads_first else keys.shape[1:3]
        require(
            int(key_heads) and not int(heads) % int(key_heads),
            f"{heads} heads cannot share {key_heads}",
        )
        require_shape("keys", keys, (batch, *keys.shape[1:3], depth))
        require_shape("values", values, (*keys.shape[:3], values.shape[3]))
        if past_keys and past_values and self.past is not None:
            require_rank("past keys", past_keys, 4)
            leading = (batch, key_heads, past_keys.shape[2])
            require_shape("past keys", past_keys, (*leading, depth))
            require_shape("past values", past_values, (*leading, values.shape[3]))
            require_integers("past", (self.past,), 1, 0)
            require(self.past <= leading[2], f"past is {self.past}, more than {past_keys} holds")
            length += self.past
        if mask:
            _check_stretches("mask", mask, (batch, heads, count, length))
            require(equal(mask.shape[3], length), f"the mask {mask} does not have {length} keys")
        if kept:
            require(mask and kept.dtype == bool, "selective needs a mask, and bools beside it")
            require_shape("bools beside the mask", kept, (mask or kept).shape)
        if lengths:
            require(past_keys and not mask, "ragged needs a past, and excludes a mask")
            _check_lengths(lengths, batch)
        if self.window is not None:
            require(self.causal, "a window needs causal")
            require_integers("window", (self.window,), 1, 1)
        require(self.softcap is None or self.softcap > 0, f"softcap is {self.softcap}")
        return queries.with_shape((batch, count, heads, values.shape[3]))


@dataclass(frozen=True)
class AppendToCache(Composite):
    """A cache [B, K, P, D], new positions [B, T, K, D] and int32 lengths [B] give [B, K, size, D].

    Each sequence has that many positions of the cache, then the new ones, then zeros. A length is
    clamped to 0, to P, and to `size` less T.
    """

    size: int

    def infer(self, cache: TensorInfo, new: TensorInfo, lengths: TensorInfo) -> TensorInfo:
        _check_floats(cache, new)
        require_rank("cache", cache, 4)
        require_rank("new positions", new, 4)
        batch, heads, _, depth = cache.shape
        require_shape("new positions", new, (batch, new.shape[1], heads, depth))
        _check_lengths(lengths, batch)
        require(self.size >= new.shape[1], f"size {self.size} is too small for {new}")
        return cache.with_shape(with_size(cache.shape, 2, self.size))

"""Layers for strings and categories. A string tensor is an array of objects, each a `str`.

Patterns have the syntax of RE2.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.tensor import STRING, DType, TensorInfo
from .descriptor import (
    Descriptor,
    broadcast_shapes,
    require,
    require_choice,
    require_integers,
    require_rank,
    require_same_type,
)


@dataclass(frozen=True)
class Textual(Descriptor):
    """A layer that looks into strings."""

    takes_strings = True

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2)


def _require_strings(*inputs: TensorInfo) -> None:
    for x in inputs:
        require(x.dtype == STRING, f"it takes strings, not {x}")


def _require_plain(x: TensorInfo) -> None:
    require(x.dtype.kind in "fiubO" and not x.quantization, f"it does not take {x}")


class Lookup(Textual):
    """For each string or number: its first position among `keys` [K], or else K, as int32.

    A NaN finds a NaN.
    """

    def infer(self, x: TensorInfo, keys: TensorInfo) -> TensorInfo:
        _require_plain(x)
        require_same_type(x, keys)
        require_rank("keys", keys, 1)
        return TensorInfo(x.shape, np.int32)


@dataclass(frozen=True)
class MurmurHash(Textual):
    """The uint32 MurmurHash3 (x86, 32 bits) of each string in UTF-8, or of each number's bytes."""

    seed: int = 0

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_plain(x)
        require(0 <= self.seed < 2**32, f"the seed {self.seed} is not a uint32")
        return TensorInfo(x.shape, np.uint32)


@dataclass(frozen=True)
class RegexMatch(Textual):
    """Whether all of each string matches `pattern`."""

    pattern: str

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_strings(x)
        return TensorInfo(x.shape, bool)


@dataclass(frozen=True, kw_only=True)
class StringCase(Textual):
    """Each letter in upper or lower case. One that would become several, as ß would, stays."""

    upper: bool = False
    ascii_only: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_strings(x)
        return x


@dataclass(frozen=True)
class StringCast(Textual):
    """Numbers as text, floats with 8 significant digits, or text as numbers of `dtype`.

    A string that does not start with a number makes the run raise `InvalidArgumentException`.
    """

    dtype: DType

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_plain(x)
        _require_plain(result := TensorInfo(x.shape, self.dtype))
        require((x.dtype == STRING) != (self.dtype == STRING), f"it cannot make {result} of {x}")
        return result


class StringConcat(Textual):
    """`a + b`, for operands that broadcast."""

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        _require_strings(a, b)
        return a.with_shape(broadcast_shapes(a.shape, b.shape))


@dataclass(frozen=True, kw_only=True)
class StringSplit(Textual):
    """The first `width` parts of each string along a new last axis, and the int64 count of all.

    Where there are fewer, `filler` follows. `by` says what the parts are:

    - "delimiter": those of `str.split` at the one text in `patterns` or else at runs of ASCII white
      space, with at most `most` splits if that is not negative. An empty string has no parts.
    - "separators": what lies between the longest matches of each of `patterns` in turn.
    - "tokens": the longest matches of the one pattern, from left to right.

    With the last two, parts of fewer than `shortest` characters are dropped.
    """

    by: str
    patterns: tuple[str, ...]
    width: int
    filler: str = ""
    most: int = -1
    shortest: int = 1

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        _require_strings(x)
        require_choice("by", self.by, ("delimiter", "separators", "tokens"))
        require_integers("width", (self.width,), 1, 0)
        require_integers("shortest", (self.shortest,), 1, 1)
        count = len(self.patterns)
        fits = {"delimiter": count <= 1, "separators": count > 0, "tokens": count == 1}[self.by]
        require(fits and all(self.patterns), f"it cannot split by {self.by} {self.patterns}")
        return x.with_shape((*x.shape, self.width)), TensorInfo(x.shape, np.int64)

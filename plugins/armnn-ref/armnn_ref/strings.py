"""Strings and categories."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from armnn_core import InvalidArgumentException, Tensor, layers
from armnn_core.backend import Array, Layer

_INTEGER = re.compile(r"\s*[+-]?\d+", re.ASCII)
_REAL = re.compile(r"\s*[+-]?(inf|nan|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)", re.ASCII | re.IGNORECASE)
# One character or class, perhaps repeated, as scikit-learn's patterns are. With such a pattern `re`
# finds the same as RE2, in linear time too, and thirty times faster than through RE2's wrapper.
_SIMPLE = re.compile(r"(\(\?s:\.\)|\\[dw]|[\w .,;:]|\[\^?(\w-\w|[\w .,;:!?'])+\])\+?", re.ASCII)
_WORD = 2**32 - 1

# A vocabulary is indexed once, not for each run.
_positions: WeakKeyDictionary[Tensor, dict[Any, int]] = WeakKeyDictionary()


def _output(layer: Layer, values: Iterable[Any]) -> Array:
    y = layer.output
    return np.fromiter(values, y.dtype, y.info.size).reshape(y.shape)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _as_keys(x: Array) -> list[Any]:
    """A dict does not find one NaN by another, so they become None."""
    keys = x.ravel().tolist()
    return [None if math.isnan(key) else key for key in keys] if x.dtype.kind == "f" else keys


def lookup(layer: Layer, x: Array, keys: Array) -> Array:
    if (positions := _positions.get(layer.inputs[1])) is None:
        positions = dict(zip(_as_keys(keys)[::-1], reversed(range(len(keys)))))
        if layer.inputs[1].is_constant:
            _positions[layer.inputs[1]] = positions
    return _output(layer, map(positions.get, _as_keys(x), repeat(len(keys))))


def _murmur(data: bytes, seed: int) -> int:
    def rotated(word: int, bits: int) -> int:
        return (word << bits | word >> 32 - bits) & _WORD

    def scrambled(word: int) -> int:
        return rotated(word * 0xCC9E2D51 & _WORD, 15) * 0x1B873593 & _WORD

    state, whole = seed, len(data) // 4 * 4
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        state = rotated(state ^ scrambled(word), 13) * 5 + 0xE6546B64 & _WORD
    state ^= scrambled(int.from_bytes(data[whole:], "little")) ^ len(data)
    for bits, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        state = (state ^ state >> bits) * factor & _WORD
    return state


def murmur_hash(layer: Layer, x: Array) -> Array:
    items = (_encoded(item) if x.dtype == object else item.tobytes() for item in x.flat)
    return _output(layer, map(_murmur, items, repeat(layer.descriptor.seed)))


@lru_cache(maxsize=64)
def _regex(pattern: str) -> Any:
    """Unlike `re`, RE2 takes linear time with any pattern that a file may hold."""
    import re2

    options = re2.Options()
    options.longest_match, options.never_capture, options.log_errors = True, True, False
    return re2.compile(_encoded(pattern), options)


def regex_match(layer: Layer, x: Array) -> Array:
    regex = _regex(layer.descriptor.pattern)
    return _output(layer, (regex.fullmatch(_encoded(text)) is not None for text in x.flat))


def _with_case(descriptor: layers.StringCase, text: str) -> str:
    if text.isascii():
        return text.upper() if descriptor.upper else text.lower()
    if descriptor.ascii_only:
        return _decoded(_encoded(text).upper() if descriptor.upper else _encoded(text).lower())
    if descriptor.upper:
        return "".join(upper if len(upper := x.upper()) == 1 else x for x in text)
    return "".join(x.lower()[0] for x in text)


def _formatted(number: float) -> str:
    if isinstance(number, int):
        return str(int(number))
    return "NaN" if math.isnan(number) else f"{number:.8g}".replace("inf", "INF")


def string_cast(layer: Layer, x: Array) -> Array:
    dtype = layer.output.dtype
    if dtype.kind == "O":
        return _output(layer, map(_formatted, x.ravel().tolist()))

    def parsed(text: str) -> float:
        found = (_REAL if dtype.kind == "f" else _INTEGER).match(text)
        if not found or (dtype.kind != "f" and not -(2**63) <= float(found[0]) <= 2**64):
            raise InvalidArgumentException(f"{layer}: {text!r} cannot be read as {dtype}")
        return float(found[0]) if dtype.kind == "f" else int(found[0]) % 2**64

    wide = np.fromiter(map(parsed, x.flat), np.float64 if dtype.kind == "f" else np.uint64)
    return wide.astype(dtype).reshape(x.shape)


def _after_character(text: bytes, start: int) -> int:
    """In UTF-8, the bytes of a character after its first start with the bits 10."""
    start += 1
    while start < len(text) and text[start] >> 6 == 2:
        start += 1
    return start


def _tokens(pattern: str, shortest: int, string: str) -> Iterator[str]:
    start, regex, text = 0, _regex(pattern), _encoded(string)
    while start <= len(text) and (match := regex.search(text, start)):
        first, start = match.span()
        if len(token := _decoded(text[first:start])) >= shortest:
            yield token
        else:
            start = _after_character(text, first)


def _separated(pattern: str, string: str) -> Iterator[str]:
    start, regex, text = 0, _regex(pattern), _encoded(string)
    while start <= len(text) and (match := regex.search(text, start)):
        first, stop = match.span()
        yield _decoded(text[start:first])
        start = stop if stop > first else _after_character(text, first)
    yield _decoded(text[start:])


@lru_cache(maxsize=64)
def _splitter(by: str, pattern: str, shortest: int) -> Callable[[str], Iterable[str]]:
    if _SIMPLE.fullmatch(pattern):
        simple = re.compile(pattern, re.ASCII)
        return simple.findall if by == "tokens" else simple.split
    return partial(_tokens, pattern, shortest) if by == "tokens" else partial(_separated, pattern)


def _parts(descriptor: layers.StringSplit, text: str) -> list[str]:
    patterns, shortest = descriptor.patterns, descriptor.shortest
    if descriptor.by == "delimiter" and patterns:
        return text.split(patterns[0], descriptor.most) if text else []
    if descriptor.by == "delimiter":
        return list(map(_decoded, _encoded(text).strip().split(None, descriptor.most)))
    parts = [text]
    for pattern in patterns:
        split = _splitter(descriptor.by, pattern, shortest)
        parts = [x for part in parts for x in split(part) if len(x) >= shortest]
    return parts


def string_split(layer: Layer, x: Array) -> tuple[Array, Array]:
    descriptor, width = layer.descriptor, layer.descriptor.width
    lists = [_parts(descriptor, text) for text in x.flat]
    rows = (parts[:width] + [descriptor.filler] * (width - len(parts)) for parts in lists)
    counts = np.array(list(map(len, lists)), np.int64).reshape(x.shape)
    return _output(layer, chain.from_iterable(rows)), counts


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Lookup": lookup,
    "MurmurHash": murmur_hash,
    "RegexMatch": regex_match,
    "StringCase": lambda layer, x: _output(
        layer, map(_with_case, repeat(layer.descriptor), x.flat)
    ),
    "StringCast": string_cast,
    "StringConcat": lambda layer, a, b: a + b,
    "StringSplit": string_split,
}

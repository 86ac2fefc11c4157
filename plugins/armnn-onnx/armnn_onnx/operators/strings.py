"""Operators on strings, and those that count words."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import STRING, Array, Value

from ..call import Call, Rule
from .selection import compress_along

_START_MARK, _END_MARK = "\x02", "\x03"


def _checked_patterns(call: Call, *patterns: str) -> tuple[str, ...]:
    import re2

    options = re2.Options()
    options.log_errors = False
    for pattern in patterns:
        try:
            re2.compile(pattern.encode(errors="surrogateescape"), options)
        except re2.error as error:
            raise call.error(f"{pattern!r} is not a regular expression: {error}") from None
    return patterns


def _split(call: Call, x: Value, descriptor: layers.StringSplit) -> tuple[Value, Value]:
    """The parts are counted first, so that the result is as wide as the longest list of them."""
    _, counts = x.apply_many(descriptor)
    longest = counts.flatten().pad_axis(0, 0, 1).reduce("max", [0])
    parts, _ = x.apply_many(replace(descriptor, width=call.size_in("number of parts", longest)))
    return parts, counts


def string_split(call: Call, x: Value) -> tuple[Value, Value]:
    delimiter, most = call.attribute("delimiter", str, ""), call.integer("maxsplit", -1)
    patterns = (delimiter,) if delimiter else ()
    return _split(
        call, x, layers.StringSplit(by="delimiter", patterns=patterns, width=0, most=most)
    )


def tokenizer(call: Call, x: Value) -> Value:
    call.require_rank(x, 1, 2)
    separators, token = call.items("separators", str, ()), call.attribute("tokenexp", str, "")
    call.require(bool(separators) != bool(token), "it needs either separators or tokenexp")
    if separators == ("",):
        separators, token = (), "(?s:.)"
    descriptor = layers.StringSplit(
        by="separators" if separators else "tokens",
        patterns=_checked_patterns(call, *separators or [token]),
        width=0,
        filler=call.attribute("pad_value", str),
        shortest=call.integer("mincharnum"),
    )
    tokens, counts = _split(call, x, descriptor)
    if not call.integer("mark"):
        return tokens
    tokens = tokens.pad_axis(-1, 0, 1, call.constant(descriptor.filler, STRING))
    is_end = call.positions(tokens.shape[-1]).equals(counts.unsqueeze(-1))
    tokens = is_end.select(call.constant(_END_MARK, STRING), tokens)
    return tokens.pad_axis(-1, 1, 0, call.constant(_START_MARK, STRING))


def string_normalizer(call: Call, x: Value) -> Value:
    call.require_rank(x, 1, 2)
    call.require(x.rank == 1 or sizes.equal(x.shape[0], 1), f"it takes one row, not {x.shape}")
    action = call.choice("case_change_action", ("NONE", "LOWER", "UPPER"))
    locale, is_exact = call.attribute("locale", str, ""), call.flag("is_case_sensitive")
    if locale[:2] in ("az", "tr"):
        raise call.unsupported(f'the letter cases of locale "{locale}"')

    def with_case(strings: Value, *, upper: bool) -> Value:
        return strings.apply(layers.StringCase(upper=upper, ascii_only=locale in ("C", "POSIX")))

    if stopwords := call.items("stopwords", str, ()):
        words, keys = x.flatten(), call.constant(stopwords, STRING)
        if not is_exact:
            words, keys = with_case(words, upper=False), with_case(keys, upper=False)
        x = compress_along(call, x, words.apply(layers.Lookup(), keys).equals(keys.size), -1)
        x = x.pad_axis(-1, 0, sizes.maximum(1 - x.shape[-1], 0))  # One "" stands for no words.
    return x if action == "NONE" else with_case(x, upper=action == "UPPER")


def murmur_hash(call: Call, x: Value) -> Value:
    hashes = x.apply(layers.MurmurHash(call.integer("seed", 0) % 2**32))
    return hashes if call.flag("positive", True) else hashes.cast(np.int32)


def _found_grams(call: Call, words: Value, grams: Array, absent: int, skip: int) -> Value:
    """Which of `grams` [count, n] starts at each of `words` [rows, length]; `count` for none.

    Both hold the numbers of words, which go up to `absent`. An n-gram is found word by word: each
    step looks up the pair of the prefix so far and the next word.
    """
    length, radix = words.shape[1], absent + 1
    prefixes, found = grams[:, 0], words
    for place, column in enumerate(grams.T[1:], 1):
        pairs, prefixes = np.unique(prefixes * radix + column, return_inverse=True)
        distance = place * (skip + 1)
        following = words.pad_axis(1, 0, distance, words.like(absent)).window(1, distance, length)
        found = (found * radix + following).apply(layers.Lookup(), call.constant(pairs))
        found = found.cast(np.int64)
    table = np.full(max(len(grams), absent) + 1, len(grams))
    table[prefixes] = np.arange(len(grams))
    return call.constant(table).take(found, 0)


def _grams_by_length(call: Call, pool: Array, starts: Sequence[int]) -> list[Array]:
    spans = list(enumerate(pairwise([*starts, len(pool)]), 1))
    fits = all(0 <= start <= stop and (stop - start) % n == 0 for n, (start, stop) in spans)
    call.require(fits, f"ngram_counts {tuple(starts)} do not fit a pool of {len(pool)}")
    return [pool[start:stop].reshape(-1, n) for n, (start, stop) in spans]


def tf_idf_vectorizer(call: Call, x: Value) -> Value:
    call.require_rank(x, 0, 2)
    mode = call.choice("mode", ("TF", "IDF", "TFIDF"))
    shortest, longest = call.integer("min_gram_length"), call.integer("max_gram_length")
    skips = call.integer("max_skip_count")
    call.require(0 < shortest <= longest and skips >= 0, "its lengths or skips are out of range")
    texts, numbers = call.items("pool_strings", str, ()), call.items("pool_int64s", int, ())
    x, pool = (x, texts) if x.dtype == STRING else (x.cast(np.int64), numbers)
    vocabulary: dict[Any, int] = {word: index for index, word in enumerate(dict.fromkeys(pool))}
    numbered = np.array([vocabulary[word] for word in pool], np.int64)
    groups = _grams_by_length(call, numbered, call.items("ngram_counts", int))
    columns = np.array(call.items("ngram_indexes", int), np.int64)
    call.require(
        pool and sum(map(len, groups)) <= len(columns) and columns.min() >= 0,
        "its pool is empty, or ngram_indexes lacks a place for one of its n-grams",
    )
    words = x.reshape(*x.shape if x.rank == 2 else (1, x.size))
    words = words.apply(layers.Lookup(), call.constant(list(vocabulary), x.dtype)).cast(np.int64)
    width = int(columns.max()) + 1
    counts = call.full((words.shape[0], width + 1), 0, np.float32)  # The last takes the misses.
    ones, tally = (
        call.full(words.shape, 1, np.float32),
        layers.ScatterElements(axis=1, reduction="sum"),
    )
    ends = np.cumsum([len(grams) for grams in groups])
    for n, grams in enumerate(groups[:longest], 1):
        places = np.append(columns[ends[n - 1] - len(grams) : ends[n - 1]], width)
        for skip in range(1 if n == 1 else skips + 1) if n >= shortest and len(grams) else ():
            found = _found_grams(call, words, grams, len(vocabulary), skip)
            counts = counts.apply(tally, call.constant(places).take(found, 0), ones)
    counts = counts.window(1, 0, width)
    counts = counts.minimum(1) if mode == "IDF" else counts
    if (weights := call.items("weights", float, ())) and mode != "TF":
        call.require(len(weights) == len(columns), "it needs one weight for each n-gram")
        factors = np.zeros(width, np.float32)
        factors[columns] = weights
        counts = counts * call.constant(factors)
    return counts if x.rank == 2 else counts.reshape(width)


RULES: dict[str, Rule] = {
    "RegexFullMatch": lambda call, x: x.apply(
        layers.RegexMatch(*_checked_patterns(call, call.attribute("pattern", str)))
    ),
    "StringConcat": lambda call, a, b: a.apply(layers.StringConcat(), b),
    "StringNormalizer": string_normalizer,
    "StringSplit": string_split,
    "TfIdfVectorizer": tf_idf_vectorizer,
    "com.microsoft.MurmurHash3": murmur_hash,
    "com.microsoft.Tokenizer": tokenizer,
}

"""Shortens a listing in which a model repeats itself."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

_LONGEST_BLOCK = 400
_FEWEST_SAVED = 4


def blocks(items: Sequence[Hashable]) -> Iterator[tuple[range, int]]:
    """The positions of each stretch, and how often it comes: ABABC is AB twice and C once."""
    start = 0
    while start < len(items):
        lengths = range(1, min(_LONGEST_BLOCK, (len(items) - start) // 2) + 1)
        repeats = ((length, _repeats(items, start, length)) for length in lengths)
        length, count = max(repeats, key=lambda x: x[0] * (x[1] - 1), default=(1, 1))
        if length * (count - 1) < _FEWEST_SAVED:
            length, count = 1, 1
        yield range(start, start + length), count
        start += length * count


def _repeats(items: Sequence[Hashable], start: int, length: int) -> int:
    stop = start + length
    while stop < len(items) and items[stop] == items[stop - length]:
        stop += 1
    return (stop - start) // length


def numbered(rows: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Rows that differ only by a running number in their first cell become one: "past.{0..29}"."""
    groups = defaultdict(list)
    for row in rows:
        before, *rest = re.split(r"([0-9]+)", row[0], maxsplit=1)
        groups[before, "".join(rest[1:]), row[1:]].append((rest[0] if rest else "", row))
    folded = []
    for (before, after, cells), members in groups.items():
        numbers = [number for number, _ in members]
        first = int(numbers[0] or 0)
        if len(numbers) > _FEWEST_SAVED and numbers == [
            str(first + i) for i in range(len(numbers))
        ]:
            folded.append((f"{before}{{{first}..{numbers[-1]}}}{after}", *cells))
        else:
            folded += [row for _, row in members]
    return folded if len(folded) < len(rows) else list(rows)

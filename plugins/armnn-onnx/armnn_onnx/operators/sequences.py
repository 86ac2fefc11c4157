"""Operators on sequences and optionals."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate, stack, with_size

from ..call import Call, Rule
from ..containers import (
    ABSENT,
    Item,
    Layout,
    Listed,
    Maybe,
    Packed,
    Pattern,
    is_uniform,
    packed,
    tensors_of,
)
from ..graph import DeclaredType, Graph
from ..nesting import repeat

Tensors = Listed | Packed

# A longer sequence is held in one tensor, so that its length does not make layers.
_MAX_LISTED = 256


def _pattern(call: Call, *sequences: Tensors) -> Pattern:
    layout = Layout()
    for sequence in sequences:
        layout = layout.joined(call, Layout.of(call, sequence))
    if layout.pattern is None:
        raise call.error("its sequence is empty")
    return layout.pattern


def _packed(call: Call, sequence: Tensors) -> Packed:
    return packed(call, sequence, _pattern(call, sequence))


def joined(call: Call, *sequences: Any) -> Tensors:
    """One after the other."""
    dtype = sequences[0].dtype
    call.require(all(x.dtype == dtype for x in sequences), "its tensors differ in type")
    if all(isinstance(x, Listed) for x in sequences):
        return Listed(tuple(item for x in sequences for item in x.items), dtype)
    pattern = _pattern(call, *sequences)
    parts = [packed(call, x, pattern) for x in sequences]
    values, shapes = [x.values for x in parts], [x.shapes for x in parts]
    return Packed(concatenate(values, 0), concatenate(shapes, 0), pattern)


class Collector:
    """Makes one sequence of those that the iterations of a loop give."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._outside = call.emitter.network.scope.count
        self._layout = Layout()

    def parts(self, sequence: Item) -> list[Value]:
        """What an iteration collects. Each may be lowered on its own."""
        assert isinstance(sequence, Tensors)
        whole = _packed(self._call, sequence)
        found = Layout.of(self._call, whole).without_symbols_after(self._outside)
        self._layout = self._layout.joined(self._call, found)
        return [whole.values, whole.shapes]

    def sequence(self, collected: Iterator[Value]) -> Packed:
        return Packed(next(collected), next(collected), self._layout.pattern or ())


def _length(sequence: Tensors) -> int:
    return len(sequence.items) if isinstance(sequence, Listed) else sequence.length


def _index(call: Call, position: Value, length: int, last: int) -> int:
    index = call.size_in("position", position, least=-(2**31))
    call.require((index >= -length) & (index <= last), f"position {index} is not among {length}")
    return sizes.select(index < 0, index + length, index)


def _offset(call: Call, sequence: Packed, index: int) -> int:
    """How many elements the tensors before `index` have."""
    if is_uniform(sequence.pattern):
        return index * math.prod(cast(tuple[int, ...], sequence.pattern))
    if index in (0, sequence.length):
        return 0 if index == 0 else sequence.values.size
    counts = sequence.counts.window(0, 0, index)
    return call.size_in("offset", counts.reduce("sum", [0]))


def _cut(call: Call, sequence: Tensors, first: int, stop: int) -> Tensors:
    if isinstance(sequence, Listed) and not sizes.is_open(first, stop):
        return Listed(sequence.items[first:stop], sequence.dtype)
    if isinstance(sequence, Listed) and not sequence.items:
        return sequence
    whole = _packed(call, sequence)
    start, end = _offset(call, whole, first), _offset(call, whole, stop)
    values = whole.values.window(0, start, end - start)
    return Packed(values, whole.shapes.window(0, first, stop - first), whole.pattern)


def sequence_at(call: Call, sequence: Tensors, position: Value) -> Value:
    length = _length(sequence)
    if isinstance(sequence, Listed) and position.is_constant:
        return sequence.items[_index(call, position, length, length - 1)]
    whole = _packed(call, sequence)
    if is_uniform(whole.pattern):
        rows = whole.values.reshape(length, *cast(tuple[int, ...], whole.pattern))
        return rows.take(position.reshape(), 0)
    starts = whole.counts.apply(layers.CumulativeSum(axis=0, exclusive=True))
    row = concatenate([starts, whole.shapes], 1).take(position.reshape(), 0)
    if ABSENT in whole.pattern:  # A network has fixed ranks, so each needs a program of its own.
        row = row.window(0, 0, int(np.sum(call.known(row, "rank") != ABSENT)))
    start, *found = call.sizes_in("sequence", row)
    shape = [n if size is None or size == ABSENT else size for size, n in zip(whole.pattern, found)]
    return whole.values.window(0, start, math.prod(shape)).reshape(*shape)


def sequence_insert(
    call: Call, sequence: Tensors, x: Value, position: Value | None = None
) -> Tensors:
    new, length = Listed((x,), x.dtype), _length(sequence)
    if position is None:
        return joined(call, sequence, new)
    index = _index(call, position, length, length)
    return joined(call, _cut(call, sequence, 0, index), new, _cut(call, sequence, index, length))


def sequence_erase(call: Call, sequence: Tensors, position: Value | None = None) -> Tensors:
    length = _length(sequence)
    index = _index(call, position or call.constant(-1), length, length - 1)
    return joined(call, _cut(call, sequence, 0, index), _cut(call, sequence, index + 1, length))


def sequence_length(call: Call, sequence: Tensors) -> Value:
    return call.numbers(_length(sequence))


def sequence_construct(call: Call, first: Value, *others: Value) -> Tensors:
    return joined(call, *(Listed((x,), x.dtype) for x in (first, *others)))


def split_to_sequence(call: Call, x: Value, split: Value | None = None) -> Tensors:
    axis = call.axis(call.integer("axis", 0), x.rank)
    total, keeps_axis = x.shape[axis], call.flag("keepdims", True)
    if split is None:
        shape = with_size(x.shape, axis, *[1] * keeps_axis)
        if not sizes.is_open(total) and total <= _MAX_LISTED:
            parts = x.split(total, axis) if total else []
            return Listed(tuple(part.reshape(*shape) for part in parts), x.dtype)
        shapes = call.numbers(shape).broadcast_to((total, len(shape)))
        return Packed(x.move_axis(axis, 0).flatten(), shapes, shape)
    if split.rank == 0:
        each = call.size_in("split", split)
        call.require(each > 0, "its split must be positive")
        starts = call.positions((total + each - 1) // each) * call.numbers(each)
        split = (call.numbers(total) - starts).minimum(call.numbers(each))
    call.require_rank(split, 1, 1)
    if not sizes.is_open(split.size) and 0 < split.size <= _MAX_LISTED:
        splitter = layers.Splitter(call.sizes_in("split", split), axis=axis)
        return Listed(tuple(x.apply_many(splitter)), x.dtype)
    collector, lengths = Collector(call), split.cast(np.int64)
    used = call.size_in("split", lengths.reduce("sum", [0]))
    call.require(sizes.equal(used, total), f"its split does not add up to axis {axis} of {x.shape}")
    table = stack([lengths.apply(layers.CumulativeSum(exclusive=True)), lengths], 1)

    def step(index: Value, _: list[Item]) -> tuple[None, list[Item], list[Value]]:
        part = x.window(axis, *call.sizes_in("split", table.take(index, 0)))
        return None, [], collector.parts(Listed((part,), x.dtype))

    return collector.sequence(iter(repeat(call, call.numbers(split.size), [], step)[1]))


def concat_from_sequence(call: Call, sequence: Tensors) -> Value:
    stacked, pattern = (
        call.flag("new_axis"),
        _pattern(call, sequence) if isinstance(sequence, Packed) else (),
    )
    call.require(_length(sequence) > 0, "its sequence is empty")
    if isinstance(sequence, Listed):
        axis = call.axis(call.integer("axis"), sequence.items[0].rank + stacked)
        return (stack if stacked else concatenate)(sequence.items, axis)
    axis = call.axis(call.integer("axis"), len(pattern) + stacked)
    if is_uniform(pattern):
        rows = sequence.values.reshape(sequence.length, *cast(tuple[int, ...], pattern))
        rows = rows.move_axis(0, axis)
        return rows if stacked else rows.flatten(axis, axis + 2)

    def step(index: Value, _: list[Item]) -> tuple[None, list[Item], list[Value]]:
        x = sequence_at(call, sequence, index)
        return None, [], [x.unsqueeze(0) if stacked else x.move_axis(axis, 0)]

    return repeat(call, call.numbers(sequence.length), [], step)[1][0].move_axis(0, axis)


def sequence_map(call: Call, first: Tensors, *others: Item) -> list[Tensors]:
    body, length = call.attribute("body", Graph), _length(first)
    for x in others:
        call.require(not isinstance(x, Maybe), "it takes no optionals")
        if isinstance(x, Tensors):
            call.require(sizes.equal(_length(x), length), "its sequences differ in length")

    def mapped(index: Value) -> list[Listed]:
        operands = first, *others
        inputs = [sequence_at(call, x, index) if isinstance(x, Tensors) else x for x in operands]
        return [
            Listed((y,), y.dtype) for y in tensors_of(call, call.lower(body, inputs), "its results")
        ]

    if isinstance(first, Listed):
        rows = [mapped(call.constant(index)) for index in range(length)]
        declared = [body.types.get(name) for name in body.outputs]
        empty = [
            Listed((), x.dtype if isinstance(x, DeclaredType) else first.dtype) for x in declared
        ]
        return [joined(call, *column) for column in zip(*rows or [empty])]
    collectors = [Collector(call) for _ in body.outputs]

    def step(index: Value, _: list[Item]) -> tuple[None, list[Item], list[Value]]:
        return None, [], [*itertools.chain(*map(Collector.parts, collectors, mapped(index)))]

    collected = iter(repeat(call, call.numbers(length), [], step)[1])
    return [collector.sequence(collected) for collector in collectors]


def optional(call: Call, content: Value | Tensors | None = None) -> Maybe:
    call.ignore("type")
    return Maybe(call.constant(content is not None), content)


def optional_has_element(call: Call, item: Item | None = None) -> Value:
    return item.present if isinstance(item, Maybe) else call.constant(item is not None)


def optional_get_element(call: Call, item: Item) -> Item:
    if not isinstance(item, Maybe):
        return item
    if item.content is None:
        raise call.error("its optional is empty")
    present = call.size_in("optional", item.present.cast(np.int32), most=1)
    call.require(present > 0, "its optional is empty")
    return item.content


def identity(call: Call, item: Item) -> Item:
    return item


RULES: dict[str, Rule] = {
    "ConcatFromSequence": concat_from_sequence,
    "Identity": identity,
    "Optional": optional,
    "OptionalGetElement": optional_get_element,
    "OptionalHasElement": optional_has_element,
    "SequenceAt": sequence_at,
    "SequenceConstruct": sequence_construct,
    "SequenceEmpty": lambda call: Listed((), call.dtype("dtype", np.float32)),
    "SequenceErase": sequence_erase,
    "SequenceInsert": sequence_insert,
    "SequenceLength": sequence_length,
    "SequenceMap": sequence_map,
    "SplitToSequence": split_to_sequence,
}

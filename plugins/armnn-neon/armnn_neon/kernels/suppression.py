"""Non-maximum suppression, alone and as the end of an SSD.

Candidates wait in a heap, since few of them are ever looked at. Each that comes up is compared
with the boxes kept so far, a vector of them at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import PRIMITIVES
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    covering,
    elementwise,
    fold_lanes,
    instruction_set,
    lane_numbers,
    loop,
    select,
    transcendental,
    when,
    while_,
)
from armnn_neon.simd.permutes import any_true

BOX_FIELDS = 5
"""Top, left, bottom, right and area."""

_INDEX_MASK = 2**32 - 1


class _Ranking:
    """Indices by falling score, and among equal scores by rising index. A NaN is the lowest."""

    def __init__(self, keys: Pointer) -> None:
        self._keys, self._count = keys, Variable(constant(0))

    def add(self, index: Value, score: Value, *, only_if: Value | None = None) -> None:
        bits = (score + 0).view(np.int32)  # The sum turns -0 into 0.
        ordered = select(score.equals(score), bits ^ (bits >> 31 & 2**31 - 1), -(2**31))
        self._keys[self._count.value] = ordered.to(np.int64) << 32 | _INDEX_MASK - index
        self._count.value += 1 if only_if is None else only_if.to(np.int64)

    def best(self, wanted: Callable[[], Value]) -> Iterator[Value]:
        """Loop over the indices in order, while more are `wanted`."""
        keys, count = self._keys, self._count
        parents = count.value // 2
        for index in loop(parents):
            self._sink(parents - 1 - index, keys[parents - 1 - index])
        with while_(lambda: (count.value > 0) & wanted()):
            top = keys[0]
            count.value -= 1
            self._sink(constant(0), keys[count.value])
            yield _INDEX_MASK - (top & _INDEX_MASK)

    def _sink(self, start: Value, key: Value) -> None:
        keys, count = self._keys, self._count.value
        hole, end = Variable(start), Variable(count // 2)
        with while_(lambda: hole.value < end.value):
            left = 2 * hole.value + 1
            right = at_most(left + 1, count - 1)
            child = select(keys[right] > keys[left], right, left)
            rises = keys[child] > key
            keys[hole.value] = keys[child]
            hole.value = select(rises, child, hole.value)
            end.value = select(rises, end.value, 0)
        keys[hole.value] = key


class Kept(NamedTuple):
    """Room for `most` boxes as [field][box], with a vector to spare, and what suppresses one."""

    memory: Any
    most: Any
    threshold: Any
    apart: Any
    """The overlap of boxes that have nothing in common."""

    def survivors(
        self, ranking: _Ranking, box_at: Callable[[Value], Sequence[Value]]
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over the boxes that stay: each one's position among those, and its index."""
        count, lanes = Variable(constant(0)), instruction_set().lanes
        fields = [self.memory + field * self.most for field in range(BOX_FIELDS)]
        for index in ranking.best(lambda: count.value < self.most):
            box = box_at(index)
            first, stays = Variable(constant(0)), Variable(constant(True, np.bool_))
            with while_(lambda: (first.value < count.value) & stays.value):  # noqa: B023
                others = [(field + first.value).load(lanes) for field in fields]
                exists = lane_numbers(lanes) < at_most(count.value - first.value, lanes).to(
                    np.int32
                )
                stays.value = ~any_true(exists & (self._overlap(box, others) > self.threshold))
                first.value += lanes
            with when(stays.value):
                for field, value in zip(fields, box):
                    field[count.value] = value
                yield count.value, index
                count.value += 1

    def _overlap(self, a: Sequence[Value], b: Sequence[Value]) -> Value:
        height, width = (
            at_least(at_most(a[axis + 2], b[axis + 2]) - at_least(a[axis], b[axis]), 0)
            for axis in (0, 1)
        )
        common = height * width
        return select(common > 0, common / (a[4] + b[4] - common), self.apart)


@exact_kernel
def suppress(
    task: Value,
    boxes: Pointer,
    scores: Pointer,
    count: Value,
    classes: Value,
    iou_threshold: Pointer,
    score_threshold: Pointer,
    has_threshold: Value,
    keys: Pointer,
    kept: Kept,
    chosen: Pointer,
    rows: Value,
) -> None:
    """One class of one image. Its column of `chosen` gets the number of boxes, then their indices.

    `chosen` is [most + 1][rows], so that the part which is seldom needed is never touched.
    """
    ranking, column = _Ranking(keys), chosen + task
    for index in loop(count):
        score = scores[task * count + index]
        passes = select(has_threshold, score > score_threshold[0], score.equals(score))
        ranking.add(index, score, only_if=passes)

    def box_at(index: Value) -> list[Value]:
        a, b, c, d = (boxes[4 * (task // classes * count + index) + i] for i in range(4))
        area = elementwise("fabs", (c - a) * (d - b))  # A NaN here makes the overlap one.
        return [at_most(a, c), at_most(b, d), at_least(a, c), at_least(b, d), area]

    column[0] = 0
    for position, index in kept._replace(threshold=iou_threshold[0]).survivors(ranking, box_at):
        column[0], column[(position + 1) * rows] = (position + 1).to(np.int32), index.to(np.int32)


@exact_kernel
def list_chosen(
    task: Value,
    chosen: Pointer,
    rows: Value,
    most: Value,
    classes: Value,
    room: Value,
    selected: Pointer,
    total: Pointer,
) -> None:
    """Join the columns of `chosen` as (image, class, box), and zero the rest."""
    count = Variable(constant(0))
    for row in loop(select(most > 0, rows, 0)):
        indices = chosen + row
        found = indices[0].to(np.int64)
        for position in loop(at_most(found, room - count.value)):
            box = indices[(position + 1) * rows].to(np.int64)
            for field, value in enumerate((row // classes, row % classes, box)):
                selected[3 * (count.value + position) + field] = value
        count.value += found
    for position in loop(3 * room, start=3 * count.value):
        selected[position] = 0
    total[0] = count.value.to(np.int32)


class Anchored(NamedTuple):
    """`count` boxes of each image, as encodings that lie `pitch` apart."""

    encodings: Any
    anchors: Any
    count: Any
    pitch: Any
    scales: Any

    def decode(self, image: Value, index: Value) -> list[Value]:
        at = (image * self.count + index) * self.pitch
        offsets = [self.encodings.read(at + i, 1) / scale for i, scale in enumerate(self.scales)]
        anchor = [self.anchors.read(4 * index + i, 1) for i in range(4)]
        y, x = (offsets[i] * anchor[i + 2] + anchor[i] for i in (0, 1))
        down, across = (transcendental.exp(offsets[i]) * anchor[i] / 2 for i in (2, 3))
        top, left, bottom, right = y - down, x - across, y + down, x + across
        return [top, left, bottom, right, (bottom - top) * (right - left)]


class Scores(NamedTuple):
    """`classes` for each box, `pitch` apart, and the least that makes a candidate."""

    values: Any
    classes: Any
    pitch: Any
    threshold: Any


class Detections(NamedTuple):
    """The outputs, with room for `most` boxes of `per_box` labels, in `rows` for each image."""

    corners: Any
    labels: Any
    scores: Any
    counts: Any
    rows: Any
    most: Any
    per_box: Any


@exact_kernel
def detect(
    image: Value,
    boxes: Anchored,
    scores: Scores,
    detections: Detections,
    kept: Kept,
    keys: tuple[Pointer, Pointer],
    found: Pointer | None,
) -> None:
    """Suppress by each box's best class, or class by class if there is room for what is `found`."""
    values = scores.values.at(image * boxes.count * scores.pitch)
    written = Variable(constant(0))

    def box_at(index: Value) -> list[Value]:
        return boxes.decode(image, index)

    def score(box: Value, label: Value, lanes: int = 1) -> Value:
        return values.read(box * scores.pitch + label, lanes)

    def best_score(box: Value) -> Value:
        result = Variable(constant(0, np.float32))
        for lanes in ladder(4 * instruction_set().lanes).widths(scores.classes):
            best = Variable(constant(-np.inf, np.float32, lanes))
            for label in covering(scores.classes, lanes):
                best.value = PRIMITIVES["maximum"](best.value, score(box, label, lanes))
            result.value = fold_lanes(best.value, PRIMITIVES["maximum"])
        return result.value

    def survivors(score_of: Callable[[Value], Value]) -> Iterator[tuple[Value, Value]]:
        ranking = _Ranking(keys[0])
        for box in loop(boxes.count):
            value = score_of(box)
            ranking.add(box, value, only_if=value >= scores.threshold)
        return kept.survivors(ranking, box_at)

    def write(corners: Sequence[Value], label: Value, confidence: Value) -> None:
        row = image * detections.rows + written.value
        for i in range(4):
            detections.corners[4 * row + i] = corners[i]
        detections.labels[row], detections.scores[row] = label.to(np.float32), confidence
        written.value += 1

    if found is None:
        for position, box in survivors(best_score):
            labels, end = _Ranking(keys[1]), (position + 1) * detections.per_box
            for label in loop(scores.classes):
                labels.add(label, score(box, label))
            for label in labels.best(lambda: written.value < end):  # noqa: B023
                write(box_at(box), label, score(box, label))
    else:
        overall = _Ranking(keys[1])
        for label in loop(scores.classes):
            for position, box in survivors(lambda box: score(box, label)):  # noqa: B023
                found[label * kept.most + position] = box
                overall.add(label * kept.most + position, score(box, label))
        for index in overall.best(lambda: written.value < detections.most):
            box, label = found[index], index // kept.most
            write(box_at(box), label, score(box, label))
    detections.counts[image] = (written.value // detections.per_box).to(np.float32)
    zero = constant(0, np.float32)
    with while_(lambda: written.value < detections.rows):
        write([zero] * 4, constant(0), zero)

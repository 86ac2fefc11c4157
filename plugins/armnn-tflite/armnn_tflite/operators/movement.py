"""Operators that move values by a pattern that is known before the network runs."""

import math
from collections.abc import Sequence

from armnn_core import layers
from armnn_core.compiler.parsing import (
    Shape,
    Value,
    equal,
    is_open,
    maximum,
    require_integers,
    resolve_axis,
    select,
    settled,
    stack,
    with_size,
)

from .. import schema
from ..conversions import convert, relabel, stored
from ..node import LOWEST, Node, Rule, require, require_shape


def _movable(node: Node) -> Value:
    """The input, without scales along an axis that may move: the file gives the output's."""
    x = node.input()
    return stored(x) if x.info.quantization and x.info.quantization.axis is not None else x


def reshape(node: Node) -> Value:
    x = _movable(node)
    if node.has(1) and node.input(1).rank == 1:
        shape = node.sizes(1, "shape", least=-1)
        node.ignore("new_shape")
    else:
        shape = node.options.new_shape or ()
        shape = () if shape == (0,) else shape  # How early converters wrote a scalar.
    if -1 not in shape and is_open(*shape):
        shape = _completed(x, shape)
    elif -1 in shape and x.size == 0:
        others = math.prod(maximum(size, 1) for size in shape)
        missing = math.prod(maximum(size, 1) for size in x.shape) // others if 0 in shape else 0
        shape = with_size(shape, shape.index(-1), missing)
    return x.apply(layers.Reshape(_following_batch(node, x, shape)))


def _completed(x: Value, shape: Shape) -> Shape:
    """Any size that comes from data may turn out to be -1, which stands for the rest."""
    is_rest = [settled(equal(size, -1)) for size in shape]
    rest = x.size // math.prod(select(flag, 1, size) for flag, size in zip(is_rest, shape))
    return tuple(select(flag, rest, size) for flag, size in zip(is_rest, shape))


def _following_batch(node: Node, x: Value, shape: Shape) -> Shape:
    """A fixed shape that starts with the file's batch takes the new one, if only that can fit."""
    written = node.declared(0).shape
    if (
        shape[:1] == written[:1]
        and -1 not in shape
        and not is_open(*shape)
        and (*written[:1], *x.shape[:1]) in node.scope.build.batch_changes
    ):
        return x.shape[:1] + shape[1:] if math.prod(shape) != x.size else shape
    return shape


def squeeze(node: Node) -> Value:
    x = node.input()
    axes = {resolve_axis(axis, x.rank) for axis in node.options.squeeze_dims or ()}
    for axis in axes:
        require(equal(x.shape[axis], 1), f"it cannot drop {axes} of shape {x.shape}")
    axes = axes or {axis for axis, size in enumerate(x.shape) if equal(size, 1)}
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in axes))


def expand_dims(node: Node) -> Value:
    x = node.input()
    return x.unsqueeze(node.axis(1, x.rank + 1))


def transpose(node: Node) -> Value:
    x = _movable(node)
    order = node.integers(1, "permutation", x.rank)
    return x.permute(*(resolve_axis(axis, x.rank) for axis in order))


def concatenation(node: Node) -> Value:
    parts = [convert(x, node.result) if x.info.quantization else x for x in node.inputs()]
    return node.activate(node.add(layers.Merger(axis=node.options.axis), *parts))


def pack(node: Node) -> Value:
    parts = node.inputs()
    axis = resolve_axis(node.options.axis, parts[0].rank + 1)
    return stack([relabel(x, node.result.quantization) for x in parts], axis)


def unpack(node: Node) -> list[Value]:
    x = node.input()
    axis = resolve_axis(node.options.axis, x.rank)
    parts = x.apply_many(layers.Splitter((1,) * len(node.results), axis=axis))
    return [part.squeeze(axis) for part in parts]


def split(node: Node) -> Sequence[Value]:
    x = node.input(1)
    return x.split(len(node.results), node.axis(0, x.rank))


def split_v(node: Node) -> Sequence[Value]:
    x = node.input()
    axis = node.axis(2, x.rank)
    sizes = node.sizes(1, "list of sizes", len(node.results), least=-1)
    rest = x.shape[axis] - sum(sizes) - 1
    sizes = tuple(select(settled(equal(size, -1)), rest, size) for size in sizes)
    return x.apply_many(layers.Splitter(sizes, axis=axis))


def strided_slice(node: Node) -> Value:
    """Each entry of begin, end and strides is one item of a Python subscript; masks say which."""
    x, options = node.input(), node.options
    begins = node.sizes(1, "begin", least=LOWEST)
    ends, strides = (
        node.sizes(2, "end", len(begins), LOWEST),
        node.integers(3, "strides", len(begins)),
    )
    require(len(begins) <= 32, f"it has {len(begins)} subscripts")
    subscripts = (1 << len(begins)) - 1
    ellipses = options.ellipsis_mask & subscripts
    require(ellipses.bit_count() <= 1, "it has more than one ellipsis")
    unnamed = x.rank - (subscripts & ~ellipses & ~options.new_axis_mask).bit_count()
    require(unnamed >= 0, f"it has too many subscripts for shape {x.shape}")
    runs: list[tuple[int, int, int]] = []  # The first index, the count and the stride of each axis.
    shape: list[int] = []
    for item, (begin, end, stride) in enumerate(zip(begins, ends, strides)):
        bit, axis = 1 << item, len(runs)
        if ellipses & bit:
            shape += x.shape[axis : axis + unnamed]
            runs += [(0, size, 1) for size in x.shape[axis : axis + unnamed]]
        elif options.new_axis_mask & bit:
            shape.append(1)
        elif options.shrink_axis_mask & bit:
            size, index = x.shape[axis], 0 if options.begin_mask & bit else begin
            fits = (index >= -size) & (index < size)
            require(fits, f"index {index} is outside an axis of size {size}")
            runs.append((select(index < 0, index + size, index), 1, 1))
        else:
            start = None if options.begin_mask & bit else begin
            if options.offset:
                end += _run(x.shape[axis], start, None, stride)[0]
            runs.append(_run(x.shape[axis], start, None if options.end_mask & bit else end, stride))
            shape.append(runs[-1][1])
    shape += x.shape[len(runs) :]
    runs += [(0, size, 1) for size in x.shape[len(runs) :]]
    if runs != [(0, size, 1) for size in x.shape]:
        x = x.apply(layers.StridedSlice(*zip(*runs)))
    return x.reshape(*shape)


def _run(size: int, start: int | None, stop: int | None, stride: int) -> tuple[int, int, int]:
    require(stride, "a stride must not be 0")
    part = layers.StridedSlice.of((size,), slice(start, stop, stride))
    return part.begin[0], part.shape[0], part.strides[0]


def reverse_v2(node: Node) -> Value:
    x = node.input()
    axes = {resolve_axis(axis, x.rank) for axis in node.integers(1, "list of axes")}
    return x.sliced(*(slice(None, None, -1 if i in axes else 1) for i in range(x.rank)))


def tile(node: Node) -> Value:
    x = node.input()
    shape, counts = x.shape, node.sizes(1, "list of multiples", x.rank)
    require_integers("multiples", counts, len(shape), 0)
    source = [n for size, count in zip(shape, counts) for n in (1, size)[count == 1 :]]
    target = [n for size, count in zip(shape, counts) for n in (count, size)[count == 1 :]]
    repeated = x.reshape(*source).broadcast_to(target)
    return repeated.reshape(*(size * count for size, count in zip(shape, counts)))


def spread(x: Value, steps: Shape, filler: Value | None = None) -> Value:
    """`x` with `step - 1` zeros, or fillers, between neighbours along each axis."""
    require_integers("the steps", steps, x.rank, 1)
    for axis, (size, step) in enumerate(zip(x.shape, steps)):
        if size not in (0, 1) and step > 1:
            padded = x.unsqueeze(axis + 1).pad_axis(axis + 1, 0, step - 1, filler)
            x = padded.flatten(axis, axis + 2).part(axis, None, 1 - step)
    return x


def dilate(node: Node) -> Value:
    return spread(node.input(), node.integers(1, "list of dilations"), node.input(2))


def pad(node: Node) -> Value:
    x = relabel(node.input(), node.result.quantization)
    value = [relabel(value, x.info.quantization) for value in node.optional(2)]
    return node.add(layers.Pad(node.pairs(1, "padding", x.rank)), x, *value)


def mirror_pad(node: Node) -> Value:
    x = node.input()
    mode = "reflect" if node.options.mode == schema.MirrorPadMode.REFLECT else "symmetric"
    return node.add(layers.Pad(node.pairs(1, "padding", x.rank), mode=mode), x)


def _block_size(node: Node) -> int:
    require(node.options.block_size > 0, f"the block size is {node.options.block_size}")
    return node.options.block_size


def space_to_depth(node: Node) -> Value:
    x, block = node.ranked(0, 4), _block_size(node)
    batch, height, width, channels = x.shape
    require_shape(
        (height % block, width % block), (0, 0), f"blocks of {block} do not divide {x.shape}"
    )
    rows, columns = height // block, width // block
    blocks = x.reshape(batch * rows, block, columns, block * channels)
    return blocks.permute(0, 2, 1, 3).reshape(batch, rows, columns, block * block * channels)


def depth_to_space(node: Node) -> Value:
    x, block = node.ranked(0, 4), _block_size(node)
    batch, rows, columns, depth = x.shape
    problem = f"blocks of {block} by {block} do not divide {depth} channels"
    require(equal(depth % block**2, 0), problem)
    blocks = x.reshape(batch * rows, columns, block, depth // block)
    shape = batch, rows * block, columns * block, depth // block**2
    return blocks.permute(0, 2, 1, 3).reshape(*shape)


def space_to_batch_nd(node: Node) -> Value:
    blocks = node.integers(1, "block shape")
    padding = node.pairs(2, "padding", len(blocks))
    return node.add(layers.SpaceToBatchNd(blocks, padding), node.input())


def batch_to_space_nd(node: Node) -> Value:
    blocks = node.integers(1, "block shape")
    crops = node.pairs(2, "list of crops", len(blocks))
    return node.add(layers.BatchToSpaceNd(blocks, crops), node.input())


RULES: dict[str, Rule] = {
    "BATCH_TO_SPACE_ND": batch_to_space_nd,
    "BROADCAST_TO": lambda node: node.input().broadcast_to(node.sizes(1, "shape")),
    "CONCATENATION": concatenation,
    "DENSIFY": lambda node: node.input(),  # Sparse constants are expanded as they are read.
    "DEPTH_TO_SPACE": depth_to_space,
    "DILATE": dilate,
    "EXPAND_DIMS": expand_dims,
    "MIRROR_PAD": mirror_pad,
    "PACK": pack,
    "PAD": pad,
    "PADV2": pad,
    "RESHAPE": reshape,
    "REVERSE_V2": reverse_v2,
    "SPACE_TO_BATCH_ND": space_to_batch_nd,
    "SPACE_TO_DEPTH": space_to_depth,
    "SPLIT": split,
    "SPLIT_V": split_v,
    "SQUEEZE": squeeze,
    "STRIDED_SLICE": strided_slice,
    "TILE": tile,
    "TRANSPOSE": transpose,
    "UNPACK": unpack,
}

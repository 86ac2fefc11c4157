"""Operators that rearrange values in a way that their shapes and attributes fix."""

import math

import numpy as np

from armnn_core import layers
from armnn_core.parsing import broadcast_shapes, with_size

from ..call import Call, Rule
from ..values import Value, concatenate


def reshape(call: Call, x: Value, shape: Value) -> Value:
    wanted = sizes = call.integers("shape", shape)
    if not call.flag("allowzero"):
        call.require(0 not in sizes[x.rank :], f"shape {sizes} copies an axis that {x.shape} lacks")
        sizes = tuple(size or x.shape[axis] for axis, size in enumerate(sizes))
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)) > 0:
        sizes = with_size(sizes, sizes.index(-1), x.size // rest)
    fits = min(sizes, default=0) >= 0 and math.prod(sizes) == x.size
    call.require(fits, f"shape {x.shape} cannot become {wanted}")
    return x.reshape(*sizes)


def flatten(call: Call, x: Value) -> Value:
    axis = call.integer("axis", 1)
    call.require(abs(axis) <= x.rank, f"axis {axis} does not exist at rank {x.rank}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def squeeze(call: Call, x: Value, axes: Value | None = None) -> Value:
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = call.axes(call.integers("axes", axes, units), x.rank)
    call.require(set(dropped) <= set(units), f"axes {dropped} of {x.shape} are not all of size 1")
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))


def unsqueeze(call: Call, x: Value, axes: Value | None = None) -> Value:
    added = call.integers("axes", axes)
    shape = list(x.shape)
    for axis in sorted(call.axes(added, x.rank + len(added))):
        shape.insert(axis, 1)
    return x.reshape(*shape)


def transpose(call: Call, x: Value) -> Value:
    return x.permute(*call.items("perm", int, range(x.rank)[::-1]))


def concat(call: Call, first: Value, *others: Value) -> Value:
    """Exporters start a list with an empty tensor of any rank, so those have no say in the axis."""
    operands = first, *others
    rank = max(x.rank for x in operands)
    parts = [x for x in operands if x.size] or [x for x in operands if x.rank == rank]
    return concatenate(parts, call.axis(call.integer("axis"), parts[0].rank))


def split(call: Call, x: Value, sizes: Value | None = None) -> list[Value]:
    axis, count = call.axis(call.integer("axis", 0), x.rank), len(call.node.outputs)
    total = x.shape[axis]
    each = -(-total // count)
    even = [min(each, max(total - index * each, 0)) for index in range(count)]
    parts = call.integers("split", sizes, ()) or tuple(even)
    call.require(len(parts) == count and min(parts) >= 0, f"{parts} are not {count} sizes")
    return x.apply_many(layers.Splitter(parts, axis=axis))


def slice_(
    call: Call,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts, stops = call.integers("starts", starts), call.integers("ends", ends)
    chosen = call.axes(call.integers("axes", axes, range(len(firsts))), x.rank)
    strides = call.integers("steps", steps, [1] * len(firsts))
    lengths = set(map(len, (firsts, stops, chosen, strides)))
    call.require(len(lengths) == 1, "its starts, ends, axes and steps differ in length")
    call.require(all(strides), "a step must not be 0")
    slices = [slice(None)] * x.rank
    for axis, first, stop, stride in zip(chosen, firsts, stops, strides):
        # Unlike Python's, a backward slice that starts before the axis still takes element 0.
        slices[axis] = slice(max(first, -x.shape[axis]), stop, stride)
    return x.sliced(*slices)


def expand(call: Call, x: Value, shape: Value) -> Value:
    sizes = call.integers("shape", shape)
    call.require_size(sizes, x.dtype)
    return x.broadcast_to(broadcast_shapes(x.shape, sizes))


def tile(call: Call, x: Value, repeats: Value) -> Value:
    counts = call.integers("repeats", repeats)
    fits = len(counts) == x.rank and min(counts, default=0) >= 0
    call.require(fits, f"repeats {counts} do not fit shape {x.shape}")
    single: list[int] = []
    repeated: list[int] = []
    for size, count in zip(x.shape, counts):
        single += [size] if count == 1 else [1, size]
        repeated += [size] if count == 1 else [count, size]
    tiled = x.reshape(*single).broadcast_to(repeated)
    return tiled.reshape(*(size * count for size, count in zip(x.shape, counts)))


def pad(
    call: Call,
    x: Value,
    pads: Value | None = None,
    value: Value | None = None,
    axes: Value | None = None,
) -> Value:
    mode = call.choice("mode", ("constant", "reflect", "edge", "wrap"))
    amounts = call.integers("pads", pads)
    chosen = call.axes(call.integers("axes", axes, range(x.rank)), x.rank)
    call.require(len(amounts) == 2 * len(chosen), f"pads {amounts} do not fit axes {chosen}")
    given = dict(zip(chosen, zip(amounts, amounts[len(chosen) :])))
    pairs = [given.get(axis, (0, 0)) for axis in range(x.rank)]
    call.require_size([size + sum(pair) for size, pair in zip(x.shape, pairs)], x.dtype)
    padding = tuple((max(before, 0), max(after, 0)) for before, after in pairs)
    kept = [slice(max(-before, 0), after if after < 0 else None) for before, after in pairs]
    if mode != "constant":
        return _pad_with_copies(call, x.sliced(*kept), padding, mode)
    fill = value if value and value.size else x.like(call.number("value", 0))
    return x.pad(padding, None if fill.scalar == 0 else fill).sliced(*kept)


def _pad_with_copies(
    call: Call, x: Value, padding: tuple[tuple[int, int], ...], mode: str
) -> Value:
    if all(max(pair) < size for size, pair in zip(x.shape, padding)):
        return x.apply(layers.Pad(padding, mode=mode))
    for axis, (size, pair) in enumerate(zip(x.shape, padding)):  # The layer crosses an axis once.
        if any(pair):
            call.require(size, f'mode "{mode}" cannot pad an empty axis')
            call.require_size([size + sum(pair)])
            x = x.take(np.pad(np.arange(size), pair, mode), axis)  # type: ignore[call-overload]
    return x


def _block_size(call: Call, x: Value) -> int:
    call.require_rank(x, 4, 4)
    size = call.integer("blocksize")
    call.require(size > 0, f"blocksize must be positive, not {size}")
    return size


def depth_to_space(call: Call, x: Value) -> Value:
    block = _block_size(call, x)
    batch, depth, height, width = x.shape
    channels, pixels = depth // block**2, x.move_axis(1, -1)
    if call.choice("mode", ("DCR", "CRD")) == "DCR":
        blocks = pixels.reshape(batch, height, width, block, block, channels)
        blocks = blocks.permute(0, 1, 3, 2, 4, 5)
    else:
        blocks = pixels.reshape(batch, height, width, channels, block, block)
        blocks = blocks.permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, height * block, width * block, channels).move_axis(-1, 1)


def space_to_depth(call: Call, x: Value) -> Value:
    block = _block_size(call, x)
    batch, channels, height, width = x.shape
    blocks = x.move_axis(1, -1).reshape(
        batch, height // block, block, width // block, block, channels
    )
    depth = (2, 4, 5) if call.choice("mode", ("DCR", "CRD")) == "DCR" else (5, 2, 4)
    return blocks.permute(0, 1, 3, *depth).flatten(3).move_axis(-1, 1)


RULES: dict[str, Rule] = {
    "Concat": concat,
    "DepthToSpace": depth_to_space,
    "Expand": expand,
    "Flatten": flatten,
    "Pad": pad,
    "Reshape": reshape,
    "Slice": slice_,
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}

"""Operators that rearrange values in a way that their shapes and attributes fix."""

import itertools
import math

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, broadcast_shapes, concatenate, settled
from armnn_core.formulas.indices import padded_indices

from ..call import Call, Rule
from ..narrowed import held


def reshape(call: Call, x: Value, shape: Value) -> Value:
    """A size of 0 copies the input's, and one of -1 takes what is left."""
    wanted = call.sizes_in("shape", shape, least=-1)
    problem, result = f"shape {x.shape} cannot become {wanted}", list(wanted)
    for axis, size in enumerate(() if call.flag("allowzero") else wanted):
        if axis >= x.rank:
            call.require(size != 0, f"shape {wanted} copies an axis that {x.shape} lacks")
        elif size != x.shape[axis]:
            result[axis] = sizes.select(settled(sizes.equal(size, 0)), x.shape[axis], size)
    missing = [settled(size < 0) for size in result]
    if any(flag is not False for flag in missing):
        call.require(sum(sizes.select(flag, 1, 0) for flag in missing) <= 1, problem)
        call.require(sizes.minimum(*result) >= -1, problem)
        rest = math.prod(sizes.select(flag, 1, size) for flag, size in zip(missing, result))
        call.require(rest != 0 or all(flag is not True for flag in missing), problem)
        left = x.size // rest if rest != 0 else 0
        result = [sizes.select(flag, left, size) for flag, size in zip(missing, result)]
    call.require(sizes.equal(math.prod(result), x.size), problem)
    return x.reshape(*result)


def flatten(call: Call, x: Value) -> Value:
    axis = call.integer("axis", 1)
    call.require(abs(axis) <= x.rank, f"axis {axis} does not exist at rank {x.rank}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def squeeze(call: Call, x: Value, axes: Value | None = None) -> Value:
    if axes or call.has("axes"):
        dropped = call.axes(call.integers("axes", axes), x.rank)
    else:
        dropped = tuple(axis for axis, size in enumerate(x.shape) if sizes.equal(size, 1))
    for axis in dropped:
        call.require(
            sizes.equal(x.shape[axis], 1), f"axes {dropped} of {x.shape} are not all of size 1"
        )
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))


def unsqueeze(call: Call, x: Value, axes: Value | None = None) -> Value:
    added = call.integers("axes", axes)
    shape = list(x.shape)
    for axis in sorted(call.axes(added, x.rank + len(added))):
        shape.insert(axis, 1)
    return x.reshape(*shape)


def transpose(call: Call, x: Value) -> Value:
    return held(x).permute(*call.items("perm", int, range(x.rank)[::-1]))


def concat(call: Call, first: Value, *others: Value) -> Value:
    """Exporters start a list with an empty tensor of any rank, so those have no say in the axis."""
    operands, axis = (first, *others), call.integer("axis")
    rank = max(x.rank for x in operands)
    if all(x.rank == rank and x.size != 0 for x in operands):
        return concatenate(operands, call.axis(axis, rank))
    parts = [x for x in operands if settled(x.size > 0) is not False]
    parts = parts or [x for x in operands if x.rank == rank]
    return concatenate(parts, call.axis(axis, parts[0].rank))


def split(call: Call, x: Value, lengths: Value | None = None) -> list[Value]:
    axis, count = call.axis(call.integer("axis", 0), x.rank), len(call.node.outputs)
    call.require(call.integer("num_outputs", count) == count, f"it has {count} outputs")
    if not (parts := call.sizes_in("split", lengths, ())):
        each = sizes.ceil_divide(total := x.shape[axis], count)
        ends = [*(sizes.minimum(index * each, total) for index in range(count)), total]
        parts = tuple(stop - start for start, stop in itertools.pairwise(ends))
    problem = f"{parts} are not {count} sizes"
    call.require((len(parts) == count) & (sizes.minimum(*parts) >= 0), problem)
    return x.apply_many(layers.Splitter(parts, axis=axis))


def slice_(
    call: Call,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts = call.sizes_in("starts", starts, least=-(2**63), most=2**63)
    stops = call.sizes_in("ends", ends, least=-(2**63), most=2**63)
    chosen = call.axes(call.integers("axes", axes, range(len(firsts))), x.rank)
    strides = call.integers("steps", steps, [1] * len(firsts))
    lengths = set(map(len, (firsts, stops, chosen, strides)))
    call.require(len(lengths) == 1, "its starts, ends, axes and steps differ in length")
    call.require(all(strides), "a step must not be 0")
    slices = [slice(None)] * x.rank
    for axis, first, stop, stride in zip(chosen, firsts, stops, strides):
        # Unlike Python's, a backward slice that starts before the axis still takes element 0.
        first = sizes.maximum(first, -x.shape[axis]) if stride < 0 else first
        slices[axis] = slice(first, stop, stride)
    return x.sliced(*slices)


def expand(call: Call, x: Value, shape: Value) -> Value:
    wanted = call.sizes_in("shape", shape)
    call.require_size(wanted, x.dtype)
    return x.broadcast_to(broadcast_shapes(x.shape, wanted))


def tile(call: Call, x: Value, repeats: Value) -> Value:
    counts = call.sizes_in("repeats", repeats)
    fits = (len(counts) == x.rank) & (sizes.minimum(0, *counts) >= 0)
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
    amounts = call.sizes_in("pads", pads, least=-(2**31))
    chosen = call.axes(call.integers("axes", axes, range(x.rank)), x.rank)
    call.require(len(amounts) == 2 * len(chosen), f"pads {amounts} do not fit axes {chosen}")
    given = dict(zip(chosen, zip(amounts, amounts[len(chosen) :])))
    pairs = [given.get(axis, (0, 0)) for axis in range(x.rank)]
    call.require_size([size + sum(pair) for size, pair in zip(x.shape, pairs)], x.dtype)
    padding = tuple((sizes.maximum(before, 0), sizes.maximum(after, 0)) for before, after in pairs)

    def cropped(y: Value) -> Value:
        for axis, (pair, added) in enumerate(zip(pairs, padding)):
            y = y.window(axis, added[0] - pair[0], y.shape[axis] + sum(pair) - sum(added))
        return y

    number = call.number("value", 0)
    if mode != "constant":
        return _pad_with_copies(call, cropped(x), padding, mode)
    fill = value if value and value.size else x.like(number)
    return cropped(x.pad(padding, None if fill.scalar == 0 else fill))


def _pad_with_copies(
    call: Call, x: Value, padding: tuple[tuple[int, int], ...], mode: str
) -> Value:
    padded = [(axis, x.shape[axis], pair) for axis, pair in enumerate(padding) if pair != (0, 0)]
    for _, size, pair in padded:
        call.require((size > 0) | (sum(pair) <= 0), f'mode "{mode}" cannot pad an empty axis')
    # The layer crosses an axis once.
    if mode == "edge" or all(settled(sizes.maximum(*pair) < n) is True for _, n, pair in padded):
        return x.apply(layers.Pad(padding, mode=mode))
    for axis, size, pair in padded:
        x = x.take(call.table(padded_indices, size, *pair, mode, shape=[size + sum(pair)]), axis)
    return x


def center_crop_pad(call: Call, x: Value, shape: Value) -> Value:
    axes = call.axes(call.items("axes", int, range(x.rank)), x.rank)
    wanted = call.sizes_in("shape", shape)
    call.require(len(wanted) == len(axes), f"shape {wanted} does not fit axes {axes}")
    for axis, size in zip(axes, wanted):
        kept = sizes.minimum(size, x.shape[axis])
        x = x.window(axis, (x.shape[axis] - kept) // 2, kept)
        x = x.pad_axis(axis, (size - kept) // 2, (size - kept + 1) // 2)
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
    "CenterCropPad": center_crop_pad,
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

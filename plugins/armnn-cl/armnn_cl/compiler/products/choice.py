"""Which variants suit a problem on a device, the most promising first.

The first is the untuned default. Open sizes count as their typical values, and each variant is
right at any size. The numbers for discrete GPUs were fitted to timings of ResNet-50's and
MobileNetV2's layers on an NVIDIA H200; those for mobile GPUs follow the makers' advice: small
work-groups and no staging in local memory.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from ...runtime.device import DeviceClass
from ..launch import MOST_ELEMENTS
from ..traits import Traits
from . import warp_groups, winograd
from .dense import Direct, Staged, TensorCores
from .depthwise import Depthwise
from .problem import Arithmetic, Problem, Variant, ceil_div

# Each tile shape, with the products of words that a busy compute unit sums in a nanosecond.
TILE_RATES: dict[Staged | TensorCores, float] = {
    Staged((128, 64), (8, 8)): 180,
    Staged((64, 64), (8, 4)): 160,
    Staged((128, 32), (8, 4), depth=8): 135,
    Staged((64, 32), (4, 4)): 120,
    Staged((32, 32), (4, 4), depth=32): 115,
    TensorCores((128, 128), (32, 64)): 450,
    TensorCores((128, 64), (32, 32)): 350,
    TensorCores((64, 64), (32, 32), depth=32): 270,
    TensorCores((128, 32), (32, 32)): 240,
}
DEPTHWISE_SHAPES = [Depthwise(*shape) for shape in [(2, 2), (1, 1), (1, 2), (1, 4), (4, 2)]]
LONG_ROWS = Depthwise(1, 7), Depthwise(1, 8)
_WIDE_WINDOW = 5
_SPLITS = (1, 2, 3, 4, 6, 8, 16)
_LEAST_SPLIT_DEPTH = 64
_EPILOGUE_DEPTH = 32  # Starting and finishing a tile takes as long as summing this many words.
_BUSY_ITEMS = 384  # The work items that keep a compute unit busy.
_LAUNCH_NANOSECONDS = 7000
_PARTIALS_PER_NANOSECOND = 4  # For each compute unit.
_TRANSFORMED_PER_NANOSECOND = 4  # For each compute unit: elements of Winograd's patches.
_FEW_OUTPUTS = 2000  # For each compute unit: fewer do not fill it with staged tiles.
_TENSOR_CORE_WORK = 300_000  # The `_work` from which tensor cores win even with few outputs.
_DEEP_WORK = 480_000  # The `_work` from which the direct kernel's wider items pay.


def dense_variants(problem: Problem, traits: Traits) -> Iterator[Variant]:
    problem = problem.typical()
    others = _without_warp_groups(problem, traits)
    if not warp_groups.suits(problem, traits):
        return others
    tiles, first = warp_groups.ranked([problem], traits), next(others)
    # The direct kernel is as fast on small layers, and can take in a depthwise one.
    if isinstance(first, Direct) and problem.geometry.sums <= _FEW_OUTPUTS * traits.compute_units:
        return chain([first], tiles, others)
    return chain(tiles, [first], others)


def _without_warp_groups(problem: Problem, traits: Traits) -> Iterator[Variant]:
    direct = [variant for variant in _direct(problem, traits) if variant.fits(problem, traits)]
    tiled = _ranked(problem, traits)
    discrete = traits.device_class is DeviceClass.DISCRETE
    if discrete and tiled and _fills_tiles(problem, traits, tiled[0]):
        return chain(_with_winograd(tiled, problem, traits)[:10], direct)
    alternating = chain.from_iterable(zip_longest(direct[::2], direct[1::2], tiled))
    return filter(None, alternating)


def depthwise_variants(problem: Problem, traits: Traits) -> Iterator[Variant]:
    problem = problem.typical()
    geometry = problem.geometry
    shapes = list(DEPTHWISE_SHAPES)
    # Neighbouring outputs share few loads under a stride, and small layers need many items.
    overlapping = geometry.x.stride == 1 and geometry.x.dilation == 1
    busy = shapes[0].items(problem) >= _BUSY_ITEMS * traits.compute_units
    if traits.specializes and not (overlapping and busy):
        shapes.insert(0, shapes.pop(1))
    if traits.specializes and overlapping and geometry.x.taps >= _WIDE_WINDOW:
        # A long row of outputs loads each weight and each pixel once for many products.
        long = min(LONG_ROWS, key=lambda shape: shape.items(problem) * shape.item_columns)
        is_busy = long.items(problem) >= _BUSY_ITEMS // 4 * traits.compute_units
        shapes.insert(0 if is_busy and traits.device_class is DeviceClass.DISCRETE else 1, long)
    return iter(shapes)


def _with_winograd(
    tiled: list[Staged | TensorCores], problem: Problem, traits: Traits
) -> list[Variant]:
    """``tiled``, with the best few forms of Winograd's method before or after the first."""
    if not (traits.winograd and winograd.suits(problem)):
        return [*tiled]
    middle = winograd.middle_problem(problem)
    ranked = [variant for variant in _ranked(middle, traits) if isinstance(variant, Staged)]
    sizes = middle.geometry
    moved = sizes.rows * (sizes.channels + sizes.out_channels) / traits.compute_units
    time = _nanoseconds(ranked[0], middle, traits)
    time += 2 * _LAUNCH_NANOSECONDS + moved / _TRANSFORMED_PER_NANOSECOND
    place = 0 if time < _nanoseconds(tiled[0], problem, traits) else 1
    return [*tiled[:place], *map(winograd.Winograd, ranked[:4]), *tiled[place:]]


def _ranked(problem: Problem, traits: Traits) -> list[Staged | TensorCores]:
    return sorted(_tiled(problem, traits), key=lambda x: _nanoseconds(x, problem, traits))


def _fills_tiles(problem: Problem, traits: Traits, best: Staged | TensorCores) -> bool:
    geometry = problem.geometry
    if 2 * geometry.columns <= best.tile[1]:
        return False
    return geometry.sums > _FEW_OUTPUTS * traits.compute_units or (
        isinstance(best, TensorCores) and _work(problem, traits) > _TENSOR_CORE_WORK
    )


def _work(problem: Problem, traits: Traits) -> float:
    """The products of words that fall to each compute unit."""
    geometry = problem.geometry
    words = 4 * geometry.vectors(problem.arithmetic)
    return geometry.rows * geometry.out_channels * words / traits.compute_units


def _tiled(problem: Problem, traits: Traits) -> Iterator[Staged | TensorCores]:
    addressable = MOST_ELEMENTS // problem.geometry.sums
    for shape in TILE_RATES:
        if shape.fits(problem, traits):
            most = max(1, min(_depth(shape, problem) // _LEAST_SPLIT_DEPTH, addressable))
            yield from (replace(shape, splits=splits) for splits in _SPLITS if splits <= most)


def _depth(shape: Staged | TensorCores, problem: Problem) -> int:
    paired = isinstance(shape, TensorCores) and problem.arithmetic is Arithmetic.FLOAT
    return 4 * problem.geometry.vectors(Arithmetic.HALF_PAIRS if paired else problem.arithmetic)


def _nanoseconds(variant: Staged | TensorCores, problem: Problem, traits: Traits) -> float:
    """An estimate of the time that the busiest compute unit takes."""
    geometry, (rows, columns), splits = problem.geometry, variant.tile, variant.splits
    tiles = ceil_div(geometry.rows, rows) * ceil_div(geometry.columns, columns) * geometry.groups
    turns = ceil_div(tiles * splits, traits.compute_units)
    depth = ceil_div(_depth(variant, problem), splits * variant.depth) * variant.depth
    busy = min(1, turns * variant.group_size / _BUSY_ITEMS) ** 0.5
    rate = TILE_RATES[replace(variant, splits=1)] * busy
    time = turns * rows * columns * (depth + _EPILOGUE_DEPTH) / rate
    if splits > 1:
        time += _LAUNCH_NANOSECONDS + turns * rows * columns / _PARTIALS_PER_NANOSECOND
    return time


def _direct(problem: Problem, traits: Traits) -> list[Direct]:
    """Shapes for the kernel without staging. Some unsliced one is always among them."""
    geometry = problem.geometry
    vectors = geometry.vectors(problem.arithmetic)
    quads = geometry.columns // 4
    discrete = traits.device_class is DeviceClass.DISCRETE
    largest = _power_of_two(traits.max_work_group_size) if discrete else traits.group_size
    in_flight = 2 if discrete else 1

    def shape(item_rows: int, item_quads: int, wanted_items: int) -> Direct:
        items = ceil_div(geometry.rows, item_rows) * ceil_div(quads, item_quads) * geometry.groups
        slices = _power_of_two(min(wanted_items // items, vectors // 2, traits.group_size // 2))
        widest = 8 if slices <= 32 else 4
        size = min(max(traits.group_size, slices * widest), largest)
        columns = _power_of_two(min(widest, 2 * ceil_div(quads, item_quads) - 1, size // slices))
        return Direct(item_rows, item_quads, size // slices // columns, columns, slices, in_flight)

    busy = 2 * _BUSY_ITEMS * traits.compute_units
    items = [(4, 1), (2, 1), (4, 2)]
    if not traits.specializes:
        first = shape(4, 2, 0)
    elif geometry.rows <= 2:
        first = shape(2, 1, busy)
    elif _work(problem, traits) > _DEEP_WORK:
        first = shape(4, 2, busy)
    else:
        first = shape(4, 1, busy)
    others = [shape(*item, wanted) for wanted in (busy, busy // 2, 0) for item in items]
    return list(dict.fromkeys([first, *others]))


def _power_of_two(limit: int) -> int:
    """The greatest power of two up to ``limit``, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1

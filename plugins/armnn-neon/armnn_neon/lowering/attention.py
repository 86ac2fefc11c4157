"""Attention and AppendToCache."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Rule, sizes, walks
from armnn_neon.kernels.arguments import Anywhere, Known, Tiered
from armnn_neon.kernels.attention import (
    Division,
    Option,
    Positions,
    Sight,
    Strided,
    attend,
    join_parts,
)
from armnn_neon.kernels.attention_products import (
    InPlace,
    Packed,
    Tiles,
    most_rows_in_place,
    packed_tiles,
    tiles_in_place,
)
from armnn_neon.kernels.buffers import NOTHING, Buffer, Scratch
from armnn_neon.kernels.caches import append_to_cache
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.matrix_attention import Rounded, matrix_tiles
from armnn_neon.kernels.online_softmax import Running
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.kernels.stored import Floats
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import FLOAT, real_source, real_target
from armnn_neon.lowering.vectors import looping_vectors
from armnn_neon.runtime.formulas.tasks import key_parts, query_bands
from armnn_neon.simd import FLOAT_PRODUCT, instruction_set
from armnn_neon.simd.bfloat16 import BFLOAT16, bfloat16_product
from armnn_neon.simd.matrix_unit import matrix_unit

_FEW_QUERIES = 3  # Up to so many, packing the keys would take longer than the products.
_ROWS_FOR_UNIT = 24  # Fewer leave too much of its tile empty.
_SOFTMAX_DEPTH = 24  # A score's exponential costs as much as so many more multiply-adds.


def _may_be_ragged(depth: int, lanes: int) -> bool:
    return sizes.is_open(depth) or not depth or depth % lanes != 0


def _strided(stream: object, x: Tensor, *, heads_first: bool) -> Strided:
    sequence, outer, inner, _ = walks.broadcast(x.shape)
    return Strided(stream, sequence, *((outer, inner) if heads_first else (inner, outer)))


def _option(given: object, value: object) -> Option:
    return Option(Known(given is not None), value)


class _Attention:
    def __init__(self, context: Context, layer: Layer) -> None:
        descriptor, given = layer.descriptor, layer.descriptor.named(layer.inputs)

        def read(x: Tensor, heads_first: bool = True) -> Strided:
            return _strided(real_source(context, x), x, heads_first=heads_first)

        self.plan, self.dtype = context.plan, layer.output.dtype
        self.unit = matrix_unit() if descriptor.bfloat16 else None
        batch, self.count, heads, _ = layer.output.shape
        length, key_heads = given.keys.shape[1:3][:: -1 if descriptor.heads_first else 1]
        self.key_heads, self.group = key_heads, int(heads) // int(key_heads)  # Both are fixed.
        self.units, self.rows = batch * key_heads, self.count * self.group
        self.depths = given.keys.shape[3], given.values.shape[3]
        self.target = _strided(real_target(context, layer.output), layer.output, heads_first=False)
        self.seen, past = length, None
        if descriptor.past is not None:
            past = Positions(read(given.past_keys), read(given.past_values), descriptor.past)
            self.seen = descriptor.past + (length // 2 + 1 if descriptor.causal else length)
        if descriptor.window:
            self.seen = sizes.minimum(self.seen, descriptor.window)
        keys, values = (read(x, descriptor.heads_first) for x in (given.keys, given.values))
        mask = Floats.of(context.buffer(given.mask) if given.mask else NOTHING.view(FLOAT))
        kept = Stream(
            context.buffer(given.kept) if given.kept else NOTHING.view(bool),
            Code.casting(bool, bool),
        )
        window = descriptor.window if descriptor.causal else None
        lengths = context.buffer(given.lengths) if given.lengths else NOTHING.view(np.int32)
        self.arguments: dict[str, Any] = {
            "queries": read(given.queries, heads_first=False),
            "new": Positions(keys, values, length),
            "past": past or Tiered(Positions(keys, values, 0), None),
            "lengths": _option(given.lengths, lengths),
            "depths": self.depths,
            "group": Known(self.group),
            "guard": descriptor.GUARDS.index(descriptor.guard),
            "sight": Sight(
                float(descriptor.scale),
                _option(descriptor.softcap, float(descriptor.softcap or 0)),
                _option(given.mask, _strided(mask, given.mask or layer.output, heads_first=True)),
                _option(given.kept, _strided(kept, given.kept or layer.output, heads_first=True)),
                Known(bool(descriptor.causal)),
                _option(window, int(window or 0)),
            ),
        }

    def add(self) -> None:
        lanes = instruction_set().lanes
        if self.dtype != FLOAT or any(_may_be_ragged(x, lanes) for x in self.depths):
            self._add_packed()
            return
        few, many = self.count <= _FEW_QUERIES, self.count > _FEW_QUERIES
        cases = [(self._add_in_place, few), (self._add_packed, many)]
        if self.unit and not any(_may_be_ragged(x, 2 * lanes) for x in self.depths):
            cases[1:] = [
                (self._add_packed, many & (self.rows < _ROWS_FOR_UNIT)),
                (self._add_rounded, many & (self.rows >= _ROWS_FOR_UNIT)),
            ]
        for add, suits in cases:
            if suits is not False:
                with self.plan.only_where(suits):
                    add()

    def _tiered(self, general: Tiles, scoring: Tile, weighing: Tile) -> Tiered:
        along = [looping_vectors(x, 4 * instruction_set().lanes, 8) for x in self.depths]
        along.insert(1, looping_vectors(self.depths[0], general.along_keys.lanes))
        may_lack_depth = sizes.bounds(self.depths[0])[0] <= 0
        return Tiered(general, Tiles(scoring, weighing, general.keys, may_lack_depth, *along))

    def _running(self, make: Any, rows: int, pitch: int) -> Running:
        counts = rows, rows * instruction_set().lanes, rows * pitch
        return Running._make([*(Anywhere(make(FLOAT, count)) for count in counts), pitch])

    def _add_packed(self) -> None:
        (depth, width), tiles = self.depths, packed_tiles()
        scoring = replace(tiles.weighing, unroll=math.gcd(sizes.known_factor(depth), 4))
        pitch = sizes.ceil_divide(width, scoring.columns) * scoring.columns
        copies = (Scratch(FLOAT, tiles.keys * x) for x in (depth, pitch))
        self._add_in_bands(Packed(*copies), tiles, scoring, pitch)

    def _add_rounded(self) -> None:
        product = bfloat16_product()
        assert self.unit and product
        (depth, width), tiles = self.depths, matrix_tiles(product)
        counts = tiles.keys * depth, tiles.keys * width, tiles.scoring.rows * max(tiles.keys, depth)
        copies = Rounded._make([*(Scratch(BFLOAT16, x) for x in counts), self.unit])
        self._add_in_bands(copies, tiles, tiles.scoring, width)

    def _add_in_bands(
        self, products: Packed | Rounded, tiles: Tiles, scoring: Tile, pitch: int
    ) -> None:
        target, (depth, width) = instruction_set(), self.depths
        work = (self.rows + scoring.rows) * (self.seen + scoring.columns)
        cycles = self.units * work * (depth + width + _SOFTMAX_DEPTH) // (2 * target.lanes)
        band, bands = sizes.computed(
            query_bands, self.plan.threads, self.units, self.rows, scoring.rows, cycles
        )
        self.plan.add(
            attend,
            self.units * bands,
            cycles,
            division=Division(self.key_heads, self.rows, band, bands, 1),
            scaled=Scratch(FLOAT, band * depth),
            ranges=Scratch(np.int64, 2 * band),
            products=products,
            running=self._running(Scratch, band, pitch),
            target=Option(Known(True), self.target),
            tiles=self._tiered(tiles, scoring, tiles.weighing),
            **self.arguments,
        )

    def _add_in_place(self) -> None:
        target, (depth, width), plan = instruction_set(), self.depths, self.plan
        height = -(-self.group // -(-self.group // most_rows_in_place()))
        vectors = next(x for x in (8, 4) if height * (x + 1) < target.registers)
        tile = Tile(FLOAT_PRODUCT, height, math.gcd(width, vectors * target.lanes))
        tiles = self._tiered(tiles_in_place(height, 4 if tile.vectors >= 4 else 1), tile, tile)
        band = sizes.ceil_divide(self.rows, height) * height
        cycles = self.units * (self.seen + 8) * (depth + width) * (self.rows + 4) // 16
        shared = plan.threads > 1
        parts = sizes.computed(key_parts, plan.threads, self.units, cycles) if shared else 1
        division, tasks = Division(self.key_heads, self.rows, band, 1, parts), self.units * parts
        if shared:
            running = self._running(Buffer.empty, tasks * band, width)
        else:
            running = self._running(Scratch, band, width)
        plan.add(
            attend,
            tasks,
            cycles,
            division=division,
            scaled=Scratch(FLOAT, band * depth),
            ranges=Scratch(np.int64, 2 * band),
            products=InPlace(),
            running=running,
            target=Option(Known(not shared), self.target),
            tiles=tiles,
            **self.arguments,
        )
        if shared:
            ends = {"running": running, "target": self.target, "depth": width}
            ends |= {"guard": self.arguments["guard"], "group": self.group}
            plan.add(join_parts, 1, 0, division=division, count=self.units, **ends)


def _lower_append(context: Context, layer: Layer) -> None:
    (cache, new, lengths), output = layer.inputs, layer.output
    batch, heads, size, depth = output.shape
    cycles = output.info.nbytes // 16
    tasks, band = context.plan.split(batch * heads, cycles)
    tensors = {"cache": cache, "new": new, "target": output}
    context.plan.add(
        append_to_cache,
        tasks,
        cycles,
        **{name: context.buffer(x).view(np.uint8) for name, x in tensors.items()},
        lengths=context.buffer(lengths),
        units=batch * heads,
        band=band,
        heads=heads,
        counts=(cache.shape[2], new.shape[1], size),
        width=depth * output.dtype.itemsize,
    )


def _refusal(layer: Layer) -> str | None:
    given = layer.descriptor.named(layer.inputs)
    if given.past_keys and given.past_keys.dtype != given.keys.dtype:
        return "its past and its new positions must have one dtype"
    return single_precision_refusal(layer)


RULE = Rule(lambda context, layer: _Attention(context, layer).add(), _refusal)
APPEND_TO_CACHE = Rule(_lower_append)

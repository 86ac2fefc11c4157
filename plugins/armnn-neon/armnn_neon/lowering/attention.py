"""Attention and AppendToCache."""

import math
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, sizes
from armnn_neon.kernels.attention import Division, Positions, Sight, Strided, attend, join_parts
from armnn_neon.kernels.attention_products import KEYS_AT_ONCE, InPlace, Packed, Tiles
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.caches import append_to_cache
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.online_softmax import Running
from armnn_neon.kernels.programs import Stream
from armnn_neon.lowering.axes import broadcast_strides
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import FLOAT, real_source, real_target
from armnn_neon.lowering.vectors import looping_vectors
from armnn_neon.runtime.formulas.tasks import key_parts, query_bands
from armnn_neon.simd import FLOAT_PRODUCT, instruction_set

# For each number of lanes, the rows and columns of the tile over packed keys. More columns would
# be wasted on short sequences and on heads of 32.
_PACKED_TILES = {4: (6, 16), 8: (6, 16), 16: (8, 32)}
_PORTABLE_TILE = (6, 8)
_PACKED_KEYS = 128
_KEYS_IN_PLACE = 16  # Short turns keep the streams of both keys and values going.
_FEW_QUERIES = 3  # Up to so many, packing the keys would take longer than the products.
_SOFTMAX_DEPTH = 24  # A score's exponential costs as much as so many more multiply-adds.


def _may_be_ragged(depth: int, lanes: int) -> bool:
    return sizes.is_open(depth) or not depth or depth % lanes != 0


def _strided(stream: Stream, x: Tensor, *, heads_first: bool) -> Strided:
    sequence, outer, inner, _ = broadcast_strides(x.shape)
    return Strided(stream, sequence, *((outer, inner) if heads_first else (inner, outer)))


class _Attention:
    def __init__(self, context: Context, layer: Layer) -> None:
        descriptor, given = layer.descriptor, layer.descriptor.named(layer.inputs)

        def read(x: Tensor, heads_first: bool = True) -> Strided:
            return _strided(real_source(context, x), x, heads_first=heads_first)

        self.plan, self.dtype = context.plan, layer.output.dtype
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
        self.arguments: dict[str, Any] = {
            "queries": read(given.queries, heads_first=False),
            "new": Positions(keys, values, length),
            "past": past,
            "lengths": given.lengths and context.buffer(given.lengths),
            "depths": self.depths,
            "group": self.group,
            "guard": descriptor.GUARDS.index(descriptor.guard),
            "sight": Sight(
                float(descriptor.scale),
                descriptor.softcap and float(descriptor.softcap),
                given.mask and read(given.mask),
                given.kept and read(given.kept),
                bool(descriptor.causal),
                descriptor.window and int(descriptor.window),
            ),
        }

    def add(self) -> None:
        lanes = instruction_set().lanes
        if self.dtype != FLOAT or any(_may_be_ragged(x, lanes) for x in self.depths):
            self._add_packed()
            return
        few, many = self.count <= _FEW_QUERIES, self.count > _FEW_QUERIES
        for add, suits in (self._add_in_place, few), (self._add_packed, many):
            if suits is not False:
                with self.plan.only_where(suits):
                    add()

    def _tiles(self, scoring: Tile, weighing: Tile, keys: int) -> Tiles:
        along = [looping_vectors(x, 4 * instruction_set().lanes, 8) for x in self.depths]
        along.insert(1, looping_vectors(self.depths[0], 4))  # Squares of 4 are cheap to transpose.
        return Tiles(scoring, weighing, keys, sizes.bounds(self.depths[0])[0] <= 0, *along)

    def _running(self, make: Any, rows: int, pitch: int) -> Running:
        counts = rows, rows * instruction_set().lanes, rows * pitch
        return Running._make([*(make(FLOAT, count) for count in counts), pitch])

    def _add_packed(self) -> None:
        target, (depth, width) = instruction_set(), self.depths
        shape = _PORTABLE_TILE if target.family == "any" else _PACKED_TILES[target.lanes]
        scoring = Tile(FLOAT_PRODUCT, *shape, math.gcd(sizes.known_factor(depth), 4))
        tiles = self._tiles(scoring, Tile(FLOAT_PRODUCT, *shape, 4), _PACKED_KEYS)
        work = (self.rows + scoring.rows) * (self.seen + scoring.columns)
        cycles = self.units * work * (depth + width + _SOFTMAX_DEPTH) // (2 * target.lanes)
        band, bands = sizes.computed(
            query_bands, self.plan.threads, self.units, self.rows, scoring.rows, cycles
        )
        pitch = sizes.ceil_divide(width, scoring.columns) * scoring.columns
        self.plan.add(
            attend,
            self.units * bands,
            cycles,
            division=Division(self.key_heads, self.rows, band, bands, 1),
            scaled=Scratch(FLOAT, band * depth),
            products=Packed(*(Scratch(FLOAT, tiles.keys * x) for x in (depth, pitch))),
            running=self._running(Scratch, band, pitch),
            target=self.target,
            tiles=tiles,
            **self.arguments,
        )

    def _add_in_place(self) -> None:
        target, (depth, width), plan = instruction_set(), self.depths, self.plan
        # A row holds a register of its query, and one of sums for each key.
        most_rows = (target.registers - 1) // (KEYS_AT_ONCE + 1)
        height = -(-self.group // -(-self.group // most_rows))
        vectors = next(x for x in (8, 4) if height * (x + 1) < target.registers)
        tile = Tile(FLOAT_PRODUCT, height, math.gcd(width, vectors * target.lanes))
        tiles = self._tiles(tile, tile, _KEYS_IN_PLACE)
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
            products=InPlace(),
            running=running,
            target=None if shared else self.target,
            tiles=tiles,
            **self.arguments,
        )
        if shared:
            ends = {"running": running, "target": self.target, "depth": width}
            ends["guard"] = self.arguments["guard"]
            variant = {"group": self.group, "vectors": tiles.along_values}
            plan.add(join_parts, 1, 0, division=division, count=self.units, **ends, **variant)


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


RULE = Rule(lambda context, layer: _Attention(context, layer).add(), single_precision_refusal)
APPEND_TO_CACHE = Rule(_lower_append)

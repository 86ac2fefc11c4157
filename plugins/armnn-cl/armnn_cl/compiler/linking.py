"""From a builder's launches to a plan: places in memory, built programs, and numbers for both."""

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from armnn_core.backend import sizes

from ..runtime.device import DeviceClass
from ..runtime.loaded import LoadedPlan
from ..runtime.plan import ARENA, Call, Extent, ListEvaluator, Plan, Rows
from .arena import place
from .binding import build
from .builder import Limit, PlanBuilder
from .launch import MOST_ELEMENTS, Storage


def link(builder: PlanBuilder, inputs: Sequence[Storage], outputs: Sequence[Storage]) -> LoadedPlan:
    launches = [launch for step in builder.steps for launch in step.launches]
    flag = builder.fault_flag.storage if builder.faults else Storage(0)
    uses = [launch.storages for launch in launches]
    layout = place(uses, [flag, *inputs], [*outputs, flag], list(builder.caches))
    programs: dict[cl.Program, int] = {}
    memories: dict[cl.Buffer | None, int] = {None: ARENA}

    def number_of(memory: cl.Buffer | None) -> int:
        return memories.setdefault(memory, len(memories))

    def extent_of(storage: Storage) -> Extent:
        memory, offset = layout.regions[storage]
        return Extent(number_of(memory), offset, storage.size)

    calls, rows = [], []
    for launch in launches:
        program, source, group = build(builder.device, builder.traits, launch, layout.regions)
        number = programs.setdefault(program, len(programs))
        own, format = tuple(map(number_of, source.memories)), source.arguments.layout.format
        calls.append(Call(number, launch.kernel, own, format, source.by_value, group))
        grid = [sizes.ceil_divide(items, step) * step for items, step in zip(launch.size, group)]
        rows.append((*grid, *source.arguments.numbers))

    tables = Extent(ARENA, layout.tables_offset, layout.tables.layout.size)
    ends = [*map(extent_of, inputs), tables, *map(extent_of, (flag, *outputs, flag))]
    open_sizes: dict[Any, int] = {}
    arguments, extents = Rows(rows, open_sizes), Rows(ends, open_sizes)
    indexed = dict.fromkeys(x.elements for own_uses in uses for x in own_uses)
    limits = [
        *dict.fromkeys(builder.limits),
        *(Limit(x, MOST_ELEMENTS, "elements in a tensor") for x in indexed if sizes.is_open(x)),
    ]
    caches = tuple(i for i, x in enumerate(inputs) if x in builder.caches)
    plan = Plan(
        calls=tuple(calls),
        arguments=arguments,
        extents=extents,
        input_count=len(inputs) + 2,
        output_count=len(outputs) + 1,
        caches=caches,
        constants=layout.constants,
        table_format=layout.tables.layout.format,
        limits=tuple((limit.most, limit.unit) for limit in limits),
        evaluate=ListEvaluator(
            [layout.size + builder.spare_bytes, *(limit.size for limit in limits)],
            layout.tables.numbers,
            [builder.caches[inputs[i]].before for i in caches],
            [builder.caches[inputs[i]].after for i in caches],
            list(open_sizes),
        ),
        faults=tuple((message, sizes.Evaluator(shown)) for message, shown in builder.faults),
        steps=tuple((step.positions, len(step.launches)) for step in builder.steps),
        is_discrete=builder.traits.device_class is DeviceClass.DISCRETE,
    )
    weights = tuple(filter(None, memories))
    return LoadedPlan(plan, builder.device, tuple(programs), weights, tuple(builder.kept))

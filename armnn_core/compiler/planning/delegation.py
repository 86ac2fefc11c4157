"""Offers each loop whose parts are all one backend's to that backend, the outermost first."""

from collections.abc import Mapping

from ...graph.subgraph import Layer
from ...runtime.control import Branch, Deferred, Delegated, Repeat, operations_in
from ...runtime.executable import Block, Instruction, Operation, Part
from ...runtime.workloads import blame


def with_delegated_loops(block: Block, loops: Mapping[int, Layer]) -> Block:
    """`loops` has the layer of each `Repeat`, by its identity."""

    def offered(x: Operation) -> Operation:
        if isinstance(x, Branch):
            return x._replace(bodies=tuple(with_delegated_loops(y, loops) for y in x.bodies))
        if isinstance(x, Repeat):
            taken = _delegated(x, loops[id(x)])
            return taken or x._replace(body=with_delegated_loops(x.body, loops))
        return x

    instructions = (x._replace(operation=offered(x.operation)) for x in block.instructions)
    return block._replace(instructions=tuple(instructions))


def _delegated(loop: Repeat, layer: Layer) -> Delegated | None:
    operations = list(operations_in(loop.body))
    pools = {x: x.pool for x in operations if isinstance(x, Part) and x.pool}
    workloads = {part: pool.delegate for part, pool in pools.items() if pool.delegate}
    if len({x.backend for x in pools}) != 1 or len(workloads) < len(pools):
        return None
    if any(isinstance(x, Deferred) for x in operations):
        return None
    count, slots = len(layer.inputs), tuple(range(len(layer.inputs) + len(layer.outputs)))
    only = Instruction(loop, slots[:count], slots[count:], ())
    block = Block((None,) * len(slots), (only,), only.outputs)
    first, infos = next(iter(pools)), [x.info for x in layer.inputs]
    try:
        start = pools[first].started.backend.compile_control(block, infos, workloads)
    except Exception as error:
        raise blame(first.backend, "compile", loop.label, error) from error
    if start is None:
        return None
    for part in workloads:
        part.is_delegated = True
    return Delegated(loop.label, block, tuple(workloads), start, loop.bindings)

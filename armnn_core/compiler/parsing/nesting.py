"""Builds If and Loop layers, whose bodies a parser lowers into its own network."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ... import layers
from ...exceptions import (
    ArmnnException,
    LayerValidationException,
    ParseException,
    UnsupportedOperatorException,
)
from ...graph.expressions import Symbol
from ...graph.scope import DependsOnData
from ...graph.sizes import is_open, maximum
from ...graph.subgraph import Subgraph
from ...graph.substitution import symbols_in
from ...graph.tensor import Tensor, TensorInfo, constant
from ...layers.control import Binding, If, Loop, Require
from ..sources.source import ValuesNeeded
from .folding import FoldingNetwork

Lower: TypeAlias = Callable[..., Sequence[Tensor]]
"""Adds a body's layers, given its inputs, and returns its outputs. It may be called repeatedly."""


def add_if(
    network: FoldingNetwork, condition: Tensor, then: Lower, otherwise: Lower, *, name: str
) -> tuple[Tensor, ...]:
    """The outputs of `then()` if the one bool of `condition` is true, else of `otherwise()`.

    A branch that does not fit its tensors fails only the runs that take it.
    """
    first, second = (_attempt(network, lower) for lower in (then, otherwise))
    bodies = _or_failing(network, first, second), _or_failing(network, second, first)
    if len(bodies[0].outputs) != len(bodies[1].outputs):
        raise ParseException(f'the branches of "{name}" differ in their number of outputs')
    hidden = _bound_in(bodies[0]) | _bound_in(bodies[1])
    infos, bindings = [], []
    for position, (a, b) in enumerate(zip(*(body.outputs for body in bodies))):
        _require_same_kind(a.info, b.info, f'the branches of "{name}"')
        axes = _differing_axes(a.info, b.info, hidden)
        info, opened = _opened(network, a.info, axes, position, name)
        infos.append(info)
        bindings += opened
    captures = tuple(dict.fromkeys(bodies[0].inputs + bodies[1].inputs))
    complete = tuple(Subgraph(body.layers, captures, body.outputs) for body in bodies)
    descriptor = If(complete, tuple(infos), tuple(bindings))
    return network.add_many(descriptor, condition, *captures, name=name)


def _attempt(network: FoldingNetwork, lower: Lower) -> Subgraph | ArmnnException:
    try:
        return network.body([], lower)
    except (ValuesNeeded, DependsOnData, UnsupportedOperatorException):
        raise
    except (LayerValidationException, ParseException) as error:
        return error


def _or_failing(
    network: FoldingNetwork, body: Subgraph | ArmnnException, other: Subgraph | ArmnnException
) -> Subgraph:
    """In the place of an error, a body that raises it and has outputs like the other's."""
    if isinstance(body, Subgraph):
        return body
    if not isinstance(other, Subgraph):
        raise body
    hidden, problem = _bound_in(other), str(body)

    def fail() -> list[Tensor]:
        network.add_many(Require((0,), (problem,)))
        return [
            network.add(
                layers.BroadcastTo(tuple(0 if hidden & symbols_in(n) else n for n in x.shape)),
                constant(np.zeros((), x.dtype), x.quantization),
            )
            for x in other.outputs
        ]

    return network.body([], fail)


def add_loop(
    network: FoldingNetwork,
    most: Tensor,
    condition: Tensor,
    carried: Sequence[Tensor],
    lower: Lower,
    *,
    name: str,
) -> tuple[Tensor, ...]:
    """A `Loop`, whose body is `lower(iteration, *carried)`, or layers that do the same.

    A carried value's axes are taken to keep their sizes, until the body shows that they do not.
    """
    from .unrolling import without_loop

    if (outputs := without_loop(network, most, condition, carried, lower, name)) is not None:
        return outputs
    changing: list[set[int]] = [set() for _ in carried]
    while True:
        entries = [_opened(network, x.info, changing[i], i, name) for i, x in enumerate(carried)]
        body = network.body([TensorInfo((), np.int64), *(info for info, _ in entries)], lower)
        if len(body.outputs) <= len(carried):
            raise ParseException(f'the body of "{name}" does not update every carried value')
        found = 0
        for (info, _), x, axes in zip(entries, body.outputs[1:], changing):
            _require_same_kind(info, x.info, f'the iterations of "{name}"')
            found += len(new := _differing_axes(info, x.info, frozenset()) - axes)
            axes |= new
        if not found:
            break
    carried_bindings = tuple(binding for _, bindings in entries for binding in bindings)
    hidden = _bound_in(body) | {binding.symbol for binding in carried_bindings}
    collected = [x.info for x in body.outputs[1 + len(carried) :]]
    infos, count = [x.info for x in carried], _iterations(network, most, condition, body)
    for info in collected:
        changing.append(_differing_axes(info, info, hidden) | ({0} if count is None else set()))
        infos.append(
            info.with_shape((info.shape[0] * (1 if count is None else count), *info.shape[1:]))
        )
    exits = [_opened(network, info, changing[i], i, name) for i, info in enumerate(infos)]
    descriptor = Loop(
        (body,),
        tuple(info for info, _ in exits),
        tuple(binding for _, bindings in exits for binding in bindings),
        len(carried),
        carried_bindings,
    )
    captures = body.inputs[1 + len(carried) :]
    return network.add_many(descriptor, most, condition, *carried, *captures, name=name)


def _iterations(
    network: FoldingNetwork, most: Tensor, condition: Tensor, body: Subgraph
) -> int | None:
    """How often the body runs, if that is known before the loop starts."""
    known = network.known_sizes(most)
    if known is None or not all(
        x.is_constant and np.all(x.data) for x in (condition, body.outputs[0])
    ):
        return None
    count = maximum(known.item(), 0)
    return count if is_open(count) or count <= network.limits.max_iterations else None


def _bound_in(body: Subgraph) -> frozenset[Symbol]:
    """The symbols that have a value only inside a body."""
    return frozenset(x for layer in body.layers for x in getattr(layer.descriptor, "binds", ()))


def _require_same_kind(a: TensorInfo, b: TensorInfo, where: str) -> None:
    if (a.rank, a.dtype, a.quantization) != (b.rank, b.dtype, b.quantization):
        raise DependsOnData(f"{where} give {a} and {b}, which differ in more than their sizes")


def _differing_axes(a: TensorInfo, b: TensorInfo, hidden: frozenset[Symbol]) -> set[int]:
    sizes = enumerate(zip(a.shape, b.shape))
    return {axis for axis, (m, n) in sizes if m != n or hidden & symbols_in(m)}


def _opened(
    network: FoldingNetwork, info: TensorInfo, axes: set[int], position: int, name: str
) -> tuple[TensorInfo, list[Binding]]:
    """`info` with a new symbol for each of `axes`."""
    symbols = {axis: network.scope.symbol(name) for axis in sorted(axes)}
    shape = [symbols.get(axis, size) for axis, size in enumerate(info.shape)]
    bindings = [Binding(symbol, position, axis) for axis, symbol in symbols.items()]
    return info.with_shape(shape), bindings  # type: ignore[arg-type]

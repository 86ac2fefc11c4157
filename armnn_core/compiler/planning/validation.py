"""Finds, before any call has given sizes, the faults that every call would meet."""

from collections.abc import Mapping
from dataclasses import replace

from ...exceptions import ArmnnException, UnsupportedOperatorException
from ...graph.scope import DependsOnData, Scope
from ...graph.tensor import Shape, TensorInfo
from ..sources.reading import build_network
from ..sources.source import ModelSource, ValuesNeeded
from .arrangement import Request
from .optimizer import StagedNetwork


def check_ahead(source: ModelSource, inputs: Mapping[str, TensorInfo], request: Request) -> None:
    """Build the network for sizes of which nothing is known, so that each error holds for all."""
    scope = Scope()
    unknown = {name: _filled(x, name, scope) for name, x in inputs.items()}
    if not (fault := _fault(source, unknown, scope, request)):
        return
    # A rule may do without open sizes, or make an exception for empty tensors.
    for size in (1, 64) if isinstance(fault, UnsupportedOperatorException) else (0, 1, 64):
        shapes = {
            name: tuple(size if n is None else n for n in x.shape) for name, x in inputs.items()
        }
        if not _fault(source, shapes, Scope(), request):
            return
    raise fault


def _filled(info: TensorInfo, name: str, scope: Scope) -> Shape:
    return tuple(scope.symbol(name) if size is None else size for size in info.shape)


def _fault(
    source: ModelSource, shapes: Mapping[str, Shape], scope: Scope, request: Request
) -> ArmnnException | None:
    try:
        network = build_network(source, shapes, {}, scope)
        # CpuRef takes all but a StandIn, and other plugins are asked only about a call's own sizes.
        may_decline = "CpuRef" not in request.backends or source.unknown_operators
        if may_decline and all(x.takes_open_sizes for x in request.backends.values()):
            StagedNetwork.of(
                network, replace(request, limits=network.limits), None, {}
            ).arrangements()
    except (ValuesNeeded, DependsOnData):
        return None
    except ArmnnException as error:
        return error
    return None

"""Checks that a backend keeps the promises of the plugin interface."""

from collections.abc import Iterator

import numpy as np

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import (
    ILayerSupport,
    Subgraph,
    Support,
    Workload,
)

from .cases import SMALL_CASES
from .driver import Driver

_GUARD_BYTES = 256
_GUARD_VALUE = 0xA5


def check_contract(backend_id: str, runtime: armnn.Runtime) -> list[str]:
    """What the backend does wrong, apart from its arithmetic. It must be available in `runtime`."""
    driver = Driver(backend_id, runtime)
    problems: list[str] = []
    for check in _check_declarations, _check_answers, _check_workload:
        try:
            problems += check(driver)
        except Exception as error:
            problems.append(f"it raised {error!r}")
    return list(dict.fromkeys(problems))


def _check_declarations(driver: Driver) -> Iterator[str]:
    backend = driver.backend
    if backend.integer_tolerance not in (0, 1):
        yield f"integer_tolerance is {backend.integer_tolerance!r}; it may be 0 or 1"
    if not isinstance(backend.get_layer_support(), ILayerSupport):
        yield "get_layer_support does not give an ILayerSupport"


def _check_answers(driver: Driver) -> Iterator[str]:
    support = driver.backend.get_layer_support()
    for layer in (layer for case in SMALL_CASES for layer in case.build()[0].layers):
        try:
            answer = support.is_layer_supported(layer)
        except Exception as error:
            yield f"asked about a {layer.type} layer, it raised {error!r}"
            continue
        if not isinstance(answer, Support | bool | np.bool):
            yield f"asked about a {layer.type} layer, it gave {answer!r}, not a Support or a bool"
    network = armnn.Network()
    x = network.input("x", (2,))
    network.add(layers.StandIn("an operator that does not exist", (x.info,)), x)
    if support.is_layer_supported(network.layers[0]):
        yield "it claims a StandIn layer whose operator it cannot know"


def _check_workload(driver: Driver) -> Iterator[str]:
    """Drive the workload of the first case that the backend takes, as the core would."""
    support = driver.backend.get_layer_support()
    for case in SMALL_CASES:
        network, inputs = case.build()
        if case.invalid_inputs or not all(map(support.is_layer_supported, network.layers)):
            continue
        edges = tuple(network.inputs.values()), tuple(network.outputs.values())
        subgraph = Subgraph(tuple(network.layers), *edges)
        if (workload := driver.compile(subgraph)) is not None:
            try:
                yield from _drive(workload, subgraph, inputs)
            finally:
                workload.close()
            return


def _drive(workload: Workload, subgraph: Subgraph, inputs: list[np.ndarray]) -> Iterator[str]:
    for array in inputs:
        array.flags.writeable = False
    contents = []
    for method in workload.run, workload.profile:
        buffers = [
            np.full(x.info.nbytes + 2 * _GUARD_BYTES, _GUARD_VALUE, np.uint8)
            for x in subgraph.outputs
        ]
        inner = [buffer[_GUARD_BYTES:-_GUARD_BYTES] for buffer in buffers]
        method(inputs, [b.view(x.dtype).reshape(x.shape) for b, x in zip(inner, subgraph.outputs)])
        guards = np.concatenate([[b[:_GUARD_BYTES], b[-_GUARD_BYTES:]] for b in buffers])
        if (guards != _GUARD_VALUE).any():
            yield f"its workload's {method.__name__} writes outside the output arrays"
        contents.append([part.tobytes() for part in inner])
    if contents[0] != contents[1]:
        yield "its workload's run and profile give different outputs"

"""Runs the core's own layers: sizes, checks, branches and loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..exceptions import InvalidArgumentException, RuntimeException
from ..graph.limits import Limits
from ..graph.sizes import Evaluator
from ..graph.subgraph import Layer
from ..graph.substitution import Substitution, symbols_in
from ..graph.tensor import Array, Tensor
from ..layers.control import Binding
from .frame import Frame


class Body(Protocol):
    def run(self, inputs: Sequence[Array], frame: Frame) -> list[Array]: ...


class _LayerRunner:
    def __init__(self, layer: Layer, compute: Callable[[list[Array], Frame], Sequence[Array]]):
        self._layer, self._compute = layer, compute

    def run(self, arrays: dict[Tensor, Array], frame: Frame) -> None:
        results = self._compute([arrays[x] for x in self._layer.inputs], frame)
        arrays.update(zip(self._layer.outputs, results))


def runner_of(layer: Layer, bodies: Sequence[Body], limits: Limits) -> _LayerRunner:
    return _LayerRunner(layer, _FACTORIES[layer.type](layer, bodies, limits))


Compute = Callable[[list[Array], Frame], Sequence[Array]]


def _sizes(layer: Layer, *_: object) -> Compute:
    evaluate, info = Evaluator(layer.descriptor.elements), layer.output.info
    return lambda _, frame: [
        np.array(evaluate(frame.values)).astype(info.dtype).reshape(info.shape)
    ]


def _table(layer: Layer, *_: object) -> Compute:
    table, evaluate = layer.descriptor, Evaluator(layer.descriptor.arguments)

    @functools.lru_cache(maxsize=1)
    def made(*arguments: object) -> Array:
        return np.asarray(table.function(*arguments), table.info.dtype, order="C")

    return lambda _, frame: [made(*evaluate(frame.values)).copy()]


def _random_key(layer: Layer, *_: object) -> Compute:
    seed, latest, draws = layer.descriptor.seed, None, 0

    def key(_: list[Array], frame: Frame) -> Sequence[Array]:
        nonlocal latest, draws
        latest, draws = frame, draws + 1 if frame is latest else 0
        entropy = (*seed, draws) if seed else None
        return [
            np.array(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]).view(np.int64)
        ]

    return key


def _read_sizes(layer: Layer, *_: object) -> Compute:
    def read(inputs: list[Array], frame: Frame) -> Sequence[Array]:
        for position, symbol in layer.descriptor.symbols:
            value, (low, high) = +inputs[0].item(position), symbol.bounds
            if not low <= value <= high:
                raise InvalidArgumentException(f"{layer.descriptor.purpose} cannot be {value}")
            frame.values[symbol] = value
        return ()

    return read


def _require(layer: Layer, *_: object) -> Compute:
    indicators, problems = layer.descriptor.indicators, layer.descriptor.problems
    evaluate = Evaluator(indicators)

    def check(_: list[Array], frame: Frame) -> Sequence[Array]:
        if not all(found := evaluate(frame.values)):
            failed = found.index(0)
            sizes = sorted((x.name, frame.values[x]) for x in symbols_in(indicators[failed]))
            given = "".join(f'; "{name}" gave {size}' for name, size in sizes)
            raise InvalidArgumentException(problems[failed] + given)
        return ()

    return check


def _if(layer: Layer, bodies: Sequence[Body], _: Limits) -> Compute:
    def branch(inputs: list[Array], frame: Frame) -> Sequence[Array]:
        results = bodies[0 if inputs[0].item() else 1].run(inputs[1:], frame)
        _bind(layer.descriptor.bindings, results, frame)
        return results

    return branch


def _loop(layer: Layer, bodies: Sequence[Body], limits: Limits) -> Compute:
    descriptor, count = layer.descriptor, layer.descriptor.carried

    def loop(inputs: list[Array], frame: Frame) -> Sequence[Array]:
        most, goes_on = inputs[0].item(), inputs[1].item()
        carried, captures = inputs[2 : 2 + count], inputs[2 + count :]
        collected: list[list[Array]] = [[] for _ in layer.outputs[count:]]
        iteration = nbytes = 0
        while goes_on and iteration < most:
            if iteration >= limits.max_iterations:
                raise RuntimeException(
                    f"{layer} has not ended after {iteration} iterations; "
                    "if it should go on, pass limits=Limits(max_iterations=...)"
                )
            _bind(descriptor.carried_bindings, carried, frame)
            results = bodies[0].run([np.array(iteration, np.int64), *carried, *captures], frame)
            goes_on, carried = results[0].item(), results[1 : 1 + count]
            for parts, part in zip(collected, results[1 + count :]):
                parts.append(part)
                nbytes += part.nbytes
                limits.check("max_tensor_bytes", nbytes // len(collected), "what a loop collects")
            iteration += 1
        joined = (_joined(layer, count + i, parts, frame) for i, parts in enumerate(collected))
        _bind(descriptor.bindings, results := [*carried, *joined], frame)
        return results

    return loop


def _joined(layer: Layer, position: int, parts: list[Array], frame: Frame) -> Array:
    if not parts:
        unknown = dict.fromkeys(layer.descriptor.binds, 0)
        info = Substitution.at(frame.values | unknown)(layer.outputs[position].info)
        return np.empty((0, *info.shape[1:]), info.dtype)
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise InvalidArgumentException(f"{layer} cannot join values of the shapes {sorted(shapes)}")
    return np.concatenate(parts)


def _bind(bindings: Sequence[Binding], arrays: Sequence[Array], frame: Frame) -> None:
    for binding in bindings:
        frame.values[binding.symbol] = arrays[binding.position].shape[binding.axis]


_FACTORIES: dict[str, Callable[[Layer, Sequence[Body], Limits], Compute]] = {
    "Sizes": _sizes,
    "Table": _table,
    "RandomKey": _random_key,
    "ReadSizes": _read_sizes,
    "Require": _require,
    "If": _if,
    "Loop": _loop,
}

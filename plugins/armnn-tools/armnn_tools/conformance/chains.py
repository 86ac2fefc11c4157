"""Judges layers whose intermediate results a backend has kept to itself.

Each hidden tensor gets the range of values that a sound backend may have had there. The range of a
later result follows from those, and what the backend gave must lie in it.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Array, Layer, clamp_bounds, is_view

from .agreement import allowed_levels, bias, disagreement, float_margin, roundings_of_ties
from .reference import evaluate, has_reference

Oracle: TypeAlias = Callable[[Layer, Sequence[Array]], Sequence[Array] | None]
"""The right outputs of a layer for these inputs, if it knows them."""


def reference(layer: Layer, inputs: Sequence[Array]) -> Sequence[Array] | None:
    return evaluate(layer, *inputs) if has_reference(layer) else None


@dataclass(frozen=True)
class Verdict:
    """On the outputs of the last of `layers`. Those of the others were hidden."""

    layers: tuple[Layer, ...]
    problem: str | None
    found: Sequence[Array]
    expected: Sequence[Array]
    is_rough: bool
    """Whether the range is only an estimate, and a generous one."""


class _Range(NamedTuple):
    low: Array
    expected: Array
    high: Array
    is_rough: bool = False
    sources: tuple[Layer, ...] = ()

    @property
    def is_point(self) -> bool:
        return self.low is self.high


_Leeway: TypeAlias = Callable[[Layer, Sequence[Array], int, _Range], tuple[Array, Array]]
"""Widens the range of a layer's output by what the layer itself may add, given its inputs."""


def verdicts(
    chain: Sequence[Layer],
    found: Mapping[Tensor, Array],
    tolerance: int,
    oracle: Oracle = reference,
) -> Iterator[Verdict]:
    """One for each layer that has outputs in `found`, if the oracle knows all that leads to them.

    `found` holds the inputs of the chain too.
    """

    def rounding(layer: Layer, _: Sequence[Array], index: int, x: _Range) -> tuple[Array, Array]:
        if x.expected.dtype.kind == "f":
            margin = float_margin(x.expected)
            return x.low - margin, x.high + margin
        is_exact = is_view(layer) or clamp_bounds(layer) or not layer.outputs[index].quantization
        levels = 0 if is_exact else allowed_levels(layer, tolerance)
        return _widened(x.low, x.high, levels) if levels else (x.low, x.high)

    for layer, operands, ranges in _walk(chain, found, oracle, rounding):
        expected = [x.expected for x in ranges]
        seen = [found.get(tensor, x) for tensor, x in zip(layer.outputs, expected)]
        if not (sources := ranges[0].sources)[1:]:
            problem = disagreement(layer, seen, expected, tolerance, inputs=operands)
        elif getattr(layer.descriptor, "may_round", False):
            continue
        else:
            problem = disagreement(layer, list(map(_excused, seen, ranges)), expected)
            if not problem and not ranges[0].is_rough and layer.output.quantization:
                problem = _bias(sources, found, oracle, seen[0], expected[0])
        yield Verdict(sources, problem, seen, expected, ranges[0].is_rough)


def _bias(
    chain: Sequence[Layer], found: Mapping[Tensor, Array], oracle: Oracle, x: Array, expected: Array
) -> str | None:
    """Errors that ties anywhere in the chain explain do not count."""

    def ties(layer: Layer, inputs: Sequence[Array], index: int, x: _Range) -> tuple[Array, Array]:
        ends = x.low, x.high, *roundings_of_ties(layer, inputs, index)
        return np.min(ends, 0), np.max(ends, 0)

    if not bias(x, expected):
        return None
    *_, (_, _, ranges) = _walk(chain, found, oracle, ties)
    return bias(_excused(x, ranges[0]), expected)


def _excused(found: Array, allowed: _Range) -> Array:
    return np.where((allowed.low <= found) & (found <= allowed.high), allowed.expected, found)


def _walk(
    chain: Sequence[Layer], found: Mapping[Tensor, Array], oracle: Oracle, leeway: _Leeway
) -> Iterator[tuple[Layer, list[Array], list[_Range]]]:
    """The layers with outputs in `found`, their expected inputs, and their outputs' ranges."""
    known = {tensor: _Range(x, x, x) for tensor, x in found.items()}
    for layer in chain:
        if not all(x in known or x.is_constant for x in layer.inputs):
            continue
        inputs = [known.get(x) or _Range(*[np.asarray(x.data)] * 3) for x in layer.inputs]  # type: ignore[arg-type]
        operands = [x.expected for x in inputs]
        if (expected := oracle(layer, operands)) is None:
            continue
        is_certain = all(x.is_point for x in inputs)
        if not is_certain and not has_reference(layer):
            continue
        with np.errstate(all="ignore"):
            ranges = [_Range(x, x, x) for x in expected]
            ranges = ranges if is_certain else _spread(layer, inputs, expected)
            is_rough = any(x.is_rough for x in (*inputs, *ranges))
            sources = (*dict.fromkeys(source for x in inputs for source in x.sources), layer)
            for index, x in enumerate(ranges):
                low, high = leeway(layer, operands, index, x)
                ranges[index] = _Range(low, x.expected, high, is_rough, sources)
        if not getattr(layer.descriptor, "may_round", False):  # Else no range is known.
            known.update((x, y) for x, y in zip(layer.outputs, ranges) if x not in found)
        if any(x in found for x in layer.outputs):
            yield layer, operands, ranges


def _spread(layer: Layer, inputs: Sequence[_Range], expected: Sequence[Array]) -> list[_Range]:
    """Where the outputs may lie because the inputs are not known exactly."""
    is_renamed = is_view(layer) and layer.inputs[0].dtype == layer.output.dtype
    if is_renamed or isinstance(layer.descriptor, layers.Elementwise):
        choices = [x[:1] if x.is_point else x[:3] for x in inputs]
        corners = [evaluate(layer, *picked)[0] for picked in itertools.product(*choices)]
        return [_Range(np.min(corners, 0), expected[0], np.max(corners, 0))]
    # The worst case of a long sum says nothing. So try all inputs at either end of their ranges,
    # and at random ends, and allow every value twice the largest change that this makes to any.
    random, changes = np.random.default_rng(0), np.zeros(len(expected))
    for share in 0, 0.5, 0.5, 1:
        picked = [
            x.low if x.is_point else np.where(random.random(x.low.shape) < share, x.low, x.high)
            for x in inputs
        ]
        for index, (x, y) in enumerate(zip(evaluate(layer, *picked), expected)):
            change = np.nan_to_num(np.abs(x.astype(np.float64) - y)).max(initial=0)
            changes[index] = max(changes[index], change)
    ends = [_widened(x, x, 2 * change) for x, change in zip(expected, changes)]
    return [_Range(low, x, high, is_rough=True) for x, (low, high) in zip(expected, ends)]


def _widened(low: Array, high: Array, by: float) -> tuple[Array, Array]:
    if not by:
        return low, high
    if low.dtype.kind not in "iu":
        return (low & False, high | True) if low.dtype == bool else (low - by, high + by)
    limits = np.iinfo(low.dtype)
    return (
        np.maximum(low.astype(np.float64) - by, limits.min).astype(low.dtype),
        np.minimum(high.astype(np.float64) + by, limits.max).astype(low.dtype),
    )

"""The base of all layer types, and the checks that their shape rules share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from ..exceptions import LayerValidationException
from ..graph.expressions import Expression
from ..graph.scope import holds, simpler
from ..graph.sizes import equal, is_open, select
from ..graph.tensor import Shape, TensorInfo


class Descriptor:
    """A layer type with its parameters.

    Each subclass has a shape rule, `infer(*inputs)`, whose signature names the layer's inputs. It
    validates them and returns the output's `TensorInfo`, or a tuple of those.

    Layer types are frozen dataclasses. One that adds no field to another just inherits from it,
    since the decorator would take a millisecond of each first start.
    """

    per_axis_inputs: ClassVar[tuple[int, ...]] = ()
    """The inputs that may be quantized per axis."""
    takes_strings: ClassVar[bool] = False

    def __post_init__(self) -> None:
        vars(self).update({name: _frozen(value) for name, value in vars(self).items()})

    if TYPE_CHECKING:

        def infer(self, *inputs: Any, **_: Any) -> TensorInfo | tuple[TensorInfo, ...]: ...

    def resolve(self, inputs: Sequence[TensorInfo]) -> Self:
        """This descriptor as backends see it: axes count from 0, and padding is explicit."""
        fields: dict[str, Any] = vars(self)
        resolved: dict[str, Any] = {}
        if "axis" in fields:
            resolved["axis"] = resolve_axis(fields["axis"], inputs[0].rank)
        if "axes" in fields:
            resolved["axes"] = tuple(
                sorted({resolve_axis(a, inputs[0].rank) for a in fields["axes"]})
            )
        return replace(cast(Any, self), **resolved) if resolved else self

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        """Whether the output may have another dtype or quantization than `infer` gave it."""
        return False

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        """The oldest backend API that knows all fields, choices and dtypes of such a layer."""
        return (1, 0)


@dataclass(frozen=True)
class Requantizing(Descriptor):
    """A layer whose quantized output may have its own scale and zero point."""

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return (
            inferred.quantization is not None
            and wanted.quantization is not None
            and wanted.quantization.axis is None
            and wanted.dtype.itemsize == inferred.dtype.itemsize
        )


class Composite(Descriptor):
    """A layer that others can spell out. A backend that declines it is offered those."""

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 1)


def _frozen(value: object) -> object:
    if type(value) is int:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (list, tuple, range)):
        return tuple([_frozen(item) for item in value])
    return value


def snake_case(layer_type: str) -> str:
    """`ConvertFp16ToFp32` as `convert_fp16_to_fp32`."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", layer_type).lower()


def require(condition: object, problem: str) -> None:
    if condition is not True and not holds(condition, problem):
        raise LayerValidationException(problem)


def require_choice(field: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise LayerValidationException(f"{field} is {value!r}; choose from {', '.join(choices)}")


def require_integers(field: str, values: object, count: int, least: int) -> None:
    """`values` must be `count` integers that fit 32 bits, none below `least`."""
    if not (
        isinstance(values, tuple)
        and len(values) == count
        and all(isinstance(value, int) and least <= value < 2**31 for value in values)
    ):
        problem = f"{field} must be {count} integers of at least {least}, not {values}"
        require(isinstance(values, tuple) and len(values) == count, problem)
        for value in cast(Shape, values):
            require(isinstance(value, int | Expression), problem)
            require(value >= least, problem)
            require(is_open(value) or value < 2**31, problem)


def require_pairs(field: str, pairs: object, count: int, least: int = 0) -> None:
    if not isinstance(pairs, tuple) or len(pairs) != count:
        raise LayerValidationException(
            f"{field} must be {count} (before, after) pairs, not {pairs}"
        )
    for pair in pairs:
        require_integers(f"each pair of {field}", pair, 2, least)


def require_rank(what: str, info: TensorInfo, rank: int) -> None:
    if info.rank != rank:
        raise LayerValidationException(f"the {what} must have rank {rank}, not shape {info.shape}")


def require_shape(what: str, info: TensorInfo, shape: Shape) -> None:
    if info.shape != shape:
        require_equal(info.shape, shape, f"the {what} must have shape {shape}, not {info.shape}")


def require_equal(first: Sequence[int], second: Sequence[int], problem: str) -> None:
    """Two lists of sizes must have the same values."""
    require(len(first) == len(second), problem)
    for a, b in zip(first, second):
        require(equal(a, b), problem)


def require_real(*inputs: TensorInfo) -> None:
    for info in inputs:
        if real_kind(info) != "f":
            raise LayerValidationException(f"it takes float or quantized tensors, not {info}")


def require_same_type(first: TensorInfo, *others: TensorInfo) -> None:
    for other in others:
        if (other.dtype, other.quantization) != (first.dtype, first.quantization):
            raise LayerValidationException(
                f"{first} and {other} must have the same dtype and quantization"
            )


def real_kind(info: TensorInfo) -> str:
    """NumPy's letter for the kind of numbers that a tensor stands for: "f" if it is quantized."""
    return "f" if info.quantization else info.dtype.kind


def resolve_axis(axis: int, rank: int) -> int:
    if not (isinstance(axis, int) and -rank <= axis < rank):
        raise LayerValidationException(f"axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


def broadcast_shapes(*shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for size, *others in zip(*[(1,) * (rank - len(shape)) + shape for shape in shapes]):
        for other in others:
            if other not in (1, size):
                problem = "" if size == 1 else f"shapes {shapes} do not broadcast together"
                size = _broadcast_sizes(size, other, problem) if problem else other
        result.append(size)
    return tuple(result)


def _broadcast_sizes(a: Any, b: Any, problem: str) -> int:
    """Open sizes that are equal in the sample are taken to stay so, for a simpler graph."""
    require(is_open(a, b), problem)
    scope = (a if is_open(a) else b).scope
    first, second = (getattr(size, "sample", size) for size in (a, b))
    sampled = None not in (first, second) and not scope.assumptions.conditional
    if scope.knows_equal(a, b) or (sampled and first == second):
        require(equal(a, b), problem)
        return cast(int, simpler(a, b))
    for small, large, sample in (a, b, first), (b, a, second):
        if not is_open(large) or (sampled and sample == 1 and is_open(small)):
            require(equal(small, 1) | equal(small, large), problem)
            return large
    require(equal(a, 1) | equal(b, 1) | equal(a, b), problem)
    return select(equal(a, 1), b, a)

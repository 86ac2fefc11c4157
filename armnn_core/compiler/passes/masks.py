"""Finds the causal mask or sliding window within what is added to attention scores.

Such masks are constant along each diagonal. So the layers that compute one are evaluated for a
whole band of diagonals at a time, in which a comparison of positions has one answer.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import layers
from ...formulas.floats import COMPARISONS
from ...graph.sizes import bounds, is_open
from ...graph.subgraph import Layer
from ...graph.tensor import Shape, Tensor, constant
from .matching import MOVING
from .rewriter import Rewriter

# A key with this mask has no share unless scores all but overflow. With -1e4 or -1e9 it may have.
_HIDING = -(2.0**127)
_MAX_DEPTH = 32

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Addition": np.add,
    "Subtraction": np.subtract,
    "Multiplication": np.multiply,
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Not": np.invert,
    **COMPARISONS,
    "Cast": np.asarray,
}
# One operand with this value decides the result.
_ABSORBING = {"Addition": -math.inf, "And": False, "Or": True}
# Each as `sign * (a - b) + margin <= 0`.
_ORDERS = {"LessEqual": (1, 0), "Less": (1, 1), "GreaterEqual": (-1, 0), "Greater": (-1, 1)}


class Masking(NamedTuple):
    mask: Tensor | None
    """It broadcasts to the mask that was given, and may be much smaller."""
    causal: bool = False
    window: int | None = None
    kept: Tensor | None = None
    """Where the mask is added to the scores. Elsewhere it replaces them."""


class _Band(NamedTuple):
    """The elements with `low <= column - row <= high`. None is no limit."""

    low: int | None = None
    high: int | None = None


class _Place(NamedTuple):
    """A tensor, with its axes for rows and columns, from the end. None where it has just one."""

    x: Tensor
    row: int | None
    column: int | None
    depth: int = 0


class _Line(NamedTuple):
    """Integers that are `offset + row_step * row + column_step * column`."""

    offset: int
    row_step: int = 0
    column_step: int = 0

    def plus(self, other: "_Line", sign: int) -> "_Line":
        return _Line(*(a + sign * b for a, b in zip(self, other)))


class Masks:
    """It remembers what it has found, since the layers of a model share their mask."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._values: dict[tuple[_Place, _Band], Any] = {}
        self._rebuilt: dict[tuple[_Place, _Band], Tensor] = {}
        self._offsets: set[int] = set()
        """The diagonals on which some comparison changes its answer."""

    def simplify(self, mask: Tensor, kept: Tensor | None, past: int, is_square: bool) -> Masking:
        """Query i is at position `past + i`. `is_square` says that each has a key of its own."""
        place = _placed(mask, -2, -1, 0)
        visible = self._visible(place, past, is_square)
        if kept and self._value(selection := _placed(kept, -2, -1, 0), visible):
            kept = None
        is_needed = kept or self._value(place, visible) != 0
        return Masking(
            self._within(place, visible) if is_needed else None,
            causal=visible.high is not None,
            window=None if visible.low is None else past - visible.low + 1,
            kept=kept and self._within(selection, visible),
        )

    def _visible(self, place: _Place, past: int, is_square: bool) -> _Band:
        """The band outside which no key has a share."""
        future = self._value(place, _Band(past + 1))
        widths = sorted(past - x for x in self._offsets if not is_open(past - x) and past - x > 0)
        options = [(width, self._value(place, _Band(None, past - width))) for width in widths]
        for window, old in [*(options if is_square else ()), (None, future)]:
            if future is None or old is None or float(max(future, old)) > _HIDING:
                continue
            visible = _Band(window and past - window + 1, past)
            # Where the rest hides a whole row, finite scores all get a share, later ones too.
            if self._value(place, visible) == 0 or future == old == -math.inf:
                return visible
        return _Band()

    def _operands(self, place: _Place) -> tuple[Layer, list[_Place]] | None:
        """For a layer that keeps rows and columns as they are."""
        x, row, column, depth = place
        if depth > _MAX_DEPTH or not (layer := self._rewriter.producer(x)) or not layer.inputs:
            return None
        if any(tensor.quantization for tensor in (x, *layer.inputs)):
            return None
        source = layer.inputs[0].shape
        if layer.type == "Reshape":
            old, new = _long_axes(source), _long_axes(x.shape)
            if [source[axis] for axis in old] != [x.shape[axis] for axis in new]:
                return None
            row, column = (axis and old[new.index(axis)] for axis in (row, column))
        elif layer.type == "BroadcastTo":
            if any(source[axis] != x.shape[axis] for axis in _long_axes(source)):
                return None
        elif not isinstance(layer.descriptor, layers.Elementwise):
            return None
        return layer, [_placed(operand, row, column, depth + 1) for operand in layer.inputs]

    def _line(self, place: _Place) -> _Line | None:
        x, layer = place.x, self._rewriter.producer(place.x, "Table", "Sizes")
        if x.dtype not in ("int32", "int64", "float32"):
            return None
        if (
            x.is_constant
            and x.info.size == 1
            and float(number := np.asarray(x.data).item()) % 1 == 0
        ):
            return _Line(int(number)) if abs(number) < 2**24 else None
        if layer and layer.type == "Sizes":
            return _Line(*layer.descriptor.elements) if x.info.size == 1 else None
        if layer and layer.descriptor.function is np.arange and len(layer.descriptor.arguments) < 3:
            first = (0, *layer.descriptor.arguments)[-2]
            steps = int(place.row is not None), int(place.column is not None)
            return _Line(first, *steps) if any(steps) else None
        if not (found := self._operands(place)):
            return None
        layer, operands = found
        signs = {"Addition": 1, "Subtraction": -1}
        if layer.type in ("Reshape", "BroadcastTo", "Cast"):
            return self._line(operands[0])
        if (
            layer.type in signs
            and (a := self._line(operands[0]))
            and (b := self._line(operands[1]))
        ):
            return a.plus(b, signs[layer.type])
        return None

    def _compared(self, layer: Layer, operands: list[_Place], band: _Band) -> bool | None:
        if layer.type not in _ORDERS:
            return None
        (sign, margin), (a, b) = _ORDERS[layer.type], map(self._line, operands)
        if a is None or b is None:
            return None
        offset, row_step, step = _Line(margin).plus(a.plus(b, -1), sign)
        if step not in (1, -1) or row_step != -step:
            return None
        last = -offset if step == 1 else offset - 1  # The answer changes after this diagonal.
        self._offsets.add(last)
        if band.high is not None and bounds(last - band.high)[0] >= 0:
            return step == 1
        if band.low is not None and bounds(band.low - last)[0] > 0:
            return step == -1
        return None

    def _value(self, place: _Place, band: _Band) -> Any:
        """The one value of all elements in the band, or None."""
        if (place, band) not in self._values:
            self._values[place, band] = self._find_value(place, band)
        return self._values[place, band]

    def _within(self, place: _Place, band: _Band) -> Tensor:
        """A tensor that broadcasts to the same values in the band."""
        if (place, band) not in self._rebuilt:
            self._rebuilt[place, band] = self._rebuild_within(place, band)
        return self._rebuilt[place, band]

    def _find_value(self, place: _Place, band: _Band) -> Any:
        if place.x.is_constant:
            return _constant_value(place, band)
        cut = self._rewriter.producer(place.x, "StridedSlice")
        if cut and cut.inputs[0].is_constant and set(cut.descriptor.strides) == {1}:
            if place.row is None or place.column is None:
                return None
            shift = cut.descriptor.begin[place.column] - cut.descriptor.begin[place.row]
            shifted = _Band(*(None if limit is None else limit + shift for limit in band))
            return self._value(place._replace(x=cut.inputs[0]), shifted)
        if not (found := self._operands(place)):
            return None
        layer, operands = found
        if (answer := self._compared(layer, operands, band)) is not None:
            return np.bool_(answer)
        return _result(layer, [self._value(operand, band) for operand in operands])

    def _rebuild_within(self, place: _Place, band: _Band) -> Tensor:
        if (value := self._value(place, band)) is not None:
            return place.x if place.x.shape == () and place.x.is_constant else constant(value)
        if not (found := self._operands(place)):
            return place.x
        (layer, operands), shape = found, place.x.shape
        inputs = tuple(self._within(operand, band) for operand in operands)
        if layer.type == "BroadcastTo":
            return inputs[0]
        if inputs == layer.inputs:
            return place.x
        if layer.type == "Reshape":
            old, kept = _long_axes(layer.inputs[0].shape), _long_axes(inputs[0].shape)
            long = [axis for axis, source in zip(_long_axes(shape), old) if source in kept]
        else:
            long = [axis for x in inputs for axis in _long_axes(x.shape)]
            shape = shape[len(shape) - max(x.info.rank for x in inputs) :]
        shape = tuple(size if axis in long else 1 for axis, size in enumerate(shape, -len(shape)))
        descriptor = layers.Reshape(shape) if layer.type == "Reshape" else layer.descriptor
        output = Tensor(place.x.name, place.x.info.with_shape(shape))
        return self._rewriter.keep(Layer(layer.name, descriptor, inputs, (output,)))[0]


def may_be_infinite(rewriter: Rewriter, mask: Tensor) -> bool:
    """False for a mask that plain arithmetic makes of integers, bools and finite constants."""
    pending, seen = [mask], set()
    while pending:
        if (x := pending.pop()).dtype.kind != "f" or x in seen:
            continue
        seen.add(x)
        if layer := rewriter.producer(x, *_FUNCTIONS, "Select", *MOVING):
            pending += layer.inputs
        elif not x.is_constant or not np.isfinite(np.asarray(x.data)).all():
            return True
    return False


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis in range(-len(shape), 0) if shape[axis] != 1]


def _placed(x: Tensor, row: int | None, column: int | None, depth: int) -> _Place:
    long = _long_axes(x.shape)
    return _Place(x, row if row in long else None, column if column in long else None, depth)


def _constant_value(place: _Place, band: _Band) -> Any:
    values = np.asarray(place.x.data)
    if place.row is not None and place.column is not None:
        values = np.moveaxis(values, (place.row, place.column), (-2, -1))
        inside, (rows, columns) = np.ones(values.shape[-2:], bool), values.shape[-2:]
        if band.low is not None and not is_open(band.low):
            inside &= ~np.tri(rows, columns, band.low - 1, bool)
        if band.high is not None and not is_open(band.high):
            inside &= np.tri(rows, columns, band.high, bool)
        values = values[..., inside]
    return values.flat[0] if values.size and (values == values.flat[0]).all() else None


def _result(layer: Layer, values: list[Any]) -> Any:
    """That of an elementwise layer, as far as the values that are not None tell."""
    dtype = layer.output.dtype
    if layer.type in ("Reshape", "BroadcastTo"):
        return values[0]
    if layer.type == "Select":
        return None if values[0] is None else values[1 if values[0] else 2]
    known = [value for value in values if value is not None]
    if len(known) == len(values) and layer.type in _FUNCTIONS:
        with np.errstate(all="ignore"):
            return _FUNCTIONS[layer.type](*values).astype(dtype)[()]
    deciding = (value for value in known if value == _ABSORBING.get(layer.type))
    return next(deciding, None) if dtype.kind in "bf" else None

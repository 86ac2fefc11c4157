"""A tile of sums on a matrix unit. It is two registers high and two wide."""

from collections.abc import Iterator
from typing import NamedTuple

from armnn_neon.simd import Operand, Pointer, Product, Value, when
from armnn_neon.simd.matrix_unit import MatrixUnit

_SUMS, _INPUTS, _WEIGHTS = ((0, 1), (2, 3)), (4, 5), (6, 7)  # The unit's registers.


class MatrixTile(NamedTuple):
    """Each pitch counts the elements from one row, or one step of the weights, to the next."""

    unit: MatrixUnit
    product: Product
    rows: Value | None = None
    """The lower half is left out if so many fit in the upper one."""

    def clear(self) -> None:
        for register in *_SUMS[0], *_SUMS[1]:
            self.unit.clear(register)

    def accumulate(
        self,
        inputs: Pointer,
        pitch: Operand,
        weights: Pointer,
        weight_pitch: Operand,
        *,
        once: bool = False,
    ) -> None:
        """Add the products of `unit.side` steps. `once` is that of the inputs' loads."""
        unit, side = self.unit, self.unit.side
        for half in self._halves():
            unit.load(_INPUTS[half], inputs + pitch * (half * side), pitch, once=once)
            for at, (sums, held) in enumerate(zip(_SUMS[half], _WEIGHTS)):
                if not half:
                    unit.load(held, weights + at * side * self.product.group, weight_pitch)
                unit.accumulate(self.product, sums, _INPUTS[half], held)

    def store(self, target: Pointer, pitch: int) -> None:
        for half in self._halves():
            for at, sums in enumerate(_SUMS[half]):
                self.unit.store(sums, target + (half * pitch + at) * self.unit.side, pitch)

    def _halves(self) -> Iterator[int]:
        yield 0
        if self.rows is None:
            yield 1
            return
        with when(self.rows > self.unit.side):
            yield 1

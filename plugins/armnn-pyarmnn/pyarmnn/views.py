"""Concatenation and splitting, which Arm NN describes by where each part lies in the whole."""

from collections.abc import Iterable

from armnn_core import InvalidArgumentException

from .tensors import TensorShape

__all__ = ["ConcatDescriptor", "CreateDescriptorForConcatenation", "SplitterDescriptor"]


class _Views:
    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        self._rank = numDimensions if numViews else 0
        self._origins = [[0] * numDimensions for _ in range(numViews)]

    def GetNumViews(self) -> int:
        return len(self._origins)

    def GetNumDimensions(self) -> int:
        return self._rank

    def GetViewOrigin(self, idx: int) -> list[int]:
        return list(self._origins[idx])

    def SetViewOriginCoord(self, view: int, coord: int, value: int) -> None:
        self._set(self._origins, view, coord, value)

    def _set(self, table: list[list[int]], view: int, coord: int, value: int) -> None:
        if view not in range(len(table)) or coord not in range(self._rank):
            raise InvalidArgumentException(
                f"{len(table)} views of rank {self._rank} have no view {view} with axis {coord}"
            )
        table[view][coord] = value


class ConcatDescriptor(_Views):
    """Where each input starts in the output."""

    _axis = 1

    def GetConcatAxis(self) -> int:
        return self._axis

    def SetConcatAxis(self, concatAxis: int) -> None:
        self._axis = concatAxis


class SplitterDescriptor(_Views):
    """Where each output starts in the input, and its shape."""

    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        super().__init__(numViews, numDimensions)
        self._sizes = [[0] * numDimensions for _ in range(numViews)]

    def GetViewSizes(self, idx: int) -> list[int]:
        return list(self._sizes[idx])

    def SetViewSize(self, view: int, coord: int, value: int) -> None:
        self._set(self._sizes, view, coord, value)

    def GetOrigins(self) -> ConcatDescriptor:
        origins = ConcatDescriptor(self.GetNumViews(), self._rank)
        for view, origin in enumerate(self._origins):
            for axis, start in enumerate(origin):
                origins.SetViewOriginCoord(view, axis, start)
        return origins


def CreateDescriptorForConcatenation(
    shapes: Iterable[TensorShape], concatenationDimension: int
) -> ConcatDescriptor:
    axis, parts = concatenationDimension, [tuple(shape) for shape in shapes]
    others = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in parts}
    if len(parts) < 2 or len(others) > 1 or axis not in range(len(parts[0])):
        raise InvalidArgumentException(f"shapes {parts} do not join along axis {axis}")
    descriptor = ConcatDescriptor(len(parts), len(parts[0]))
    descriptor.SetConcatAxis(axis)
    for view in range(len(parts)):
        descriptor.SetViewOriginCoord(view, axis, sum(shape[axis] for shape in parts[:view]))
    return descriptor

"""The open sizes of a model's inputs, and the values that each may have in a library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armnn_core import InvalidArgumentException
from armnn_core.runtime.compiled_model import CompiledModel
from armnn_core.runtime.executable import Dimension, Executable

Point = dict[str, int]
"""A value for each open size, by its label."""


@dataclass
class Plans:
    """A model's executables, and the sizes that they are for."""

    model: CompiledModel
    threads: int
    maxima: Mapping[str, int]
    most: int | None
    """The maximum of the sizes that `maxima` does not name."""

    def __post_init__(self) -> None:
        self.inputs, self.state = dict(self.model.ports.inputs), self.model.feedback
        self.infos = self.inputs | {name: x.info for name, x in self.state.items()}
        self._names = dict(self.model.groups)
        self._open = [
            (name, axis)
            for name, info in self.infos.items()
            for axis, size in enumerate(info.shape)
            if size is None
        ]
        known = [*dict.fromkeys(x for dimension in self._open for x in self._aliases(dimension))]
        if unknown := [name for name in self.maxima if name not in known]:
            listed = ", ".join(known[:12]) or "none"
            raise InvalidArgumentException(
                f'no open size is called "{unknown[0]}"; there are {listed}'
            )

    @property
    def executables(self) -> Sequence[Executable]:
        return self.model.executables

    def flags_of(self, executable: Executable) -> dict[str, bool]:
        """The value that it needs of each bool input that chooses the graph."""
        key: Any = executable.key
        pairs = zip(reversed(self.model.deciding), reversed(key))
        return {name: any(content) for name, (_, content) in pairs}

    def starts(self, name: str) -> dict[int, int | Dimension]:
        """For each open axis of an input that is state: its first size, or where that is."""
        labels = self.state[name].labels if name in self.state else ()
        return {axis: self.model.starts[0][label] for axis, label in enumerate(labels) if label}

    def range_of(self, dimension: Dimension) -> tuple[int, int]:
        """Only caches, which are never the first input, may be empty."""
        name, axis = dimension
        if isinstance(start := self.starts(name).get(axis), tuple):
            return self.range_of(start)
        firsts = {self.label(x) for x in self._open if x[0] == next(iter(self.inputs), None)}
        high = self._maximum(dimension)
        is_single = high == 1 and start != 0
        return int(is_single or self.label(dimension) in firsts), high

    def label(self, dimension: Dimension) -> str:
        """Sizes of one label are taken to be equal."""
        name, axis = dimension
        if name not in self.state:
            return self._aliases(dimension)[0]
        start = self.starts(name)[axis]
        return (
            self.label(start)
            if isinstance(start, tuple)
            else f"state {self.state[name].labels[axis]}"
        )

    def ranges(self, names: Sequence[str]) -> dict[str, tuple[int, int]]:
        """Of the open sizes of these inputs, by label."""
        return {self.label(x): self.range_of(x) for x in self._open if x[0] in names}

    def shapes(self, names: Sequence[str], point: Point) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(
                point[self.label((name, axis))] if size is None else size
                for axis, size in enumerate(self.infos[name].shape)
            )
            for name in names
        }

    def _aliases(self, dimension: Dimension) -> list[str]:
        own = [str(self._names[dimension])] if dimension in self._names else []
        return [*own, "{}:{}".format(*dimension)]

    def _maximum(self, dimension: Dimension) -> int:
        name = self._aliases(dimension)[0]
        alike = [x for x in self._open if self._aliases(x)[0] == name]
        if named := [self.maxima[y] for x in alike for y in self._aliases(x) if y in self.maxima]:
            return min(named)
        is_batch = all(axis == 0 and self.infos[x].rank > 1 for x, axis in alike)
        is_batch &= self.starts(dimension[0]).get(0) != 0
        if is_batch and not (self.most and all(axis == 0 for _, axis in self._open)):
            return 1
        if self.most:
            return self.most
        raise InvalidArgumentException(
            f'axis {dimension[1]} of input "{dimension[0]}" is open: fix it with --input-shape, '
            f'or give its maximum with --max-size N or --max-size "{name}=N"'
        )

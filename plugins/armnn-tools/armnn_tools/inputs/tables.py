"""Fitting lines of numbers to an input, without taking an index or half a number for a value."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..report import CommandError
from .arrays import fit_array

_CELL = re.compile(r'[^\s;"]+')
_DECIMAL_COMMA = re.compile(r"(?i)[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+(e[-+]?\d+)?,?")
_EMPTY_CELL = re.compile(r"(^|[,;])\s*[,;]\s*[^\s,;]")
# Fewer numbers than this may count up by chance.
_SHORTEST_INDEX = 8


@dataclass(frozen=True)
class Table:
    """A text file's `lines`, and the numbers of those that have any."""

    path: Path
    lines: Sequence[str]
    rows: Sequence[Sequence[float]]

    def fit(self, info: TensorInfo, dtype: np.dtype[Any]) -> Array:
        """The count of numbers vouches for a fixed shape. An open one needs lines that fit it."""
        numbers = np.array(list(itertools.chain.from_iterable(self.rows)), dtype)
        if self._width and info.shape.count(None) > 1:
            numbers = numbers.reshape(-1, self._width)
        try:
            array = fit_array(numbers, info, self.path)
        except CommandError as error:
            raise CommandError(f"{error}{self._advice()}") from None
        stretched = array.size != math.prod(size or 1 for size in info.shape)
        if problem := self._misfit(array.shape) or (stretched and self._doubt(array.shape)):
            raise CommandError(f"{self.path} {problem}; the input is {info}")
        return array

    @property
    def _width(self) -> int | None:
        """The number of columns, if there are several, and several lines that all have them."""
        widths = set(map(len, self.rows))
        return widths.pop() if len(widths) == 1 < min(len(self.rows), *widths) else None

    def _advice(self) -> str:
        if self._has_decimal_commas() or any(map(_EMPTY_CELL.search, self.lines)):
            return "; leave no cell empty, and write 1.5, not 1,5"
        if self._has_index_column():
            return f"; the first of its {self._width} columns is an index: remove it"
        return f"; it has {len(self.rows)} lines of {self._width} columns" if self._width else ""

    def _misfit(self, shape: tuple[int, ...]) -> str | None:
        """Why the columns are not the input's values in row-major order, though the count fits."""
        if not self._width or self._width in _row_lengths(shape):
            return None
        columns = f"has {len(self.rows)} lines of {self._width} columns"
        if self._has_index_column():
            return f"{columns}, of which the first is an index: remove it"
        if [size for size in shape if size != 1] == [self._width, len(self.rows)]:
            return f"{columns}: transpose it, or keep only the column of values"
        return None

    def _doubt(self, shape: tuple[int, ...]) -> str | None:
        """Why these numbers should not decide an open size."""
        widths = set(map(len, self.rows))
        whole_rows = self._width in _row_lengths(shape)
        one_cell_a_line = all(len(_CELL.findall(line)) <= 1 for line in self.lines)
        if self._has_decimal_commas() and not (whole_rows and one_cell_a_line):
            return "may have decimal commas: write 1.5, not 1,5, and a space between two numbers"
        if any(map(_EMPTY_CELL.search, self.lines)):
            return "has an empty cell: fill it"
        if self._has_numbered_header():
            return "starts with a line of column numbers: remove it"
        if len(self.rows) == 1 or widths == {1} or whole_rows:
            return None
        columns = " to ".join(map(str, sorted({min(widths), max(widths)})))
        return (
            f"has {len(self.rows)} lines of {columns} columns: "
            "give each line one number or one whole row, or fix the shape with --input-shape"
        )

    def _has_decimal_commas(self) -> bool:
        """Whether each comma between digits could be a decimal mark, as in "1,5 2,25"."""
        cells = (cell for line in self.lines for cell in _CELL.findall(line))
        joined = [cell for cell in cells if re.search(r"\d,\d", cell)]
        return bool(joined) and all(map(_DECIMAL_COMMA.fullmatch, joined))

    def _has_index_column(self) -> bool:
        return bool(self._width) and _counts_up([row[0] for row in self.rows])

    def _has_numbered_header(self) -> bool:
        """Unnamed columns, as pandas writes them: "0,1,2,..." above numbers with decimal points."""
        first, *others = (line for line in self.lines if line.strip())
        return _counts_up(self.rows[0]) and "." not in first and any("." in x for x in others)


def _row_lengths(shape: tuple[int, ...]) -> set[int]:
    """How many numbers a line has if it holds the last axis, or the last two, and so on."""
    return {math.prod(shape[axis:]) for axis in range(len(shape))}


def _counts_up(numbers: Sequence[float]) -> bool:
    counts = (list(range(first, first + len(numbers))) for first in (0, 1))
    return len(numbers) >= _SHORTEST_INDEX and any(list(numbers) == x for x in counts)

"""From a text file to inputs: a table with a row for each answer, or just a list of numbers."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from armnn_core import ContainerInfo, TensorInfo
from armnn_core.backend import Array

from ..options import InputOptions
from ..report import CommandError
from .arrays import fit_array
from .columns import columns_for, names_in, row_size
from .numbers import MISSING, holds_floats, is_number, spelled, value_of
from .tables import Row, Table, read_table, read_text

_WORD = re.compile(r'[^\s,;"]+')
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
# Fewer numbers than this may count up by chance.
_SHORTEST_INDEX = 8


@dataclass(frozen=True)
class Records:
    """The inputs of each run. If each row is to get an answer, `lines` has the rows' numbers."""

    runs: Sequence[dict[str, Any]]
    lines: Sequence[int] = ()
    columns: Sequence[str] = ()


def read_records(path: Path, expected: Mapping[str, TensorInfo], options: InputOptions) -> Records:
    (name, info), *others = expected.items()
    if isinstance(info, ContainerInfo) and not others:
        return _maps(read_table(path, replace(options, header=True), ()), name, info, options)
    is_text = not others and info.dtype == object and path.suffix.lower() not in (".csv", ".tsv")
    if is_text and row_size(info) == 1 and not (options.columns or options.header):
        lines = enumerate(read_text(path).split("\n"), 1)
        table = Table(path, "\n", (), [Row(n, [line]) for n, line in lines if line.strip()])
        columns: dict[str, list[int]] | None = {name: [0]}
    else:
        table = read_table(path, options, names_in(expected, options))
        columns = columns_for(table, expected, options)
    if columns is None:
        return Records([{name: _one_array(table, info, options)}])
    return _by_rows(table, columns, expected, options)


def _by_rows(
    table: Table,
    columns: Mapping[str, Sequence[int]],
    expected: Mapping[str, TensorInfo],
    options: InputOptions,
) -> Records:
    """All rows are one batch, unless the model takes just one at a time."""
    count, width = len(table.rows), table.width
    if not count:
        raise CommandError(f"{table.path} has no rows of values")
    for row in table.rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise table.error(row, f"it has {len(row.cells)} cells, not {width}{_advice(table)}")
    numeric = [i for name in columns if expected[name].dtype != object for i in columns[name]]
    if numeric and count > 2 and any(map(_TOTAL.fullmatch, table.rows[-1].cells)):
        raise table.error(table.rows[-1], "it looks like a row of totals; remove it")
    mark = _mark(table, numeric, options)
    matrices = {
        name: _matrix(table, columns[name], info, mark, options) for name, info in expected.items()
    }
    step = count if all(x.shape[:1] in ((None,), (count,)) for x in expected.values()) else 1
    runs = [
        {
            name: fit_array(matrices[name][start : start + step].ravel(), info, table.path)
            for name, info in expected.items()
        }
        for start in range(0, count, step)
    ]
    used = [table.header[i] for indices in columns.values() for i in indices if table.header]
    is_plain = not table.header and len(expected) == 1 == count
    return Records(runs, () if is_plain else [row.line for row in table.rows], used)


def _maps(table: Table, name: str, info: ContainerInfo, options: InputOptions) -> Records:
    """Each row as a dict by column, which is what scikit-learn's DictVectorizer takes."""
    if info.kind != "map":
        raise CommandError(f'input "{name}" is a {info}, which only a Python program can give')
    columns = {str(index): [index] for index in range(table.width)}
    scalars = dict.fromkeys(columns, TensorInfo((), info.content.dtype))
    records = _by_rows(table, columns, scalars, options)
    keys = [int(x) if info.key == np.int64 and x.isdecimal() else x for x in table.header]
    rows = ([x.item() for x in run.values()] for run in records.runs)
    runs = [{name: {key: x for key, x in zip(keys, row) if x == x}} for row in rows]
    return replace(records, runs=runs)


def _one_array(table: Table, info: TensorInfo, options: InputOptions) -> Array:
    """Numbers in row-major order. To decide an open size, their lines must fit the input."""
    size, rows = math.prod(n or 1 for n in info.shape), table.rows
    cells = [cell for row in rows for cell in row.cells if cell]
    if table.separator in ", " and not (len(cells) == size and all(map(is_number, cells))):
        words = [Row(row.line, _WORD.findall(" ".join(row.cells))) for row in rows]
        if sum(len(row.cells) for row in words) == size:  # Separators may then be mixed.
            rows = words
    rows = [Row(row.line, _without_last_empty(row.cells)) for row in rows]
    singles = [Row(row.line, [cell]) for row in rows for cell in row.cells]
    column = replace(table, rows=singles, header=())
    numbers = _matrix(column, [0], info, _mark(column, [0], options), options).ravel()

    widths = {len(row.cells) for row in rows}
    width = max(widths) if len(widths) == 1 < min(len(rows), *widths) else 0
    extremes = sorted({min(widths, default=0), max(widths, default=0)})
    layout = f"has {len(rows)} lines of {' to '.join(map(str, extremes))} columns"
    has_index = bool(width) and len(rows) >= _SHORTEST_INDEX and _counts_up(numbers[::width])
    advice = ", of which the first is an index: remove it" if has_index else _advice(table)
    try:
        is_matrix = width and info.shape.count(None) > 1
        array = fit_array(numbers.reshape(-1, width) if is_matrix else numbers, info, table.path)
    except CommandError as error:
        raise CommandError(f"{error}{f'; it {layout}' if width else ''}{advice}") from None
    if width in {math.prod(array.shape[axis:]) for axis in range(array.ndim)}:
        return array
    if width and not has_index and [n for n in array.shape if n != 1] == [width, len(rows)]:
        advice = ": transpose it"
    elif not has_index and (array.size == size or len(rows) == 1 or widths == {1}):
        return array
    advice = advice or ": give each line one number or one whole row, or fix the shape with -s"
    raise CommandError(f"{table.path} {layout}{advice}; the input is {info}")


def _without_last_empty(cells: list[str]) -> list[str]:
    return _without_last_empty(cells[:-1]) if cells and not cells[-1] else cells


def _counts_up(numbers: Array) -> bool:
    return numbers[0] in (0, 1) and bool(np.all(np.diff(numbers) == 1))


def _advice(table: Table) -> str:
    has_commas = table.separator == "," and any(row.cells[1:] for row in table.rows)
    if has_commas and not any("." in x for row in table.rows for x in row.cells):
        return "; if its commas are decimal marks, give --decimal , or write 1.5, not 1,5"
    return ""


def _mark(table: Table, columns: Sequence[int], options: InputOptions) -> str:
    """The decimal mark. Spreadsheets that write semicolons may put points between thousands."""
    cells = [(row, row.cells[i]) for row in table.rows for i in columns]
    marked = [(row, cell) for row, cell in cells if "," in cell or "." in cell]
    if options.decimal or not (table.separator == ";" or any("," in x for _, x in marked)):
        return options.decimal or "."
    for _, cell in marked:
        if len(marks := [mark for mark in ".," if spelled(cell, mark)]) == 1:
            return marks[0]
    for row, cell in marked:
        if is_number(cell):
            readings = " or ".join(str(spelled(cell, mark)) for mark in ".,")
            raise table.error(row, f'"{cell}" may be {readings}; give --decimal . or --decimal ,')
    return "."


def _matrix(
    table: Table, columns: Sequence[int], info: TensorInfo, mark: str, options: InputOptions
) -> Array:
    """[rows, columns]. Under a header, a float that is left out is NaN, as forests expect."""
    if info.dtype == object:
        return np.array([[row.cells[i] for i in columns] for row in table.rows], object)
    is_float, values, gaps = holds_floats(info, real=options.quantize), [], []
    for row in table.rows:
        for index in columns:
            cell = row.cells[index]
            if table.header and is_float and cell.lower() in MISSING:
                gaps.append(row.line)
                cell = "nan"
            try:
                values.append(value_of(cell, mark, info, real=options.quantize))
            except ValueError as error:
                column = f' in the column "{table.header[index]}"' if table.header else ""
                raise table.error(row, f"{error}{column}") from None
    if gaps:
        logging.getLogger("armnn").warning(
            "%s: %d missing value(s) are taken as NaN, from line %d on",
            table.path,
            len(gaps),
            gaps[0],
        )
    return np.array(values, np.float64 if is_float else info.dtype).reshape(-1, len(columns))

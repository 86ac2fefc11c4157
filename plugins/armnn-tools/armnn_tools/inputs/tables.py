"""A text file as rows of cells, under a header if it has one."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..options import TableOptions
from ..report import CommandError
from .numbers import MISSING, is_number

_SEPARATORS = "\t;|, "
_ROWS_TRIED = 50


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header: Sequence[str]
    """Empty if there is none."""
    rows: Sequence[Row]

    @property
    def width(self) -> int:
        return len(self.header) or _usual_width(self.rows)

    def error(self, row: Row, problem: object) -> CommandError:
        return CommandError(f"{self.path}, line {row.line}: {problem}")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8 text; if it is text, save it as UTF-8") from None


def key(name: str) -> str:
    """Converters change names: the column "Petal length" becomes the input "Petal_length"."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


def read_table(path: Path, options: TableOptions, names: Collection[str]) -> Table:
    """Without empty rows and titles. A row that has all of `names` is the header."""
    text = read_text(path)
    try:
        separator = options.separator or _separator(text, options, names)
        rows = _without_empty_columns(list(_rows(text, separator)))
    except csv.Error as error:
        raise CommandError(f"{path} is not a table: {error}; look for an unclosed quote") from None
    start = _header_position(path, rows, options, names)
    if start is None:
        has_titles = _usual_width(rows) > 1
        body = itertools.dropwhile(lambda row: has_titles and _is_title(row), rows)
        return Table(path, separator, (), list(body))
    header = rows[start].cells  # It comes again where files have been joined.
    return Table(path, separator, header, [x for x in rows[start + 1 :] if x.cells != header])


def _rows(text: str, separator: str) -> Iterator[Row]:
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        cells = [cell.strip() for cell in cells if cell or separator != " "]
        if any(cells):
            yield Row(line, cells)
        line = reader.line_num + 1


def _separator(text: str, options: TableOptions, names: Collection[str]) -> str:
    """The one that splits the most rows alike, and into the most numbers."""

    def merit(separator: str) -> tuple[bool, float]:
        try:
            rows = list(itertools.islice(_rows(text, separator), _ROWS_TRIED))
        except csv.Error:
            return False, -1
        is_named, width = any(_has(row, names) for row in rows), _usual_width(rows)
        if width == 1:  # Any separator that does not occur would do.
            return is_named, 0.5 * (separator == ("\t" if options.decimal == "," else ","))
        alike = [row.cells for row in rows if len(row.cells) == width]
        if options.decimal == separator and '"' not in text:
            return is_named, -1
        return is_named, sum(1 + sum(map(is_number, cells)) / width for cells in alike)

    return max(_SEPARATORS, key=merit)


def _usual_width(rows: Sequence[Row]) -> int:
    """Titles come first, so among equally common widths the last counts."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0] if rows else 1


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    """Spreadsheets write the cells around a table too."""
    used = sorted({index for row in rows for index, cell in enumerate(row.cells) if cell})
    kept = slice(used[0], used[-1] + 1) if used else slice(0)
    return [Row(row.line, row.cells[kept]) for row in rows]


def _header_position(
    path: Path, rows: Sequence[Row], options: TableOptions, names: Collection[str]
) -> int | None:
    if options.header is False:
        return None
    rows = rows[:_ROWS_TRIED]
    if (named := next((i for i, row in enumerate(rows) if _has(row, names)), None)) is not None:
        return named
    width = _usual_width(rows)
    full = [i for i, row in enumerate(rows) if len(row.cells) == width]
    full = [i for i in full if width == 1 or not _is_title(rows[i])]
    if not full:
        return None
    # Above the first row with a number, the last of the fullest rows names the columns.
    leading = list(itertools.takewhile(lambda i: _are_names(rows[i].cells), full))
    if leading and leading != full:
        return max(reversed(leading), key=lambda i: _filled(rows[i].cells))
    first, *others = (rows[i] for i in full)
    numbering = list(map(str, range(width)))
    if options.header or (width > 2 and first.cells == ["", *numbering[:-1]]):
        return full[0]
    has_fractions = any("." in cell for row in others for cell in row.cells)
    if width > 2 and first.cells == numbering and has_fractions:
        raise CommandError(
            f"{path} may start with a line of column numbers; give --header or --no-header"
        )
    return None


def _has(row: Row, names: Collection[str]) -> bool:
    return bool(names) and set(map(key, names)) <= set(map(key, row.cells))


def _are_names(cells: Sequence[str]) -> bool:
    return not any(map(is_number, cells)) and _filled(cells) > 0


def _filled(cells: Sequence[str]) -> int:
    return sum(cell.lower() not in MISSING for cell in cells)


def _is_title(row: Row) -> bool:
    """One text, or a comment."""
    first, *others = row.cells or [""]
    is_comment = re.match(r"#(\s|$)", first) or (first[:1] == "#" and _are_names(row.cells))
    return bool(is_comment) or not (any(others) or is_number(first))

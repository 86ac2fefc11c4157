"""Which columns of a table go to which input."""

import math
import re
from collections.abc import Mapping, Sequence

from armnn_core import TensorInfo

from ..options import TableOptions
from ..report import CommandError
from .numbers import is_number
from .tables import Table, key

_NAMES_SHOWN = 12


def row_size(info: TensorInfo) -> int | None:
    """How many values an input takes for one answer, unless that is open."""
    shape = info.shape[1:] if None in info.shape[:1] or info.rank > 1 else info.shape
    return None if None in shape else math.prod(shape)


def names_in(expected: Mapping[str, TensorInfo], options: TableOptions) -> list[str]:
    """The names by which the header is known."""
    return options.column_names or [x for x, info in expected.items() if row_size(info) == 1]


def columns_for(
    table: Table, expected: Mapping[str, TensorInfo], options: TableOptions
) -> dict[str, list[int]] | None:
    """Each input's columns, if a row of the table is one row of the inputs."""
    sizes = {name: row_size(info) or 0 for name, info in expected.items()}
    total, (first, *others) = sum(sizes.values()), expected.values()
    if options.column_names:
        chosen = [_named(table, name, "--columns names") for name in options.column_names]
        if len(chosen) != total and (others or total):
            raise CommandError(f"--columns names {len(chosen)} columns; the model takes {total}")
        return _dealt(chosen, {name: size or len(chosen) for name, size in sizes.items()})
    if table.header and (
        others or (any(key(x) == key(*sizes) for x in table.header) and total == 1)
    ):
        return {name: _of_input(table, name, size) for name, size in sizes.items()}
    if not table.header:
        if all(x.dtype == object for x in expected.values()) and options.header is None:
            raise CommandError(
                f"{table.path} has no column named {_listed(list(expected))}; if its first line "
                "is a header, give --columns or --header, and else --no-header"
            )
        is_list = first.rank < 2 and total == 1 and first.dtype != object  # Such as a signal.
        if table.width == total and (others or not is_list) and _are_rows(table, first):
            return _dealt(range(total), sizes)
        if not others and first.dtype != object:
            return None
        raise CommandError(
            f"{table.path} has no header, and {table.width} columns, but the model takes "
            f"{len(expected)} inputs ({_listed(list(expected))}); give a table with those "
            "columns, a file for each input, or one .npz"
        )
    usable = [i for i in range(table.width) if _has_values(table, i, first)]
    for columns in range(table.width), usable:
        if len(columns) == total and _are_rows(table, first):
            return _dealt(columns, sizes)
    if not total or table.width == 1 or (first.rank > 2 and table.width == first.shape[-1]):
        return None
    raise CommandError(
        f"{table.path} has {table.width} columns ({_listed(table.header)}), but the model takes "
        f"{total}; name them with --columns, in the model's order"
    )


def _are_rows(table: Table, info: TensorInfo) -> bool:
    """Whether the input's batch can be the table's rows, or else one row at a time."""
    widths = {len(row.cells) for row in table.rows}
    fits = info.rank < 2 or info.shape[0] in (None, 1, len(table.rows))
    return fits and (len(widths) == 1 or bool(table.header) or len(table.rows) > 2)


def _dealt(columns: Sequence[int], sizes: Mapping[str, int]) -> dict[str, list[int]]:
    rest = iter(columns)
    return {name: [next(rest) for _ in range(size)] for name, size in sizes.items()}


def _has_values(table: Table, index: int, info: TensorInfo) -> bool:
    """A column with no name is an index, and one with no number has labels or notes."""
    cells = (row.cells[index] for row in table.rows if index < len(row.cells))
    is_named = key(table.header[index]) not in ("", "unnamed0")
    return is_named and (info.dtype == object or any(map(is_number, cells)))


def _of_input(table: Table, name: str, size: int) -> list[int]:
    """The column of the input's name. An input "x" of several takes "x0", "x1" and so on."""
    numbered = {
        int(match[1]): index
        for index, x in enumerate(table.header)
        if (match := re.fullmatch(rf"{re.escape(key(name))}([0-9]+)", key(x)))
    }
    if size > 1 and len(numbered) == size:
        return [numbered[number] for number in sorted(numbered)]
    if size != 1:
        raise CommandError(
            f'input "{name}" takes {size or "any number of"} columns of {table.path}; name the '
            "columns of all inputs with --columns, in the model's order"
        )
    return [_named(table, name, "the model has the input")]


def _named(table: Table, name: str, source: str) -> int:
    found = [i for i, x in enumerate(table.header) if x == name]
    found = found or [i for i, x in enumerate(table.header) if key(x) == key(name)]
    if len(found) != 1:
        header = f"its columns are {_listed(table.header)}" if table.header else "it has no header"
        raise CommandError(
            f'{source} "{name}", but {table.path} has {len(found) or "no"} such columns; {header}'
        )
    return found[0]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{x}"' for x in names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)

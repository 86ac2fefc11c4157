"""The runs of `armnn run`, as text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import terminal
from ..report import Document

_VALUES_SHOWN = 64
_CELLS_SHOWN = 12


def show_runs(document: Document) -> None:
    for run in document["runs"]:
        if "error" not in run:
            for line in _run_lines(run):
                terminal.say(line.rstrip())


def _run_lines(run: Document) -> Iterator[str]:
    columns = [f"columns {_brief(run['columns'])}"] if run["columns"] else []
    notes = "".join(f" ({note})" for note in (*run["pictures"], *run["sounds"], *columns))
    saved = f", saved as {run['saved']}" if "saved" in run else ""
    yield f"{', '.join(run['files'])}{notes}{saved}"
    if "detections" in run:
        count, least = len(run["detections"]), run["threshold"]
        yield f"  {count} found with a score of at least {least:g}{_label_note(run)}"
        for found in run["detections"]:
            box = "left {}, top {}, right {}, bottom {}".format(*found["box"])
            yield f"    {_class_line(found)}  ({box})"
        return
    count = len(run["lines"])
    by_row = [x for x in run["outputs"] if count and "values" in x and x["shape"][:1] == (count,)]
    if by_row:
        yield from _answers(run["lines"], by_row)
    for output in (x for x in run["outputs"] if all(x is not y for y in by_row)):
        info = f"{output['dtype']}[{','.join(map(str, output['shape']))}]"
        yield f"  {output['name']}: {info}{_label_note(output)}"
        yield from (f"    {line}" for line in _output_lines(output))


def _answers(lines: Sequence[int], outputs: Sequence[Document]) -> Iterator[str]:
    """A line for each row of a table, with a column for each output."""
    columns = [["Line", *map(str, lines)]]
    for output in outputs:
        if "top" in output:
            cells = [", ".join(map(_class_cell, classes)) for classes in output["top"]]
        else:
            cells = [_brief(row) for row in output["values"].reshape(len(lines), -1)]
        columns.append(list(map(terminal.printable, [output["name"], *cells])))
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns):
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths))


def _class_cell(found: Document) -> str:
    return f"{found['label'] or found['index']} {found['score']:.4f}"


def _brief(values: Any) -> str:
    more = f", ... ({len(values)} in all)" if len(values) > _CELLS_SHOWN else ""
    return ", ".join(map(str, values[:_CELLS_SHOWN])) + more


def _label_note(entry: Document) -> str:
    return f" (labels from {entry['labels']})" if "labels" in entry else ""


def _class_line(found: Document) -> str:
    amount = f"{found['score']:9.4f}" if "score" in found else f"{found['share']:9.1%}"
    return f"{amount} {found['index']:5d}  {found['label'] or ''}"


def _output_lines(output: Document) -> list[str]:
    if "segments" in output:
        return list(map(_class_line, output["segments"][:_VALUES_SHOWN]))
    if "top" in output:
        rows = output["top"]
        return [
            (f"[{row}] " if len(rows) > 1 else "") + _class_line(best)
            for row, classes in enumerate(rows)
            for best in classes
        ]
    if "values" not in output:
        return []
    values = output["values"].squeeze()
    return np.array2string(values, 96, 6, True, threshold=_VALUES_SHOWN).splitlines()

"""The runs of `armnn run`, as text."""

from collections.abc import Iterator

import numpy as np

from armnn_core import TensorInfo

from .. import terminal
from ..report import Document

_VALUES_SHOWN = 64


def show_runs(document: Document) -> None:
    for run in document["runs"]:
        if "error" not in run:
            for line in _run_lines(run):
                terminal.say(line.rstrip())


def _run_lines(run: Document) -> Iterator[str]:
    notes = "".join(f" ({note})" for note in (*run["pictures"], *run["sounds"]))
    saved = f", saved as {run['saved']}" if "saved" in run else ""
    yield f"{', '.join(run['files'])}{notes}{saved}"
    if "detections" in run:
        count, least = len(run["detections"]), run["threshold"]
        yield f"  {count} found with a score of at least {least:g}{_label_note(run)}"
        for found in run["detections"]:
            box = "left {}, top {}, right {}, bottom {}".format(*found["box"])
            yield f"    {_class_line(found)}  ({box})"
        return
    for output in run["outputs"]:
        info = TensorInfo(output["shape"], output["dtype"])
        yield f"  {output['name']}: {info}{_label_note(output)}"
        yield from (f"    {line}" for line in _output_lines(output))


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

"""`armnn run`: files in, outputs or best classes out."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armnn_core import ArmnnException, Model, TensorInfo
from armnn_core.backend import Array

from .. import terminal
from ..archive import save_npz
from ..inputs import group_files, read_sample
from ..labels import best_classes, labels_for, read_labels, score_rows
from ..loading import REFERENCE, Loader, backend_list
from ..options import InputOptions, ResultOptions
from ..report import CommandError, Document, Exit, Report

_DEFAULT_TOP = 5
_VALUES_SHOWN = 64


def run_files(
    loader: Loader,
    compute: Sequence[str] | None,
    files: Sequence[Path],
    inputs: InputOptions,
    results: ResultOptions,
    *,
    keep_state: bool,
) -> Report:
    """A file that cannot be used is reported, and the others still run."""
    if results.all_tensors and not results.output:
        raise CommandError("--all-tensors needs --output, to save them to")
    labels = read_labels(results.labels) if results.labels else None
    backends = backend_list(compute)
    intermediate: dict[str, Array] = {}
    debug = intermediate.__setitem__ if results.all_tensors else None
    if debug and backends:
        backends.append(REFERENCE)  # It runs the Debug layers.

    runs: list[Document] = []
    with loader.load(backends, outputs=results.tensor or None, debug=debug) as model:
        groups = group_files(files, model.inputs)
        targets = _targets(groups, results.output)
        with terminal.progress("Running", len(groups)) as advance:
            for group, target in zip(groups, targets):
                run: Document = {"files": list(map(str, group))}
                runs.append(run)
                if not keep_state:
                    model.reset_state()
                try:
                    sample = read_sample(group, model.inputs, inputs)
                    outputs = _run(model, sample.arrays, group)
                except (CommandError, OSError) as error:
                    run["error"] = terminal.describe(error)
                    terminal.complain(run["error"])
                else:
                    run["pictures"] = sample.notes
                    run |= _results(model, outputs, results, labels)
                    if target:
                        _save(run, target, intermediate)
                advance()
    failed = any("error" in run for run in runs)
    return Report({"runs": runs}, _show, Exit.ERROR if failed else Exit.OK)


def _run(model: Model, arrays: dict[str, Array], files: Sequence[Path]) -> dict[str, Array]:
    source = ", ".join(map(str, files))
    try:
        outputs = model.run(arrays)
    except ArmnnException as error:
        raise CommandError(f"{source}: {error}") from error
    for name, values in outputs.items():
        if values.dtype.kind in "fc" and (count := np.count_nonzero(~np.isfinite(values))):
            finite = all(np.isfinite(x).all() for x in arrays.values())
            logging.getLogger("armnn").warning(
                '%s: %d of the %d values of output "%s" are NaN or infinite; %s',
                *(source, count, values.size, name),
                "check the input's range" if finite else "the input has such values too",
            )
    return outputs


def _targets(groups: Sequence[Sequence[Path]], output: Path | None) -> Sequence[Path | None]:
    """Where each run is saved: in the one .npz, or in a folder under its first file's name."""
    if output is None:
        return [None] * len(groups)
    one_file = output.suffix.lower() == ".npz"
    if one_file and len(groups) > 1:
        raise CommandError(f"{len(groups)} runs do not fit {output}; give --output a folder")
    targets = [output if one_file else output / f"{group[0].stem}.npz" for group in groups]
    sources = {file.resolve() for group in groups for file in group}
    for target, count in Counter(targets).items():
        if count > 1:
            raise CommandError(f"{count} runs would be saved as {target}; rename their inputs")
        if target.resolve() in sources:
            raise CommandError(f"{target} is an input; give --output another place")
    targets[0].parent.mkdir(parents=True, exist_ok=True)
    return targets


def _results(
    model: Model, outputs: dict[str, Array], options: ResultOptions, labels: Sequence[str] | None
) -> Document:
    entries = []
    for name, stored in outputs.items():
        real = model.outputs[name].dequantize(stored)
        values = real if options.dequantize else stored
        entry = {"name": name, "shape": values.shape, "dtype": str(values.dtype), "values": values}
        if (labels is not None or options.top) and (rows := score_rows(real)) is not None:
            names = None if labels is None else labels_for(labels, rows.shape[1])
            if labels is None or names:
                entry["top"] = [best_classes(x, options.top or _DEFAULT_TOP, names) for x in rows]
        entries.append(entry)
    if labels is not None and not any("top" in entry for entry in entries):
        shapes = ", ".join(str(array.shape) for array in outputs.values())
        raise CommandError(
            f"{options.labels} has {len(labels)} labels, but no output has one score for each: "
            f"their shapes are {shapes}"
        )
    return {"outputs": entries}


def _save(run: Document, target: Path, intermediate: dict[str, Array]) -> None:
    """Move the values from the report to a file, so that many runs need little memory."""
    save_npz(target, intermediate | {x["name"]: x.pop("values") for x in run["outputs"]})
    run["saved"] = str(target)


def _show(document: Document) -> None:
    for run in document["runs"]:
        if "error" in run:
            continue
        notes = "".join(f" ({note})" for note in run["pictures"])
        saved = f", saved as {run['saved']}" if "saved" in run else ""
        terminal.say(f"{', '.join(run['files'])}{notes}{saved}")
        for output in run["outputs"]:
            terminal.say(f"  {output['name']}: {TensorInfo(output['shape'], output['dtype'])}")
            for line in _lines(output):
                terminal.say(f"    {line}".rstrip())


def _lines(output: Document) -> list[str]:
    if "top" in output:
        rows = output["top"]
        return [
            (f"[{row}] " if len(rows) > 1 else "")
            + f"{best['score']:9.4f} {best['index']:5d}  {best['label'] or ''}"
            for row, classes in enumerate(rows)
            for best in classes
        ]
    if "values" not in output:
        return []
    values = output["values"].squeeze()
    return np.array2string(values, 96, 6, True, threshold=_VALUES_SHOWN).splitlines()

"""`armnn run`: files in, outputs or answers out."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armnn_core import ArmnnException, Model
from armnn_core.backend import Array

from .. import terminal
from ..archive import save_npz
from ..hints import Hints, Labels, hints_of
from ..inputs import Sample, read_sample
from ..inputs.files import group_files, is_npz, is_picture
from ..labels import read_labels
from ..loading import REFERENCE, Loader, backend_list
from ..options import InputOptions, ResultOptions
from ..report import CommandError, Document, Exit, Report
from ..results import Reader
from ..results.containers import as_arrays
from ..results.text import show_runs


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
    keep_state = keep_state or bool(loader.model.state)
    if results.all_tensors and (not results.output or is_picture(results.output)):
        raise CommandError("--all-tensors needs --output, with a .npz or a folder to save them to")
    labels = Labels(read_labels(results.labels), str(results.labels)) if results.labels else None
    backends = backend_list(compute)
    intermediate: dict[str, Array] = {}
    debug = intermediate.__setitem__ if results.all_tensors else None
    if debug and backends:
        backends.append(REFERENCE)  # It runs the Debug layers.

    runs: list[Document] = []
    with loader.load(backends, outputs=results.tensor or None, debug=debug) as model:
        groups = group_files(files, model.inputs, inputs)
        hints = hints_of(model)
        if results.tensor:  # What the model says of its outputs is not about these.
            hints = Hints(hints.inputs)
        reader = Reader(model.outputs, hints, results, labels)
        targets = _targets(groups, results.output)
        with terminal.progress("Running", len(groups)) as advance:
            for group, target in zip(groups, targets):
                run: Document = {"files": list(map(str, group))}
                runs.append(run)
                if not keep_state:
                    model.reset_state()
                try:
                    sample = read_sample(group, model.inputs, inputs, hints)
                    outputs, keys = _run(model, sample, group, keep_state=keep_state)
                except (CommandError, OSError) as error:
                    run["error"] = terminal.describe(error)
                    terminal.complain(run["error"])
                else:
                    run |= {"pictures": sample.pictures, "sounds": sample.sounds}
                    run |= {"lines": sample.lines, "columns": sample.columns}
                    run |= reader.results(outputs, keys, sample)
                    if target and is_picture(target):
                        from ..results.overlay import save_picture

                        save_picture(target, run, outputs, sample.frame, reader)
                    elif target:
                        _save(run, target, intermediate)
                    if target:
                        run["saved"] = str(target)
                advance()
    failed = any("error" in run for run in runs)
    return Report({"runs": runs}, show_runs, Exit.ERROR if failed else Exit.OK)


def _run(
    model: Model, sample: Sample, files: Sequence[Path], *, keep_state: bool
) -> tuple[dict[str, Array], dict[str, list[Any]]]:
    """A sound's windows or a table's rows run in turn, and are joined along the batch."""
    source, runs = ", ".join(map(str, files)), []
    try:
        for inputs in sample.windows:
            if sample.lines and not keep_state:
                model.reset_state()
            arrays, keys = as_arrays(model.run(inputs))
            runs.append(arrays)
    except ArmnnException as error:
        raise CommandError(f"{source}: {error}") from error
    outputs = {name: _joined([run[name] for run in runs]) for name in runs[0]}
    for name, values in outputs.items():
        if values.dtype.kind in "fc" and (count := np.count_nonzero(~np.isfinite(values))):
            given = (np.asarray(x) for inputs in sample.windows for x in inputs.values())
            finite = all(np.isfinite(x).all() for x in given if x.dtype.kind in "fc")
            logging.getLogger("armnn").warning(
                '%s: %d of the %d values of output "%s" are NaN or infinite; %s',
                *(source, count, values.size, name),
                "check the input's range" if finite else "the input has such values too",
            )
    return outputs, keys


def _joined(windows: Sequence[Array]) -> Array:
    if len(windows) == 1:
        return windows[0]
    return np.concatenate(windows) if windows[0].ndim > 1 else np.stack(windows)


def _targets(groups: Sequence[Sequence[Path]], output: Path | None) -> Sequence[Path | None]:
    """Where each run is saved: in the one file, or in a folder under its first file's name."""
    if output is None:
        return [None] * len(groups)
    one_file = is_npz(output) or is_picture(output)
    if one_file and len(groups) > 1:
        advice = "give --output a folder" if is_npz(output) else "give one input to draw on"
        raise CommandError(f"{len(groups)} runs do not fit {output}; {advice}")
    targets = [output if one_file else output / f"{group[0].stem}.npz" for group in groups]
    sources = {file.resolve() for group in groups for file in group}
    for target, count in Counter(targets).items():
        if count > 1:
            raise CommandError(f"{count} runs would be saved as {target}; rename their inputs")
        if target.resolve() in sources:
            raise CommandError(f"{target} is an input; give --output another place")
    targets[0].parent.mkdir(parents=True, exist_ok=True)
    return targets


def _save(run: Document, target: Path, intermediate: dict[str, Array]) -> None:
    """Move the values from the report to a file, so that many runs need little memory."""
    save_npz(target, intermediate | {x["name"]: x.pop("values") for x in run["outputs"]})

"""`armnn compare --own-runtime`: our results beside those of ONNX Runtime or LiteRT."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from armnn_core.backend import Array

from .. import terminal
from ..comparison.difference import FLOAT_ERROR, Difference, output_differences, show_outputs
from ..comparison.own_runtimes import OwnRuntime, own_runtime
from ..failures import require_working
from ..inputs.generated import Trial
from ..loading import Loader, backend_list
from ..options import InputOptions
from ..report import CommandError, Document, Exit, Report
from ..results.containers import as_arrays

# Each runtime moves an activation by up to 1/254 of its row's greatest, which is often ten times
# its usual size.
_ROUNDED_ERROR = 2 * 10 / 254
_LEVELS = {1: 1, 2: 256}  # By the size in bytes. LiteRT's 16-bit functions come from short tables.


def compare_with_own_runtime(
    loader: Loader,
    compute: Sequence[str] | None,
    files: Sequence[Path],
    options: InputOptions,
    *,
    every: bool,
) -> Report:
    if loader.model.state:
        raise CommandError("--own-runtime takes no --state, which the other runtime lacks")
    backends = backend_list(compute)
    with loader.load(backends) as model:
        trial = Trial(model, loader, files, options)
        with trial.running():
            found = model.run(trial.inputs)
        require_working(model.placement)
    own = own_runtime(loader.model.path, loader.model.signature)
    expected = dict(zip(found, _asking(own, lambda: own.run(trial.inputs)), strict=True))
    (ours, _), (theirs, _) = as_arrays(found), as_arrays(expected)
    rows, gaps = [], []
    if ours.keys() != theirs.keys() or any(_problem(ours[x], theirs[x], FLOAT_ERROR) for x in ours):
        with loader.load(backends, outputs=list(own.operators), cache=False) as model:
            tensors = model.run(trial.inputs)
        rows = _judged(
            own, trial.inputs, {x: y for x, y in tensors.items() if type(y) is np.ndarray}
        )
        if any(
            _problem(x, tensors[name], FLOAT_ERROR) for name, x in ours.items() if name in tensors
        ):
            gaps = ["fusion: our outputs move when the inner tensors are outputs too; try -c ID"]
    faults = [row for row in rows if row["problem"]]
    document = {
        "backends": [", ".join(backends or ["Arm NN"]), own.name],
        "agree": not faults,
        "first_disagreement": next(iter(faults), None),
        "layers": rows if every or not faults else rows[: faults[0]["index"] + 1],
        "not_covered": gaps,
        "outputs": output_differences(found, expected),
    }
    return Report(document, _show, Exit.FAULT_FOUND if faults else Exit.OK)


def _asking(own: OwnRuntime, run: Callable[[], list[Any]]) -> list[Any]:
    try:
        return run()
    except Exception as error:  # Their exceptions have no common base.
        raise CommandError(f"{own.name} cannot run it: {error}") from error


def _judged(own: OwnRuntime, inputs: dict[str, Any], ours: dict[str, Array]) -> list[Document]:
    theirs = _asking(own, lambda: own.run_apart(inputs, ours))
    rows: list[Document] = []
    for (name, x), y in zip(ours.items(), map(np.asarray, theirs)):
        kind, operand, rounds = own.operators[name]
        problem = _problem(x, y, _ROUNDED_ERROR if rounds else FLOAT_ERROR)
        apart, source = Difference.between([x], [y]), ours.get(operand, inputs.get(operand))
        if problem and x.dtype.kind == "f" and source is not None and source.dtype == x.dtype:
            # Where values cancel, as in the mean of centred ones, only their rounding is left.
            noise = np.finfo(x.dtype).eps * 8 * np.median(np.abs(source))
            problem = None if apart.largest <= noise else problem
        rows.append({"index": len(rows), "name": name, "type": kind, "problem": problem})
        rows[-1] |= asdict(apart)
    return rows


def _problem(found: Array, expected: Array, float_error: float) -> str | None:
    """Integers of 8 or 16 bits are quantized values, which may be one 8-bit level apart."""
    if found.shape != expected.shape:
        return f"its shape is {found.shape}, not {expected.shape}"
    apart = Difference.between([found], [expected])
    if found.dtype.kind in "fc":
        limit = max(float_error, 4 * float(np.finfo(found.dtype).eps))
        agrees = apart.relative_l2 <= limit
        return None if agrees else f"its relative L2 error is {apart.relative_l2:.3g}"
    if apart.largest <= (_LEVELS.get(found.itemsize, 0) if found.dtype.kind in "iu" else 0):
        return None
    return f"{apart.differing} of {apart.values} values differ, by up to {apart.largest:.3g}"


def _show(document: Document) -> None:
    both, rows = " and ".join(document["backends"]), document["layers"]
    for row in (x for x in rows if x["problem"]):
        terminal.say(f'{both} disagree at {row["type"]} "{row["name"]}": {row["problem"]}')
    if document["agree"] and rows:
        terminal.say(
            f"{both} agree on each of {len(rows)} tensors, given the same inputs to its operator."
        )
    elif document["agree"]:
        terminal.say(f"{both} agree on the outputs.")
    for gap in document["not_covered"]:
        terminal.say(f"Not covered: {gap}")
    show_outputs(document)

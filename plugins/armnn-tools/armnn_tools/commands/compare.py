"""`armnn compare`: the first layer at which a backend departs from a baseline."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import armnn_core as armnn
from armnn_core.backend import Array, Layer

from .. import terminal
from ..comparison.difference import Difference, output_differences, show_outputs
from ..comparison.examination import Examination
from ..comparison.recording import Recorder, Recording
from ..conformance.chains import Verdict, reference
from ..conformance.driver import Driver
from ..failures import require_working
from ..inputs.generated import Trial
from ..loading import REFERENCE, Loader, backend_list, start_runtime
from ..options import InputOptions
from ..report import CommandError, Document, Exit, Report


def compare_backends(
    loader: Loader,
    compute: Sequence[str] | None,
    files: Sequence[Path],
    inputs: InputOptions,
    *,
    every: bool,
) -> Report:
    tested, baseline = _two_backends(compute)
    loader = replace(loader, model=replace(loader.model, cache=None))  # All is compiled anew.
    with start_runtime(loader.runtime, [tested, baseline, REFERENCE]) as runtime:
        driver = Driver(tested, runtime)
        recorder = Recorder(driver)
        order = [recorder.get_id(), REFERENCE, baseline]
        with (
            recorder.registered(),
            start_runtime(loader.runtime, order) as watched,
            loader.load(order, runtime=watched, cache=False) as model,
        ):
            trial = Trial(model, loader, files, inputs)
            with trial.running():
                found, placement = model.run(trial.inputs), model.placement
        require_working(placement)
        with loader.load([baseline, REFERENCE, tested], runtime=runtime, cache=False) as model:
            expected = model.run(Trial(model, loader, files, inputs).inputs)
            require_working(model.placement)

        places = [
            replace(x, backend=armnn.BackendId(tested)) if x.backend == recorder.get_id() else x
            for x in placement
            if x.type != "MemCopy"
        ]
        findings = _Findings(places, tested, baseline)
        oracle = reference if baseline == REFERENCE else partial(_run_alone, runtime, baseline)
        spec = runtime.device_spec
        tolerance = max(spec.get_backend(id).integer_tolerance for id in (tested, baseline))
        with terminal.progress("Comparing", len(recorder.recordings)) as advance:
            for real in recorder.recordings:
                findings.add(real, Examination(real, driver, oracle, tolerance), every=every)
                advance()
                if findings.faults and not every:
                    break
    if not findings.rows:
        raise CommandError(f"no layer of this model runs on both {tested} and {baseline}")

    document = {
        "backends": [tested, baseline],
        "agree": not findings.faults,
        "first_disagreement": next(iter(findings.faults), None),
        "layer_count": len(places),
        "layers": findings.rows,
        "not_covered": list(findings.gaps()),
        "outputs": output_differences(found, expected),
    }
    return Report(document, _show, Exit.OK if document["agree"] else Exit.FAULT_FOUND)


class _Findings:
    """A row for each layer that was judged, and what was not."""

    def __init__(self, places: Sequence[armnn.Placement], tested: str, baseline: str) -> None:
        self.rows: list[Document] = []
        self.faults: list[Document] = []
        self._tested, self._baseline = tested, baseline
        self._doubts: list[str] = []
        self._elsewhere = [x.layer for x in places if x.backend != tested]
        self._unseen = {index: x.layer for index, x in enumerate(places) if x.backend == tested}
        self._indices: dict[tuple[str, str], int] = {}
        self._unknown: list[Layer] = []
        self._rough: list[Layer] = []
        self._later_runs = 0

    def add(self, real: Recording, examination: Examination, *, every: bool) -> None:
        self._doubts += examination.doubts
        self._later_runs += real.later_runs
        for layer in real.subgraph.layers:
            index = self._index(layer)
            if not (verdict := examination.verdicts.get(layer)):
                self._unknown.append(layer)
                continue
            self.rows.append(row := _row(index, layer, verdict))
            if verdict.problem:
                self.faults.append(row)
                if not every:
                    return
            elif verdict.is_rough:
                self._rough.append(layer)

    def gaps(self) -> Iterator[str]:
        unseen = "did not run, or come after a disagreement" if self.faults else "did not run"
        for layers, why in (
            (self._elsewhere, f"{self._tested} does not take"),
            (self._unknown, f"{self._baseline} has no result for"),
            (self._rough, f"{self._tested} only runs with others, so the bound is loose"),
            (list(self._unseen.values()), unseen),
        ):
            if counts := Counter(layer.type for layer in layers):
                listed = ", ".join(f"{count} {name}" for name, count in counts.items())
                yield f"layers that {why}: {listed}"
        if self._later_runs:
            yield f"{self._later_runs} runs of subgraphs in loops, after the first of each"
        yield from self._doubts

    def _index(self, layer: Layer) -> int:
        """Its position in the placement. Layers are made anew for each size, so names must do."""
        key = layer.name, layer.type
        index = next((i for i, x in self._unseen.items() if (x.name, x.type) == key), None)
        if index is not None:
            del self._unseen[index]
            self._indices[key] = index
        return self._indices.get(key, 0)


def _row(index: int, layer: Layer, verdict: Verdict) -> Document:
    return {
        "index": index,
        "name": layer.name,
        "type": layer.type,
        "problem": verdict.problem,
        "together_with": [str(x) for x in verdict.layers if x is not layer],
        **asdict(Difference.between(verdict.found, verdict.expected)),
    }


def _two_backends(compute: Sequence[str] | None) -> tuple[str, str]:
    """CpuRef is the baseline if it takes part, and otherwise the second one is."""
    named = backend_list(compute) or []
    others = [id for id in named if id != REFERENCE]
    if not others or len(named) > 2:
        raise CommandError(
            f"name two different backends with -c, or one to set against {REFERENCE}, "
            "or give --own-runtime"
        )
    return others[0], [*others, REFERENCE][1]


def _run_alone(
    runtime: armnn.Runtime, backend: str, layer: Layer, inputs: Sequence[Array]
) -> list[Array] | None:
    """The outputs of one layer, if `backend` takes it."""
    (network, variables), values = _network_of(layer), dict(zip(layer.inputs, inputs))
    try:
        loaded = runtime.load_network(armnn.optimize(network, backend, runtime.device_spec))
    except armnn.UnsupportedOperatorException:
        return None
    with loaded:
        return list(loaded.run(*(values[tensor] for tensor in variables)).values())


def _network_of(layer: Layer) -> tuple[armnn.Network, list[armnn.Tensor]]:
    """A network of just `layer`, and the tensors that its inputs stand for."""
    network = armnn.Network()
    variables = [x for x in dict.fromkeys(layer.inputs) if x.data is None]
    fed = {
        x: network.input(str(position), x.shape, x.dtype, quantization=x.quantization)
        for position, x in enumerate(variables)
    }
    operands = [fed.get(x, x) for x in layer.inputs]
    if len(layer.outputs) > 1:
        results = network.add_many(layer.descriptor, *operands, name=layer.name)
    else:
        dtype, quantization = layer.output.dtype, layer.output.quantization
        results = (
            network.add(
                layer.descriptor, *operands, name=layer.name, dtype=dtype, quantization=quantization
            ),
        )
    for position, result in enumerate(results):
        network.output(str(position), result)
    return network, variables


def _show(document: Document) -> None:
    tested, baseline = document["backends"]
    rows, count = document["layers"], document["layer_count"]
    for row in rows:
        if row["problem"]:
            terminal.say(
                f"{tested} and {baseline} disagree at layer {row['index'] + 1} of {count}, "
                f'{row["type"]} "{row["name"]}": {row["problem"]}'
            )
            if others := ", ".join(row["together_with"]):
                terminal.say(f"  It ran together with {others}: look at fusion and memory reuse.")
    if document["agree"]:
        identical = sum(not row["differing"] for row in rows)
        terminal.say(
            f"{tested} and {baseline} agree on the {len(rows)} of {count} layers that both take, "
            f"exactly on {identical}."
        )
    for gap in document["not_covered"]:
        terminal.say(f"Not covered: {gap}")
    show_outputs(document)

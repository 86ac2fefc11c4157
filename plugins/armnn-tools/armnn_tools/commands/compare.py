"""`armnn compare`: the first layer at which two backends disagree.

Each layer runs alone on both backends, from the same inputs, so that errors do not add up. A run of
the whole model on each follows, for faults that show only when layers are fused.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import armnn_core as armnn
from armnn_core.backend import Array, Layer

from .. import terminal
from ..conformance import disagreement
from ..failures import require_working
from ..inputs import one_sample
from ..loading import REFERENCE, Loader, backend_list, start_runtime
from ..options import InputOptions
from ..report import CommandError, Document, Exit, Report

_WHOLE_MODEL_ERROR = 1e-3
"""Ten times the relative L2 error that a float model may have against its format's own runtime."""


@dataclass(frozen=True)
class _Difference:
    """Between two sets of tensors, in stored values."""

    differing: int
    values: int
    largest: float
    relative_l2: float

    @classmethod
    def between(cls, found: Sequence[Array], expected: Sequence[Array]) -> "_Difference":
        ours, theirs = (
            np.concatenate([x.ravel().astype(np.result_type(x, np.float64)) for x in arrays])
            for arrays in (found, expected)
        )
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        with np.errstate(all="ignore"):
            errors = np.abs(ours[differs] - theirs[differs])
            size = np.linalg.norm(theirs[np.isfinite(theirs)])
            relative = np.linalg.norm(errors) / size if errors.size else 0.0
        return cls(errors.size, ours.size, float(errors.max(initial=0)), float(relative))


@dataclass(frozen=True)
class _Pair:
    """The two backends. The outputs of the `baseline` feed the next layers."""

    runtime: armnn.Runtime
    tested: str
    baseline: str

    def load(self, network: armnn.Network, first: str) -> armnn.LoadedNetwork:
        """`network` on `first`, as far as that takes it."""
        backends = [first, REFERENCE, self.baseline, self.tested]
        optimized = armnn.optimize(network, backends, self.runtime.device_spec)
        loaded = self.runtime.load_network(optimized)
        require_working(loaded.placement)
        return loaded

    def run_alone(
        self, layer: Layer, backend: str, values: Mapping[armnn.Tensor, Array]
    ) -> tuple[list[Array], bool]:
        """The outputs of one layer, and whether it was `backend` that computed them."""
        network, variables = _network_of(layer)
        with self.load(network, backend) as loaded:
            outputs = loaded.run(*(values[tensor] for tensor in variables))
            return list(outputs.values()), {x.backend for x in loaded.placement} == {backend}

    @property
    def tolerance(self) -> int:
        spec = self.runtime.device_spec
        return max(spec.get_backend(id).integer_tolerance for id in (self.tested, self.baseline))


def compare_backends(
    loader: Loader,
    compute: Sequence[str],
    files: Sequence[Path],
    inputs: InputOptions,
    *,
    every: bool,
) -> Report:
    tested, baseline = _two_backends(compute)
    with loader.load([tested, baseline, REFERENCE]) as model:
        arrays = one_sample(files, model, inputs)
    network = loader.parse(arrays)
    with start_runtime(loader.runtime, [tested, baseline, REFERENCE]) as runtime:
        pair = _Pair(runtime, tested, baseline)
        with pair.load(network, tested) as first, pair.load(network, baseline) as second:
            found, expected = first.run(arrays), second.run(arrays)
            layers = [place.layer for place in second.placement if place.type != "MemCopy"]
        values = {network.inputs[name]: array for name, array in arrays.items()}
        values |= {state.tensor: state.initial for state in network.states.values()}
        rows = []
        with terminal.progress("Comparing", len(layers)) as advance:
            for row in _compare_layers(pair, layers, values):
                rows.append(row)
                advance()
                if row["problem"] and not every:
                    break
    if not rows:
        raise CommandError(f"no layer of this model runs on both {tested} and {baseline}")

    outputs = {name: _Difference.between([found[name]], [expected[name]]) for name in expected}
    faulty = [row for row in rows if row["problem"]]
    only_together = not faulty and _unexplained(rows, layers, outputs, expected)
    document = {
        "backends": [tested, baseline],
        "agree": not faulty and not only_together,
        "first_disagreement": faulty[0] if faulty else None,
        "layer_count": len(layers),
        "layers": rows,
        "outputs": [{"name": name, **asdict(found)} for name, found in outputs.items()],
    }
    return Report(document, _show, Exit.OK if document["agree"] else Exit.FAULT_FOUND)


def _two_backends(compute: Sequence[str]) -> tuple[str, str]:
    """CpuRef is the baseline if it takes part, and otherwise the second one is."""
    named = backend_list(compute) or []
    others = [id for id in named if id != REFERENCE]
    if not others or len(named) > 2:
        raise CommandError(
            f"name two different backends with -c, or one to set against {REFERENCE}"
        )
    return others[0], [*others, REFERENCE][1]


def _compare_layers(
    pair: _Pair, layers: Sequence[Layer], values: dict[armnn.Tensor, Array]
) -> Iterator[Document]:
    """A row for each layer that both backends take."""
    for index, layer in enumerate(layers):
        expected, baseline_ran = pair.run_alone(layer, pair.baseline, values)
        found, tested_ran = pair.run_alone(layer, pair.tested, values)
        values.update(zip(layer.outputs, expected))
        if baseline_ran and tested_ran:
            operands = [values[x] if x.data is None else x.data for x in layer.inputs]
            yield {
                "index": index,
                "name": layer.name,
                "type": layer.type,
                "problem": disagreement(layer, found, expected, pair.tolerance, inputs=operands),
                **asdict(_Difference.between(found, expected)),
            }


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


def _unexplained(
    rows: Sequence[Document],
    layers: Sequence[Layer],
    outputs: Mapping[str, _Difference],
    expected: Mapping[str, Array],
) -> bool:
    """Whether the outputs differ by more than the layers' own small differences can cause.

    Once a value may round or compare the other way, no such bound exists.
    """
    identical = not any(row["differing"] for row in rows)
    smooth = all(
        layer.type != "DetectionPostProcess" and all(x.dtype == np.float32 for x in layer.outputs)
        for layer in layers
    )
    return (identical or smooth) and not all(
        found.relative_l2 <= (_WHOLE_MODEL_ERROR if expected[name].dtype.kind in "fc" else 0)
        for name, found in outputs.items()
    )


def _show(document: Document) -> None:
    tested, baseline = document["backends"]
    rows, count = document["layers"], document["layer_count"]
    terminal.table(
        ["Output of the whole model", ">Differing", ">Largest", ">Relative L2"],
        [
            (
                x["name"],
                f"{x['differing']}/{x['values']}",
                f"{x['largest']:.3g}",
                f"{x['relative_l2']:.3g}",
            )
            for x in document["outputs"]
        ],
    )
    terminal.say()
    for row in rows:
        if row["problem"]:
            terminal.say(
                f"{tested} and {baseline} disagree at layer {row['index'] + 1} of {count}, "
                f'{row["type"]} "{row["name"]}": {row["problem"]}'
            )
    if not document["first_disagreement"]:
        identical = sum(not row["differing"] for row in rows)
        terminal.say(
            f"{tested} and {baseline} agree on the {len(rows)} of {count} layers that both take, "
            f"exactly on {identical}."
        )
        if not document["agree"]:
            terminal.say("The whole model's outputs disagree: look at fusion and memory reuse.")

"""Runs cases on a backend, and counts the results."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import armnn_core as armnn
from armnn_core.backend import Array
from armnn_core.compiler.parsing import FAILED

from ..failures import require_working
from .agreement import disagreement
from .cases import CASES
from .chains import verdicts
from .contract import check_contract
from .reference import evaluate
from .sketch import Case


@dataclass(frozen=True)
class Result:
    """How a case went. `detail` says why it failed or was declined."""

    case: Case
    status: Literal["passed", "failed", "declined"]
    detail: str = ""


@dataclass(frozen=True)
class Report:
    """The results of all cases, and the `problems` with the plugin contract."""

    results: tuple[Result, ...]
    problems: tuple[str, ...]

    @property
    def passed(self) -> int:
        return self._count("passed")

    @property
    def failed(self) -> int:
        return self._count("failed")

    @property
    def declined(self) -> int:
        return self._count("declined")

    @property
    def ok(self) -> bool:
        """A backend that claims nothing has not passed."""
        return self.passed > 0 and not self.failed and not self.problems

    def _count(self, status: str) -> int:
        return sum(result.status == status for result in self.results)


def check_backend(
    backend_id: str,
    runtime: armnn.Runtime | None = None,
    progress: Callable[[Result], object] | None = None,
    *,
    cases: Iterable[Case] | None = None,
) -> Report:
    """Check the contract, and `cases` or else all. `progress` is called with each result."""
    options = armnn.CreationOptions(backends=[backend_id, "CpuRef"])
    with nullcontext(runtime) if runtime else armnn.Runtime(options) as runtime:
        problems = check_contract(backend_id, runtime)
        results = []
        for case in CASES if cases is None else cases:
            results.append(check_case(case, backend_id, runtime))
            if progress:
                progress(results[-1])
    return Report(tuple(results), tuple(problems))


def check_case(case: Case, backend_id: str, runtime: armnn.Runtime) -> Result:
    """Run one case. Of a case with several layers, those that the backend declines go to CpuRef."""
    tolerance = min(runtime.device_spec.get_backend(backend_id).integer_tolerance, 1)
    network, inputs = case.build()
    results = [_check(case, network, inputs, backend_id, runtime, tolerance)]
    hidden = [x for y in network.layers for x in y.outputs if x not in network.outputs.values()]
    if tolerance and hidden:
        # Errors of one step add up. As outputs, the tensors between layers show each one's own.
        for index, tensor in enumerate(hidden):
            network.output(f"intermediate{index}", tensor)
        results.insert(0, _check(case, network, inputs, backend_id, runtime, tolerance))
    return min(results, key=lambda x: ("failed", "passed", "declined").index(x.status))


def _check(
    case: Case,
    network: armnn.Network,
    inputs: Sequence[Array],
    backend_id: str,
    runtime: armnn.Runtime,
    tolerance: int,
) -> Result:
    spec = runtime.device_spec
    backends = [backend_id, *(id for id in spec.supported_backends if id == "CpuRef")]
    try:
        loaded = runtime.load_network(armnn.optimize(network, backends, spec))
        require_working(loaded.placement)
    except armnn.ArmnnException as error:
        refused = str(error).startswith("no backend supports") and FAILED not in str(error)
        return Result(case, "declined" if refused else "failed", str(error))
    with loaded:
        if not any(place.backend == backend_id for place in loaded.placement):
            return Result(
                case, "declined", loaded.placement[0].declined[armnn.BackendId(backend_id)]
            )
        problem = _run(case, network, loaded, inputs, tolerance)
    return Result(case, "failed", problem) if problem else Result(case, "passed")


def _run(
    case: Case,
    network: armnn.Network,
    loaded: armnn.LoadedNetwork,
    inputs: Sequence[Array],
    tolerance: int,
) -> str | None:
    """Two runs with different inputs, so that nothing left over from the first can pass."""
    for arrays in inputs, [x.ravel()[::-1].reshape(x.shape) for x in inputs]:
        lent = [x.copy() for x in arrays]
        try:
            outputs = loaded.run(*lent)
        except armnn.ArmnnException as error:
            if case.invalid_inputs and isinstance(error, armnn.InvalidArgumentException):
                continue
            return str(error)
        if case.invalid_inputs:
            return "it did not raise InvalidArgumentException for an index out of range"
        if any(x.tobytes() != original.tobytes() for x, original in zip(lent, arrays)):
            return "it changed an input"
        found = {tensor: outputs[name] for name, tensor in network.outputs.items()}
        if problem := _first_disagreement(network, arrays, found, tolerance):
            return problem
    return None


def _first_disagreement(
    network: armnn.Network,
    inputs: Sequence[Array],
    found: dict[armnn.Tensor, Array],
    tolerance: int,
) -> str | None:
    values = dict(zip(network.inputs.values(), inputs))
    if tolerance:
        faults = (x for x in verdicts(network.layers, values | found, tolerance) if x.problem)
        return next((f"{' + '.join(y.type for y in x.layers)}: {x.problem}" for x in faults), None)
    for layer in network.layers:
        operands = [values[x] if x.data is None else x.data for x in layer.inputs]
        expected = evaluate(layer, *operands)
        seen = [found.get(tensor, array) for tensor, array in zip(layer.outputs, expected)]
        if problem := disagreement(layer, seen, expected, inputs=operands):
            return f"{layer.type}: {problem}"
        values.update(zip(layer.outputs, seen))
    return None

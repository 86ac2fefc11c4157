"""Compiles a model for CpuAcc, for all sizes up to their maxima."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_core import (
    TensorInfo,
    UnsupportedOperatorException,
)
from armnn_core.backend import BackendOptions, Subgraph, Workload
from armnn_core.compiler.opening import open_model
from armnn_core.compiler.sources.source import ValuesNeeded
from armnn_core.plugins.backend_id import BackendId
from armnn_core.plugins.host import Host
from armnn_core.plugins.options import CompileOptions, CreationOptions
from armnn_core.runtime.compiled_model import CompiledModel
from armnn_core.runtime.dispatcher import Dispatcher
from armnn_core.supply import CompilingSupplier
from armnn_neon.backend import CpuAccBackend
from armnn_neon.lowering.rules import lower
from armnn_neon.options import Options
from armnn_neon.runtime.schedule import Schedule

from .interface import DTYPES, MAX_RANK
from .plans import Plans
from .search import Search

_CPUACC = BackendId("CpuAcc")


class _Planned(Workload):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def run(self, inputs: Any, outputs: Any) -> None:
        raise NotImplementedError("its code may be for another processor")

    def save(self) -> Schedule:
        return self._schedule


class _Planner(CpuAccBackend):
    """CpuAcc, with any number of threads, and without loading what it compiles."""

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload:
        settings = Options(**options.settings)._replace(kernels="specialised")
        return _Planned(lower(subgraph, options.threads or 1, settings))


def plan(
    file: Any,
    creation: CreationOptions,
    options: CompileOptions,
    maxima: Mapping[str, int],
    most: int | None,
) -> Plans:
    """For the processor that is being targeted."""
    model, _ = open_model(file, options)
    plans = Plans(model, creation.threads or 1, maxima, most)
    _require_plain("input", plans.infos)
    host = Host(creation)
    backends = {_CPUACC: replace(host.choose(_CPUACC)[_CPUACC], backend=_Planner())}
    supplier = CompilingSupplier(model, host, (_CPUACC,), options, backends)
    _compile_all(plans, supplier.new_dispatcher())
    for executable in plans.executables:
        if containers := list(executable.assemblies):
            raise UnsupportedOperatorException(
                f'output "{containers[0]}" is a container; a library has only tensors'
            )
        _require_plain("output", executable.outputs)
    _settle_state(model)
    return plans


def _settle_state(model: CompiledModel) -> None:
    """All executables must hold the state in one form.

    A model whose cache grows may also take a mask of another length than the cache and the new
    tokens, and then rewrites the cache. The library refuses such calls.
    """
    forms = {
        executable: [(x.name, x.appending and x.appending.axis) for x in executable.variables]
        for executable in model.executables
    }
    first = max(forms, key=lambda x: sum(bool(y.appending) for y in x.variables))
    if not model.deciding and any(x.appending for x in first.variables):
        model.executables = tuple(x for x, form in forms.items() if form == forms[first])
    elif any(form != forms[first] for form in forms.values()):
        raise UnsupportedOperatorException(
            "the form of the state depends on the inputs, so it cannot be exported; "
            "without --state, the caller keeps it"
        )


def _require_plain(kind: str, infos: Mapping[str, TensorInfo]) -> None:
    for name, info in infos.items():
        if info.dtype.name not in DTYPES or info.rank > MAX_RANK:
            raise UnsupportedOperatorException(
                f'{kind} "{name}" is {info}; a library takes numbers, with up to {MAX_RANK} axes'
            )


def _compile_all(plans: Plans, dispatcher: Dispatcher) -> None:
    """If a bool input chooses the graph, each of its values has its own executables."""
    names = plans.model.deciding
    choices = ([np.full(plans.inputs[name].shape, x) for x in (False, True)] for name in names)
    searches = [Search(plans, dispatcher, dict(zip(names, x))) for x in itertools.product(*choices)]
    try:
        for search in searches:
            search.run()
    except ValuesNeeded as needed:
        for name in needed.names:
            info = plans.inputs.get(name)
            if not info or info.dtype != bool or set(info.shape) - {1}:
                raise UnsupportedOperatorException(
                    f'the graph depends on the value of input "{name}", so it cannot be exported'
                ) from None
        plans.model.executables = ()
        _compile_all(plans, dispatcher)

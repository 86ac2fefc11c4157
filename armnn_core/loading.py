"""`load`: from a file and options to a Model, through the store or else the compiler."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from .exceptions import InvalidArgumentException
from .graph.collector import without_collection
from .graph.limits import Limits
from .graph.tensor import Array
from .plugins.backend_id import BackendName, backend_ids
from .plugins.host import Host, host_of
from .plugins.options import CompileOptions, CreationOptions, check_precision, hinted
from .runtime.model import Model
from .supply import StoringSupplier

if TYPE_CHECKING:
    from .compiler.sources.source import ModelSource
    from .graph.network import Network
    from .plugins.runtime import Runtime
    from .store.records import ModelFile


@without_collection()
def load(
    model: ModelFile | Network | ModelSource,
    *,
    backends: BackendName | Iterable[BackendName] | None = None,
    threads: int | None = None,
    backend_options: Mapping[Any, Mapping[str, Any]] | None = None,
    dynamic_backends_path: str | os.PathLike[str] | None = None,
    runtime: Runtime | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
    limits: Limits | None = None,
    precision: str = "fp32",
    hints: Mapping[str, BackendName] | None = None,
    debug: Callable[[str, Array], object] | None = None,
    state: Mapping[str, str] | str | None = None,
    last_position: str | Iterable[str] = (),
    cache: bool | str | os.PathLike[str] | None = None,
    placement: str = "estimated",
    parser_options: Mapping[str, Any] | None = None,
) -> Model:
    """Make a model file, its bytes or a Network ready to run on the best available backends.

    The options are those of `CreationOptions`, `parse` and `optimize`. With `runtime`, that Runtime
    is used, and stays open when the model closes. `state` maps inputs to the outputs that feed them
    on the next run, or is "auto"; both then leave the signature. Of the outputs in `last_position`,
    only the last position is computed. What is compiled for a file is stored for later processes:
    `cache` names another folder for that, or is False. With `placement="measured"`, a few
    placements are timed.
    """
    check_precision(precision)
    if placement not in ("estimated", "measured"):
        raise InvalidArgumentException(
            f'placement is {placement!r}; choose "estimated" or "measured"'
        )
    if runtime and any(x is not None for x in (threads, backend_options, dynamic_backends_path)):
        raise InvalidArgumentException(
            "threads, backend_options and dynamic_backends_path are options of a Runtime; "
            "with runtime=, give them to its CreationOptions"
        )
    if hasattr(model, "layers") and any(
        x is not None for x in (input_shapes, outputs, signature, limits, cache or None)
    ):
        raise InvalidArgumentException(
            "input_shapes, outputs, signature, limits and cache are options of a file, "
            "not of a Network"
        )
    names = None if backends is None else backend_ids(backends)
    creation = CreationOptions(
        dynamic_backends_path=dynamic_backends_path,
        backends=names,
        backend_options=backend_options or {},
        threads=threads,
    )
    options = CompileOptions(
        input_shapes={} if input_shapes is None else input_shapes,
        outputs=(outputs,) if isinstance(outputs, str) else outputs and tuple(outputs),  # type: ignore[arg-type]
        signature=signature,
        limits=limits,
        precision=precision,
        hints=hinted(hints),
        debug=debug,
        state={} if state is None else state,
        last_position=(last_position,) if isinstance(last_position, str) else (*last_position,),
        placement=placement,
        parser_options=parser_options or {},
    )
    cache = False if debug else True if cache is None else cache
    if runtime:
        return _load(model, runtime.options, names, options, cache, host_of(runtime.device_spec))
    return _load(model, creation, names, options, cache)


def _load(
    file: ModelFile | Network | ModelSource,
    creation: CreationOptions,
    backends: tuple[BackendName, ...] | None,
    options: CompileOptions,
    cache: bool | str | os.PathLike[str] = False,
    shared: Host | None = None,
) -> Model:
    with ExitStack() as on_failure:
        host = shared or Host(creation)
        on_close = (lambda: None) if shared else host.close
        on_failure.callback(on_close)
        supplier = StoringSupplier(file, host, backends, options, cache)
        reduce = partial(_reduce, supplier, (creation, backends, options))
        on_failure.callback((model := Model(supplier.new_dispatcher(), reduce, on_close)).close)
        if shared:
            shared.outlive(model)
        supplier.prepare(model)
        on_failure.pop_all()
    return model


def _reduce(supplier: StoringSupplier, options: tuple[Any, ...]) -> tuple[Any, ...]:
    return _load, (supplier.source(), *options)

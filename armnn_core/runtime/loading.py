"""`load`: from a file and options to a Model."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..compiler.planning.library import Choices
from ..compiler.planning.optimizer import check_precision, hinted
from ..compiler.sources.reading import InputShapes, parse_options, read_source, with_shapes
from ..compiler.sources.source import ModelFile, ModelSource, NetworkSource, ParseOptions
from ..exceptions import InvalidArgumentException
from ..graph.collector import without_collection
from ..graph.limits import Limits
from ..graph.network import Network
from ..graph.tensor import Array
from ..plugins.backend_id import BackendName, backend_ids
from ..plugins.options import CreationOptions
from .model import Lease, Model, Recipe
from .runtime import Runtime


@without_collection()
def load(
    model: ModelFile | Network | ModelSource,
    *,
    backends: BackendName | Iterable[BackendName] | None = None,
    threads: int | None = None,
    backend_options: Mapping[Any, Mapping[str, Any]] | None = None,
    dynamic_backends_path: str | os.PathLike[str] | None = None,
    runtime: Runtime | None = None,
    input_shapes: InputShapes | None = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
    limits: Limits | None = None,
    precision: str = "fp32",
    hints: Mapping[str, BackendName] | None = None,
    debug: Callable[[str, Array], object] | None = None,
    state: Mapping[str, str] | None = None,
    cache: str | os.PathLike[str] | None = None,
    placement: str = "estimated",
    parser_options: Mapping[str, Any] | None = None,
) -> Model:
    """Make a model file, its bytes or a Network ready to run on the best available backends.

    The options are those of `CreationOptions`, `parse` and `optimize`. With `runtime`, that Runtime
    is used, and stays open when the model closes. `state` maps inputs to the outputs that feed them
    on the next run; both then leave the signature. `cache` is a folder in which all that is
    compiled is kept for later processes. With `placement="measured"`, a few placements are timed.
    """
    check_precision(precision)
    if placement not in ("estimated", "measured"):
        raise InvalidArgumentException(
            f'placement is {placement!r}; choose "estimated" or "measured"'
        )
    preferences = None if backends is None else backend_ids(backends)
    if runtime and any(x is not None for x in (threads, backend_options, dynamic_backends_path)):
        raise InvalidArgumentException(
            "threads, backend_options and dynamic_backends_path are options of a Runtime; "
            "with runtime=, give them to its CreationOptions"
        )
    creation = CreationOptions(
        dynamic_backends_path=dynamic_backends_path,
        backends=preferences,
        backend_options=backend_options or {},
        threads=threads,
    )
    by_cost, measured = backends is None and not hints, placement == "measured"
    choices = Choices(
        hinted(hints), precision, debug, {} if state is None else state, by_cost, measured
    )
    creation, options = (
        runtime.options if runtime else creation,
        replace(parse_options(outputs, signature, limits), parser_options=parser_options or {}),
    )
    if isinstance(model, Network) and any(
        x is not None for x in (input_shapes, outputs, signature, limits, cache)
    ):
        raise InvalidArgumentException(
            "input_shapes, outputs, signature, limits and cache are options of a file, "
            "not of a Network"
        )
    if cache is None or debug or isinstance(model, Network | ModelSource):
        source = _source_of(model, options)
        recipe = Recipe(source, with_shapes(source, input_shapes), creation, preferences, choices)
        return Model(recipe, Lease.of(runtime, creation, preferences))

    from ..caching.model_cache import ModelCache

    lease = Lease.of(runtime, creation, preferences)
    try:
        kept = ModelCache(
            Path(cache), model, options, lease.backends, (input_shapes or {}, choices)
        )
        recipe = Recipe(
            kept.source, with_shapes(kept.source, input_shapes), creation, preferences, choices
        )
    except BaseException:
        lease.end()
        raise
    return Model(recipe, lease, kept.shelf, kept.save)


def _source_of(model: ModelFile | Network | ModelSource, options: ParseOptions) -> ModelSource:
    if isinstance(model, ModelSource):  # From a distribution that has read the file itself.
        return model
    return NetworkSource(model) if isinstance(model, Network) else read_source(model, options)

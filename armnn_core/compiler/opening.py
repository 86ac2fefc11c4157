"""The first steps with a model that the store lacks: reading it, and finding its faults early."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from ..backend.layer_support import may_take_stand_ins
from ..exceptions import (
    InvalidArgumentException,
    LayerValidationException,
    ParseException,
    UnsupportedOperatorException,
)
from ..graph.containers import tensors_in
from ..graph.limits import Limits
from ..graph.network import Network
from ..graph.ports import Ports
from ..plugins.backend_id import BackendId
from ..plugins.host import StartedBackend
from ..plugins.options import CompileOptions
from ..runtime.compiled_model import CompiledModel
from ..store.entry import Lazy
from ..store.records import Input, ModelFile
from .planning.arrangement import Request
from .planning.validation import check_ahead
from .sources.reading import known_shapes, parse_options, parsers, read_source, with_shapes
from .sources.source import ModelSource, NetworkSource, ValuesNeeded
from .state import feedback_of, paired_by_name


def open_model(
    file: ModelFile | Network | ModelSource, options: CompileOptions
) -> tuple[CompiledModel, list[str]]:
    """A model with no executable yet, and the other files that were read for it."""
    parsing = parse_options(options.outputs, options.signature, options.limits)
    parsing = replace(parsing, parser_options=options.parser_options)
    if isinstance(file, ModelSource):
        source = file
    else:
        source = NetworkSource(file) if isinstance(file, Network) else read_source(file, parsing)
    inputs = with_shapes(source, options.input_shapes)
    state = paired_by_name(source) if options.state == "auto" else options.state
    feedback, starts = feedback_of(source, inputs, state)  # type: ignore[arg-type]
    given = {name: info for name, info in inputs.items() if name not in feedback}
    unranked = frozenset(x for x in source.unranked_inputs if inputs[x] is source.inputs[x])
    shapes, fed = known_shapes(source, given), {x.output for x in feedback.values()}
    outputs = {name: info for name, info in source.outputs.items() if name not in fed}
    for name in options.last_position:
        if name not in outputs:
            raise InvalidArgumentException(f'last_position names "{name}", which is no output')
        if (info := outputs[name]).rank > 1:
            outputs[name] = info.with_shape((*info.shape[:-2], 1, info.shape[-1]))
    model = CompiledModel(
        ports=Ports(given, dict(source.aliases), dict(source.optional_inputs), unranked),
        outputs=outputs,
        dimension_names=dict(source.dimension_names),
        metadata=Lazy(dict(source.metadata)),
        feedback=feedback,
        starts=starts,
        first_shapes=shapes if len(shapes) == len(given) else None,
        groups={
            (name, axis): label
            for name, labels in source.dimension_names.items()
            for axis, label in enumerate(labels)
            if label
        },
        source=Lazy(source),
    )
    return model, sorted(parsing.data_files)


def code_of(source: ModelSource) -> Iterator[Input]:
    """The parser's package, and the libraries that it requires."""
    package = type(source).__module__.partition(".")[0]
    yield "package", package
    for point in parsers():
        if point.module.partition(".")[0] == package and point.dist:
            metadata = point.dist.read_text("METADATA") or ""  # `requires` imports all of `email`.
            for name in re.findall(r"(?m)^Requires-Dist: ([\w.-]+)", metadata):
                # Ours may be installed in editable form, and then change under the same version.
                is_ours = name.startswith("armnn-")
                yield ("package", name.replace("-", "_")) if is_ours else ("distribution", name)


def compile_ahead(
    model: CompiledModel,
    prepare: Callable[[], None],
    backends: Mapping[BackendId, StartedBackend],
    precision: str,
) -> None:
    """Do at load whatever needs no input. `prepare` compiles for the model's `first_shapes`."""
    assert model.source
    source, inputs = model.source.get(), model.ports.inputs
    is_fixed = all(None not in info.shape for info in inputs.values())
    try:
        if model.first_shapes is not None:
            return prepare()
    except ValuesNeeded:
        model.first_shapes = None
    except (LayerValidationException, ParseException):
        model.first_shapes = None
        if is_fixed:  # Else the file's stand-ins for the open sizes may be what does not fit.
            raise
    # Without shapes there are no layers to offer, but perhaps nobody takes any StandIn.
    supports = [x.support for x in backends.values()]
    if source.unknown_operators and not any(map(may_take_stand_ins, supports)):
        raise UnsupportedOperatorException(
            f"no backend supports the operators {', '.join(source.unknown_operators)}",
            custom_operators=source.unknown_operators,
        )
    if source.is_small and not (is_fixed or source.unranked_inputs):
        infos = tensors_in(inputs) | {name: x.info for name, x in model.feedback.items()}
        check_ahead(source, infos, Request(backends, {}, precision, Limits()))

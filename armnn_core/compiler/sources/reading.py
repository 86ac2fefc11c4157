"""From a file to a ModelSource, and from that to a Network."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

from importlib_metadata import EntryPoint, entry_points

from ...exceptions import ArmnnException, InvalidArgumentException, ParseException
from ...graph.collector import without_collection
from ...graph.limits import Limits
from ...graph.network import Network
from ...graph.ports import by_input_name
from ...graph.scope import DependsOnData, Scope
from ...graph.tensor import Array, Shape, TensorInfo
from ...store.records import ModelFile
from .file_types import HEAD_BYTES, recognise
from .source import ModelSource, ParseOptions, ValuesNeeded

T = TypeVar("T")
InputShapes: TypeAlias = Mapping[str, Sequence[int | None]]


def parse(
    model: ModelFile,
    *,
    input_shapes: InputShapes | None = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
    limits: Limits | None = None,
) -> Network:
    """The network of a model file, or of its bytes, for one set of input shapes.

    `input_shapes` replaces the shapes of the inputs that it names, and must fix any open dimension
    for which the file has no default. `outputs` names tensors to return instead of the model's
    outputs. `signature` picks one of a file's entry points.
    """
    source = read_source(model, parse_options(outputs, signature, limits))
    inputs = with_shapes(source, input_shapes)
    shapes = known_shapes(source, inputs)
    if still_open := [name for name in inputs if name not in shapes]:
        raise InvalidArgumentException(
            f'input "{still_open[0]}" has the open shape {inputs[still_open[0]].shape}; '
            "fix it with input_shapes, or use load()"
        )
    return build_network(source, shapes, {}, Scope())


def parse_options(
    outputs: str | Iterable[str] | None, signature: str | None, limits: Limits | None
) -> ParseOptions:
    names = (outputs,) if isinstance(outputs, str) else None if outputs is None else tuple(outputs)
    return ParseOptions(outputs=names, signature=signature, limits=limits or Limits())


def read_source(model: ModelFile, options: ParseOptions) -> ModelSource:
    with opened(model, options) as arguments:
        return read_file(*arguments)


@contextmanager
def opened(model: ModelFile, options: ParseOptions) -> Iterator[tuple[BinaryIO, str, ParseOptions]]:
    """The arguments of `read_file`."""
    if isinstance(model, bytes | bytearray | memoryview):
        yield io.BytesIO(model), "the model", options
        return
    if not isinstance(model, str | os.PathLike):
        raise InvalidArgumentException(f"a model is a path or bytes, not {type(model).__name__}")
    path = Path(model)
    if path.exists() and not path.is_file():
        raise ParseException(f"{path} is not a file; pass a .tflite, .onnx or .pt2 file")
    with path.open("rb") as file:
        yield file, str(path), replace(options, path=path.absolute())


@without_collection()
def read_file(file: BinaryIO, label: str, options: ParseOptions) -> ModelSource:
    """Read a model with the parser for its content, whatever the file is called."""
    file_format = recognise(file.read(HEAD_BYTES), label)
    file.seek(0)
    if all(x.name != file_format for x in parsers()):
        parsers.cache_clear()  # It may have been installed since the search.
    if not (parser := next((x for x in parsers() if x.name == file_format), None)):
        distribution = "armnn-torch" if file_format == "pt2" else f"armnn-{file_format}"
        raise ParseException(
            f"{label} is a .{file_format} model; install the distribution {distribution} "
            f"(pip install ./plugins/{distribution}, in a clone of the project)"
        )
    read_model = parser.load().read_model
    return _with_parse_errors(label, lambda: read_model(file, options))


@cache
def parsers() -> Sequence[EntryPoint]:
    """The search reads a file of each installed distribution."""
    return tuple(entry_points(group="armnn.parsers"))


def with_shapes(source: ModelSource, input_shapes: InputShapes | None) -> dict[str, TensorInfo]:
    """The inputs of `source`, with the user's shapes in place of the file's."""
    if not isinstance(input_shapes, Mapping | None):
        raise InvalidArgumentException(f"input_shapes maps names to shapes; it is {input_shapes!r}")
    inputs = dict(source.inputs)
    for name, shape in by_input_name(inputs, source.aliases, input_shapes or {}).items():
        inputs[name] = inputs[name].with_shape(shape)
    return inputs


def known_shapes(source: ModelSource, inputs: Mapping[str, TensorInfo]) -> dict[str, Shape]:
    """The shapes of the inputs that are static, or whose open dimensions have defaults."""
    shapes = {}
    for name, info in inputs.items():
        default = source.default_shapes.get(name, ())
        if None not in info.shape:
            shapes[name] = info.shape
        elif len(default) == info.rank:
            shapes[name] = tuple(
                d if size is None else size for size, d in zip(info.shape, default)
            )
    return shapes


def build_network(
    source: ModelSource, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
) -> Network:
    from ..parsing.folding import FoldingNetwork  # Its package imports this module.

    try:
        network = _with_parse_errors("the model", lambda: source.build(shapes, values, scope))
    except DependsOnData as error:
        if set(error.names) <= values.keys():
            raise
        raise ValuesNeeded(error.names) from None
    if isinstance(network, FoldingNetwork):
        network.finish(source.aliases)
    return network


def _with_parse_errors(label: str, read: Callable[[], T]) -> T:
    """A parser's libraries raise all sorts of things on a damaged file.

    As a `contextmanager`, this would let `StopIteration` through.
    """
    try:
        return read()
    except ArmnnException:
        raise
    except Exception as error:
        raise ParseException(f"{label} is damaged: {type(error).__name__}: {error}") from error

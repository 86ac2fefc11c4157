"""From a .pt2 file to a `Program`."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, BinaryIO

from armnn_core import (
    InvalidArgumentException,
    ParseException,
    Tensor,
    UnsupportedOperatorException,
)
from armnn_core.compiler.parsing import ParseOptions

from ..aliasing import written_inputs
from ..graph import Graph, Name, Program, names_in, size_name
from ..size_formulas import Formula, parse
from .archive import Archive
from .records import GraphReader
from .trees import Path, dotted, input_paths, output_paths

_SCHEMA_MAJOR = 8
_WEIGHT_KINDS = ("parameter", "buffer", "tensor_constant")


def read_program(file: BinaryIO, options: ParseOptions) -> Program:
    archive, reader = Archive(file, options.limits), GraphReader(options.limits)
    model = _chosen(archive.models(), options.signature)
    record = archive.record(f"models/{model}.json")
    if (major := record["schema_version"]["major"]) != _SCHEMA_MAJOR:
        raise ParseException(f"the .pt2 file has schema {major}; only {_SCHEMA_MAJOR} is supported")
    module = record["graph_module"]
    graph = reader.graph(module["graph"])
    trees = (
        module["module_call_graph"][0]["signature"],
        module.get("treespec_namedtuple_fields", {}),
    )

    payloads, weights, inner_names = archive.payloads(model), {}, {}
    arguments: list[Any] = []
    for kind, spec in _specs(module, "input_specs"):
        if kind in _WEIGHT_KINDS:
            name, inner = spec[f"{kind}_name"], spec["arg"]["name"]
            weights[inner], inner_names[name] = archive.weight(name, *payloads[name]), inner
        elif kind in ("user_input", "constant_input"):
            arguments.append(reader.argument(spec["arg"]) if kind == "user_input" else None)
        else:
            raise UnsupportedOperatorException(f"inputs of the kind {kind} are not supported")

    results, updates = [], {}
    for kind, spec in _specs(module, "output_specs"):
        if kind == "user_output":
            results.append(reader.argument(spec["arg"]))
        elif kind.endswith("_mutation"):
            name = spec[f"{kind.removesuffix('_mutation')}_name"]
            inner = name if kind == "user_input_mutation" else inner_names[name]
            updates[inner] = Name(spec["arg"]["name"])
        else:
            raise UnsupportedOperatorException(f"outputs of the kind {kind} are not supported")

    _check_weights(graph, weights)
    stored = {inner: payloads[name] for name, inner in inner_names.items()}
    _check_state(graph, [*written_inputs(graph), *updates], stored)

    paths = input_paths(*trees)
    given = zip(dotted(paths), arguments, strict=True)
    inputs = {name: x.text for name, x in given if isinstance(x, Name)}
    named = zip(dotted(output_paths(*trees)), results, strict=True)
    outputs = {name: x for name, x in named if isinstance(x, Name | int | float)}
    conditions = (
        *_ranges(record["range_constraints"], graph, inputs),
        *_guards(record.get("guards_code", ()), paths),
    )
    return Program(graph, inputs, outputs, weights, updates, conditions, archive.extras())


def _chosen(models: list[str], signature: str | None) -> str:
    """An archive may hold several programs, which are its signatures."""
    if signature is None:
        return "model" if "model" in models else models[0]
    if signature not in models:
        raise InvalidArgumentException(
            f'the model has no signature "{signature}"; it has {", ".join(models)}'
        )
    return signature


def _specs(module: Mapping[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    return (item for spec in module["signature"][key] for item in spec.items())


def _check_weights(graph: Graph, weights: Mapping[str, Tensor]) -> None:
    for name, weight in weights.items():
        declared = graph.types[name]
        dtype = "float32" if declared.dtype == "bfloat16" else declared.dtype
        if (weight.shape, weight.dtype.name) != (declared.shape, dtype):
            raise ParseException(f'"{weight.name}" is stored as {weight.info}, unlike in the graph')


def _check_state(graph: Graph, state: list[str], stored: Mapping[str, tuple[str, Any]]) -> None:
    """An update of one buffer would not show in another that is a view of it."""
    read = {name for node in graph.nodes for name in names_in([*node.arguments.values()])}
    files = Counter(
        (stored[name][0], stored[name][1]["path_name"]) for name in read & stored.keys()
    )
    for name in stored.keys() & state:
        if files[stored[name][0], stored[name][1]["path_name"]] > 1:
            raise UnsupportedOperatorException(
                f'"{name}" is updated, and shares its memory with another buffer; clone one of them'
            )


def _ranges(
    ranges: Mapping[str, Any], graph: Graph, inputs: Mapping[str, str]
) -> Iterator[Formula]:
    """As in PyTorch, a minimum of 2 is not enforced: tracing assumes it of every size."""
    labels = {
        str(size): size_name(name, axis)
        for name, inner in reversed(list(inputs.items()))
        if inner in graph.types
        for axis, size in enumerate(graph.types[inner].shape)
    }
    for symbol, limits in ranges.items():
        label, low, high = labels.get(symbol, symbol), limits["min_val"], limits["max_val"]
        if low is not None and low > 2:
            yield Formula("GtE", (Formula(symbol), int(low)), f"{label} >= {low}")
        if high is not None:
            yield Formula("LtE", (Formula(symbol), int(high)), f"{label} <= {high}")


def _guards(texts: list[str], paths: list[Path]) -> Iterator[Formula]:
    """The other assumptions, such as the branch that `if x.shape[0] % 2` took."""
    known = dict(zip(paths, names := dotted(paths)))
    known |= {("flat_args", i): name for i, name in enumerate(names)}  # From `strict=True`.

    def input_of(source: str) -> str:
        """From `L['past'][0].keys` to "past.0.keys"."""
        node, path = ast.parse(source, mode="eval").body, list[Any]()
        while isinstance(node, ast.Subscript | ast.Attribute):
            key = node.attr if isinstance(node, ast.Attribute) else ast.literal_eval(node.slice)
            node, path = node.value, [key, *path]
        spellings = [tuple(path)]
        if len(path) > 1:  # An item of `*args` is called args_0, and one of `**kwargs` by its key.
            spellings += [(f"{path[0]}_{path[1]}", *path[2:]), tuple(path[1:])]
        return next((known[x] for x in spellings if x in known), "")

    def resolved(formula: Formula | float) -> Formula | float:
        if not isinstance(formula, Formula):
            return formula
        if formula.operands:
            return replace(formula, operands=tuple(map(resolved, formula.operands)))
        source, found, axis = formula.name.rpartition(".size()[")
        if found and (name := input_of(source)):
            return Formula(size_name(name, int(axis[:-1])))
        if found:
            raise UnsupportedOperatorException(f"conditions on {formula} are not supported")
        # Else it is an integer input, or concerns only strides or a constant argument.
        return Formula(input_of(formula.name) or formula.name)

    for text in texts:
        if isinstance(guard := resolved(parse(text)), Formula):
            if not guard.is_known:
                raise UnsupportedOperatorException(f"the condition {text} is not supported")
            yield replace(guard, text=text)

"""Names for the tensors in nested inputs and outputs, such as "past.0.keys"."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

Path = tuple[str | int, ...]


def input_paths(signature: Mapping[str, Any], tuples: Mapping[str, Any]) -> list[Path]:
    """Each starts with the name of a parameter of `forward`."""
    paths = list(_leaves(json.loads(signature["in_spec"])[1], tuples))
    names = dict(enumerate(signature.get("forward_arg_names") or ()))
    # The tree is `(args, kwargs)`.
    return [
        (key if by_keyword else names.get(key, f"args_{key}"), *rest)  # type: ignore[arg-type]
        for by_keyword, key, *rest in paths
    ]


def output_paths(signature: Mapping[str, Any], tuples: Mapping[str, Any]) -> list[Path]:
    """Each starts with a key of the result, or else with "output"."""
    paths = _leaves(json.loads(signature["out_spec"])[1], tuples)
    return [path if path and isinstance(path[0], str) else ("output", *path) for path in paths]


def dotted(paths: list[Path]) -> list[str]:
    """Where the keys 0 and "0", or "a.b" and "a" then "b", give one name, a number follows it."""
    names = [".".join(map(str, path)) for path in paths]
    return [f"{name}#{i}" if name in names[:i] else name for i, name in enumerate(names)]


def _leaves(spec: Mapping[str, Any], tuples: Mapping[str, Any]) -> Iterator[Path]:
    if spec["type"] is None:
        yield ()
    for key, child in zip(_keys(spec, tuples), spec["children_spec"]):
        yield from ((key, *path) for path in _leaves(child, tuples))


def _keys(spec: Mapping[str, Any], tuples: Mapping[str, Any]) -> list[Any]:
    """Each kind of container has a context of its own. If that has no keys, they are numbers."""
    count, context = len(spec["children_spec"]), spec["context"]
    if spec["type"] == "collections.namedtuple":
        context = tuples.get(context, {}).get("field_names")
    elif isinstance(context, str) and context.startswith("["):
        context = json.loads(context)
    if isinstance(context, dict):
        context = context.get("dict_context")
    elif isinstance(context, list) and context and isinstance(context[0], list):
        context = context[0]  # A dataclass lists its fields, and then those that are None.
    is_keyed = isinstance(context, list) and all(isinstance(x, str | int) for x in context)
    return context if is_keyed and len(context) == count else list(range(count))

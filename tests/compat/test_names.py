"""docs/compat.md lists exactly those public names of the two runtimes that ours lack."""

import importlib
import inspect
import re
from fnmatch import fnmatchcase

from armnn_compat import onnxruntime
from armnn_compat.litert.compiled_model import CompiledModel, Environment, Options
from tests.compat.tflite_files import counter_model
from tests.support.models import ROOT

LITERT = "interpreter", "compiled_model", "environment", "options", "tensor_buffer"
MODULES = {
    "onnxruntime": "armnn_compat.onnxruntime",
    **{f"ai_edge_litert.{name}": f"armnn_compat.litert.{name}" for name in LITERT},
}


def public(owner):
    """Without what a module has only imported for its own use."""
    for name in dir(owner):
        value = getattr(owner, name, None)
        is_imported = inspect.ismodule(value) or getattr(value, "__module__", "") == "typing"
        if not (name.startswith("_") or is_imported):
            yield name


def absent_names():
    instances = [
        onnxruntime.NodeArg("x", "tensor(float)", []),
        CompiledModel.from_buffer(counter_model()),
        Environment.create(),
        Options(),
    ]
    examples = {type(x): x for x in instances}
    for theirs, ours in (map(importlib.import_module, pair) for pair in MODULES.items()):
        for name in public(theirs):
            if not hasattr(ours, name):
                yield name
            elif isinstance(real := getattr(theirs, name), type):
                kind = getattr(ours, name)
                example = (
                    next(iter(kind)) if hasattr(kind, "__members__") else examples.get(kind, kind)
                )
                members = (x for x in public(real) if not (hasattr(kind, x) or hasattr(example, x)))
                yield from (f"{name}.{member}" for member in members)


def test_the_manual_lists_what_is_absent():
    section = (ROOT / "docs" / "compat.md").read_text().split("## What is absent")[1].split("##")[0]
    patterns, absent = re.findall("`(.+?)`", section), set(absent_names())
    assert [x for x in absent if not any(fnmatchcase(x, pattern) for pattern in patterns)] == []
    assert [x for x in patterns if not any(fnmatchcase(name, x) for name in absent)] == []

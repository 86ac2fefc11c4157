"""The classes that are generated from the schema: `schema.Padding` is `tflite.Padding`.

Importing the `tflite` package would import some two hundred modules, of which a model needs a few.
"""

import importlib.machinery
import importlib.util
from typing import Any


def __getattr__(name: str) -> Any:
    if not name[0].isupper():
        raise AttributeError(name)
    package = importlib.util.find_spec("tflite")
    if package is None:
        raise ModuleNotFoundError("No module named 'tflite'", name="tflite")
    spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if not (spec and spec.loader):
        raise AttributeError(f"the TFLite schema has no {name}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return globals().setdefault(name, getattr(module, name))
